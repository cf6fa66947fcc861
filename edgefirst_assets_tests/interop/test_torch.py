import json
import pickle

import pytest

from edgefirst_assets_tests.cache.documented import build_project, examples
from edgefirst_assets_tests.cache.sessions import Frame, build
from edgefirst_assets_tests.interop.tools import ROOT, installed, run
from edgefirst_assets_tests.results.test_python_api import STATISTICS, by_pycocotools, random_images

WITH_TENSORS = """
import json, pathlib, pickle, torch, edgefirst_assets as ea
batch = pickle.loads(pathlib.Path("batch.pickle").read_bytes())
batch = [[{key: torch.tensor(value) for key, value in each.items()} for each in images] for images in batch]
for each in batch[0]:
    each["scores"].requires_grad_()
evaluator = ea.Evaluator()
evaluator.update(*batch)
print(json.dumps(evaluator.compute().document["models"]["model"]["metrics"]))
"""
pytestmark = pytest.mark.interop


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_data_loader_with_two_workers_yields_every_sample_once(tmp_path, method):
    expected = []
    for session, first in (("north", 0), ("south", 100)):
        frames = [
            Frame(f"{n:02}", first + n, [("car", (0, 0, 8, 8))] * (n % 3), masks=True) for n in range(11)
        ]
        build(tmp_path / f"{session}.db", frames)
        expected += [[f"{session}/{frame.name}", frame.shade, len(frame.objects)] for frame in frames]

    script = ROOT / "edgefirst_assets_tests/interop/torch_checks.py"
    printed = run(installed("torch", "python"), script, tmp_path, method, cwd=tmp_path)
    plain, chained = json.loads(printed.splitlines()[0])
    assert sorted(plain) == [[*sample, "ndarray"] for sample in expected]
    assert sorted(chained) == [[*sample, "Tensor"] for sample in expected]


def test_the_documented_example_runs(tmp_path):
    build_project(tmp_path)
    [example] = examples("python-api.md", with_torch=True)
    (tmp_path / "example.py").write_text(example + "    print(batch['tensor'].dtype)\n")
    assert "torch.float32" in run(installed("torch", "python"), "example.py", cwd=tmp_path)


def test_the_evaluator_takes_tensors(tmp_path):
    predictions, targets = random_images(0)
    (tmp_path / "batch.pickle").write_bytes(
        pickle.dumps(
            [
                [{key: value.tolist() for key, value in each.items()} for each in images]
                for images in (predictions, targets)
            ]
        )
    )
    printed = run(installed("torch", "python"), "-c", WITH_TENSORS, cwd=tmp_path)
    values = json.loads(printed.splitlines()[-1])
    assert [values[f"box.{name}"] for name in STATISTICS] == pytest.approx(
        by_pycocotools(predictions, targets), abs=1e-6
    )

"""The examples that no guide's own test runs, on a project with the names that they use."""

import json
import shlex
import shutil

import onnx
import pytest

from edgefirst_assets_tests.plugins.installing import install
from edgefirst_assets_tests.quantization.conftest import INT8, add_convolutions, add_footage
from edgefirst_assets_tests.test_docs import PAGES, ROOT, blocks
from edgefirst_assets_tests.toy import MODEL, cell_box, gate

pytestmark = pytest.mark.slow

WITH_OWN_TESTS = {"tutorial.md", "releasing.md", "labelling.md", "fixed-camera.md"}
SERVERS = {"explore", "ui"}  # the browser tests start these


def arguments_on(page):
    lines = (shlex.split(line, comments=True) for line in "".join(blocks(page, "sh")).splitlines())
    return [words[1:] for words in lines if words[0] == "edgefirst-assets" and words[1] not in SERVERS]


@pytest.fixture
def named(toy, shared, monkeypatch):
    monkeypatch.chdir(toy.folder)
    add_convolutions(toy.folder / "toy.onnx")
    toy.add_session("a", frames=8)
    add_footage(toy, "footage", 32)
    names = "fielded", "candidate", "float"
    for name in names:
        shutil.copy("toy.onnx", f"{name}.onnx")
    models = "".join(MODEL.replace("toy", name) for name in names)
    models += INT8.replace("toy", "float") + gate("candidate", "fielded", 'scope = "recorded"')
    toy.configure(models=models)
    toy.run_steps()
    toy.add_session("b", frames=8)
    toy.run_steps()
    shutil.copytree(toy.sessions / "a", "photos")
    model = onnx.load("toy.onnx")
    onnx.helper.set_model_props(model, {"names": "{0: 'cat', 1: 'dog'}"})
    onnx.save(model, "model.onnx")
    shutil.copy(shared / "models/yolox_nano.onnx", "yolox.onnx")
    shutil.copy(shared / "models/coco_labels.txt", "coco.txt")
    for name in ("names.txt", "classes.txt"):
        (toy.folder / name).write_text("cat\ndog\n")
    detection = {"image_id": 0, "category_id": 0, "bbox": cell_box(0), "score": 0.9}
    (toy.folder / "detections.json").write_text(json.dumps([detection]))
    return toy


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in WITH_OWN_TESTS and arguments_on(page)],
    ids=lambda page: page.name,
)
def test_the_commands_of_a_page(named, command, page):
    config = named.config.read_text()
    for arguments in arguments_on(page):
        if arguments == ["init"]:
            named.config.unlink()
        code, printed = command(*arguments)
        assert code == 0, (arguments, printed)
        named.config.write_text(config)


def test_the_step_and_the_source_work_as_plugins(toy, tmp_path):
    site, reference = tmp_path / "site", ROOT / "docs/reference"
    install(site, "label_counts", "steps", "label_counts = label_counts:LabelCounts")
    variables = install(site, "mirror", "sources", "mirror = mirror:Mirror")
    (site / "label_counts.py").write_text(blocks(reference / "architecture.md", "python")[0])
    (site / "mirror.py").write_text(blocks(reference / "plugins.md", "python")[0])
    toy.write_frame("a", "f", {0: "cat", 5: "dog"})
    toy.write_labels("a", {"f": {3: "cat", 6: "dog"}})
    tables = next(text for text in blocks(reference / "plugins.md", "toml") if "mirror" in text)
    toy.configure(models=tables.replace('path = "models/detector.onnx"', MODEL.partition("\n")[2]))
    assert toy.cli("run", **variables).returncode == 0
    assert [toy.metric("box.recall", name) for name in ("detector", "flipped")] == [0, 1]
    assert toy.results()["advisory"]["label_counts"]["results"][0]["figures"] == {"labels": 2}


def test_reading_a_caffe_database(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(shared / "data/caffe_lmdb", "sessions/pets")
    names = {}
    exec(blocks(ROOT / "docs/reference/sessions.md", "python")[0], names)
    assert names["record"].rgb().shape == (227, 227, 3)

import contextlib
import io

import cv2
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from edgefirst_assets.config import load_config
from edgefirst_assets.demo import sessions
from edgefirst_assets.demo.project import create_demo
from edgefirst_assets_tests.models.graphs import resolve, run


@pytest.fixture(autouse=True)
def _short_sessions(monkeypatch):
    monkeypatch.setattr(sessions, "FRAMES_PER_SESSION", 6)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_demo_is_seeded_with_distinct_frames_and_small_models(tmp_path):
    first, second = (contents(create_demo(tmp_path / name).parent) for name in ("first", "second"))
    assert first == second
    assert len({content for path, content in first.items() if path.suffix == ".jpg"}) == 42
    assert 0 < sum(len(content) for path, content in first.items() if path.suffix == ".onnx") < 1_000_000


def test_a_second_call_restores_what_is_missing_and_touches_nothing_else(tmp_path):
    config = create_demo(tmp_path)
    config.write_text("# edited")
    (lost := tmp_path / "sessions/harbour_day/instances.json").unlink()
    times = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*") if not path.name.startswith(".")}
    create_demo(tmp_path)
    assert lost.exists()
    assert times == {path: path.stat().st_mtime_ns for path in times}


def test_the_edits_in_a_folder_that_an_earlier_release_made_stay(tmp_path):
    config = create_demo(tmp_path)
    (tmp_path / ".edgefirst-demo").write_text("0123abcd\nedgefirst-assets.toml\ngone.onnx")
    for path in (config, next(tmp_path.rglob("*.onnx"))):
        path.write_text("edited")
    create_demo(tmp_path)
    assert list(contents(tmp_path).values()).count(b"edited") == 2


@pytest.mark.parametrize("target", [".", "notes.txt"])
def test_other_peoples_files_are_left_alone(tmp_path, command, target):
    (tmp_path / "notes.txt").write_text("mine")
    assert command("demo", tmp_path / target)[0] == 2
    assert list(contents(tmp_path).values()) == [b"mine"]


@pytest.mark.parametrize("name", ["float", "int8"])
def test_the_models_find_the_labelled_objects_with_no_settings(tmp_path, name):
    config = load_config(create_demo(tmp_path))
    spec = resolve(config.models[name].path)
    assert (spec.error, spec.warnings) == (None, ())
    session = config.sessions / "harbour_day"
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(session / "instances.json")
        ids = {category["name"]: category["id"] for category in truth.cats.values()}
        results = []
        for image in truth.imgs.values():
            found = run(spec, cv2.imread(str(session / "images" / image["file_name"]), cv2.IMREAD_COLOR_RGB))
            results += [
                {
                    "image_id": image["id"],
                    "category_id": ids[spec.classes[index]],
                    "score": score,
                    "bbox": box,
                }
                for index, score, box in zip(found.class_ids, found.scores, found.xywh.tolist(), strict=True)
            ]
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    assert evaluation.stats[1] > 0.85

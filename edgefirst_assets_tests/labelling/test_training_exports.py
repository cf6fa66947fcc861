import json
import shutil

import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO

from edgefirst_assets_tests.labelling.tools import export_cvat, shown
from edgefirst_assets_tests.toy import MODEL, Toy


@pytest.fixture
def trainable(raw, command):
    """Two hard picks, and a training session with a frame of its own and two copies of scored ones."""
    command("pick", "--count", 2, "hard")
    command("import-labels", "hard", export_cvat(raw.folder / "hard", shown(raw.folder / "hard")))
    raw.write_frame("train", "own", {5: "dog"})
    shutil.copy(raw.sessions / "a/f000.png", raw.sessions / "train/same.png")
    Image.open(raw.sessions / "a/f001.png").save(raw.sessions / "train/encoded.png", compress_level=1)
    raw.write_labels("train", {"own": {5: "dog"}, "same": {0: "cat"}, "encoded": {1: "cat"}})
    return raw


@pytest.mark.parametrize("format_name", ["yolo", "coco"])
def test_an_export_reads_back_with_the_same_labels_and_no_leak(trainable, command, format_name, tmp_path):
    for _ in range(2):
        code, printed = command("export", "dataset", "out", "--format", format_name)
        assert (
            code == 0
            and "3 in train, 3 in val" in printed
            and "copies of held-out frames: 2 frames" in printed
        )
    again = Toy(tmp_path / "again")
    shutil.copytree(trainable.folder / "out", again.sessions / "out")
    for groups in ("train", "val"):
        again.configure(f'groups = "{groups}"', MODEL)
        assert again.run_steps()["models"]["toy"]["frames"] == 3
        assert again.metric("box.ap") == pytest.approx(1)
    (trainable.folder / "out/notes.txt").touch()
    assert "has been edited" in command("export", "dataset", "out", "--format", format_name)[1]


def test_a_session_that_is_not_exported_still_keeps_its_copies_out(trainable, command):
    command("export", "dataset", "out", "--format", "coco", "--session", "train")
    train = COCO(trainable.folder / "out/annotations/instances_train.json")
    assert [each["file_name"] for each in train.imgs.values()] == ["train_own.png"]
    assert [(train.cats[each["category_id"]]["name"], each["bbox"]) for each in train.anns.values()] == [
        ("dog", [16, 16, 16, 16])
    ]


@pytest.mark.parametrize(
    ("task", "more", "values"),
    [
        ("segment", {"segmentation": [[0, 0, 16, 0, 0, 16]]}, [0, 0, 0.25, 0, 0, 0.25]),
        ("pose", {"keypoints": [8, 16, 2, 0, 0, 0]}, [0.125, 0.125, 0.25, 0.25, 0.125, 0.25, 2, 0, 0, 0]),
        ("obb", {"bbox": [8, 0, 16, 32], "rotation": 90}, [0.5, 0.125, 0.5, 0.375, 0, 0.375, 0, 0.125]),
    ],
)
def test_shapes_are_written_as_ultralytics_takes_them(toy, command, task, more, values):
    toy.write_frame("a", "f", {0: "cat"})
    toy.write_labels("a", {"f": {0: "cat"}})
    document = json.loads(toy.labels("a").read_text())
    document["annotations"][0] |= more
    toy.labels("a").write_text(json.dumps(document))
    out = toy.folder / "out"
    assert (
        "no training frames"
        in command("export", "dataset", out, "--format", "yolo", "--config", toy.config)[1]
    )
    assert yaml.safe_load((out / "data.yaml").read_text())["task"] == task
    assert [*map(float, (out / "labels/val/a_f.txt").read_text().split())] == pytest.approx(
        [0, *values], abs=1e-6
    )

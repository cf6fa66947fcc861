import json
import shutil
from pathlib import Path

import pytest
from pycocotools.coco import COCO

from edgefirst_assets_tests.interop.tools import installed, run
from edgefirst_assets_tests.labelling.conftest import raw  # noqa: F401
from edgefirst_assets_tests.labelling.tools import batch_of, export_cvat, shown

pytestmark = [pytest.mark.interop, pytest.mark.usefixtures("raw")]


def check(venv, *arguments):
    printed = run(
        installed(venv, "python"), Path(__file__).with_name("labelling_checks.py"), *arguments, cwd="."
    )
    return json.loads(printed.split("RESULT ")[1].splitlines()[0])


def test_picks_open_in_both_tools_and_their_exports_come_back(command):
    command("pick", "--count", 3, "--random", "batch")
    found = check("labelling", "datumaro", "batch", "datumaro")
    assert list(found.values()) == [[["cat", "bbox"], ["dog", "bbox"]]] * 3
    assert check("labelling", "label_studio", "batch", "studio") == [True] * 3
    for export in ("datumaro/cvat", "datumaro/coco_instances", "studio/tasks.json", "studio/yolo"):
        shutil.rmtree("corrections", ignore_errors=True)
        assert "6 added; 6 of them pre-labels" in command("import-labels", "batch", export)[1], export


def test_outlines_and_oriented_boxes_survive_both_tools(toy, command):
    scenes = toy.add_session("b", frames=8)
    toy.write_labels("b", scenes | {"f002": {2: "dog", 10: "dog", 5: "cat"}})
    document = json.loads(toy.labels("b").read_text())
    document["annotations"][5]["segmentation"] = [[32, 32, 48, 32, 40, 48]]
    document["annotations"][6] |= {"bbox": [16, 16, 16, 8], "rotation": 30}
    toy.labels("b").write_text(json.dumps(document))
    toy.run_steps()
    command("suspects", "--send", "review")
    (shapes,) = check("labelling", "datumaro", "review", "datumaro").values()
    assert sorted(kind for _, kind in shapes) == ["bbox", "polygon", "rotated_bbox"]
    assert check("labelling", "label_studio", "review", "studio") == [True]
    for export in ("review/cvat.xml", "studio/tasks.json"):
        assert "Frames: 1 unchanged" in command("import-labels", "review", export)[1], export


def test_ultralytics_and_pycocotools_open_the_training_exports(toy, command, monkeypatch):
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(toy.folder))
    monkeypatch.setenv("YOLO_OFFLINE", "1")
    command("pick", "--count", 4, "hard")
    command("import-labels", "hard", export_cvat(toy.folder / "hard", shown(toy.folder / "hard")))
    for name in ("yolo", "coco"):
        command("export", "dataset", name, "--format", name)
    assert check("makers", "ultralytics", "yolo") == {"train": [4, 8], "val": [3, 6]}
    assert command("export", "dataset", "yolo", "--format", "yolo")[0] == 0
    train = COCO("coco/annotations/instances_train.json")
    assert {each["file_name"] for each in train.imgs.values()} == {
        each["image"] for each in batch_of(Path("hard"))
    }
    assert len(train.anns) == 8 and all(
        Path("coco/train", each["file_name"]).exists() for each in train.imgs.values()
    )

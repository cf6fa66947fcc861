"""Models that their makers' code exports give their own libraries' results, with default settings."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from edgefirst_assets.imaging.geometry import xywh_to_xyxy
from edgefirst_assets_tests.interop.tools import installed
from edgefirst_assets_tests.interop.tools import run as run_tool
from edgefirst_assets_tests.models.graphs import resolve, run

pytestmark = pytest.mark.interop

SEEDED = ["yolo11", "yolo11_nms", "yolov10", "yolo26_seg", "rtdetr"]


@pytest.fixture(scope="module")
def exported(tmp_path_factory, shared):
    folder, photo = (
        tmp_path_factory.mktemp("makers"),
        shared / "data/coco_val2017_129/images/000000010764.jpg",
    )
    script = Path(__file__).with_name("makers.py")
    run_tool(
        installed("makers", "python"),
        "-Wignore",
        script,
        folder,
        photo,
        "resnet",
        "detr",
        *SEEDED,
        cwd=folder,
    )

    def both(name, file=None):
        theirs = json.loads((folder / f"{name}.json").read_text())
        spec = resolve(folder / (file or f"{name}.onnx"), labels=theirs["labels"])
        assert spec.error is None and not any("NMS" in each for each in spec.warnings)
        image = Image.open(folder / f"{name}.png" if name in SEEDED else photo)
        return run(spec, np.asarray(image.convert("RGB"))), theirs

    return both


def test_timm_s_resnet(exported):
    """Only its config.json says that it crops to 0.95, so the bare file sees a closer crop."""
    bare, theirs = exported("resnet")
    assert bare.class_ids[0] == theirs["classes"][0]
    ours, _ = exported("resnet", "with_config/model.onnx")
    assert ours.class_ids[0] == theirs["classes"][0]
    assert ours.scores[0] == pytest.approx(theirs["scores"][0], abs=0.001)


@pytest.mark.parametrize("name", ["detr", *SEEDED])
def test_a_detector(exported, name):
    ours, theirs = exported(name)
    boxes = xywh_to_xyxy(ours.xywh)
    for score, class_id, box in list(zip(theirs["scores"], theirs["classes"], theirs["xyxy"], strict=True))[
        :3
    ]:
        box = np.clip(box, 0, 160) if name in SEEDED else box
        gaps = (
            np.abs(boxes - box).max(axis=1)
            + 100 * np.abs(ours.scores - score)
            + 99 * (ours.class_ids != class_id)
        )
        assert gaps.min() < 2

"""Pose and oriented-box heads. Frames are twice the input's 96 x 64."""

import math

import numpy as np
import pytest

from edgefirst_assets_tests.models.graphs import CLASSES, constant_model, predict, resolve, table

NAMES = {"names": str(dict(enumerate(CLASSES)))}
TWO = NAMES | {"task": "pose", "kpt_shape": "[2, 3]"}
PIXELS, FRACTIONS = [48, 32, 24, 16], [0.5, 0.5, 0.25, 0.25]


@pytest.mark.parametrize(
    ("outputs", "properties", "config"),
    [
        ([table(50, 13, {0: [*PIXELS, 0, 0.9, 0, 24, 16, 1, 72, 48, 1]}).T], TWO, {}),
        ([table(50, 13, {0: [*FRACTIONS, 0, 0.9, 0, 24, 16, 1, 72, 48, 1]}).T], TWO, {}),
        (
            [table(50, 11, {0: [*FRACTIONS, 0, 0.9, 0, 0.25, 0.25, 0.75, 0.75]}).T],
            {},
            {"keypoint_shape": (2, 2)},
        ),
        ([table(50, len(row), {0: row}).T for row in (PIXELS, [0, 0.9, 0], [24, 16, 1, 72, 48, 1])], TWO, {}),
        (
            [table(300, 12, {0: [36, 24, 60, 40, 0.9, 1, 24, 16, 1, 72, 48, 1]})],
            TWO | {"end2end": "True"},
            {},
        ),
    ],
    ids=["pixels", "keypoints alone in pixels", "without scores", "apart", "end to end"],
)
def test_pose_heads(tmp_path, outputs, properties, config):
    found = predict(constant_model(tmp_path, outputs, properties=properties), **config)
    assert (found.class_ids.tolist(), found.xywh.tolist()) == ([1], [[72, 48, 48, 32]])
    assert found.shapes["keypoints"].tolist() == [[[48, 32, 1], [144, 96, 1]]]


@pytest.mark.parametrize(
    ("outputs", "properties"),
    [
        ([table(50, 8, {0: [*PIXELS, 0, 0.9, 0, math.pi / 2]}).T], {}),
        ([table(300, 7, {0: [*FRACTIONS, 0.9, 1, math.pi / 2]})], {"end2end": "True"}),
    ],
)
def test_oriented_heads(tmp_path, outputs, properties):
    found = predict(constant_model(tmp_path, outputs, properties=NAMES | {"task": "obb"} | properties))
    np.testing.assert_allclose(
        found.shapes["corners"], [[[112, 40], [112, 88], [80, 88], [80, 40]]], atol=1e-4
    )
    np.testing.assert_allclose(found.xywh, [[80, 40, 32, 48]], atol=1e-4)


def test_crossing_boxes_both_survive_nms_and_a_twin_does_not(tmp_path):
    rows = {
        at: [48, 32, 40, 6, 0.9 - at / 10, 0, 0, angle]
        for at, angle in enumerate((0.78, -0.78, 0.8 + math.pi))
    }
    found = predict(constant_model(tmp_path, [table(50, 8, rows).T]), decoder="yolo_obb")
    assert found.scores.tolist() == pytest.approx([0.9, 0.8])


def test_a_detector_with_one_name_too_few_is_not_taken_for_an_oriented_head(tmp_path):
    error = resolve(constant_model(tmp_path, [table(50, 8, {}).T]), labels=CLASSES).error
    assert "Check that `labels`" in error and '`decoder = "yolo_obb"` for oriented boxes' in error

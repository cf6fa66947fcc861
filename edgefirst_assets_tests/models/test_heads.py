"""A head is chosen by its metadata, its names and its values, and where two readings fit, by the user."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from edgefirst_assets.errors import ModelError
from edgefirst_assets_tests.models.graphs import CLASSES, constant_model, predict, resolve, save_graph, table

CENTRED = [0.625, 0.625, 0.25, 0.25]
BOX = [[96, 64, 48, 32]]  # the same, on a frame of 192 x 128
NAMES = {"names": str(dict(enumerate(CLASSES))), "task": "detect"}


def assert_finds(found, class_id, score, box=BOX):
    np.testing.assert_allclose(found.xywh[:1], box, atol=1e-3)
    assert (found.class_ids[0], found.scores[0]) == (class_id, pytest.approx(score, abs=0.01))


@pytest.mark.parametrize(
    ("outputs", "properties"),
    [
        ([table(300, 6, {0: [*CENTRED, 0.9, 1]})], NAMES | {"head": "RTDETRDecoder"}),
        ([table(300, 7, {0: [*CENTRED, 0, 0.9, 0]})], NAMES | {"description": "Ultralytics rtdetr-l model"}),
        ([table(300, 6, {0: [*CENTRED, 0.9, 1]})], {}),
    ],
)
def test_rt_detr_is_stretched_and_centred(tmp_path, outputs, properties):
    path = constant_model(tmp_path, outputs, properties=properties)
    assert_finds(predict(path, (192, 256)), 1, 0.9, [[96, 128, 48, 64]])


def test_centres_that_were_declared_to_be_corners_are_refused(tmp_path):
    with pytest.raises(ModelError, match="rtdetr"):
        predict(constant_model(tmp_path, [table(300, 6, {0: [*CENTRED, 0.9, 1]})]), decoder="end2end")


def test_rf_detr_is_known_by_its_names_or_offered_beside_detr(tmp_path):
    logits = table(100, 4, {0: [-9, 1, -9, -2]}, fill=-5.0) - [0, 0, 0, 1]
    boxes = table(100, 4, {0: CENTRED}, fill=0.1)
    assert_finds(predict(constant_model(tmp_path, {"dets": boxes, "labels": logits})), 1, 0.731)
    path = constant_model(tmp_path, {"boxes": boxes, "logits": logits})
    assert '`decoder = "detr"` or `decoder = "rfdetr"`' in resolve(path, labels=CLASSES).error
    assert_finds(predict(path, decoder="rfdetr"), 1, 0.731)
    assert resolve(path, labels=CLASSES, decoder="rfdetr").settings.normalize == "imagenet"


def test_logits_beside_boxes_are_not_taken_for_yolo(tmp_path):
    outputs = {
        "logits": table(300, 3, {0: [-9, 1, -9]}, fill=-9.0),
        "pred_boxes": table(300, 4, {0: CENTRED}),
    }
    path = constant_model(tmp_path, outputs)
    assert 'Set `decoder = "rfdetr"` or `decoder = "rtdetr"`' in resolve(path, labels=CLASSES).error
    assert_finds(predict(path, decoder="rtdetr"), 1, 0.731)


@pytest.mark.parametrize("names", [("num_dets", "det_boxes", "det_scores", "det_classes"), "nbsc"])
def test_a_graph_with_efficient_nms(tmp_path, names):
    values = [np.int32([1]), table(2, 4, {0: [48, 32, 72, 48]}), np.array([0.9, 0]), np.int32([2, 0])]
    assert_finds(predict(constant_model(tmp_path, dict(zip(names, values, strict=True)))), 2, 0.9)


@pytest.mark.parametrize("first", [(), ("background",)])
def test_tensorflows_detection_api_counts_from_one(tmp_path, first):
    outputs = {
        "detection_boxes:0": table(2, 4, {0: [0.5, 0.5, 0.75, 0.75]}),
        "detection_classes:0": np.ones(2),
    }
    outputs |= {"detection_scores:0": np.array([0.9, 0]), "num_detections:0": np.float32(1)}
    path = constant_model(tmp_path, outputs)
    assert_finds(predict(path, labels=(*first, *CLASSES)), len(first), 0.9)
    assert resolve(path, labels=CLASSES).recipe.fit == "resize"


def by_stride(per_side, hit, nothing):
    """A box of two cells each way from the centre of cell (3, 5), at a stride of 8."""
    outputs = {}
    for stride in (8, 16):
        grid = (64 // stride, 96 // stride)
        boxes = np.full((4, per_side, *grid), 2.0 if per_side == 1 else -50.0)
        boxes[:, 2:3] = 50
        outputs |= {
            f"boxes_{stride}": boxes.reshape(-1, *grid),
            f"scores_{stride}": np.full((3, *grid), nothing),
        }
    outputs["scores_8"][1, 3, 5] = hit
    return outputs


@pytest.mark.parametrize(
    ("per_side", "hit", "nothing", "declared"),
    [
        (16, 0.9, 0.0, {"activation_applied": "sigmoid"}),
        (16, 0.9, 0.0, {}),
        (1, np.log(9), -20.0, {"activation_required": "sigmoid"}),
    ],
)
def test_maps_by_stride_get_one_sigmoid(tmp_path, per_side, hit, nothing, declared):
    outputs = by_stride(per_side, hit, nothing)
    listed = [
        {"name": name, "type": name.split("_")[0], "shape": [1, *each.shape], **declared}
        for name, each in outputs.items()
    ]
    metadata = {"schema_version": 2, "decoder_version": "yolo26", "outputs": listed}
    found = predict(constant_model(tmp_path, outputs, properties={"edgefirst": json.dumps(metadata)}))
    assert_finds(found, 1, 0.9, [[56, 24, 64, 64]])
    assert len(found.scores) == 1


def test_flat_scores_get_no_second_sigmoid(tmp_path):
    """edgefirst-hal ignores `activation_required` on them, which its converter writes all the same."""
    outputs = {"boxes": table(126, 4, {0: CENTRED}).T, "scores": table(126, 3, {0: [0, 0.9, 0]}).T}
    listed = [{"name": name, "type": name, "shape": [1, *each.shape]} for name, each in outputs.items()]
    listed[1]["activation_required"] = "sigmoid"
    metadata = {"schema_version": 2, "decoder_version": "yolov8", "outputs": listed}
    found = predict(constant_model(tmp_path, outputs, properties={"edgefirst": json.dumps(metadata)}))
    assert_finds(found, 1, 0.9)
    assert len(found.scores) == 1


@pytest.mark.parametrize(("floor", "count"), [(0.25, 1), (0.001, 0)])
def test_a_baked_score_floor_is_read_from_the_graph(tmp_path, floor, count):
    constants = {
        "rows": np.zeros((1, 300, 6)),
        "boxes": np.zeros((1, 3, 4)),
        "scores": np.zeros((1, 1, 3)),
        "floor": floor,
    }
    nodes = [
        helper.make_node("Greater", ["scores", "floor"], ["likely"]),
        helper.make_node("NonMaxSuppression", ["boxes", "scores"], ["kept"]),
        helper.make_node("Identity", ["rows"], ["output"]),
    ]
    path = save_graph(
        tmp_path / "model.onnx",
        nodes,
        [helper.make_tensor_value_info("output", 1, [1, 300, 6])],
        weights=[
            numpy_helper.from_array(np.asarray(value, np.float32), name) for name, value in constants.items()
        ],
        properties=NAMES | {"args": "{'nms': True}"},
    )
    assert sum("built-in NMS drops" in warning for warning in resolve(path).warnings) == count


def test_coarse_outputs_behind_dequantize_linear(tmp_path):
    constants = {"stored": np.zeros((1, 7, 126), np.uint8), "scale": np.float32(2.5), "zero": np.uint8(0)}
    path = save_graph(
        tmp_path / "model.onnx",
        [helper.make_node("DequantizeLinear", list(constants), ["output"])],
        [helper.make_tensor_value_info("output", onnx.TensorProto.FLOAT, (1, 7, 126))],
        weights=[numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    boxes, scores = resolve(path, labels=CLASSES).warnings
    assert ("steps of 2.5 pixels" in boxes, "steps of 2.500" in scores) == (True, True)

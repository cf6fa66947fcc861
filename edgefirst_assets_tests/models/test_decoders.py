import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.masks import decode_class_map
from edgefirst_assets.schema.columns import UNSEEN_PIXEL
from edgefirst_assets_tests.models.graphs import CLASSES, constant_model, predict, resolve, table

# Every head below reports a dog of score 0.8 at xyxy (20, 12, 52, 28) of a 96 x 64 input.
DOG_IN_SOURCE = [40, 24, 64, 32]
CXCYWH, XYXY, SIZE = np.array([36, 20, 32, 16]), np.array([20, 12, 52, 28]), np.array([96, 64, 96, 64])
YOLO = table(50, 7, {9: [*CXCYWH, 0.1, 0.8, 0], 10: [*CXCYWH + 1, 0, 0.7, 0]})
YOLOV5 = table(50, 8, {9: [*CXCYWH, 0.8, 0.1, 1, 0], 10: [*CXCYWH + 1, 1, 0, 0.7, 0]})
# The cell in column 2, row 1 of stride 16, after the 96 cells of stride 8.
YOLOX = table(126, 8, {96 + 8: [0.25, 0.25, np.log(2), 0, 0.8, 0.1, 1, 0]})
END2END = table(10, 6, {0: [*XYXY, 0.8, 1]})
SSD_BOXES = table(3, 4, {0: (XYXY / SIZE)[[1, 0, 3, 2]], 1: [0, 0, 1, 1]})
SSD_CLASSES, SSD_SCORES = np.array([1.0, 0, 0]), np.array([0.8, 0.9, 0])
DETR = [table(5, 4, {2: CXCYWH / SIZE}), np.log(table(5, 4, {2: [0.05, 0.8, 0.05, 0.1]}) + 1e-9)]
DETR[1][[0, 1, 3, 4], 3] = 0


def strides(*, joined, channels_first, coefficients=None):
    """The dog is seen from the centre (36, 20) of column 4, row 2 of stride 8: 2 cells across, 1 up."""
    outputs = []
    for stride in (32, 8, 16):
        bins = np.full((64 // stride, 96 // stride, 4, 16), -50.0)
        logits = np.full((*bins.shape[:2], 3), -20.0)
        if stride == 8:
            bins[2, 4, [0, 1, 2, 3], [2, 1, 2, 1]] = 0
            logits[2, 4, 1] = np.log(4)
        parts = [bins.reshape(*bins.shape[:2], 64), logits]
        parts += [] if coefficients is None else [np.broadcast_to(coefficients, (*bins.shape[:2], 32))]
        outputs += [np.concatenate(parts, axis=2)] if joined else parts[::-1]
    return [each.transpose(2, 0, 1) for each in outputs] if channels_first else outputs


def quantised(array, scale, zero_point):
    return (np.rint(array / scale) + zero_point).astype(np.int8)


BOX_HEADS = {
    "yolo": ([YOLO.T], "yolo"),
    "yolo in fractions": ([(YOLO / [*SIZE, 1, 1, 1]).T], "yolo"),
    "yolo transposed": ([YOLO], "yolo"),
    "yolo in float16": ([YOLO.T.astype(np.float16)], "yolo"),
    "yolo split": ([YOLO[:, 4:].T, YOLO[:, :4].T], "yolo"),
    "yolo per stride": (strides(joined=False, channels_first=False), "yolo"),
    "yolo per stride, joined": (strides(joined=True, channels_first=True), "yolo"),
    "yolov5": ([YOLOV5], "yolov5"),
    "end2end": ([END2END], "end2end"),
    "end2end in fractions": ([END2END / [*SIZE, 1, 1]], "end2end"),
    "ssd of TensorFlow 1": ([SSD_BOXES, SSD_CLASSES, SSD_SCORES, 1.0], "ssd"),
    "ssd of TensorFlow 2": ([SSD_SCORES, SSD_BOXES, 1.0, SSD_CLASSES], "ssd"),
    "detr": ({"logits": DETR[1], "pred_boxes": DETR[0]}, "detr"),
}


def assert_one_dog(found, dog=1):
    assert found.class_ids.tolist() == [dog]
    np.testing.assert_allclose(found.scores, [0.8], atol=1e-3)
    np.testing.assert_allclose(found.xywh, [DOG_IN_SOURCE], atol=1e-3)


@pytest.mark.parametrize(("outputs", "decoder"), BOX_HEADS.values(), ids=BOX_HEADS)
def test_the_shapes_choose_the_decoder_and_it_finds_the_dog(tmp_path, outputs, decoder):
    path = constant_model(tmp_path, outputs)
    assert resolve(path, labels=CLASSES).decoding.decoder == decoder
    assert_one_dog(predict(path))
    assert len(predict(path, score_floor=0.95).scores) == 0


def test_outputs_that_fit_two_decoders_need_the_setting(tmp_path):
    path = constant_model(tmp_path, [YOLOX])
    assert '`decoder = "yolov5"` or `decoder = "yolox"`' in resolve(path, labels=CLASSES).error
    assert_one_dog(predict(path, decoder="yolox"))


def test_outputs_of_one_shape_are_told_apart_or_refused(tmp_path):
    four = (*CLASSES, "fish")
    outputs = {"a": np.pad(YOLO[:, 4:], ((0, 0), (0, 1))).T, "b": YOLO[:, :4].T}
    assert "cannot be told apart" in resolve(constant_model(tmp_path, outputs), labels=four).error
    declared = {"outputs": [{"name": "a", "type": "scores", "shape": [1, 4, 50]}]}
    declared["outputs"].append({"name": "b", "type": "boxes", "shape": [1, 4, 50]})
    path = constant_model(tmp_path, outputs, properties={"edgefirst": json.dumps(declared)})
    assert_one_dog(predict(path, labels=four))


def test_metadata_gives_integer_outputs_their_scale(tmp_path):
    declared = [
        {"type": "scores", "shape": [1, 3, 50], "quantization": [0.004, -128]},
        {"type": "boxes", "shape": [1, 4, 50], "quantization": {"scale": 0.5, "zero_point": -100}},
    ]
    outputs = [quantised(YOLO[:, :4].T, 0.5, -100), quantised(YOLO[:, 4:].T, 0.004, -128)]
    path = constant_model(tmp_path, outputs, properties={"edgefirst": json.dumps({"outputs": declared})})
    assert_one_dog(predict(path))


def test_an_ssd_label_map_may_list_the_background(tmp_path):
    path = constant_model(tmp_path, BOX_HEADS["ssd of TensorFlow 1"][0])
    assert_one_dog(predict(path, labels=("???", *CLASSES)), dog=2)


def test_multi_label_reports_every_class_of_a_box(tmp_path):
    assert predict(constant_model(tmp_path, [YOLO.T]), multi_label=True).class_ids.tolist() == [1, 0]


def test_a_head_that_selects_for_itself_is_not_suppressed(tmp_path):
    path = constant_model(tmp_path, [table(10, 6, {0: [*XYXY, 0.8, 1], 1: [*XYXY, 0.7, 1]})])
    assert len(predict(path).scores) == 2
    assert len(predict(path, nms="per_class").scores) == 1


WEIGHTS = np.eye(32)[5]
PROTOTYPES = np.zeros((32, 16, 24))
PROTOTYPES[5] = np.where(np.arange(24) < 9, 1, -1)  # positive left of x = 36
MASK_HEADS = {
    "yolo": [np.hstack([YOLO, np.tile(WEIGHTS, (50, 1))]).T, PROTOTYPES],
    "yolo split": [PROTOTYPES.transpose(1, 2, 0), np.tile(WEIGHTS, (50, 1)).T, YOLO[:, 4:].T, YOLO[:, :4].T],
    "yolo per stride": [PROTOTYPES, *strides(joined=False, channels_first=True, coefficients=WEIGHTS)],
    "yolov5": [np.hstack([YOLOV5, np.tile(WEIGHTS, (50, 1))]), PROTOTYPES],
    "end2end": [np.hstack([END2END, np.tile(WEIGHTS, (10, 1))]), PROTOTYPES],
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("outputs", MASK_HEADS.values(), ids=MASK_HEADS)
def test_a_mask_is_the_positive_part_of_its_box(tmp_path, outputs):
    path = constant_model(tmp_path, outputs)
    found = predict(path)
    assert_one_dog(found)
    expected = np.zeros((128, 192), np.uint8)
    expected[24:56, 40:72] = 1
    np.testing.assert_array_equal(coco_mask.decode({"size": [128, 192], "counts": found.rles[0]}), expected)
    assert predict(path, score_floor=0.95).rles == []


IDS = np.repeat([[0] * 48 + [2] * 48], 64, axis=0)
LOGITS = np.eye(3)[IDS]
SEMANTIC_HEADS = {
    "ids": IDS,
    "coarse ids": IDS[::4, ::4].astype(np.uint8),
    "ids as floats": IDS.astype(float),
    "logits last": LOGITS,
    "logits first": LOGITS.transpose(2, 0, 1),
    "coarse logits": LOGITS[::8, ::8],
}


@pytest.mark.parametrize("output", SEMANTIC_HEADS.values(), ids=SEMANTIC_HEADS)
def test_a_class_map_covers_what_the_model_saw(tmp_path, output):
    found = predict(constant_model(tmp_path, [output]), (250, 150), window=(10, 20, 192, 100))
    expected = np.full((150, 250), UNSEEN_PIXEL)
    expected[20:120, 10:106], expected[20:120, 106:202] = 0, 2
    np.testing.assert_array_equal(decode_class_map(found.class_map), expected)


def test_a_multitask_model_gives_boxes_and_a_class_map(tmp_path):
    labels = ("background", *CLASSES)
    path = constant_model(tmp_path, [np.eye(4)[IDS].transpose(2, 0, 1), YOLO.T])
    assert resolve(path, labels=labels).tasks == {"box", "semantic"}
    found = predict(path, (96, 64), labels=labels)
    assert [labels[index] for index in found.class_ids] == ["dog"]
    np.testing.assert_array_equal(decode_class_map(found.class_map), IDS)


@pytest.mark.parametrize("as_output", [np.asarray, np.log])
def test_a_classifier_gives_its_five_best_with_ties_in_order(tmp_path, as_output):
    path = constant_model(tmp_path, [as_output([0.1, 0.3, 0.1, 0.05, 0.1, 0.05, 0.3])])
    found = predict(path, labels=tuple("abcdefg"))
    assert found.class_ids.tolist() == [1, 6, 0, 2, 4]
    np.testing.assert_allclose(found.scores, [0.3, 0.3, 0.1, 0.1, 0.1], atol=1e-6)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ([table(50, 7, {3: np.nan}).T], "holds NaN"),
        ([table(50, 7, {3: [9, 9, np.inf, 9, 1, 0, 0]}).T], "infinite"),
        ([table(50, 7, {3: [*CXCYWH, 7, 0, 0]}).T], "not a probability"),
        ([table(10, 6, {0: [*XYXY, 0.8, 3]})], "has names for 0 to 2"),
        ([IDS + 1], "has names for 0 to 2"),
    ],
)
def test_senseless_outputs_are_errors_that_name_the_file(tmp_path, outputs, message):
    with pytest.raises(ModelError, match=f"model.onnx.*{message}"):
        predict(constant_model(tmp_path, outputs), decoder="yolo" if "probability" in message else None)

"""Every layout that edgefirst-hal decodes gives the same detections here, on seeded tensors."""

import json

import edgefirst_hal as hal
import numpy as np
import pytest

from edgefirst_assets.imaging.geometry import xywh_to_xyxy
from edgefirst_assets_tests.models.graphs import constant_model, resolve, run

SIDE, COUNT, CLASSES, PROTOS = 64, 84, 3, 8
FLOOR, IOU = 0.5, 0.5


def output(kind, values, axes, decoder="ultralytics", **more):
    values = np.float32(values)
    shape = [1, *values.shape]
    dshape = [{name: side} for name, side in zip(["batch", *axes.split()], shape, strict=True)]
    return values, {"type": kind, "decoder": decoder, "shape": shape, "dshape": dshape, **more}


def layouts(classes=CLASSES):
    random = np.random.default_rng(classes)
    sides = random.uniform(0.1, 0.4, (COUNT, 2))
    starts = random.uniform(0, 1 - sides)
    xyxy, cxcywh = np.hstack([starts, starts + sides]), np.hstack([starts + sides / 2, sides])
    scores, weights = random.uniform(0, 1, (COUNT, classes)) ** 3, random.normal(size=(COUNT, PROTOS))
    best, ids = scores.max(axis=1, keepdims=True), scores.argmax(axis=1)[:, None]
    protos = output("protos", random.normal(size=(16, 16, PROTOS)), "height width num_protos")
    coefficients = output("mask_coefficients", weights.T, "num_protos num_boxes")
    segmentation = output(
        "segmentation", random.normal(size=(SIDE, SIDE, classes + 1)), "height width num_classes", "modelpack"
    )
    joined = output("detection", np.hstack([cxcywh, scores]).T, "num_features num_boxes", normalized=True)
    apart = [
        output("boxes", cxcywh.T, "box_coords num_boxes", normalized=True),
        output("scores", scores.T, "num_classes num_boxes"),
    ]
    selected = [
        output("boxes", xyxy, "num_boxes box_coords", normalized=True),
        output("scores", best, "num_boxes num_classes"),
        output("classes", ids, "num_boxes num_classes"),
    ]
    modelpack = [
        output("boxes", xyxy[:, None], "num_boxes padding box_coords", "modelpack", normalized=True),
        output("scores", scores, "num_boxes num_classes", "modelpack"),
    ]
    anchored = [
        output(
            "detection",
            random.normal(size=(cells, cells, 3 * (5 + classes))),
            "height width num_anchors_x_features",
            "modelpack",
            anchors=random.uniform(0.05, 0.3, (3, 2)).tolist(),
            normalized=True,
        )
        for cells in (8, 4)
    ]
    rows = np.hstack([xyxy, best, ids])
    return {
        "yolo": [joined],
        "yolo masks": [
            output(
                "detection", np.hstack([cxcywh, scores, weights]).T, "num_features num_boxes", normalized=True
            ),
            protos,
        ],
        "yolo with its coefficients apart": [joined, coefficients, protos],
        "yolo split": apart,
        "yolo split masks": [*apart, coefficients, protos],
        "end2end": [output("detection", rows, "num_boxes num_features", normalized=True)],
        "end2end transposed": [output("detection", rows.T, "num_features num_boxes", normalized=True)],
        "end2end masks": [
            output("detection", np.hstack([rows, weights]), "num_boxes num_features", normalized=True),
            protos,
        ],
        "end2end split": selected,
        "end2end split masks": [
            *selected,
            output("mask_coefficients", weights, "num_boxes num_protos"),
            protos,
        ],
        "modelpack": modelpack,
        "modelpack with a map": [*modelpack, segmentation],
        "modelpack anchors": anchored,
        "modelpack anchors with a map": [*anchored, segmentation],
    }


def as_tensor(values):
    tensor = hal.Tensor([1, *values.shape], dtype=values.dtype.name)
    tensor.from_numpy(np.ascontiguousarray(values[None]))
    return tensor


def compare(folder, arrays, document, classes):
    oracle = hal.Decoder.new_from_json_str(json.dumps(document), FLOOR, IOU, hal.Nms.ClassAgnostic)
    boxes, scores, ids, _ = oracle.decode([*map(as_tensor, arrays)], 300)
    has_map = any(each["type"] == "segmentation" for each in document["outputs"])
    labels = [*(f"c{at}" for at in range(classes)), *["background"] * has_map]
    path = constant_model(
        folder, arrays, shape=(1, SIDE, SIDE, 3), properties={"edgefirst": json.dumps(document)}
    )
    is_selected = document.get("decoder_version") == "yolo26"
    spec = resolve(
        path, labels=labels, score_floor=FLOOR, nms_iou=IOU, nms="none" if is_selected else "agnostic"
    )
    assert spec.error is None
    found = run(spec, np.zeros((SIDE, SIDE, 3), np.uint8))
    ours = np.column_stack([xywh_to_xyxy(found.xywh) / SIDE, found.scores, found.class_ids])
    theirs = np.column_stack([np.clip(boxes, 0, 1), scores, ids])
    # Its sigmoid is an approximation, so near ties may come in another order.
    assert (
        len(ours) == len(theirs) > 5 and np.abs(ours[:, None] - theirs).max(axis=2).min(axis=0).max() < 0.005
    )
    assert (found.class_map is not None) == has_map
    assert (found.rles is not None) == any(each["type"] == "protos" for each in document["outputs"])


@pytest.mark.parametrize(
    ("name", "classes"), [*((name, CLASSES) for name in layouts()), ("modelpack anchors", 1)]
)
def test_a_layout_decodes_as_the_hal_does(tmp_path, name, classes):
    arrays, outputs = zip(*layouts(classes)[name], strict=True)
    document = {"outputs": outputs} | ({"decoder_version": "yolo26"} if "end2end" in name else {})
    compare(tmp_path, list(arrays), document, classes)


def test_boxes_that_are_split_by_channel_and_scales_in_lists(tmp_path):
    (boxes, described), (scores, scored) = layouts()["yolo split"]
    steps = np.round(boxes * 250).astype(np.uint8)
    children = [
        {"name": name, "type": name, "shape": [1, 2, COUNT], "dtype": "uint8"}
        | {"dshape": [{"batch": 1}, {"box_coords": 2}, {"num_boxes": COUNT}]}
        | {"quantization": {"scale": [scale], "zero_point": [0], "dtype": "uint8"}}
        for name, scale in (("boxes_xy", 0.004), ("boxes_wh", 0.002))
    ]
    outputs = [
        described | {"encoding": "direct", "outputs": children},
        scored | {"name": "scores", "dtype": "float32"},
    ]
    document = {"schema_version": 2, "decoder_version": "yolov8", "outputs": outputs}
    arrays = {"boxes_xy": steps[:2], "boxes_wh": steps[2:] * 2, "scores": scores}
    path = constant_model(
        tmp_path, arrays, shape=(1, SIDE, SIDE, 3), properties={"edgefirst": json.dumps(document)}
    )
    found = run(resolve(path, labels=["a", "b", "c"]), np.zeros((SIDE, SIDE, 3), np.uint8))
    x, y, width, height = boxes[:, scores.max(axis=0).argmax()] * SIDE
    np.testing.assert_allclose(found.xywh[0], [x - width / 2, y - height / 2, width, height], atol=0.5)

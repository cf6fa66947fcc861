"""Oriented boxes against Clipper and hotcoco's reference."""

import json
import math
import warnings

import cv2
import hotcoco
import numpy as np
import pyclipper
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import edgefirst_assets as ea
from edgefirst_assets.imaging.polygons import Polygons, bounds_of, corners_of
from edgefirst_assets.models.decoders.decoder import Detections
from edgefirst_assets.models.nms import select
from edgefirst_assets.models.settings import Selection
from edgefirst_assets_tests.metrics.builders import found, result, session, truth
from edgefirst_assets_tests.photos import model_block
from edgefirst_assets_tests.toy import Toy

GRID = 2**30  # Clipper computes in whole numbers
# Whole numbers and eighths of a turn make edges that coincide, and boxes that only touch.
places = st.integers(0, 12) | st.floats(0, 12)
sides = st.integers(1, 8) | st.floats(0.1, 8)
angles = st.integers(-24, 24).map(lambda eighths: eighths * math.pi / 4) | st.floats(-20, 20)
boxes = st.tuples(places, places, sides, sides, angles)


def corners(*turned):
    values = np.array(turned, float)
    return corners_of(values[:, :4], values[:, 4])


def overlap(one, other, **options):
    return float(Polygons(corners(one)).overlaps([0], Polygons(corners(other)), [0], **options)[0])


def by_clipper(one, other):
    def ring(x, y, width, height, angle):
        turn = complex(math.cos(angle), math.sin(angle))
        points = [
            complex(x, y) + turn * complex(a * width, b * height) / 2
            for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1))
        ]
        return [(round(point.real * GRID), round(point.imag * GRID)) for point in points]

    clipper = pyclipper.Pyclipper()
    clipper.AddPath(ring(*one), pyclipper.PT_SUBJECT)
    clipper.AddPath(ring(*other), pyclipper.PT_CLIP)
    common = sum(abs(pyclipper.Area(each)) for each in clipper.Execute(pyclipper.CT_INTERSECTION)) / GRID**2
    return common / (one[2] * one[3] + other[2] * other[3] - common)


@settings(max_examples=400)
@given(boxes, boxes)
@example((2, 2, 2, 2, 0), (4, 2, 2, 2, math.pi / 2))  # along an edge
@example((2, 2, 2, 2, 0), (4, 4, 2, 2, 0))  # at a corner
@example((0, 0, 2, 2, math.pi / 4), (1 + math.sqrt(2), 0, 2, 2, 0))  # a corner on an edge
@example((5, 5, 6, 2, math.pi - 1e-9), (5, 5, 6, 2, -math.pi + 1e-9))
@example((5, 5, 6, 2, 0.3), (5, 5, 2, 6, 0.3 + math.pi / 2))
def test_overlap_is_clippers(one, other):
    expected = by_clipper(one, other)
    assert overlap(one, other) == pytest.approx(expected, abs=1e-6)
    if expected > 0.5 + 1e-6:
        assert overlap(one, other, least=0.5) == pytest.approx(expected, abs=1e-6)


@settings(max_examples=300)
@given(boxes, st.integers(-8, 8))
def test_a_box_is_the_same_however_its_angle_wraps(box, quarters):
    x, y, width, height, angle = box
    twin = (x, y, *((height, width) if quarters % 2 else (width, height)), angle + quarters * math.pi / 2)
    assert overlap(box, twin) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([0, 0, 4, 2, 4, 0, 0, 2], 1),
        ([0, 0, 4, 0, 3.5, 2, 0.5, 2], 1),
        ([0, 1, 4, 1, 4, 1, 0, 1], 0),
        ([1] * 8, 0),
    ],
    ids=["crosswise", "trapezium", "flat", "point"],
)
def test_other_corners_mean_the_smallest_rectangle_around_them(points, expected):
    polygons = Polygons(np.array([[0, 0, 4, 0, 4, 2, 0, 2], points]))
    assert polygons.overlaps([1], polygons, 0)[0] == pytest.approx(expected)


@settings(max_examples=25)
@given(st.lists(boxes, min_size=2, max_size=12))
def test_rotated_nms_keeps_what_no_better_box_of_its_class_overlaps(turned):
    classes, points, limit = np.arange(len(turned)) % 2, corners(*turned), 0.2345678
    expected = []
    for at, box in enumerate(turned):
        if all(classes[each] != classes[at] or by_clipper(turned[each], box) <= limit for each in expected):
            expected.append(at)
    detections = Detections(bounds_of(points), np.linspace(0.9, 0.1, len(turned)), classes, corners=points)
    assert select(detections, Selection(nms_iou=limit)).tolist() == expected


def test_crossing_boxes_with_equal_bounds_do_not_match(tmp_path):
    rising, falling = (
        corners((50, 50, 80, 10, angle)).ravel().tolist() for angle in (math.pi / 4, -math.pi / 4)
    )
    labels = [[truth("ship", [18, 18, 64, 64], corners=rising)], [truth("ship", [0, 0, 40, 20])]]
    upright = [0.0, 0.0, 40.0, 0.0, 40.0, 20.0, 0.0, 20.0]
    results = [
        [found("ship", [18, 18, 64, 64], corners=falling)],
        [found("ship", [0, 0, 40, 20], corners=upright)],
    ]
    scored = result(session(tmp_path, labels, results, tasks=frozenset({"obb", "box"})))
    assert (scored.metrics["box.recall"], scored.metrics["obb.recall"]) == (1, 0.5)
    # 80 x 10 is small, though its bounds are not.
    assert scored.metrics["obb.ap_medium"] is None


def hotcoco_ap(document, results):
    """One tile has over 100 ships, so COCO's cap on detections is lifted."""
    labels = hotcoco.COCO(document)
    scoring = hotcoco.COCOeval(labels, labels.load_res(results), "obb")
    scoring.params.max_dets = [1, 10, 1000]
    with warnings.catch_warnings(action="ignore"):  # that this is not COCO's own protocol
        scoring.run()
    return scoring.stats[0]


def stored_ap(shared):
    files = ("dota8_hotcoco_gt.json", "dota8_yolo26n_results.json")
    return hotcoco_ap(*(json.loads((shared / "data/obb" / name).read_text()) for name in files))


def test_stored_results_score_as_in_hotcoco(shared):
    folder = shared / "data/obb"
    scored = ea.evaluate(folder / "dota8_hotcoco_gt.json", folder / "dota8_yolo26n_results.json")
    assert scored.headlines()["model"]["obb.ap"] == pytest.approx(stored_ap(shared), abs=1e-4)
    objects = scored.objects(outcome="found")
    assert objects["iou"].min() >= 0.5 and set(objects["corners"].list.len()) == {8}


def dota8(shared, folder, models):
    project = Toy(folder, 'groups = ["train", "val"]', models)
    (project.sessions / "dota8").symlink_to(shared / "data/obb/dota8")
    return project, json.loads((shared / "data/obb/dota8_hotcoco_gt.json").read_text())


def test_stored_results_score_the_same_on_the_yolo_labels(shared, tmp_path, no_report):
    project, document = dota8(shared, tmp_path, "")
    results = json.loads((shared / "data/obb/dota8_yolo26n_results.json").read_text())
    (tmp_path / "m").mkdir()
    (tmp_path / "m/dota8.json").write_text(json.dumps(document | {"annotations": results}))
    names = json.dumps([each["name"] for each in document["categories"]])
    project.configure(
        'groups = ["train", "val"]', f'[models.m]\npredictions = "m"\nlabels = {names}\nfirst_class = 1\n'
    )
    assert project.run_steps()["models"]["m"]["metrics"]["obb.ap"] == pytest.approx(
        stored_ap(shared), abs=1e-3
    )


@pytest.mark.slow
def test_the_real_model_scores_as_in_a_plain_script_with_hotcoco(shared, tmp_path):
    """The model quantises as it runs, and one processor's last bit moves its AP by 0.02."""
    from ai_edge_litert.interpreter import Interpreter

    project, document = dota8(shared, tmp_path, model_block(shared, "m", "yolo26n-obb_int8.tflite", ""))
    interpreter, results = Interpreter(str(shared / "models/yolo26n-obb_int8.tflite")), []
    interpreter.allocate_tensors()
    for image in document["images"]:
        bgr = cv2.imread(str(project.sessions / "dota8/images" / image["file_name"]))
        interpreter.set_tensor(
            interpreter.get_input_details()[0]["index"], bgr[None, ..., ::-1] / np.float32(255)
        )
        interpreter.invoke()
        for *box, score, number, angle in interpreter.get_tensor(
            interpreter.get_output_details()[0]["index"]
        )[0].tolist():
            result = {"image_id": image["id"], "category_id": round(number) + 1, "score": score}
            results += [result | {"obb": [*(1024 * each for each in box), angle]}] * (score > 0.001)
    model = project.run_steps()["models"]["m"]
    assert (model["frames"], model["tasks"]) == (8, ["obb", "box"])
    assert model["metrics"]["obb.ap"] == pytest.approx(hotcoco_ap(document, results), abs=1e-3)


def test_real_dota_labels_meet_themselves_as_task1_results(shared, tmp_path, no_report):
    project = Toy(tmp_path, models='[models.m]\npredictions = "m"\n')
    (project.sessions / "s").symlink_to(shared / "data/obb/dota_native")
    (tmp_path / "m/s").mkdir(parents=True)
    for line in (project.sessions / "s/labelTxt/P1888.txt").read_text().splitlines()[2:]:
        *points, name, _ = line.split()
        with (tmp_path / f"m/s/Task1_{name}.txt").open("a") as file:
            print("P1888", 0.9, *points, file=file)
    results = project.run_steps()
    assert results["models"]["m"]["metrics"]["obb.ap"] == pytest.approx(1)
    assert len(ea.open_results(tmp_path).objects()) == 64
    assert (results["warnings"], json.dumps(results["models"]["m"]["warnings"])) == ([], "[]")

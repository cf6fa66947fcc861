"""Tiles: the grid, the merges, and projects that use them."""

import json
import sys

import edgefirst_hal as hal
import numpy as np
import onnx
import pytest
from PIL import Image

from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.geometry import Rect, plan_transform, xywh_to_xyxy
from edgefirst_assets.imaging.masks import decode_rle, encode_rle
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.models.merging import MERGES, merge_across_seams, merge_as_devices
from edgefirst_assets.models.prediction import FramePrediction
from edgefirst_assets.models.settings import Selection, Tiling
from edgefirst_assets.models.tiling import tile_grid, tile_recipes
from edgefirst_assets_tests.deployed.walks import predictions_of
from edgefirst_assets_tests.models.graphs import CLASSES, constant_model, predict, resolve, table
from edgefirst_assets_tests.photos import model_block, write_sheets
from edgefirst_assets_tests.toy import CELL, MODEL

pytestmark = pytest.mark.usefixtures("no_report")

FRAME = (260, 100)
LEFT, MIDDLE, RIGHT, WHOLE = (
    plan_transform(Recipe(100, 100, window=window), FRAME)
    for window in ((0, 0, 100, 100), (80, 0, 100, 100), (160, 0, 100, 100), None)
)


def seen(*rows, **shapes):
    """Detections of one class, each as left, top, right, bottom and score."""
    rows = np.array(rows, float).reshape(-1, 5)
    xywh = np.hstack([rows[:, :2], rows[:, 2:4] - rows[:, :2]])
    return FramePrediction(np.zeros(len(rows), np.intp), rows[:, 4], xywh, **shapes)


def boxes(found):
    return xywh_to_xyxy(found.xywh).round(3).tolist()


def test_the_grid_is_that_of_the_devices():
    rng = np.random.default_rng(29)
    for _ in range(2000):
        frame, size = (
            rng.integers(1, 4200, 2).tolist(),
            rng.choice([160, 300, 333, 416, 640, 1000], 2).tolist(),
        )
        overlap = float(rng.choice([0, 0.1, 0.2, 0.25, 0.3, rng.uniform(0, 0.3)]))
        regions = [tile.source for tile in hal.tile_grid(*frame, *size, overlap)]
        theirs = [(each.x, each.y, each.width, each.height) for each in regions]
        assert tile_grid(Rect(0, 0, *frame), size, overlap) == theirs, (frame, size, overlap)


def test_the_ios_merge_is_that_of_the_devices():
    rng = np.random.default_rng(29)
    for count in rng.integers(0, 600, 40):
        xywh = np.hstack([rng.integers(0, 400, (count, 2)), rng.integers(1, 60, (count, 2))]).astype(float)
        scores, classes = rng.integers(1, 30, count) / 32, rng.integers(0, 3, count)
        ours = merge_as_devices([FramePrediction(classes, scores, xywh)], [WHOLE], Selection())
        theirs = hal.merge_tiled_detections(
            xywh_to_xyxy(xywh).astype(np.float32),
            scores.astype(np.float32),
            classes.astype(np.uintp),
            hal.MergeConfig(),
        )
        assert [boxes(ours), ours.scores.tolist(), ours.class_ids.tolist()] == [
            each.tolist() for each in theirs
        ]


def test_a_window_is_tiled_in_place_of_the_frame():
    recipes = tile_recipes(Recipe(window=(10, 20, 150, 60)), Tiling(size=(100, 100)), FRAME)
    assert [each.window for each in recipes] == [(10, 20, 100, 60), (60, 20, 100, 60), (10, 20, 150, 60)]
    with pytest.raises(ModelError, match="tiles, over the limit of 2,000"):
        tile_recipes(Recipe(), Tiling(size=(2, 2)), FRAME)


def test_a_piece_gives_way_to_the_whole_object_and_a_neighbour_stays():
    parts = [seen([85, 10, 100, 50, 0.9]), seen([85, 10, 140, 50, 0.6], [90, 20, 100, 30, 0.5])]
    assert boxes(merge_across_seams(parts, [LEFT, MIDDLE], Selection())) == [
        [85, 10, 140, 50],
        [90, 20, 100, 30],
    ]


def test_an_object_that_no_tile_holds_is_joined_with_its_mask_and_keypoints():
    def piece(left, right, points):
        mask = np.zeros(FRAME[::-1], bool)
        mask[10:50, left:right] = True
        return seen(
            [left, 10, right, 50, 0.8], rles=[encode_rle(mask)], shapes={"keypoints": np.array([points])}
        )

    parts = [
        piece(30, 100, [[35, 20, 0.9], [99, 20, 0.1]]),
        piece(80, 180, [[81, 20, 0.2], [179, 20, 0.2]]),
        piece(160, 230, [[161, 20, 0.1], [225, 20, 0.8]]),
    ]
    found = merge_across_seams(parts, [LEFT, MIDDLE, RIGHT], Selection())
    assert (boxes(found), found.scores.tolist()) == ([[30, 10, 230, 50]], [pytest.approx(0.8)])
    assert decode_rle(found.rles[0], FRAME).sum() == 200 * 40
    assert found.shapes["keypoints"].tolist() == [[[35, 20, 0.9], [225, 20, 0.8]]]


@pytest.mark.parametrize("merge", MERGES.values())
def test_oriented_boxes_side_by_side_stay_apart(merge):
    one = np.array([[83.0, 32], [85, 30], [95, 40], [93, 42]])
    corners = np.stack([one, one + np.array([1.0, -3])])
    part = seen([83, 30, 95, 42, 0.9], [84, 27, 96, 39, 0.8], shapes={"corners": corners})
    found = merge([part, part], [LEFT, MIDDLE], Selection())
    assert np.sort(found.shapes["corners"], axis=1) == pytest.approx(np.sort(corners, axis=1), abs=1e-3)


@pytest.mark.parametrize("merge", MERGES.values())
def test_tiles_without_detections(merge):
    assert boxes(merge([seen(), seen()], [LEFT, MIDDLE], Selection())) == []


def add_large_frame(toy):
    """A frame of 3 x 2 times the model's input, with a cat and a dog that are each one cell of a tile."""
    pixels, objects = np.zeros((128, 192, 3), np.uint8), [(16, 16), (144, 96)]
    for channel, (x, y) in enumerate(objects):
        pixels[y : y + CELL, x : x + CELL, channel] = 230
    (toy.sessions / "a").mkdir()
    Image.fromarray(pixels).save(toy.sessions / "a/f.png")
    rows = (
        f"f.png,{name},{x},{y},{x + CELL},{y + CELL}" for name, (x, y) in zip(CLASSES, objects, strict=False)
    )
    (toy.sessions / "a/labels.csv").write_text("\n".join(["file,label,xmin,ymin,xmax,ymax", *rows]))


def test_tiles_find_what_the_whole_frame_misses_here_and_on_a_board(toy):
    add_large_frame(toy)
    tiled = MODEL + 'fit = "resize"\ntiles = { overlap = 0.5 }\n'
    runner = f"runner = {json.dumps([sys.executable])}\n"
    toy.configure(models=MODEL + tiled.replace(".toy", ".tiled") + tiled.replace(".toy", ".board") + runner)
    toy.run_steps()
    assert [toy.metric("box.f1", name) for name in ("toy", "tiled", "board")] == [0, 1, 1]
    here, there = (predictions_of(toy, name, "a").drop("timing") for name in ("tiled", "board"))
    assert here.equals(there)


def test_a_frames_latency_is_that_of_all_its_tiles(toy, monkeypatch):
    add_large_frame(toy)
    monkeypatch.setattr("edgefirst_assets.models.predictor.perf_counter_ns", iter(range(10**6)).__next__)
    toy.configure(models=MODEL + "tiles = { overlap = 0 }")
    toy.run_steps()
    assert predictions_of(toy, "toy", "a")["timing"][0]["inference"] == 3 * 2 + 1


def test_metadata_sets_the_tiles_and_the_config_changes_single_keys(toy):
    tiling = {"mode": "tiled", "grid": {"min_overlap": 0.5}, "per_tile": {"score": 0.2}}
    model = onnx.load(toy.folder / "toy.onnx")
    onnx.helper.set_model_props(model, {"edgefirst": json.dumps({"schema_version": 2, "tiling": tiling})})
    onnx.save(model, toy.folder / "toy.onnx")
    add_large_frame(toy)
    settings = toy.run_steps()["audit"]["models"]["toy"]["settings"]
    declared = {"size": [64, 64], "overlap": 0.5, "whole_frame": False, "merge": "ios"}
    assert (settings["tiles"], settings["score_floor"], toy.metric("box.f1")) == (declared, 0.2, 1)
    for text, expected in {
        "true": declared,
        "false": None,
        "{ size = 32 }": declared | {"size": [32, 32]},
    }.items():
        toy.configure(models=f"{MODEL}tiles = {text}")
        assert toy.project().model("toy").audit["settings"].get("tiles") == expected


def test_shapes_are_lifted_to_the_frame(tmp_path):
    path = constant_model(tmp_path, [table(300, 12, {0: [20, 20, 40, 50, 0.9, 1, 25, 30, 1, 35, 45, 1]})])
    tiles = {"overlap": 0, "whole_frame": False}
    found = predict(path, (192, 64), decoder="end2end_pose", keypoint_shape=(2, 3), tiles=tiles)
    assert boxes(found) == [[20, 20, 40, 50], [116, 20, 136, 50]]
    assert found.shapes["keypoints"][1].tolist() == [[121, 30, 1], [131, 45, 1]]


@pytest.mark.parametrize(("outputs", "task"), [(np.zeros(3), "class"), (np.zeros((3, 64, 96)), "semantic")])
def test_other_tasks_are_refused(tmp_path, outputs, task):
    error = resolve(constant_model(tmp_path, [outputs]), labels=CLASSES, tiles=True).error
    assert f"this model predicts `{task}`. Set `tiles = false`" in error


@pytest.mark.slow
def test_the_reference_sheets(toy, shared):
    write_sheets(shared, toy.sessions / "sheets")
    settings = {
        "whole": "",
        "tiled": "tiles = true",
        "devices": 'tiles = { merge = "ios", whole_frame = false }\nscore_floor = 0.05',
    }
    toy.configure(
        models="".join(
            model_block(shared, name, "yolov8n_int8.onnx", text) for name, text in settings.items()
        )
    )
    toy.run_steps()
    assert toy.metric("box.ap", "whole") == pytest.approx(0.199, abs=0.01)
    assert toy.metric("box.ap", "devices") == pytest.approx(0.295, abs=0.01)
    assert toy.metric("box.ap", "tiled") >= 0.36

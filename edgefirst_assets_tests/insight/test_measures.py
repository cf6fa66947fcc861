"""The measures of a profile, against values that are worked out by hand or by plain loops."""

import cv2
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

from edgefirst_assets.imaging.geometry import plan_transform
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.insight.detections import RESULT_COLUMNS, DetectionFilter, detected
from edgefirst_assets.insight.pixels import empty_pixel_stats, pixel_stats
from edgefirst_assets.insight.profile import profile_of
from edgefirst_assets.insight.timeline import moments_of
from edgefirst_assets.schema.columns import PREDICTIONS
from edgefirst_assets.schema.thresholds import Thresholds


def looks(*images, size=(96, 96)):
    recipe = Recipe(*size)
    transforms = [plan_transform(recipe, image.shape[1::-1]) for image in images]
    return pixel_stats(
        (each.image_to_input(image, recipe), each) for image, each in zip(images, transforms, strict=True)
    )


def noise(seed, low=40, high=220):
    return np.random.default_rng(seed).integers(low, high, (96, 96, 3), dtype=np.uint8)


def measures(results, frames, names=None, shipping=None):
    """`results` are by model: rows of a frame's place, a class, a score and a box. `names` make sequences."""
    keys = [(names[at], at) if names else (chr(97 + at), None) for at in range(frames)]
    table = pl.DataFrame(keys, PREDICTIONS.to_frame().select("name", "frame").schema, orient="row")
    schema, shipping = (
        PREDICTIONS.to_frame().select(RESULT_COLUMNS).schema,
        shipping or DetectionFilter(Thresholds(), {}, None),
    )
    found = {
        model: detected(
            [
                pl.DataFrame(
                    [
                        (*keys[at], "object" if box else "class", label, score, box)
                        for at, label, score, box in rows
                    ],
                    schema,
                    orient="row",
                )
            ],
            table,
            shipping,
        )
        for model, rows in results.items()
    }
    return profile_of(table, empty_pixel_stats([*map(str, keys)]), found, "old")[1]().values()["models"][
        "new"
    ]


def track(*places, label="cat", top=0):
    return [(at, label, 0.9, [at, top, 20, 20]) for at in places]


def test_a_plain_picture_is_measured_without_its_letterbox():
    row = looks(np.full((30, 90, 3), (200, 160, 40), np.uint8)).row(0, named=True)
    assert (row["brightness"], row["contrast"], row["sharpness"]) == (pytest.approx(140 / 255), 0, 0)
    assert row["saturation"] == pytest.approx(160 / 140)
    assert row["warmth"] > 0.95


def test_each_change_moves_its_own_measure_alone():
    image = cv2.GaussianBlur(noise(0), (0, 0), 0.6) // np.array([1, 1, 2], np.uint8)
    plain, dark, swapped, blurred = looks(
        image, image // 2, image[..., ::-1], cv2.GaussianBlur(image, (0, 0), 2)
    ).to_dicts()
    ratios = ("contrast", "saturation", "warmth", "sharpness")
    assert dark["brightness"] == pytest.approx(plain["brightness"] / 2, rel=0.02)
    assert [dark[name] for name in ratios] == pytest.approx([plain[name] for name in ratios], rel=0.04)
    assert swapped["warmth"] == pytest.approx(-plain["warmth"]) and plain["warmth"] > 0.3
    assert all(
        swapped[name] == pytest.approx(plain[name]) for name in ("brightness", "contrast", "sharpness")
    )
    assert blurred["sharpness"] < plain["sharpness"] / 3


def test_black_frozen_and_repeated_frames_are_told_apart_across_batches():
    wobbled = noise(30).copy()
    wobbled[::5, ::5] += 2
    images = [*map(noise, range(31)), wobbled, noise(30), noise(3), noise(0, 0, 17), noise(0, 0, 17)]
    rows = looks(*images)
    assert [rows[name].arg_true().to_list() for name in ("frozen", "repeated", "black")] == [
        [31, 32],
        [33],
        [34, 35],
    ]
    assert rows["picture"][30:34].to_list() == [30, 30, 30, 3]
    assert rows["contrast"].is_null().arg_true().to_list() == [34, 35]


def test_a_small_moving_object_is_not_frozen():
    images = [noise(0).copy() for _ in range(4)]
    for index, image in enumerate(images):
        image[40:46, 10 * index + 10 : 10 * index + 16] = 255
    assert not looks(*images)["frozen"].any()


@pytest.mark.parametrize("shape", [(1, 1), (2, 500), (500, 3)])
def test_a_sliver_of_a_frame_is_measured(shape):
    assert looks(np.full((*shape, 3), 51, np.uint8), size=(8, 8))["brightness"][0] == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (track(*range(8)), 0),
        (track(0, 1, 2, 4, 5, 6), 1 / 6),
        (track(0, 1, 4, 5), 1 / 4),
        (track(0, 1, 5, 6), 0),  # too long away to be flicker
        (track(0, 2, 4, 6), 3 / 4),
        (track(0, 1, 2), 0),  # it left
        (track(0, 1, 3) + track(*range(8), top=40), 1 / 11),
        (track(0, 1, 3) + track(2, label="dog"), 1 / 4),  # another class for a frame
        (track(0, 1) + track(3, 4, top=40), 0),  # another object
        ([*track(0, 2), (1, "cat", 0.2, [1, 0, 20, 20])], 1 / 2),  # under the threshold
        (track(0, 1, 2) + track(0, 2, top=5), 1 / 5),  # a neighbour cannot stand in for it
    ],
)
def test_flicker_on_constructed_tracks(rows, expected):
    assert measures({"new": sorted(rows)}, 8, ["clip"] * 8)["flicker.rate"] == pytest.approx(expected)


def test_flicker_stays_within_a_sequence():
    assert measures({"new": track(0, 1, 3, 4)}, 5, list("aaabb"))["flicker.rate"] == 0
    assert measures({"new": track(0, 1, 3, 4)}, 5)["flicker.rate"] is None


@pytest.mark.parametrize(
    ("names", "sequences"),
    [
        ("f1 f10 f11 f8 f9", ["f8 f9 f10 f11"]),
        (
            "0.left 0.right 10.left 10.right 5.left 5.right",
            ["0.left 5.left 10.left", "0.right 5.right 10.right"],
        ),
        (
            "cam2_01 cam2_02 cam2_03 cam2_07 cam2_08 cam2_09",
            ["cam2_01 cam2_02 cam2_03", "cam2_07 cam2_08 cam2_09"],
        ),
        ("139 285 286 287 632 724 776 785", []),
        ("cat dog f1 f2", []),
        ("", []),
    ],
)
def test_evenly_numbered_images_are_sequences(names, sequences):
    frames = (
        pl.DataFrame({"name": names.split(), "frame": None}, {"name": pl.String, "frame": pl.UInt32})
        if names
        else PREDICTIONS.to_frame()
    )
    rows = frames.with_columns(moments_of(frames)).drop_nulls("moment").sort("moment")
    runs = rows.with_columns(run=pl.col("moment") - pl.int_range(pl.len())).partition_by("run")
    assert [" ".join(each["name"]) for each in runs] == sequences


SIDE = st.floats(5, 30)
ROWS = st.lists(
    st.tuples(
        st.integers(0, 2),
        st.sampled_from(["cat", "Cat", "dog"]),
        st.floats(0, 1),
        st.lists(SIDE, min_size=4, max_size=4),
    ),
    max_size=14,
).map(lambda rows: sorted(rows, key=lambda row: row[0]))


@given(ROWS, ROWS)
def test_agreement_is_that_of_a_plain_greedy_matching(new, old):
    ours, theirs = ([row for row in rows if row[2] >= 0.25] for rows in (new, old))
    pairs = [
        (-coco_mask.iou([one[3]], [other[3]], [0])[0, 0], first, -second)
        for first, one in enumerate(ours)
        for second, other in enumerate(theirs)
        if (one[0], one[1].lower()) == (other[0], other[1].lower())
    ]
    taken = {}
    for iou, first, second in sorted(pairs):
        if -iou >= 0.5 and first not in taken and second not in taken.values():
            taken[first] = second
    expected = 2 * len(taken) / (len(ours) + len(theirs)) if ours or theirs else None
    found = measures({"new": new, "old": old}, 3)
    assert (found["agreement.f1"], found["detections_per_frame"]) == pytest.approx((expected, len(ours) / 3))


def test_aliases_classes_and_each_class_s_threshold_decide_what_counts():
    rows = track(0, label="kitten") + track(1, label="dog") + track(2, label="bird")
    shipping = DetectionFilter(Thresholds(0.25, {"dog": 0.95}), {"kitten": "cat"}, ["cat", "dog"])
    found = measures({"new": rows, "old": track(0)}, 3, shipping=shipping)
    assert (found["classes"], found["agreement.f1"]) == ({"cat": 1}, 1)


def test_classifiers_agree_by_their_first_guess_and_never_with_a_detector():
    new = [(0, "cat", 0.2, None), (0, "dog", 0.1, None), (1, "cat", 0.6, None), (1, "dog", 0.4, None)]
    old = [(0, "cat", 0.9, None), (1, "dog", 0.8, None), (1, "cat", 0.2, None)]
    assert measures({"new": new, "old": old}, 2)["agreement.f1"] == 0.5
    assert measures({"new": new, "old": track(0, 1)}, 2)["agreement.f1"] is None

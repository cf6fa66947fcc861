import numpy as np
import pytest

from edgefirst_assets.errors import StoreError
from edgefirst_assets.imaging.masks import encode_rle
from edgefirst_assets.metrics.results import ConfusionCell, FrameErrors
from edgefirst_assets.metrics.scoring.session import score_session
from edgefirst_assets.metrics.tasks.registry import record_columns
from edgefirst_assets.metrics.validation import session_summary
from edgefirst_assets.schema.columns import ANNOTATIONS, PREDICTIONS, schema_of
from edgefirst_assets_tests.metrics.builders import (
    SIZE,
    A,
    B,
    C,
    confusion_of,
    found,
    result,
    run,
    session,
    settings,
    slice_metrics,
    table,
    truth,
)

INSIDE_C = [110, 10, 20, 20]
BOTH = frozenset({"box", "mask"})


def filled(box):
    pixels = np.zeros(SIZE[::-1], np.uint8)
    pixels[box[1] : box[1] + box[3], box[0] : box[0] + box[2]] = 1
    return encode_rle(pixels)


@pytest.mark.parametrize(
    ("unscored", "detections", "false_positives"),
    [
        (truth("car", C, iscrowd=True), [("car", INSIDE_C), ("car", C)], 0),
        (truth("car", C, ignore=True), [("car", INSIDE_C), ("bus", INSIDE_C)], 1),
        (truth(None, C, ignore=True), [("car", INSIDE_C), ("bus", INSIDE_C)], 0),
        (truth("car", C, ignore=True, difficult=True), [("car", C), ("car", C)], 0),
        (truth("car", C, ignore=True, difficult=True), [("car", INSIDE_C), ("bus", C)], 2),
        (truth("tram", C, exclude=True), [("car", C), ("bus", C)], 0),
        (truth("tram", C, exclude=True), [("car", INSIDE_C)], 1),
    ],
)
def test_unscored_truths_are_never_missed_and_absorb_their_detections(
    tmp_path, unscored, detections, false_positives
):
    predictions = [found("car", A, 0.5), *(found(label, box) for label, box in detections)]
    model = result(session(tmp_path, [[truth("car", A), unscored]], [predictions]), declared=["car", "bus"])
    assert model.metrics["box.recall"] == 1
    assert model.metrics["box.false_alarms_per_frame"] == false_positives
    assert model.classes == ["bus", "car"]


def test_counts_at_the_shipped_threshold_and_what_explains_them(tmp_path):
    truths = [[truth("car", A), truth("car", B), truth("bus", C)], []]
    predictions = [[found("car", A, 0.5), found("car", B, 0.3), found("car", C, 0.6)], [found("bus", A, 0.7)]]
    model = result(scored := session(tmp_path, truths, predictions), threshold=0.5)
    names = ("precision", "recall", "f1", "false_alarms_per_frame", "best_f1", "best_f1_threshold")
    assert [model.metrics[f"box.{name}"] for name in names] == pytest.approx(
        [1 / 3, 1 / 3, 1 / 3, 1, 4 / 7, 0.3]
    )
    assert set(confusion_of(model, [scored], "box")) == {
        ConfusionCell(*pair, 1)
        for pair in [("car", "car"), ("car", None), ("bus", "car"), (None, "bus"), (None, "car")]
    }
    assert model.worst_frames == [
        FrameErrors("s", "000000", None, "box", 3, 2, 1),
        FrameErrors("s", "000001", None, "box", 0, 0, 1),
    ]
    curves = model.curves["box"]
    assert (curves.f1_by_threshold[30], curves.f1_by_threshold[71]) == (pytest.approx(4 / 7), 0)


def test_false_alarms_are_not_capped_at_a_hundred_per_frame(tmp_path):
    scored = session(tmp_path, [[truth("car", A)]], [[found("car", B)] * 300 + [found("car", A, 0.5)]])
    metrics = result(scored).metrics
    assert (metrics["box.false_alarms_per_frame"], metrics["box.recall"], metrics["box.ar100"]) == (300, 1, 0)


@pytest.mark.parametrize("tasks", [frozenset({"box"}), frozenset()])
def test_no_detections_is_zero_and_undefined_is_none(tmp_path, tasks):
    model = result(session(tmp_path, [[truth("car", A)]], [[]], tasks=tasks))
    assert not model.errors
    assert [model.metrics[name] for name in ("box.ap", "box.f1", "validator.map")] == [0, 0, 0]
    assert [model.metrics[name] for name in ("box.precision", "box.ap_large")] == [None, None]


@pytest.mark.parametrize("detections", [0, 1])
def test_only_background_frames_are_valid(tmp_path, detections):
    model = result(session(tmp_path, [[], []], [[found("car", A)] * detections, []], tasks=BOTH))
    assert not model.errors
    assert (model.metrics["box.ap"], model.metrics["box.false_alarms_per_frame"]) == (None, detections / 2)


def test_names_join_by_key_alias_and_bare_number(tmp_path):
    aliases = {"aeroplane": "airplane"}
    classes = ("background", "Aeroplane", "Traffic_Light")
    predictions = [[found("Aeroplane", A), found("Traffic_Light", B)]]
    named = session(
        tmp_path, [[truth("airplane", A), truth("traffic light", B)]], predictions, aliases=aliases
    )
    numbered = session(
        tmp_path,
        [[truth("0", A), truth("1", B)]],
        predictions,
        "t",
        aliases=aliases,
        bare_numbers=True,
        model_classes=classes,
        label_offset=1,
    )
    model = result(named, numbered, classes=classes, aliases=aliases)
    assert (model.metrics["box.ap"], model.warnings) == (1, [])
    assert result(named, aliases=aliases, vocabulary=["aeroplane"]).classes == ["airplane"]


def test_a_class_that_the_model_lacks_is_missed_and_named(tmp_path):
    scored = session(
        tmp_path, [[truth("car", A), truth("motorbike", B)]], [[found("car", A), found("motorcycle", B)]]
    )
    model = result(scored, classes=("car", "motorcycle"))
    assert (model.metrics["box.ap"], model.metrics["box.precision"]) == (0.5, 1)
    assert "`motorbike` (nearest: `motorcycle`)" in model.warnings[0]
    assert result(scored, vocabulary=["car"]).metrics["box.ap"] == 1


@pytest.mark.parametrize(
    ("label", "vocabulary", "message"),
    [("cars", None, "None of the model's"), ("bus", ["bus"], "names none")],
)
def test_no_overlap_of_names_is_an_error(tmp_path, label, vocabulary, message):
    model = result(session(tmp_path, [[truth("car", A)]], [[found(label, A)]]), vocabulary=vocabulary)
    assert message in model.errors[0]
    assert model.metrics == {}


def test_truths_are_clipped_to_the_window(tmp_path):
    part = [100, 0, 30, 30]
    truths = [[truth("car", A, rle=filled(A)), truth("car", C, rle=filled(C))]]
    predictions = [[found("car", part, rle=filled(part))]]
    metrics = result(session(tmp_path, truths, predictions, window=(30, 0, 100, 30), tasks=BOTH)).metrics
    assert [metrics[name] for name in ("box.ap", "box.ap_small", "mask.ap", "box.ap_large")] == [
        1,
        1,
        1,
        None,
    ]


def test_missing_masks_are_neither_misses_nor_background(tmp_path):
    predictions = [[found("car", A, 0.5, rle=filled(A)), found("car", B, rle=filled(B))]]
    outlined = session(tmp_path, [[truth("car", A, rle=filled(A)), truth("car", B)]], predictions, tasks=BOTH)
    boxed = session(tmp_path, [[truth("car", C)]], predictions, "boxed", tasks=BOTH)
    empty = session(tmp_path, [[]], [[]], "empty", tasks=BOTH)
    model = result(outlined, boxed)
    assert (model.metrics["mask.ap"], model.metrics["mask.precision"]) == (1, 1)
    assert "leaves out 1 frame without instance masks, in `boxed`" in model.warnings[0]
    model = result(boxed, empty)
    assert (model.tasks, model.errors) == (["box"], [])
    assert "No session has ground truth for `mask.*`" in model.warnings[0]


def test_empty_imported_results_miss_their_sessions_masks(tmp_path):
    truths = [[truth("car", A, rle=filled(A))]]
    full = session(tmp_path, truths, [[found("car", A, rle=filled(A))]], tasks=BOTH)
    assert result(full, session(tmp_path, truths, [[]], "t", tasks=frozenset())).metrics["mask.recall"] == 0.5


def test_slices_and_the_long_table(tmp_path):
    def frame(**columns):
        return [truth("car", A, **columns)]

    hit = [found("car", A)]
    north = session(
        tmp_path,
        [frame(group="val", degradation="high"), frame(group="val")],
        [[], hit],
        "north",
        {"site": "a", "size": "big"},
    )
    south = session(tmp_path, [frame(group="test")], [hit], "south")
    model = result(north, south, declared=["car", "unseen"])
    assert {name: metrics["box.recall"] for name, metrics in slice_metrics(model).items()} == {
        "session=north": 0.5,
        "session=south": 1,
        "group=test": 1,
        "group=val": 0.5,
        "degradation=high": 0,
        "site=a": 0.5,
        "label=car": 2 / 3,
        "size=small": 2 / 3,
        "size=medium": None,
        "size=large": None,
    }
    assert "`size` in session.toml" in model.warnings[-1]
    assert session_summary(north.path, 0.25)["box.recall"] == 0.5


def test_latency_percentiles_count_each_frame_once(tmp_path):
    timings = [{"preprocess": 10**6, "inference": step * 10**6, "decode": None} for step in range(101)]
    predictions = [
        [found("car", A, timing=timing)] * (1 + index // 90) for index, timing in enumerate(timings)
    ]
    latency = result(session(tmp_path, [[]] * 101, predictions)).latency
    assert (latency["inference"].p50, latency["inference"].p99, latency["total"].p95) == (50, 99, 96)
    assert "decode" not in latency


@pytest.mark.parametrize("frames", [0, 2])
def test_records_have_one_schema(frames):
    predictions = [table([[found("car", A, rle=filled(A))], []][:frames], PREDICTIONS)]
    truths = table(
        [[truth("car", A, rle=filled(A))], [{"kind": "class", "label": "car"}]][:frames], ANNOTATIONS
    )
    (batch,) = score_session(truths, predictions, settings(tasks=BOTH | {"semantic"}))
    assert (batch.schema, len(batch)) == (schema_of(record_columns()), frames)


@pytest.mark.parametrize("predicted", [[[]], [[], [], []], [[], [{"name": "other"}]]])
def test_predictions_for_other_frames_are_refused(tmp_path, predicted):
    with pytest.raises(StoreError, match="exactly the session's frames"):
        session(tmp_path, [[], []], predicted)


def test_nothing_to_pool(tmp_path):
    assert run([]).table().is_empty()
    assert result().to_json()["frames"] == 0
    assert result(session(tmp_path, [], [])).frames == 0

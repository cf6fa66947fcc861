"""The objects table: one row per ground-truth object and per false positive at the threshold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from edgefirst_assets.metrics.matching.records import Array, Threshold
from edgefirst_assets.metrics.state.vocabulary import NO_LABEL
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.columns import Column, annotation_columns

OUTCOMES = FOUND, MISSED, FALSE_POSITIVE, IGNORED = "found", "missed", "false_alarm", "ignored"
ID_SWITCH = "id_switch"  # an object is found, but under a different id than before
CAUSES = ("low_score", "wrong_class", "poor_box", "not_seen", "duplicate", "background", ID_SWITCH)

OBJECT_COLUMNS = {
    **annotation_columns("session", "name", "frame"),
    "label": Column(pl.String(), "The true class, or the predicted class of a false positive"),
    "outcome": Column(pl.String(), ", ".join(OUTCOMES)),
    "cause": Column(pl.String(), f"The cause of an error: {', '.join(CAUSES)}"),
    "predicted_label": Column(pl.String(), "The class of the prediction that explains the outcome"),
    "score": Column(pl.Float64(), "That prediction's score"),
    "iou": Column(pl.Float64(), "That prediction's IoU with the ground truth"),
    "box": Column(pl.Array(pl.Float64, 4), "Left, top, width and height in source pixels"),
    "size": Column(pl.String(), "small, medium or large"),
    "count": Column(pl.Int64(), "1, or in a class map the number of pixels"),
    "index": Column(pl.UInt32(), "A ground-truth object's index in its frame, the same for every model"),
    **annotation_columns("group", "degradation"),
}

# A task's table adds the columns that its `object_columns` names.
TASK_COLUMNS = {
    "corners": Column(pl.List(pl.Float32), "An oriented box's four corners, as x, y in source pixels"),
    "keypoints": Column(pl.List(pl.Float32), "x and y in source pixels, then a visibility or a score"),
    "keypoint": Column(pl.String(), "The keypoint's name"),
    "distance": Column(pl.Float64(), "From the labelled keypoint to the predicted one, in source pixels"),
    "track": Column(pl.String(), "The labelled track's id"),
    "result_track": Column(pl.String(), "The id that the tracker gives it on this frame"),
    "line": Column(pl.String(), "The line that the track crosses on this frame"),
    "direction": Column(pl.String(), "left_to_right or right_to_left, as seen from the line's first point"),
    "frames": Column(pl.UInt32(), "How many frames the track has"),
    "frames_to_first_detection": Column(pl.UInt32(), "How many of them go by before it is found"),
}


class ObjectQuery(NamedTuple):
    classes: Sequence[str]  # the vocabulary
    threshold: Threshold
    is_wanted: Array  # a flag for each class
    outcomes: Sequence[str] = OUTCOMES


def box_iou(one: str, other: str) -> pl.Expr:
    """Return the IoU of two box columns, each holding left, top, width and height."""
    a, b = ([pl.col(name).arr.get(index) for index in range(4)] for name in (one, other))
    width, height = (
        (pl.min_horizontal(a[at] + a[at + 2], b[at] + b[at + 2]) - pl.max_horizontal(a[at], b[at])).clip(0)
        for at in (0, 1)
    )
    return (width * height / (a[2] * a[3] + b[2] * b[3] - width * height)).fill_nan(0)


def shown_boxes(rows: pl.DataFrame) -> pl.Series:
    """Convert the records' float32 `box` to float64, rounded to hide the spurious digits that this adds."""
    return pl.Series(rows["box"].to_numpy().reshape(-1, 4).astype(np.float64).round(3))


def class_numbers(labels: pa.Array, classes: Sequence[str]) -> Array:
    """Return each label's index in `classes`, or NO_LABEL for a null or a class that is not scored."""
    by_key = {class_key(name): number for number, name in enumerate(classes)}
    coded = pc.dictionary_encode(labels)
    numbers = np.array(
        [*(by_key.get(class_key(name), NO_LABEL) for name in coded.dictionary.to_pylist()), NO_LABEL]
    )
    return np.asarray(numbers.take(coded.indices.fill_null(-1).to_numpy()))


def of_vocabulary(rows: pl.DataFrame, classes: Sequence[str]) -> pl.DataFrame:
    """Keep the rows of scored classes, add their `class` number, and spell `label` as `classes` does."""
    numbers = class_numbers(rows["label"].to_arrow(), classes)
    rows = rows.with_columns(pl.Series("class", numbers, pl.Int64)).filter(numbers != NO_LABEL)
    return rows.with_columns(label=pl.Series(classes, dtype=pl.String).gather(rows["class"]))

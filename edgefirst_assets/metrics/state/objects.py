"""The table of objects: each truth and each false alarm at the threshold."""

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
ID_SWITCH = "id_switch"  # of an object that is found, but under another id than before
CAUSES = ("low_score", "wrong_class", "poor_box", "not_seen", "duplicate", "background", ID_SWITCH)

OBJECT_COLUMNS = {
    **annotation_columns("session", "name", "frame"),
    "label": Column(pl.String(), "The true class, or that of a false alarm"),
    "outcome": Column(pl.String(), ", ".join(OUTCOMES)),
    "cause": Column(pl.String(), f"Of a mistake: {', '.join(CAUSES)}"),
    "predicted_label": Column(pl.String(), "The class of the result that explains the outcome"),
    "score": Column(pl.Float64(), "That result's score"),
    "iou": Column(pl.Float64(), "How far its box overlaps the truth's"),
    "box": Column(pl.Array(pl.Float64, 4), "Left, top, width and height in source pixels"),
    "size": Column(pl.String(), "small, medium or large"),
    "count": Column(pl.Int64(), "1, or in a class map the number of pixels"),
    "index": Column(pl.UInt32(), "A true object's place in its frame, which is the same for every model"),
    **annotation_columns("group", "degradation"),
}

# A task's table has those of these that its `object_columns` name.
TASK_COLUMNS = {
    "corners": Column(pl.List(pl.Float32), "A turned box's four corners, as x, y in source pixels"),
    "keypoints": Column(pl.List(pl.Float32), "x and y in source pixels, then a visibility or a score"),
    "keypoint": Column(pl.String(), "The keypoint's name"),
    "distance": Column(pl.Float64(), "From the labelled keypoint to the result's, in source pixels"),
    "track": Column(pl.String(), "The labelled track's id"),
    "result_track": Column(pl.String(), "The id that the tracker gives it on this frame"),
    "frames": Column(pl.UInt32(), "How many frames the track has"),
    "frames_to_first_detection": Column(pl.UInt32(), "How many of them go by before it is found"),
}


class ObjectQuery(NamedTuple):
    classes: Sequence[str]  # the vocabulary
    threshold: Threshold
    is_wanted: Array  # a flag for each class
    outcomes: Sequence[str] = OUTCOMES


def box_iou(one: str, other: str) -> pl.Expr:
    """Of two columns of left, top, width and height."""
    a, b = ([pl.col(name).arr.get(index) for index in range(4)] for name in (one, other))
    width, height = (
        (pl.min_horizontal(a[at] + a[at + 2], b[at] + b[at + 2]) - pl.max_horizontal(a[at], b[at])).clip(0)
        for at in (0, 1)
    )
    return (width * height / (a[2] * a[3] + b[2] * b[3] - width * height)).fill_nan(0)


def shown_boxes(rows: pl.DataFrame) -> pl.Series:
    """The records' float32 `box` as the table's float64, without the digits that widening would add."""
    return pl.Series(rows["box"].to_numpy().reshape(-1, 4).astype(np.float64).round(3))


def class_numbers(labels: pa.Array, classes: Sequence[str]) -> Array:
    """NO_LABEL for a null, and for a class that is not scored."""
    by_key = {class_key(name): number for number, name in enumerate(classes)}
    coded = pc.dictionary_encode(labels)
    numbers = np.array(
        [*(by_key.get(class_key(name), NO_LABEL) for name in coded.dictionary.to_pylist()), NO_LABEL]
    )
    return np.asarray(numbers.take(coded.indices.fill_null(-1).to_numpy()))


def of_vocabulary(rows: pl.DataFrame, classes: Sequence[str]) -> pl.DataFrame:
    """The rows of scored classes, with their `class` and with `label` as the vocabulary spells it."""
    numbers = class_numbers(rows["label"].to_arrow(), classes)
    rows = rows.with_columns(pl.Series("class", numbers, pl.Int64)).filter(numbers != NO_LABEL)
    return rows.with_columns(label=pl.Series(classes, dtype=pl.String).gather(rows["class"]))

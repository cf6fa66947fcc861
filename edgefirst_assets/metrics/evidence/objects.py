"""The table of objects: each truth and each false alarm at the threshold."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from edgefirst_assets.metrics.matching.records import Array, Threshold
from edgefirst_assets.schema import Column, annotation_columns, schema_of

OUTCOMES = FOUND, MISSED, FALSE_ALARM, IGNORED = "found", "missed", "false_alarm", "ignored"
CAUSES = ("low_score", "wrong_class", "poor_box", "not_seen", "duplicate", "background")

OBJECT_COLUMNS = {
    **annotation_columns("session", "name", "frame"),
    "label": Column(pl.String(), "The true class, or that of a false alarm"),
    "outcome": Column(pl.String(), ", ".join(OUTCOMES)),
    "cause": Column(pl.String(), f"Of a miss or a false alarm: {', '.join(CAUSES)}"),
    "predicted_label": Column(pl.String(), "The class of the result that explains the outcome"),
    "score": Column(pl.Float64(), "That result's score"),
    "iou": Column(pl.Float64(), "How far its box overlaps the truth's"),
    "box": Column(pl.Array(pl.Float64, 4), "Left, top, width and height in source pixels"),
    "size": Column(pl.String(), "small, medium or large"),
    "count": Column(pl.Int64(), "1, or in a class map the number of pixels"),
    "index": Column(pl.UInt32(), "A true object's place in its frame, which is the same for every model"),
    **annotation_columns("group", "degradation"),
}
OBJECTS = schema_of(OBJECT_COLUMNS)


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

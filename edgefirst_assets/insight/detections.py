"""A model's detections on a session, their agreement with a baseline, and their flicker between frames."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from edgefirst_assets.insight.boxes import by_key, is_probability, match_boxes, with_keys
from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.metrics.matching.truths import rename
from edgefirst_assets.schema.classes import apply_aliases, class_key
from edgefirst_assets.schema.columns import FRAME_KEY, Kind
from edgefirst_assets.schema.thresholds import Thresholds

RESULT_COLUMNS = (*FRAME_KEY, "kind", "label", "score", "box_pixels")

_AGREEING_IOU = 0.5
_TRACKING_IOU = 0.3  # lower, since an object moves between frames
_LONGEST_GAP = 2  # frames
_DOUBTFUL = 0.05  # a lower score is almost no evidence of an object
_WHOLE_FRAME = pl.lit([0.0, 0.0, 1.0, 1.0], pl.Array(pl.Float64, 4))


@dataclass(frozen=True)
class DetectionFilter:
    """The thresholds, aliases and classes that decide which of a model's predictions count."""

    thresholds: Thresholds  # by the classes' names after aliases
    aliases: Mapping[str, str]
    classes: Sequence[str] | None  # None for all


@dataclass(frozen=True)
class Detected:
    boxes: pl.DataFrame  # at the threshold. A classifier's top class is one box, the same on every frame
    doubt: Array  # for each frame: the expected number of errors, taking the scores as probabilities
    has_odd_scores: bool


def detected(
    results: Iterable[pl.DataFrame], frames: pl.DataFrame, detection_filter: DetectionFilter
) -> Detected:
    """Return the detections that pass the filter, and each frame's expected number of errors.

    `results` are batches of RESULT_COLUMNS, and `frames` has the FRAME_KEY of the wanted frames.
    """
    is_class, floor = pl.col("kind") == Kind.CLASS.value, min(_DOUBTFUL, detection_filter.thresholds.lowest)
    rows = pl.concat(batch.filter((pl.col("score") >= floor) | is_class) for batch in results)
    rows = rows.drop_nulls(["label", "score"])
    objects = rows.filter(kind=Kind.OBJECT).drop_nulls("box_pixels")
    if objects.is_empty():
        guesses = rows.filter(is_class).sort("score", descending=True, maintain_order=True)
        objects = guesses.unique(FRAME_KEY, keep="first").with_columns(box_pixels=_WHOLE_FRAME)
    places = frames.select(*FRAME_KEY, position=pl.int_range(pl.len(), dtype=pl.Int32))
    rows = objects.join(places, on=FRAME_KEY, nulls_equal=True, maintain_order="left")
    rows = rows.sort("position", maintain_order=True)
    rows = with_keys(
        rows.with_columns(rename(rows["label"], lambda name: apply_aliases(name, detection_filter.aliases)))
    )
    if detection_filter.classes is not None:
        rows = rows.filter(pl.col("key").is_in([class_key(name) for name in detection_filter.classes]))
    threshold = by_key(rows, detection_filter.thresholds.for_classes)
    rows = rows.with_columns(ships=(pl.col("score") >= threshold) | is_class)
    is_odd = not is_probability(rows["score"])
    chance = pl.lit(0.5) if is_odd else pl.col("score")
    wrong = rows.select(pl.when("ships").then(1 - chance).otherwise(0 if is_odd else chance)).to_series()
    return Detected(
        rows.filter("ships").select("position", "kind", "label", "key", "score", "box_pixels"),
        np.bincount(rows["position"].to_numpy(), wrong.to_numpy(), len(frames)),
        is_odd,
    )


def agreed(boxes: pl.DataFrame, baseline: pl.DataFrame) -> Array:
    """Return a flag for each box: whether it matches a baseline box of the same class, one to one."""
    return match_boxes(boxes, baseline, _AGREEING_IOU)[0]


def flickers(boxes: pl.DataFrame, moments: pl.Series) -> pl.Series:
    """Flag each box that vanishes for the next frame or two and then returns. Null outside a sequence."""
    rows = boxes.with_columns(position=moments.gather(boxes["position"])).with_row_index("row")
    ends = starts = rows.drop_nulls("position").sort("position", maintain_order=True)
    flags = np.zeros(len(boxes), bool)
    for gap in range(_LONGEST_GAP + 1):
        later = ends.with_columns(pl.col("position") + gap + 1)
        goes_on, goes_back = match_boxes(later, starts, _TRACKING_IOU)
        flags[ends["row"].to_numpy()[goes_on]] = gap > 0
        ends, starts = ends.filter(~goes_on), starts.filter(~goes_back)
    return rows.select(pl.when(pl.col("position").is_not_null()).then(pl.Series(flags))).to_series()

"""Builds the match records of a batch of frames from the overlaps of detections and ground truth."""

import numpy as np
import polars as pl

from edgefirst_assets.metrics.matching.greedy import (
    NOBODY,
    match_as_coco,
    match_confusions,
)
from edgefirst_assets.metrics.matching.overlaps import Pairs
from edgefirst_assets.metrics.matching.records import (
    DETECTION,
    DETECTION_BOX,
    MATCH,
    MAX_DETECTIONS,
    SHAPE,
    TRUTH,
    Array,
    nest,
    size_bits,
)
from edgefirst_assets.schema.classes import class_key

EVERY_CLASS = -1


def with_classes(detections: pl.DataFrame, truths: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Add `class`, a number that is equal where two labels mean the same class."""
    numbers: dict[str, int] = {}
    labels = pl.concat([detections["label"], truths["label"]]).drop_nulls().unique()
    number_of = {label: numbers.setdefault(class_key(label), len(numbers)) for label in labels}
    number = pl.col("label").replace_strict(number_of, default=EVERY_CLASS, return_dtype=pl.Int32)
    return detections.with_columns(number.alias("class")), truths.with_columns(number.alias("class"))


def same_class(pairs: Pairs, detections: pl.DataFrame, truths: pl.DataFrame) -> Array:
    """Return whether the classes of each pair agree. Ground truth without a class agrees with any class."""
    true_class = truths["class"].to_numpy()[pairs.truth]
    found_class = detections["class"].to_numpy()[pairs.detection]
    return np.asarray((true_class == found_class) | (true_class == EVERY_CLASS))


def add_coco_matches(
    detections: pl.DataFrame, truths: pl.DataFrame, pairs: Pairs
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Add the outcomes of COCO's matching to both tables.

    An ignored object can match any number of detections. If `truths` has a column `absorbs`, that column says
    which objects can.
    """
    unscored = truths["ignored"].to_numpy()
    sizes = size_bits(truths["area"].to_numpy()) * ~unscored
    same = same_class(pairs, detections, truths)
    absorbs = truths.get_column("absorbs", default=truths["ignored"]).to_numpy()
    matched, ignored, finder = match_as_coco(pairs.where(same), sizes, absorbs, len(detections))
    confuser = match_confusions(
        pairs.where(~same & ~unscored[pairs.truth]), finder, (matched | ignored) & 1 > 0
    )
    return (
        detections.with_columns(matched=matched, ignored=ignored),
        truths.with_columns(sizes=sizes, finder=finder, **outcome_columns(detections, finder, confuser)),
    )


def outcome_columns(
    detections: pl.DataFrame, finder: Array, confuser: Array, prefix: str = ""
) -> dict[str, pl.Series]:
    """Return the outcome columns of TRUTH.

    `finder` and `confuser` hold a row of `detections`, or NOBODY, for each ground-truth object.
    """
    finders, confusers = (pl.Series(rows).replace(NOBODY, None) for rows in (finder, confuser))
    return {
        f"{prefix}found": detections["score"].gather(finders),
        f"{prefix}confused": detections["score"].gather(confusers),
        f"{prefix}confused_label": detections["label"].gather(confusers),
    }


def capped_ranks(detections: pl.DataFrame, truths: pl.DataFrame, cap: int) -> pl.Series:
    """Return each detection's rank within its frame and class, or MAX_DETECTIONS if AP leaves it out.

    Where a frame has more objects of a class than `cap`, the cap would hide the misses, so it is lifted.
    """
    key = ("position", "class")
    crowded = truths.filter(~pl.col("ignored")).group_by(key).len().filter(pl.col("len") > cap)
    rank, is_crowded = pl.int_range(pl.len()).over(key), pl.lit(False)
    if len(crowded):
        is_crowded = pl.struct(key).is_in(crowded.select(pl.struct(key)).to_series().implode())
    beyond = pl.when(is_crowded).then(cap - 1).otherwise(MAX_DETECTIONS)
    return detections.select(rank=pl.when(rank < cap).then(rank).otherwise(beyond)).to_series()


def instance_columns(
    task: str,
    detections: pl.DataFrame,
    truths: pl.DataFrame,
    frame_count: int,
    max_detections: int = MAX_DETECTIONS,
    shape: str | None = None,
) -> dict[str, pl.Series]:
    """Return a task's record columns. Ignored objects are kept only for edgefirst-validator's matching."""
    if "validator" not in detections.columns:
        unused = {name: None for name in TRUTH if name.startswith("validator_")}
        truths = truths.filter(~pl.col("ignored")).with_columns(**unused)
        detections = detections.with_columns(validator=0)
    positions = detections["position"].to_numpy()
    detections = detections.with_columns(
        detection=np.arange(len(positions)) - np.searchsorted(positions, positions),
        rank=capped_ranks(detections, truths, max_detections),
    )
    matches = detections.filter(pl.any_horizontal(pl.col("matched", "ignored", "validator") > 0))
    truths = truths.filter(pl.col("label").is_not_null())
    shaped = {"true_shapes": truths, "shapes": detections} if shape else {}
    return {
        f"{task}_truths": nest(truths, TRUTH, frame_count),
        f"{task}_detections": nest(detections, DETECTION, frame_count),
        f"{task}_matches": nest(matches, MATCH, frame_count),
        f"{task}_boxes": nest(detections, DETECTION_BOX, frame_count),
    } | {
        f"{task}_{part}": nest(rows.with_columns(shape=pl.col(str(shape))), SHAPE, frame_count)
        for part, rows in shaped.items()
    }

"""The box and mask records of a batch of frames."""

import numpy as np
import polars as pl
from hotcoco import mask as coco_mask

from edgefirst_assets.classes import class_key
from edgefirst_assets.metrics.matching.greedy import (
    NOBODY,
    match_as_coco,
    match_as_validator,
    match_confusions,
)
from edgefirst_assets.metrics.matching.overlaps import Pairs, box_pairs, mask_pairs, masks_of
from edgefirst_assets.metrics.matching.records import (
    DETECTION,
    MATCH,
    MAX_DETECTIONS,
    TRUTH,
    Array,
    nest,
    size_bits,
)
from edgefirst_assets.metrics.matching.truths import boxes_of

_EVERY_CLASS = -1


def box_records(detections: pl.DataFrame, truths: pl.DataFrame, frame_count: int) -> dict[str, pl.Series]:
    """`detections` are sorted by `position`, then by descending score."""
    detections, truths = _with_classes(detections, truths)
    crowd = truths["crowd"].to_numpy()
    pairs = box_pairs(detections, truths, crowd)
    detections = detections.with_columns(sizes=size_bits(boxes_of(detections)[:, 2:].prod(axis=1)))
    detections, truths = _add_coco_matches(detections, truths, pairs)

    # edgefirst-validator knows no ignored truths: whatever has a label is an object to find.
    if crowd.any():
        pairs = box_pairs(detections, truths, np.zeros_like(crowd))
    pairs = pairs.where(truths["class"].to_numpy()[pairs.truth] != _EVERY_CLASS)
    same = _agree(pairs, detections, truths)
    matched, finder = match_as_validator(pairs.where(same), len(truths), len(detections))
    confuser = match_confusions(pairs.where(~same), finder, matched & 1 > 0)
    truths = truths.with_columns(**_outcomes(detections, finder, confuser, prefix="validator_"))
    return _nested("box", detections.with_columns(validator=matched), truths, frame_count)


def mask_records(detections: pl.DataFrame, truths: pl.DataFrame, frame_count: int) -> dict[str, pl.Series]:
    """As `box_records`. A truth without a mask is ignored, and so are the detections on it."""
    detections, truths = _with_classes(
        detections.filter(pl.col("rle").is_not_null()),
        truths.with_columns(ignored=pl.col("ignored") | pl.col("rle").is_null()),
    )
    areas = np.asarray(coco_mask.area(masks_of(detections)))
    detections = detections.with_columns(sizes=size_bits(areas), validator=0)
    detections, truths = _add_coco_matches(detections, truths, mask_pairs(detections, truths))
    unused = {name: None for name in TRUTH if name.startswith("validator_")}
    return _nested("mask", detections, truths.filter(~pl.col("ignored")).with_columns(**unused), frame_count)


def _with_classes(detections: pl.DataFrame, truths: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Add `class`, a number that is equal where two labels mean the same class."""
    numbers: dict[str, int] = {}
    labels = pl.concat([detections["label"], truths["label"]]).drop_nulls().unique()
    number_of = {label: numbers.setdefault(class_key(label), len(numbers)) for label in labels}
    number = pl.col("label").replace_strict(number_of, default=_EVERY_CLASS, return_dtype=pl.Int32)
    return detections.with_columns(number.alias("class")), truths.with_columns(number.alias("class"))


def _agree(pairs: Pairs, detections: pl.DataFrame, truths: pl.DataFrame) -> Array:
    true_class = truths["class"].to_numpy()[pairs.truth]
    found_class = detections["class"].to_numpy()[pairs.detection]
    return np.asarray((true_class == found_class) | (true_class == _EVERY_CLASS))


def _add_coco_matches(
    detections: pl.DataFrame, truths: pl.DataFrame, pairs: Pairs
) -> tuple[pl.DataFrame, pl.DataFrame]:
    unscored = truths["ignored"].to_numpy()
    sizes = size_bits(truths["area"].to_numpy()) * ~unscored
    same = _agree(pairs, detections, truths)
    matched, ignored, finder = match_as_coco(pairs.where(same), sizes, unscored, len(detections))
    confuser = match_confusions(
        pairs.where(~same & ~unscored[pairs.truth]), finder, (matched | ignored) & 1 > 0
    )
    return (
        detections.with_columns(matched=matched, ignored=ignored),
        truths.with_columns(sizes=sizes, **_outcomes(detections, finder, confuser)),
    )


def _outcomes(
    detections: pl.DataFrame, finder: Array, confuser: Array, prefix: str = ""
) -> dict[str, pl.Series]:
    finders, confusers = (pl.Series(rows).replace(NOBODY, None) for rows in (finder, confuser))
    return {
        f"{prefix}found": detections["score"].gather(finders),
        f"{prefix}confused": detections["score"].gather(confusers),
        f"{prefix}confused_label": detections["label"].gather(confusers),
    }


def _nested(
    task: str, detections: pl.DataFrame, truths: pl.DataFrame, frame_count: int
) -> dict[str, pl.Series]:
    positions = detections["position"].to_numpy()
    detections = detections.with_columns(
        detection=np.arange(len(positions)) - np.searchsorted(positions, positions),
        rank=pl.int_range(pl.len()).over("position", "class").clip(upper_bound=MAX_DETECTIONS),
    )
    matches = detections.filter(pl.any_horizontal(pl.col("matched", "ignored", "validator") > 0))
    return {
        f"{task}_truths": nest(truths.filter(pl.col("label").is_not_null()), TRUTH, frame_count),
        f"{task}_detections": nest(detections, DETECTION, frame_count),
        f"{task}_matches": nest(matches, MATCH, frame_count),
    }

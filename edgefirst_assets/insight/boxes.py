"""Helpers for tables of boxes, which have a frame's `position`, a `label`, a `score` and `box_pixels`."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from edgefirst_assets.errors import ModelError
from edgefirst_assets.metrics.matching.overlaps import MAX_PAIRS, Pairs, TooManyPairsError, box_pairs
from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.metrics.matching.truths import boxes_of, rename
from edgefirst_assets.schema.classes import class_key

_PAIRS_PER_BOX = 20
_FEW_PAIRS = 400  # on a frame
_ROUNDING = 0.001


def with_keys(boxes: pl.DataFrame) -> pl.DataFrame:
    """Add `key`, which is equal where two labels mean the same class."""
    return boxes.with_columns(key=rename(boxes["label"], class_key))


def by_key(boxes: pl.DataFrame, values: Callable[[list[str]], Sequence[float]]) -> pl.Series:
    """Return a number for each box. `values` maps the distinct class keys to their numbers."""
    keys = boxes["key"].unique().to_list()
    return pl.Series(values(keys), dtype=pl.Float64).gather(boxes["key"].cast(pl.Enum(keys)).to_physical())


def is_probability(scores: pl.Series) -> bool:
    return bool(scores.is_between(-_ROUNDING, 1 + _ROUNDING).all())


def as_probabilities(scores: pl.Series) -> pl.Series:
    """Return scores from 0 to 1. Imported logits or percentages are replaced by their normalised ranks."""
    return scores.clip(0, 1) if is_probability(scores) else scores.rank() / len(scores)


def overlapping(ones: pl.DataFrame, others: pl.DataFrame, least: float) -> Pairs:
    """Return the same-frame pairs with an IoU of at least `least`. Both tables are sorted by `position`."""
    ours, theirs = boxes_of(ones), boxes_of(others)
    positions, other_positions = ones["position"].to_numpy(), others["position"].to_numpy()
    starts, ends = (other_positions.searchsorted(positions, side) for side in ("left", "right"))
    if 0 < (ends - starts).sum() <= min(_FEW_PAIRS * (1 + np.count_nonzero(np.diff(positions))), MAX_PAIRS):
        return _all_at_once(ours, theirs, starts, ends - starts, least)

    try:
        return box_pairs(ones, others, None, least, MAX_PAIRS + _PAIRS_PER_BOX * len(ones))
    except TooManyPairsError:
        raise ModelError("Too many detections overlap. Apply NMS to them, or raise `threshold`.") from None


def _all_at_once(ours: Array, theirs: Array, starts: Array, counts: Array, least: float) -> Pairs:
    """Compare each box of `ours` with `counts` boxes of `theirs` from `starts`, in one vectorised pass.

    With few boxes this is faster than one call per frame.
    """
    rows = np.repeat(np.arange(len(ours)), counts)
    columns = np.arange(len(rows)) + np.repeat(starts - np.cumsum(counts) + counts, counts)
    common = np.ones(len(rows))
    for axis in (0, 1):
        lows, other_lows = ours[:, axis].copy(), theirs[:, axis].copy()
        extents = np.minimum(
            (lows + ours[:, axis + 2]).take(rows), (other_lows + theirs[:, axis + 2]).take(columns)
        )
        extents -= np.maximum(lows.take(rows), other_lows.take(columns))
        (touching,) = (extents > 0).nonzero()
        rows, columns, common = rows.take(touching), columns.take(touching), (common * extents).take(touching)
    ious = common / (ours[:, 2:].prod(axis=1).take(rows) + theirs[:, 2:].prod(axis=1).take(columns) - common)
    return Pairs(rows, columns, ious).where(np.flatnonzero(ious >= least)).in_order()


def match_boxes(ones: pl.DataFrame, others: pl.DataFrame, least: float) -> tuple[Array, Array]:
    """Match boxes of the same class greedily by IoU, and return a matched flag for each row of each table."""
    pairs = overlapping(ones, others, least)
    pairs = pairs.where((ones["key"].gather(pairs.detection) == others["key"].gather(pairs.truth)).to_numpy())
    ours, theirs = closest_first(pairs, pairs.iou)
    return np.bincount(ours, minlength=len(ones)) > 0, np.bincount(theirs, minlength=len(others)) > 0


def closest_first(pairs: Pairs, closeness: Array) -> tuple[Array, Array]:
    """Match pairs greedily and one to one, by descending `closeness`. Return the rows of both sides."""
    pairs = pairs.where(np.argsort(-closeness, kind="stable"))
    is_taken = [np.zeros(rows.max(initial=0) + 1, bool) for rows in (pairs.detection, pairs.truth)]
    ours, theirs = [np.zeros(0, int)], [np.zeros(0, int)]
    while len(pairs.iou):
        # A greedy pass takes every pair that is the best remaining one for both of its boxes.
        taken = pairs.where(_is_first(pairs.detection) & _is_first(pairs.truth))
        is_taken[0][taken.detection] = is_taken[1][taken.truth] = True
        ours.append(taken.detection)
        theirs.append(taken.truth)
        pairs = pairs.where(~is_taken[0][pairs.detection] & ~is_taken[1][pairs.truth])
    return np.concatenate(ours), np.concatenate(theirs)


def _is_first(rows: Array) -> Array:
    return pl.Series(rows).is_first_distinct().to_numpy()

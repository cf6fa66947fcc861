"""Tables of boxes, as models give them: a frame's `position`, a `label`, a `score` and `box_pixels`."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from edgefirst_assets.errors import ModelError
from edgefirst_assets.metrics.matching.overlaps import MAX_PAIRS, Pairs, TooManyPairsError, box_pairs
from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.metrics.matching.truths import boxes_of, rename
from edgefirst_assets.schema.classes import class_key

_PAIRS_A_BOX = 20
_FEW_PAIRS = 400  # on a frame
_ROUNDING = 0.001


def with_keys(boxes: pl.DataFrame) -> pl.DataFrame:
    """Add `key`, which is equal where two labels mean the same class."""
    return boxes.with_columns(key=rename(boxes["label"], class_key))


def by_key(boxes: pl.DataFrame, values: Callable[[list[str]], Sequence[float]]) -> pl.Series:
    """A number for each box, given those of the distinct keys."""
    keys = boxes["key"].unique().to_list()
    return pl.Series(values(keys), dtype=pl.Float64).gather(boxes["key"].cast(pl.Enum(keys)).to_physical())


def is_probability(scores: pl.Series) -> bool:
    return bool(scores.is_between(-_ROUNDING, 1 + _ROUNDING).all())


def as_chances(scores: pl.Series) -> pl.Series:
    """Imported scores may be logits or percentages. Their ranks then stand in for them."""
    return scores.clip(0, 1) if is_probability(scores) else scores.rank() / len(scores)


def overlapping(ones: pl.DataFrame, others: pl.DataFrame, least: float) -> Pairs:
    """The pairs on one frame with at least this IoU. Both tables are sorted by `position`."""
    ours, theirs = boxes_of(ones), boxes_of(others)
    positions, other_positions = ones["position"].to_numpy(), others["position"].to_numpy()
    starts, ends = (other_positions.searchsorted(positions, side) for side in ("left", "right"))
    if 0 < (ends - starts).sum() <= min(_FEW_PAIRS * (1 + np.count_nonzero(np.diff(positions))), MAX_PAIRS):
        return _all_at_once(ours, theirs, starts, ends - starts, least)

    try:
        return box_pairs(ones, others, None, least, MAX_PAIRS + _PAIRS_A_BOX * len(ones))
    except TooManyPairsError:
        raise ModelError("Too many results overlap. Apply NMS to them, or raise `threshold`.") from None


def _all_at_once(ours: Array, theirs: Array, starts: Array, counts: Array, least: float) -> Pairs:
    """Each of ours against `counts` of theirs from `starts`. With few boxes it beats a call a frame."""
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


def partnered(ones: pl.DataFrame, others: pl.DataFrame, least: float) -> tuple[Array, Array]:
    """Pair boxes of one class off, the closest first. Returns a flag for each row of each table."""
    pairs = overlapping(ones, others, least)
    pairs = pairs.where((ones["key"].gather(pairs.detection) == others["key"].gather(pairs.truth)).to_numpy())
    ours, theirs = closest_first(pairs, pairs.iou)
    return np.bincount(ours, minlength=len(ones)) > 0, np.bincount(theirs, minlength=len(others)) > 0


def closest_first(pairs: Pairs, closeness: Array) -> tuple[Array, Array]:
    """The rows of the pairs that a greedy pass takes, in which no box has two partners."""
    pairs = pairs.where(np.argsort(-closeness, kind="stable"))
    is_taken = [np.zeros(rows.max(initial=0) + 1, bool) for rows in (pairs.detection, pairs.truth)]
    ours, theirs = [np.zeros(0, int)], [np.zeros(0, int)]
    while len(pairs.iou):
        # A pair that is the best left to both of its boxes is one that a greedy pass would take.
        taken = pairs.where(_is_first(pairs.detection) & _is_first(pairs.truth))
        is_taken[0][taken.detection] = is_taken[1][taken.truth] = True
        ours.append(taken.detection)
        theirs.append(taken.truth)
        pairs = pairs.where(~is_taken[0][pairs.detection] & ~is_taken[1][pairs.truth])
    return np.concatenate(ours), np.concatenate(theirs)


def _is_first(rows: Array) -> Array:
    return pl.Series(rows).is_first_distinct().to_numpy()

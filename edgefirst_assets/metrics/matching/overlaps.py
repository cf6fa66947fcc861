"""The pairs of a detection and a ground-truth object that overlap enough to be matched."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from hotcoco import mask as coco_mask

from edgefirst_assets.metrics.matching.records import IOU_THRESHOLDS, Array
from edgefirst_assets.metrics.matching.truths import boxes_of

MAX_PAIRS = 2_000_000  # per batch, and so also per frame. Matching takes about 200 bytes per pair
_MATRIX_CELLS = 4_000_000
_CELL_BOXES = 128

_Rows = slice | Array
_Block = tuple[_Rows, _Rows, Array]  # detection rows, ground-truth rows, and their overlap matrix


class TooManyPairsError(Exception):
    pass


@dataclass(frozen=True)
class Pairs:
    """Pairs of a detection row and a ground-truth row, sorted by detection and then by descending IoU."""

    detection: Array
    truth: Array
    iou: Array

    def where(self, keep: Array) -> "Pairs":
        return Pairs(self.detection[keep], self.truth[keep], self.iou[keep])

    def in_order(self) -> "Pairs":
        """Sort the pairs. Of two objects that overlap a detection equally, pycocotools takes the later."""
        return self.where(np.lexsort((-self.truth, -self.iou, self.detection)))


def frames_with_both(one: Array, other: Array) -> Iterator[tuple[slice, slice]]:
    """Yield both tables' row slices for each frame that both have, given their ascending `position`s."""
    frames = np.intersect1d(one, other)
    starts, ends, other_starts, other_ends = (
        rows.searchsorted(frames + end).tolist() for rows in (one, other) for end in (0, 1)
    )
    return zip(map(slice, starts, ends), map(slice, other_starts, other_ends), strict=True)


def box_pairs(
    detections: pl.DataFrame,
    truths: pl.DataFrame,
    crowd: Array | None = None,
    least: float = IOU_THRESHOLDS[0],
    max_pairs: int | None = None,
) -> Pairs:
    """Return the pairs whose boxes have an IoU of at least `least`.

    `crowd` has a flag per ground-truth row. For a crowd, the overlap is the share of the detection inside it.
    """
    found, true = boxes_of(detections), boxes_of(truths)
    is_crowd = np.zeros(len(true), bool) if crowd is None else crowd
    frames = frames_with_both(detections["position"].to_numpy(), truths["position"].to_numpy())
    blocks = (block for frame in frames for block in _neighbourhoods(found, true, *frame))
    return _collected(
        ((d, t, coco_mask.bbox_iou(found[d], true[t], is_crowd[t])) for d, t in blocks), least, max_pairs
    )


def find_pairs(
    detections: pl.DataFrame, truths: pl.DataFrame, overlaps: Callable[[slice, slice], Array]
) -> Pairs:
    """Return the pairs that overlap by at least the lowest IoU threshold.

    `overlaps` takes the rows of D detections and T ground-truth objects of one frame, and returns a D x T
    matrix of values up to 1.
    """

    def blocks() -> Iterator[_Block]:
        for d, t in frames_with_both(detections["position"].to_numpy(), truths["position"].to_numpy()):
            step = max(1, _MATRIX_CELLS // (t.stop - t.start))
            for start in range(d.start, d.stop, step):
                some = slice(start, min(start + step, d.stop))
                yield some, t, overlaps(some, t)

    return _collected(blocks(), IOU_THRESHOLDS[0], None)


def _neighbourhoods(found: Array, true: Array, d: slice, t: slice) -> Iterator[tuple[_Rows, _Rows]]:
    """Yield groups of a frame's detections, each with the ground truth that could touch it.

    A crowded frame is cut into strips and those into cells, so that the work grows with its objects and
    not with their square.
    """
    count = d.stop - d.start
    if count * (t.stop - t.start) <= _CELL_BOXES**2 * 4:
        yield d, t
        return
    corners, sides = true[t, :2], math.ceil(math.sqrt(count / _CELL_BOXES))
    far_corners = corners + true[t, 2:]
    for strip in np.array_split(d.start + np.argsort(found[d, 0]), sides):
        for cell in np.array_split(strip[np.argsort(found[strip, 1])], sides):
            low, high = found[cell, :2].min(axis=0), (found[cell, :2] + found[cell, 2:]).max(axis=0)
            if len(near := np.flatnonzero(((far_corners >= low) & (corners <= high)).all(axis=1))):
                yield cell, t.start + near


def _collected(blocks: Iterable[_Block], least: float, max_pairs: int | None) -> Pairs:
    parts: list[tuple[Array, Array, Array]] = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    held = 0
    for d, t, ious in blocks:
        (places,) = (ious.ravel() >= least).nonzero()
        held += len(places)
        if held > (max_pairs or MAX_PAIRS):
            raise TooManyPairsError
        rows, columns = np.divmod(places, ious.shape[1])
        parts.append((_rows_at(d, rows), _rows_at(t, columns), ious.take(places)))
    return Pairs(*map(np.concatenate, zip(*parts, strict=True))).in_order()


def _rows_at(rows: _Rows, places: Array) -> Array:
    return places + rows.start if isinstance(rows, slice) else rows.take(places)

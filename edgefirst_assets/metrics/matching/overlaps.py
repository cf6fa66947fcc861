"""The pairs of a detection and a truth that overlap enough to be matched."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from hotcoco import mask as coco_mask

from edgefirst_assets.metrics.matching.records import IOU_THRESHOLDS, Array
from edgefirst_assets.metrics.matching.truths import boxes_of

MAX_PAIRS = 2_000_000  # of a batch, and so of one frame. Matching takes about 200 bytes for each
_MATRIX_CELLS = 4_000_000


class TooManyPairsError(Exception):
    pass


@dataclass(frozen=True)
class Pairs:
    """Rows of a batch's detections and truths. Sorted by detection, then with its best truth first."""

    detection: Array
    truth: Array
    iou: Array

    def where(self, keep: Array) -> "Pairs":
        return Pairs(self.detection[keep], self.truth[keep], self.iou[keep])

    def in_order(self) -> "Pairs":
        """Of two truths that overlap a detection equally, pycocotools takes the later."""
        return self.where(np.lexsort((-self.truth, -self.iou, self.detection)))


def frames_with_both(one: Array, other: Array) -> Iterator[tuple[slice, slice]]:
    """Given two tables' ascending positions, each one's rows for every frame that both have."""
    frames = np.intersect1d(one, other)
    starts, ends, other_starts, other_ends = (
        rows.searchsorted(frames + end).tolist() for rows in (one, other) for end in (0, 1)
    )
    return zip(map(slice, starts, ends), map(slice, other_starts, other_ends), strict=True)


def box_pairs(detections: pl.DataFrame, truths: pl.DataFrame, crowd: Array) -> Pairs:
    """For a crowd, the overlap is the share of the detection that lies inside it."""
    found, true = boxes_of(detections), boxes_of(truths)
    return find_pairs(detections, truths, lambda d, t: coco_mask.bbox_iou(found[d], true[t], crowd[t]))


def find_pairs(
    detections: pl.DataFrame,
    truths: pl.DataFrame,
    overlaps: Callable[[slice, slice], Array],
    least: float = IOU_THRESHOLDS[0],
    most_pairs: int | None = None,
) -> Pairs:
    """`overlaps` takes the rows of D detections and T truths of one frame, and gives D x T values up to 1."""
    parts: list[tuple[Array, Array, Array]] = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    held = 0
    for d, t in frames_with_both(detections["position"].to_numpy(), truths["position"].to_numpy()):
        truth_count = t.stop - t.start
        step = max(1, _MATRIX_CELLS // truth_count)
        for start in range(d.start, d.stop, step):
            ious = overlaps(slice(start, min(start + step, d.stop)), t)
            (places,) = (ious.ravel() >= least).nonzero()
            held += len(places)
            if held > (most_pairs or MAX_PAIRS):
                raise TooManyPairsError
            rows, columns = np.divmod(places, truth_count)
            parts.append((rows + start, columns + t.start, ious.take(places)))
    return Pairs(*map(np.concatenate, zip(*parts, strict=True))).in_order()

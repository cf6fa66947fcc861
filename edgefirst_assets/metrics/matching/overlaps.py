"""The pairs of a detection and a truth that overlap enough to be matched."""

from collections.abc import Callable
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
    positions = [rows["position"].to_numpy() for rows in (detections, truths)]
    frames = np.intersect1d(positions[0], positions[1])
    bounds = [np.searchsorted(rows, frames + end).tolist() for rows in positions for end in (0, 1)]
    parts: list[tuple[Array, Array, Array]] = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    held = 0
    for first, last, first_truth, last_truth in zip(*bounds, strict=True):
        step = max(1, _MATRIX_CELLS // (last_truth - first_truth))
        for start in range(first, last, step):
            ious = overlaps(slice(start, min(start + step, last)), slice(first_truth, last_truth))
            (places,) = (ious.ravel() >= least).nonzero()
            held += len(places)
            if held > (most_pairs or MAX_PAIRS):
                raise TooManyPairsError
            rows, columns = np.divmod(places, last_truth - first_truth)
            parts.append((rows + start, columns + first_truth, ious.take(places)))
    return Pairs(*map(np.concatenate, zip(*parts, strict=True))).in_order()

"""The pairs of a detection and a truth that overlap enough to be matched."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from hotcoco import mask as coco_mask

from edgefirst_assets.imaging.masks import as_coco_rle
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


def box_pairs(detections: pl.DataFrame, truths: pl.DataFrame, crowd: Array) -> Pairs:
    """For a crowd, the overlap is the share of the detection that lies inside it."""
    found, true = boxes_of(detections), boxes_of(truths)
    return _pairs(detections, truths, lambda d, t: coco_mask.bbox_iou(found[d], true[t], crowd[t]))


def mask_pairs(detections: pl.DataFrame, truths: pl.DataFrame) -> Pairs:
    """A truth without a mask is compared by its box. Masks of different classes are not compared."""
    if detections.is_empty():  # as with every model that gives boxes alone
        return box_pairs(detections, truths, np.empty(0, bool))
    found_boxes, true_boxes, crowd = boxes_of(detections), boxes_of(truths), truths["crowd"].to_numpy()
    found_masks, true_masks = masks_of(detections), masks_of(truths)
    found_classes, true_classes = detections["class"].to_numpy(), truths["class"].to_numpy()
    outlined = truths["rle"].is_not_null().to_numpy()

    def overlaps(d: slice, t: slice) -> Array:
        ious = coco_mask.bbox_iou(found_boxes[d], true_boxes[t], crowd[t])
        ious[:, outlined[t]] = 0
        for true_class in np.unique(true_classes[t][outlined[t]]):
            rows = np.flatnonzero((found_classes[d] == true_class) | (true_class < 0))
            columns = np.flatnonzero((true_classes[t] == true_class) & outlined[t])
            if len(rows):
                ious[np.ix_(rows, columns)] = coco_mask.iou(
                    [found_masks[d.start + row] for row in rows],
                    [true_masks[t.start + column] for column in columns],
                    crowd[t][columns],
                )
        return ious

    return _pairs(detections, truths, overlaps)


def masks_of(rows: pl.DataFrame) -> list[dict[str, object]]:
    return [as_coco_rle(rle, size) for rle, size in rows.select("rle", "size").iter_rows()]


def _pairs(
    detections: pl.DataFrame, truths: pl.DataFrame, overlaps: Callable[[slice, slice], Array]
) -> Pairs:
    positions = [rows["position"].to_numpy() for rows in (detections, truths)]
    frames = np.intersect1d(positions[0], positions[1])
    bounds = [np.searchsorted(rows, frames + end).tolist() for rows in positions for end in (0, 1)]
    parts: list[tuple[Array, Array, Array]] = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    held = 0
    for first, last, first_truth, last_truth in zip(*bounds, strict=True):
        step = max(1, _MATRIX_CELLS // (last_truth - first_truth))
        for start in range(first, last, step):
            ious = overlaps(slice(start, min(start + step, last)), slice(first_truth, last_truth))
            (places,) = (ious.ravel() >= IOU_THRESHOLDS[0]).nonzero()
            held += len(places)
            if held > MAX_PAIRS:
                raise TooManyPairsError
            rows, columns = np.divmod(places, last_truth - first_truth)
            parts.append((rows + start, columns + first_truth, ious.take(places)))
    detection, truth, iou = map(np.concatenate, zip(*parts, strict=True))
    # Of two truths that overlap a detection equally, pycocotools takes the later.
    return Pairs(detection, truth, iou).where(np.lexsort((-truth, -iou, detection)))

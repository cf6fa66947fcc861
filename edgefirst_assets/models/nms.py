"""Greedy non-maximum suppression, with a fixed order for tied scores."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.imaging.geometry import xyxy_to_xywh
from edgefirst_assets.imaging.polygons import Polygons
from edgefirst_assets.models.decoders.decoder import Detections
from edgefirst_assets.models.settings import Selection


def select(found: Detections, selection: Selection) -> NDArray[np.intp]:
    """Return the indices of the detections to keep, by descending score. Boxes without area are dropped."""
    xywh = xyxy_to_xywh(found.xyxy.astype(np.float64))
    # Of tied boxes, EdgeFirst's agnostic NMS prefers the later and per-class NMS by custom the earlier.
    # An int8 model has so few distinct scores that the choice moves its mAP by 0.005.
    if selection.nms == "agnostic":
        order = np.argsort(found.scores, kind="stable")[::-1]
    else:
        order = np.argsort(-found.scores, kind="stable")
    order = order[np.minimum(xywh[:, 2], xywh[:, 3])[order] > 0]
    limit = selection.max_detections
    if selection.nms == "none" or len(order) < 2:
        return np.asarray(order[:limit])
    groups = found.class_ids if selection.nms == "per_class" else np.zeros_like(found.class_ids)
    if found.corners is not None:
        return np.asarray(order[_oriented_survivors(found.corners[order], groups[order], selection)])
    # Only higher-scoring boxes can suppress a box, so the tail is skipped once enough are kept.
    kept, step = order[:0], 2 * limit
    for start in range(0, len(order), step):
        rivals = np.concatenate([kept, order[start : start + step]])
        kept = rivals[_survivors(xywh[rivals], groups[rivals], selection.nms_iou)]
        if len(kept) >= limit:
            break
    return np.asarray(kept[:limit])


def _survivors(xywh: NDArray[np.float64], groups: NDArray[np.intp], iou: float) -> NDArray[np.intp]:
    """Run NMS within each group on boxes sorted best first, and return the kept indices in order."""
    by_group = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)
    boxes, ranks = xywh[by_group].tolist(), [float(rank) for rank in range(sizes.max(), 0, -1)]
    places, start = [], 0
    for size in sizes[sizes > 0].tolist():
        kept = cv2.dnn.NMSBoxes(boxes[start : start + size], ranks[:size], 0, iou) if size > 1 else [0]
        places += [start + place for place in np.asarray(kept).tolist()]
        start += size
    return np.sort(by_group[places])


def _oriented_survivors(
    corners: NDArray[np.float64], groups: NDArray[np.intp], selection: Selection
) -> list[int]:
    """Run NMS on oriented boxes by exact IoU. OpenCV's rotated NMS treats nested boxes as the same box."""
    polygons, left = Polygons(corners), np.arange(len(corners))
    kept: list[int] = []
    while len(left) and len(kept) < selection.max_detections:
        kept.append(int(left[0]))
        left = left[1:]
        (rivals,) = (groups[left] == groups[kept[-1]]).nonzero()
        overlaps = polygons.overlaps(left[rivals], polygons, kept[-1], least=selection.nms_iou)
        left = np.delete(left, rivals[overlaps > selection.nms_iou])
    return kept

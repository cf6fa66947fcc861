"""Greedy non-maximum suppression, with a fixed order for tied scores."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.imaging.geometry import xyxy_to_xywh
from edgefirst_assets.models.decoders.decoder import Detections
from edgefirst_assets.models.settings import Selection


def select(found: Detections, selection: Selection) -> NDArray[np.intp]:
    """The indices of the detections to keep, by descending score. A box without area is no detection."""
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
    if selection.nms == "per_class":
        # Side by side, boxes of different classes never overlap.
        xywh[:, 0] += found.class_ids * (np.ptp(found.xyxy).item() + 1.0)
    # A box depends only on better ones, so the tail is never looked at once enough are kept.
    kept, step = order[:0], 2 * limit
    for start in range(0, len(order), step):
        pool = np.concatenate([kept, order[start : start + step]])
        ranks = np.arange(len(pool), 0, -1, dtype=np.float32)
        kept = pool[np.asarray(cv2.dnn.NMSBoxes(xywh[pool].tolist(), ranks.tolist(), 0, selection.nms_iou))]
        if len(kept) >= limit:
            break
    return np.asarray(kept[:limit])

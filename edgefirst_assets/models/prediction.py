"""What a model found on one frame, in source coordinates."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.geometry import Transform, xyxy_to_xywh
from edgefirst_assets.imaging.masks import encode_class_map
from edgefirst_assets.models.decoders.decoder import Decoded, Detections
from edgefirst_assets.models.instance_masks import instance_rles
from edgefirst_assets.models.nms import select
from edgefirst_assets.models.settings import Selection
from edgefirst_assets.schema import UNSEEN_PIXEL

TOP_CLASSES = 5


@dataclass(frozen=True)
class FramePrediction:
    class_ids: NDArray[np.intp] = field(default_factory=lambda: np.zeros(0, np.intp))
    scores: NDArray[Any] = field(default_factory=lambda: np.zeros(0))  # descending
    xywh: NDArray[np.float64] | None = None  # None where the classes are the whole frame's
    rles: list[str] | None = None
    class_map: bytes | None = None  # PNG
    timing: tuple[int, int, int] = (0, 0, 0)  # nanoseconds to preprocess, infer and decode
    shapes: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)  # by column, a row a detection


def to_source(decoded: Decoded, selection: Selection, transform: Transform) -> FramePrediction:
    if decoded.class_scores is not None:
        best = np.argsort(-decoded.class_scores, kind="stable")[:TOP_CLASSES]
        return FramePrediction(best, decoded.class_scores[best])
    objects = _objects(decoded.detections, selection, transform) if decoded.detections else FramePrediction()
    if decoded.class_map is None:
        return objects
    class_map = transform.labels_to_source(decoded.class_map, fill=UNSEEN_PIXEL)
    return replace(objects, class_map=encode_class_map(class_map))


def _objects(found: Detections, selection: Selection, transform: Transform) -> FramePrediction:
    if not all(np.isfinite(each).all() for each in (found.xyxy, found.keypoints) if each is not None):
        raise ModelError("it gave a box of infinite size. Check `decoder` and `normalize`.")
    kept = select(found, selection)
    xyxy = transform.boxes_to_source(found.xyxy[kept])
    rles = None
    if found.prototypes is not None and found.coefficients is not None:
        rles = instance_rles(found.prototypes, found.coefficients[kept], xyxy, transform)
    shapes = {
        name: np.dstack([transform.points_to_source(points[kept, :, :2]), points[kept, :, 2:]])
        for name, points in (("corners", found.corners), ("keypoints", found.keypoints))
        if points is not None
    }
    return FramePrediction(found.class_ids[kept], found.scores[kept], xyxy_to_xywh(xyxy), rles, shapes=shapes)

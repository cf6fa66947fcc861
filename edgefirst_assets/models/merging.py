"""Merge the detections of a frame's tiles. All coordinates here are in source pixels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import shapely
from hotcoco import mask as coco_mask
from numpy.typing import NDArray

from edgefirst_assets.imaging.geometry import Transform, xywh_to_xyxy, xyxy_to_xywh
from edgefirst_assets.imaging.masks import as_coco_rle, rle_text
from edgefirst_assets.imaging.polygons import Polygons, bounds_of
from edgefirst_assets.models.prediction import FramePrediction, joined
from edgefirst_assets.models.settings import Selection

Array = NDArray[Any]

_EDGE_PIXELS = 2  # of the model's input. A box this near a tile's edge was probably cut by it
_SAME_IOU = 0.6
_CUT_WEIGHT = 0.1
_DEVICE_IOS = 0.5


def merge_as_devices(
    parts: Sequence[FramePrediction], views: Sequence[Transform], selection: Selection
) -> FramePrediction:
    """Merge greedily: each box absorbs the weaker ones of its class, at an IoS of 0.5, into their union."""
    found = _Detections(parts, views)

    def absorbed(best: int, rivals: Array) -> Array:
        common = found.common_areas(best, rivals)
        return np.asarray(rivals[common >= _DEVICE_IOS * np.minimum(found.areas[best], found.areas[rivals])])

    groups = found.groups(found.scores, found.class_ids, absorbed, selection.max_detections)
    return joined([found.take([]), *map(found.union, groups)])


def merge_across_seams(
    parts: Sequence[FramePrediction], views: Sequence[Transform], selection: Selection
) -> FramePrediction:
    """Group the detections of each object, and fuse each group into one.

    Two detections show one object if their IoU is high within the area that both of their views cover. That
    also holds for a piece that a tile's edge has cut off.
    """
    if len(parts) == 1:
        return parts[0]
    found = _Detections(parts, views)
    windows = np.array([view.window.xyxy for view in views], float)
    frame, own = bounds_of(windows.reshape(1, -1, 2))[0], windows[found.views]
    margins = _EDGE_PIXELS / np.tile([view.scale for view in views], 2)[found.views]
    is_cut = ((np.abs(found.xyxy - own) <= margins) & (own != frame)).any(axis=1)

    def absorbed(best: int, rivals: Array) -> Array:
        group, rivals = [best], rivals[found.views[rivals] != found.views[best]] if O["cross"] else rivals
        for member in group:  # a piece leads on to the next tile's piece
            if not len(rivals) or (member != best and not (is_cut[best] and is_cut[member])):
                continue
            is_same = found.overlaps_within(member, rivals, _intersection(own[member], own[rivals])) >= O["iou"]
            group, rivals = group + rivals[is_same].tolist(), rivals[~is_same]
        return np.array(group[1:], np.intp)


MERGES = {"nms": merge_across_seams, "ios": merge_as_devices}


class _Detections:
    """The detections of all views of a frame. A view is a tile or the whole frame."""

    def __init__(self, parts: Sequence[FramePrediction], views: Sequence[Transform]) -> None:
        self._all, self._size = joined(parts), views[0].source_size
        assert self._all.xywh is not None
        self.take, self.scores, self.class_ids = self._all.take, self._all.scores, self._all.class_ids
        self.xyxy = xywh_to_xyxy(self._all.xywh)
        corners = self._all.shapes.get("corners")
        self.polygons = None if corners is None else Polygons(corners).shapes
        self.areas = _areas(self.xyxy) if self.polygons is None else shapely.area(self.polygons)

    def common_areas(self, one: int, others: Array) -> Array:
        if self.polygons is None:
            return _areas(_intersection(self.xyxy[one], self.xyxy[others]))
        return np.asarray(shapely.area(shapely.intersection(self.polygons[one], self.polygons[others])))

    def groups(
        self, ranks: Array, classes: Array, absorbed: Callable[[int, Array], Array], limit: int
    ) -> Iterator[Array]:
        """Yield at most `limit` groups, each of the best free detection and the rivals that it absorbs."""
        free = np.argsort(-ranks, kind="stable")
        free = free[_areas(self.xyxy[free]) > 0]
        for _ in range(limit):
            if not len(free):
                return
            best, rivals = free[0], free[1:][classes[free[1:]] == classes[free[0]]]
            touching = rivals[_areas(_intersection(self.xyxy[best], self.xyxy[rivals])) > 0]
            group = np.append(best, absorbed(best, touching))
            yield group
            free = free[~np.isin(free, group)]

    def union(self, rows: Array) -> FramePrediction:
        """Return one detection that covers all of `rows`, with the class and the score of the first."""
        best, parts = self.take(rows[:1]), self.take(rows)
        if len(rows) == 1:
            return best
        shapes, rles = dict(best.shapes), None
        if "corners" in shapes:
            rectangle = cv2.minAreaRect(parts.shapes["corners"].reshape(-1, 2).astype(np.float32))
            shapes["corners"] = cv2.boxPoints(rectangle)[None].astype(np.float64)
        if "keypoints" in shapes:
            points = parts.shapes["keypoints"]
            shapes["keypoints"] = np.take_along_axis(points, points[..., 2:].argmax(axis=0)[None], axis=0)
        if parts.rles is not None:
            rles = [rle_text(coco_mask.merge([as_coco_rle(rle, self._size) for rle in parts.rles]))]
        xywh = xyxy_to_xywh(bounds_of(self.xyxy[rows].reshape(1, -1, 2)))
        return replace(best, xywh=xywh, rles=rles, shapes=shapes)


def _intersection(xyxy: Array, others: Array) -> Array:
    near, far = np.maximum(xyxy[..., :2], others[..., :2]), np.minimum(xyxy[..., 2:], others[..., 2:])
    return np.concatenate([near, far], axis=-1)


def _areas(xyxy: Array) -> Array:
    return np.asarray(np.maximum(xyxy[..., 2:] - xyxy[..., :2], 0).prod(axis=-1))

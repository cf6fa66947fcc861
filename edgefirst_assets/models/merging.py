"""Merge the detections of a frame's tiles. All coordinates here are in source pixels."""

from collections.abc import Sequence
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

_EDGE_PIXELS = 4  # of the model's input. A box this near a tile's edge was probably cut by it
_SAME_IOU = 0.6
_PIECE_WEIGHT = 0.25  # scales the score of a box that a tile's edge has cut
_DEVICE_IOS = 0.5


def merge_as_devices(
    parts: Sequence[FramePrediction], views: Sequence[Transform], selection: Selection
) -> FramePrediction:
    """Merge greedily: each box absorbs the weaker ones of its class, at an IoS of 0.5, into their union."""
    found = _Detections(parts, views)
    pairs, shapes = found.touching_pairs(), found.shapes()
    one, other = shapes[pairs]
    is_same = _areas(_intersection(one, other)) >= _DEVICE_IOS * np.minimum(_areas(one), _areas(other))
    groups = _group(found.order(found.scores), pairs[:, is_same], [False] * len(shapes))
    return found.merged(groups[: selection.max_detections])


def merge_across_seams(
    parts: Sequence[FramePrediction], views: Sequence[Transform], selection: Selection
) -> FramePrediction:
    """Keep the best whole detection of each object, or join its pieces if it has none.

    Two detections show one object if their IoU is high within the area that both of their views cover. That
    also holds for a piece that a tile's edge has cut off.
    """
    if len(parts) == 1:
        return parts[0]
    found = _Detections(parts, views)
    windows = np.array([view.window.xyxy for view in views], float)
    interiors = _interiors(windows, np.array([view.scale for view in views]))
    is_piece = ~_holds(interiors[found.views], found.xyxy)
    order = found.order(np.where(is_piece, _PIECE_WEIGHT, 1) * found.scores)
    groups = _group(order, found.same_objects(windows), is_piece.tolist())

    own_scores, best = found.scores.tolist(), list[tuple[float, list[int]]]()
    for group in groups:
        whole, score = [row for row in group if not is_piece[row]], max(own_scores[row] for row in group)
        # Pieces are doubtful if some view held the whole place and found nothing there.
        if not whole and _holds(interiors, found.bounds(group)).any():
            score *= _PIECE_WEIGHT
        best.append((score, whole[:1] or group))
    best = sorted(best, key=lambda each: -each[0])[: selection.max_detections]
    return replace(found.merged([rows for _, rows in best]), scores=np.array([score for score, _ in best]))


MERGES = {"nms": merge_across_seams, "ios": merge_as_devices}


def _group(order: Array, pairs: Array, is_piece: list[bool]) -> list[list[int]]:
    """Let each free detection in `order` absorb its free partners in the 2 x N `pairs`.

    A piece also absorbs the partners of the pieces that it has absorbed, so it follows an object over tiles.
    """
    partners: list[list[int]] = [[] for _ in is_piece]
    for one, other in zip(*pairs.tolist(), strict=True):
        partners[one].append(other)
        partners[other].append(one)
    rank = {row: place for place, row in enumerate(order.tolist())}
    free, groups = set(rank), []
    for best in rank:
        if best not in free:
            continue
        free.remove(best)
        group = [best]
        for row in group:
            if row == best or (is_piece[best] and is_piece[row]):
                absorbed = free.intersection(partners[row])
                free -= absorbed
                group += sorted(absorbed, key=rank.__getitem__)
        groups.append(group)
    return groups


class _Detections:
    """The detections of all views of a frame. A view is a tile or the whole frame."""

    def __init__(self, parts: Sequence[FramePrediction], views: Sequence[Transform]) -> None:
        self._all, self._size = joined(parts), views[0].source_size
        assert self._all.xywh is not None
        self.scores, self.xyxy = self._all.scores, xywh_to_xyxy(self._all.xywh)
        self.views = np.repeat(np.arange(len(parts)), [len(part.scores) for part in parts])

    def shapes(self) -> Array:
        """Return the N x 4 boxes, or N polygons if the boxes are oriented."""
        corners = self._all.shapes.get("corners")
        return self.xyxy if corners is None else Polygons(corners).shapes

    def order(self, scores: Array) -> Array:
        """Return the rows that have an area, best first."""
        rows = np.argsort(-scores, kind="stable")
        return rows[_areas(self.xyxy[rows]) > 0]

    def touching_pairs(self) -> Array:
        """Return the 2 x N pairs of rows of one class whose boxes touch."""
        apart = self._all.class_ids[:, None] * np.array([2.0, 0, 2, 0]) * self._size[0]
        boxes = shapely.box(*(self.xyxy + apart).T)
        pairs = np.asarray(shapely.STRtree(boxes).query(boxes))
        return pairs[:, pairs[0] < pairs[1]]

    def same_objects(self, windows: Array) -> Array:
        """Return the pairs from different views whose IoU is high within both views' `windows`."""
        pairs = self.touching_pairs()
        pairs = pairs[:, self.views[pairs[0]] != self.views[pairs[1]]]
        shapes, seen_by_both = self.shapes(), _intersection(*windows[self.views[pairs]])
        if shapes.dtype == object:
            seen_by_both = np.asarray(shapely.box(*seen_by_both.T))
        one, other = (_intersection(shapes[rows], seen_by_both) for rows in pairs)
        common = _areas(_intersection(one, other))
        return pairs[:, common > _SAME_IOU * (_areas(one) + _areas(other) - common)]

    def bounds(self, rows: list[int]) -> Array:
        return bounds_of(self.xyxy[rows].reshape(1, -1, 2))

    def merged(self, groups: Sequence[list[int]]) -> FramePrediction:
        """Return one detection for each group that covers it, with the class and the score of its first."""
        best = self._all.take([rows[0] for rows in groups])  # a copy, which is changed in place
        assert best.xywh is not None
        for index, rows in enumerate(groups):
            if len(rows) == 1:
                continue
            parts = self._all.take(rows)
            best.xywh[index] = xyxy_to_xywh(self.bounds(rows))[0]
            if (corners := parts.shapes.get("corners")) is not None:
                rectangle = cv2.minAreaRect(corners.reshape(-1, 2).astype(np.float32))
                best.shapes["corners"][index] = cv2.boxPoints(rectangle)
            if (points := parts.shapes.get("keypoints")) is not None:
                best.shapes["keypoints"][index] = points[
                    points[..., 2].argmax(axis=0), range(points.shape[1])
                ]
            if best.rles and parts.rles:
                masks = [as_coco_rle(rle, self._size) for rle in parts.rles]
                best.rles[index] = rle_text(coco_mask.merge(masks))
        return best


def _interiors(windows: Array, scales: Array) -> Array:
    """Return each window without a margin at the edges that lie inside the frame."""
    frame, inwards = bounds_of(windows.reshape(1, -1, 2)), np.array([1, 1, -1, -1])
    return np.asarray(
        windows + inwards * np.where(windows == frame, -np.inf, _EDGE_PIXELS / np.tile(scales, 2))
    )


def _holds(outer: Array, inner: Array) -> Array:
    return np.asarray(((outer[:, :2] <= inner[:, :2]) & (inner[:, 2:] <= outer[:, 2:])).all(axis=1))


def _intersection(one: Array, other: Array) -> Array:
    """Intersect N x 4 boxes, or N polygons, pair by pair."""
    if one.dtype == object:
        return np.asarray(shapely.intersection(one, other))
    return np.hstack([np.maximum(one[:, :2], other[:, :2]), np.minimum(one[:, 2:], other[:, 2:])])


def _areas(shapes: Array) -> Array:
    if shapes.dtype == object:
        return np.asarray(shapely.area(shapes))
    return np.asarray(np.maximum(shapes[:, 2] - shapes[:, 0], 0) * np.maximum(shapes[:, 3] - shapes[:, 1], 0))

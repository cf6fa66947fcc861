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
    one, other = found.touching_pairs()
    shapes = found.shapes()
    smaller = np.minimum(_areas(shapes[one]), _areas(shapes[other]))
    is_same = _areas(_intersection(shapes[one], shapes[other])) >= _DEVICE_IOS * smaller
    groups = _group(found.order(found.scores), one[is_same], other[is_same], np.zeros(len(shapes), bool))
    return joined([found.take([]), *map(found.union, groups[: selection.max_detections])])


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
    groups = _group(order, *found.same_objects(windows), is_piece)

    kept, scores = [], []
    for group in groups:
        whole = [row for row in group if not is_piece[row]]
        kept.append(whole[:1] or group)
        scores.append(found.scores[group].max())
        # Pieces are doubtful if some view held the whole place and found nothing there.
        if not whole and _holds(interiors, found.bounds(group)).any():
            scores[-1] *= _PIECE_WEIGHT
    best = np.argsort(-np.array(scores), kind="stable")[: selection.max_detections]
    merged = joined([found.take([]), *(found.union(kept[index]) for index in best)])
    return replace(merged, scores=np.array(scores)[best])


MERGES = {"nms": merge_across_seams, "ios": merge_as_devices}


def _group(order: Array, one: Array, other: Array, is_piece: Array) -> list[list[int]]:
    """Let each free detection in `order` absorb its free partners. The pairs are sorted by `one`.

    A piece also absorbs the partners of the pieces that it has absorbed, so it follows an object over tiles.
    """
    starts, partners = np.searchsorted(one, np.arange(len(is_piece) + 1)).tolist(), other.tolist()
    rank = {row: place for place, row in enumerate(order.tolist())}
    free, groups = set(rank), []
    for best in rank:
        if best not in free:
            continue
        free.remove(best)
        group = [best]
        for row in group:
            if row == best or (is_piece[best] and is_piece[row]):
                absorbed = free.intersection(partners[starts[row] : starts[row + 1]])
                free -= absorbed
                group += sorted(absorbed, key=rank.__getitem__)
        groups.append(group)
    return groups


class _Detections:
    """The detections of all views of a frame. A view is a tile or the whole frame."""

    def __init__(self, parts: Sequence[FramePrediction], views: Sequence[Transform]) -> None:
        self._all, self._size = joined(parts), views[0].source_size
        assert self._all.xywh is not None
        self.take, self.scores, self.xyxy = self._all.take, self._all.scores, xywh_to_xyxy(self._all.xywh)
        self.views = np.repeat(np.arange(len(parts)), [len(part.scores) for part in parts])

    def shapes(self) -> Array:
        """Return the N x 4 boxes, or N polygons if the boxes are oriented."""
        corners = self._all.shapes.get("corners")
        return self.xyxy if corners is None else Polygons(corners).shapes

    def order(self, scores: Array) -> Array:
        """Return the rows that have an area, best first."""
        rows = np.argsort(-scores, kind="stable")
        return rows[_areas(self.xyxy[rows]) > 0]

    def touching_pairs(self) -> tuple[Array, Array]:
        """Return the pairs of rows of one class whose boxes touch, in both orders, sorted by the first."""
        apart = self._all.class_ids[:, None] * np.array([2.0, 0, 2, 0]) * self._size[0]
        boxes = shapely.box(*(self.xyxy + apart).T)
        one, other = shapely.STRtree(boxes).query(boxes)
        return one[one != other], other[one != other]

    def same_objects(self, windows: Array) -> tuple[Array, Array]:
        """Return the pairs from different views whose IoU is high within both views' `windows`."""
        pairs = np.array(self.touching_pairs())
        pairs = pairs[:, self.views[pairs[0]] != self.views[pairs[1]]]
        shapes, seen_by_both = self.shapes(), _intersection(*windows[self.views[pairs]])
        if shapes.dtype == object:
            seen_by_both = np.asarray(shapely.box(*seen_by_both.T))
        one, other = (_intersection(shapes[rows], seen_by_both) for rows in pairs)
        common = _areas(_intersection(one, other))
        is_same = common > _SAME_IOU * (_areas(one) + _areas(other) - common)
        return pairs[0, is_same], pairs[1, is_same]

    def bounds(self, rows: list[int]) -> Array:
        return bounds_of(self.xyxy[rows].reshape(1, -1, 2))

    def union(self, rows: list[int]) -> FramePrediction:
        """Return one detection that covers all of `rows`, with the class and the score of the first."""
        best = self.take(rows[:1])
        if len(rows) == 1:
            return best
        parts, shapes, rles = self.take(rows), dict(best.shapes), None
        if "corners" in shapes:
            rectangle = cv2.minAreaRect(parts.shapes["corners"].reshape(-1, 2).astype(np.float32))
            shapes["corners"] = cv2.boxPoints(rectangle)[None].astype(np.float64)
        if "keypoints" in shapes:
            points = parts.shapes["keypoints"]
            shapes["keypoints"] = np.take_along_axis(points, points[..., 2:].argmax(axis=0)[None], axis=0)
        if parts.rles is not None:
            rles = [rle_text(coco_mask.merge([as_coco_rle(rle, self._size) for rle in parts.rles]))]
        return replace(best, xywh=xyxy_to_xywh(self.bounds(rows)), rles=rles, shapes=shapes)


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

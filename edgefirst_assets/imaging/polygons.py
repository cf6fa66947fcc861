"""Oriented boxes, each as the x and y of its four corners, and their IoU."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

_UNIT_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
_ROUNDING = 1e-6


def corners_of(cxcywh: NDArray[Any], radians: NDArray[Any]) -> NDArray[np.float64]:
    """Return the N x 4 x 2 corners (x, y) of N x 4 boxes (centre x, centre y, width, height).

    `radians` holds the N angles. With y pointing down, a positive angle rotates clockwise.
    """
    across, down = (cxcywh[:, None, 2:].astype(np.float64) * _UNIT_CORNERS).transpose(2, 0, 1)
    cos, sin = (turn(radians.astype(np.float64))[:, None] for turn in (np.cos, np.sin))
    return np.asarray(
        np.stack([across * cos - down * sin, across * sin + down * cos], 2) + cxcywh[:, None, :2]
    )


def bounds_of(points: NDArray[Any]) -> NDArray[Any]:
    """Return the N x 4 bounds (left, top, right, bottom) of N x K x 2 points (x, y)."""
    return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)


class Polygons:
    """N oriented boxes, from N x 4 x 2 corners (x, y).

    Corners that are not a rectangle are replaced by the smallest rectangle around them, because a model can
    predict only rectangles.
    """

    def __init__(self, corners: NDArray[Any]) -> None:
        corners = np.asarray(corners, np.float64).reshape(-1, 4, 2)
        self.shapes = np.asarray(shapely.polygons(corners))
        is_skewed = ~_are_rectangles(corners)
        self.shapes[is_skewed] = shapely.oriented_envelope(shapely.convex_hull(self.shapes[is_skewed]))
        self.bounds = np.asarray(shapely.bounds(self.shapes))
        self.areas = np.asarray(shapely.area(self.shapes))

    def overlaps(
        self, rows: Any, other: "Polygons", columns: Any, *, least: float = 0, crowd: Any = False
    ) -> NDArray[np.float64]:
        """Return the IoU of `self[rows]` with `other[columns]`. The two indices broadcast together.

        Where `crowd` is true, the intersection is divided by the area of the row's box instead of the union.
        A pair that cannot reach `least` is given 0.
        """
        ours, theirs = self.bounds[rows], other.bounds[columns]
        sides = np.minimum(ours[..., 2:], theirs[..., 2:]) - np.maximum(ours[..., :2], theirs[..., :2])
        area, other_area = self.areas[rows], other.areas[columns]
        most = np.minimum(sides.clip(0).prod(axis=-1), np.minimum(area, other_area))

        def share(common: NDArray[Any]) -> NDArray[np.float64]:
            whole = np.where(crowd, area, area + other_area - common)
            return np.asarray(np.minimum(common / np.where(whole > 0, whole, np.inf), 1))

        near, common = (most > 0) & (share(most) >= least), np.zeros(most.shape)
        rows, columns = (np.broadcast_to(each, most.shape)[near] for each in (rows, columns))
        common[near] = shapely.area(shapely.intersection(self.shapes[rows], other.shapes[columns]))
        return share(common)


def _are_rectangles(corners: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return whether each quadrilateral is a rectangle: its diagonals are equal and bisect each other."""
    first, second, third, fourth = (corners[:, at] for at in range(4))
    length, other_length = np.hypot(*(third - first).T), np.hypot(*(fourth - second).T)
    flaws = np.abs(length - other_length) + np.hypot(*(first + third - second - fourth).T)
    return np.asarray(flaws < _ROUNDING * length)

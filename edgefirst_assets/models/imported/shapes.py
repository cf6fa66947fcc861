"""Validate a prediction's corners and keypoints, and compute the boxes around shapes."""

import math
from collections.abc import Iterable
from typing import Any

from hotcoco import mask as coco_mask

from edgefirst_assets.imaging.masks import as_coco_rle

_EXPECTED = {"corners": "x and y of four corners", "keypoints": "x, y and a score for each"}


def checked(name: str, values: Iterable[Any] | None) -> list[float] | None:
    """Return the flat values of column `name` as floats, or None if empty. Raise ValueError if malformed."""
    if not (points := [*map(float, values or ())]):
        return None
    if not math.isfinite(sum(points)) or (len(points) != 8 if name == "corners" else len(points) % 3):
        raise ValueError(f"its {name} are not {_EXPECTED[name]}")
    return points


def box_of_mask(rle: str, size: list[int]) -> list[float]:
    """Return a mask's left, top, width and height in pixels. `size` is the frame's width and height."""
    box: list[float] = coco_mask.to_bbox(as_coco_rle(rle, size)).tolist()
    return box


def box_around(points: list[float], period: int) -> list[float]:
    """Return the left, top, width and height around flat points of `period` values each, x and y first."""
    xs, ys = points[::period], points[1::period]
    return [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]

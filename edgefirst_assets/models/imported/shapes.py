"""The corners, keypoints and masks of a result, and the boxes around them."""

import math
from collections.abc import Iterable
from typing import Any

from hotcoco import mask as coco_mask

from edgefirst_assets.imaging.masks import as_coco_rle

_EXPECTED = {"corners": "x and y of four corners", "keypoints": "x, y and a score for each"}


def checked(name: str, values: Iterable[Any] | None) -> list[float] | None:
    """`name` is the column. Raises ValueError."""
    if not (points := [*map(float, values or ())]):
        return None
    if not math.isfinite(sum(points)) or (len(points) != 8 if name == "corners" else len(points) % 3):
        raise ValueError(f"its {name} are not {_EXPECTED[name]}")
    return points


def box_of_mask(rle: str, size: list[int]) -> list[float]:
    """Left, top, width and height, in a frame of `size`."""
    box: list[float] = coco_mask.to_bbox(as_coco_rle(rle, size)).tolist()
    return box


def box_around(points: list[float], period: int) -> list[float]:
    """Left, top, width and height. Each point has `period` values, of which x and y are first."""
    xs, ys = points[::period], points[1::period]
    return [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]

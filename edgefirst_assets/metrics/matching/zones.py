"""Which objects and pixels the zones leave to be scored. An object is where the centre of its box is."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import polars as pl
import shapely

from edgefirst_assets.captures.files.zones import Points, ZoneError, Zones
from edgefirst_assets.metrics.matching.records import Array


def check_zones(zones: Zones, sizes: Iterable[Sequence[int]]) -> None:
    """Raise ZoneError for a shape that is malformed, or does not fit a frame of each (width, height)."""
    width, height = np.min(list(sizes), axis=0).tolist()
    for name, points in zones.shapes():
        if outside := [(x, y) for x, y in points if not (0 <= x <= width and 0 <= y <= height)]:
            x, y = outside[0]
            raise ZoneError(
                name, f"the point [{x:g}, {y:g}] lies outside a frame of {width} x {height} pixels"
            )
        if np.max(points) <= 1:
            raise ZoneError(name, f"the points look like fractions, and must be pixels of {width} x {height}")
        if len(points) > 2 and not shapely.Polygon(points).is_valid:
            raise ZoneError(name, "the outline crosses itself or has no area. List the corners in order")


def centres_of(rows: pl.DataFrame) -> Array:
    """Return the N x 2 centres (x, y) of `box_pixels`."""
    boxes = rows["box_pixels"].to_numpy().reshape(-1, 4)
    return np.asarray(boxes[:, :2] + boxes[:, 2:] / 2)


def scored_pixels(size: tuple[int, ...], zones: Zones, zone: str | None) -> Array:
    """Return H x W flags for a frame of (width, height): whether the centre of each pixel is scored."""
    return _scored_pixels(size, zones.ignore_zones, None if zone is None else zones.zones[zone])


def in_scored_area(
    rows: pl.DataFrame, zones: Zones, zone: str | None = None, kept: Array | bool = False
) -> pl.DataFrame:
    """Keep the rows whose box is in no ignore zone, and in `zone` if given. An outline counts as inside.

    Rows without a box, and those flagged in `kept`, always stay.
    """
    if not zones.ignore_zones and zone is None:
        return rows
    x, y = centres_of(rows).T
    is_scored = _is_scored(x, y, zones.ignore_zones, None if zone is None else zones.zones[zone])
    return rows.filter(is_scored | rows["box_pixels"].is_null().to_numpy() | kept)


@lru_cache(maxsize=8)
def _scored_pixels(size: tuple[int, ...], ignored: tuple[Points, ...], only: Points | None) -> Array:
    x, y = np.meshgrid(np.arange(size[0]) + 0.5, np.arange(size[1]) + 0.5)
    return _is_scored(x, y, ignored, only)


def _is_scored(x: Array, y: Array, ignored: Iterable[Points], only: Points | None) -> Array:
    flags = np.ones(x.shape, bool) if only is None else shapely.intersects_xy(shapely.Polygon(only), x, y)
    for points in ignored:
        flags &= ~shapely.intersects_xy(shapely.Polygon(points), x, y)
    return np.asarray(flags)

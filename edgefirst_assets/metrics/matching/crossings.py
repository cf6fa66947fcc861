"""Finds where tracks cross lines, and pairs the predicted crossings with the true ones."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from edgefirst_assets.captures.files.zones import Points
from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.metrics.matching.tracks import TRACK_KEY
from edgefirst_assets.metrics.matching.zones import centres_of

# As seen from a line's first point, looking at its second.
DIRECTIONS = ("left_to_right", "right_to_left")


def crossings_of(boxes: pl.DataFrame, lines: Mapping[str, Points]) -> pl.DataFrame:
    """Return a row for each time that a track's centre crosses a line, at its first box on the far side.

    `boxes` has TRACK_KEY, and is sorted by `position`. A centre that lies on the line has not crossed yet.
    """
    boxes = boxes.select("position", "label", "index", "box_pixels", *TRACK_KEY).sort(
        TRACK_KEY, maintain_order=True
    )
    centres, track = centres_of(boxes), boxes.select(pl.struct(TRACK_KEY).rle_id()).to_series().to_numpy()
    parts: list[pl.DataFrame] = []
    for number, (name, points) in enumerate(lines.items()):
        start, end = np.array(points)
        sides = _side(start, end, centres)
        off_line = np.flatnonzero(sides)
        before, after = off_line[:-1], off_line[1:]
        # The step must also pass between the line's ends.
        is_between = (
            _side(centres[before], centres[after], start) * _side(centres[before], centres[after], end) <= 0
        )
        crossed = after[(track[before] == track[after]) & (sides[before] != sides[after]) & is_between]
        direction = (sides[crossed] < 0).astype(int)
        parts.append(
            boxes[crossed].with_columns(
                line=pl.lit(name),
                direction=pl.Series(DIRECTIONS).gather(direction),
                counter=2 * number + direction,
            )
        )
    return pl.concat(parts)


def _side(start: Array, end: Array, point: Array) -> Array:
    """Return 1 for a point to the right of the way from `start` to `end`, -1 for the left, and 0 on it."""
    along, to_point = end - start, point - start
    return np.asarray(np.sign(along[..., 0] * to_point[..., 1] - along[..., 1] * to_point[..., 0]))


def partners_of(true: pl.DataFrame, predicted: pl.DataFrame) -> pl.Series:
    """Return for each true crossing the row of `predicted` that stands for it, or null.

    Crossings of one class, line and direction are paired as closely in time as possible, so those that
    are left over are the error in their count.
    """
    from scipy.optimize import linear_sum_assignment

    partners = np.full(len(true), -1)
    ours, theirs = (
        each.with_row_index("row").partition_by("counter", "key", as_dict=True) for each in (true, predicted)
    )
    for key in ours.keys() & theirs.keys():
        gaps = np.subtract.outer(ours[key]["position"].to_numpy(), theirs[key]["position"].to_numpy())
        # The square root prefers one exact pair and one far pair to two that are both off.
        rows, columns = linear_sum_assignment(np.sqrt(np.abs(gaps)))
        partners[ours[key]["row"].to_numpy()[rows]] = theirs[key]["row"].to_numpy()[columns]
    return pl.Series(partners).replace(-1, None)

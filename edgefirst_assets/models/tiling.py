"""Cut a frame into overlapping tiles, on the grid that EdgeFirst's devices use."""

import math
from dataclasses import replace

import numpy as np

from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.geometry import Rect, plan_transform
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.models.settings import Tiling
from edgefirst_assets.schema.limits import over

_MAX_TILES = 2000


def tile_recipes(recipe: Recipe, tiling: Tiling, source_size: tuple[int, int]) -> list[Recipe]:
    """Return a recipe for each tile of a frame, and last for the whole frame if the model sees that too.

    If `recipe` has a window, that takes the place of the frame.
    """
    frame = plan_transform(recipe, source_size).window
    tiles = tile_grid(frame, tiling.size, tiling.overlap)
    views = [*tiles, frame] if tiling.whole_frame and len(tiles) > 1 else tiles
    return [replace(recipe, window=view) for view in views]


def tile_grid(frame: Rect, size: tuple[int, int], overlap: float) -> list[Rect]:
    """Return evenly spaced tiles that cover `frame`, row by row. No tile extends beyond it."""
    width, height = min(size[0], frame.width), min(size[1], frame.height)
    lefts, tops = _starts(frame.width, width, overlap), _starts(frame.height, height, overlap)
    if (count := len(lefts) * len(tops)) > _MAX_TILES:
        raise ModelError(
            f"the frame has {over(count, 'tiles', _MAX_TILES)}. Raise `tiles.size`, or lower `tiles.overlap`."
        )
    return [Rect(frame.x + left, frame.y + top, width, height) for top in tops for left in lefts]


def _starts(length: int, side: int, overlap: float) -> list[int]:
    # The device works in float32, and its rounding decides the number of tiles and their places.
    longest_step = max(1, math.floor((1 - float(np.float32(overlap))) * side))
    steps = math.ceil((length - side) / longest_step)
    exact = np.arange(steps + 1, dtype=np.float32) * np.float32(length - side) / np.float32(max(steps, 1))
    return [math.floor(start + 0.5) for start in exact.tolist()]

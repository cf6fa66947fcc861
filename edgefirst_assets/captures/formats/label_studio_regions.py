"""Label Studio's regions, whose coordinates are percentages of the image."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.captures.formats import regions
from edgefirst_assets.captures.formats.labels import BOX
from edgefirst_assets.captures.formats.regions import Record
from edgefirst_assets.captures.formats.values import number, whole_number
from edgefirst_assets.limits import MAX_SEQUENCE_FRAMES

_RGBA = 4
_MOVING = ("x", "y", "width", "height", "rotation")


def geometry(
    value: Mapping[str, Any], size: tuple[float | None, float | None], label: str | None
) -> Record | None:
    """In fractions, so that it fits an image that was scaled since. None if `value` is no shape."""
    if "rle" in value:
        return regions.painted(_brush(value["rle"], regions.frame_size(size)), 0, 0, size) | {
            "normalised": True
        }
    # Turning must be done in pixels.
    sides = regions.frame_size(size) if number(value.get("rotation") or 0) else (100, 100)
    shape = _in_pixels(value, sides, label)
    if shape is None:
        return None
    for key, period in (("corners", sides), ("keypoints", (*sides, 1))):
        if key in shape:
            shape[key] = [each / side for each, side in zip(shape[key], itertools.cycle(period))]
    if "rings" in shape:
        shape["rings"] = [[each / side for each, side in zip(shape["rings"][0], itertools.cycle(sides))]]
    box = {key: shape[key] / side for key, side in zip(BOX, sides * 2, strict=True) if key in shape}
    return shape | box | {"normalised": True}


def along_track(value: Mapping[str, Any]) -> Iterator[tuple[int, dict[str, float]]]:
    """A video's box on each frame, counted from 0. It moves in a line to the next key while it is enabled."""
    keys = sorted(value["sequence"], key=lambda key: whole_number(key["frame"]))
    for key, following in zip(keys, [*keys[1:], None], strict=True):
        start = whole_number(key["frame"])
        end = whole_number(following["frame"] if following else value.get("framesCount", start) + 1)
        if not 0 < start <= end <= MAX_SEQUENCE_FRAMES:
            raise ValueError(f"its frames run from {start} to {end}")
        for frame in range(start, end if key.get("enabled") else start + 1):
            share = (frame - start) / max(1, end - start)
            pairs = (
                (name, number(key.get(name, 0)), number((following or key).get(name, 0))) for name in _MOVING
            )
            yield frame - 1, {name: here + (there - here) * share for name, here, there in pairs}


def _in_pixels(value: Mapping[str, Any], sides: tuple[int, int], label: str | None) -> Record | None:
    def scaled(x: Any, y: Any) -> tuple[float, float]:
        return number(x) * sides[0] / 100, number(y) * sides[1] / 100

    if "points" in value:
        return regions.outline([scaled(x, y) for x, y in value["points"]])
    if "x" not in value:
        return None
    origin, rotation = scaled(value["x"], value["y"]), number(value.get("rotation") or 0)
    if "radiusX" in value:
        return regions.ellipse(origin, scaled(value["radiusX"], value["radiusY"]), rotation)
    if "height" not in value:
        return regions.keypoints([(label, *origin, 2)])
    width, height = scaled(value["width"], value["height"])
    if not rotation:
        return regions.rectangle(*origin, width, height)
    # Unlike CVAT's, its boxes turn about their top-left corner.
    return regions.quadrilateral(
        regions.turned([(0, 0), (width, 0), (width, height), (0, height)], rotation, origin)
    )


def _brush(packed: list[int], size: tuple[int, int]) -> NDArray[np.bool_]:
    """Height x width. The stream packs RGBA values as runs, whose lengths have one of four widths in bits."""
    bits, at = "".join(f"{byte:08b}" for byte in bytes(list(packed))), 0

    def take(count: int) -> int:
        nonlocal at
        at += count
        return int(bits[at - count : at], 2)

    total, word = take(32), take(5) + 1
    widths = [take(4) + 1 for _ in range(4)]
    if total != size[0] * size[1] * _RGBA:
        raise ValueError(f"its mask is not one of {size[0]} x {size[1]}")
    values, done = np.zeros(total, bool), 0
    while done < total:
        is_run, length = take(1), take(widths[take(2)]) + 1
        values[done : done + length] = take(word) > 0 if is_run else [take(word) > 0 for _ in range(length)]
        done += length
    return values[_RGBA - 1 :: _RGBA].reshape(size[::-1])

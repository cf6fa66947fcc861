"""A frame with things drawn on it. Masks go into the pixels; boxes and names stay sharp as SVG."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from edgefirst_assets.imaging.geometry import Rect, Transform
from edgefirst_assets.report.formatting import data_uri
from edgefirst_assets.schema.skeletons import Skeletons

_SHOWN_SCORE = 0.5  # a label's visibility is 1 or 2

_MAX_JPEG_BYTES = 40_000
_JPEG_QUALITIES = (78, 55, 30, 10, 1)
_MASK_OPACITY = 0.45
_CLOSE_UP_SIDE = 360
_CLOSE_UP_MARGIN = 2.2  # times the object's size
_SMALLEST_CLOSE_UP = 72  # source pixels


class Paths(NamedTuple):
    oriented: str = ""  # an oriented box's outline, drawn in place of the upright box
    bones: str = ""
    joints: str = ""  # strokes of no length, which round caps make dots


def paths_of(row: Mapping[str, Any], skeletons: Skeletons, view: Transform | None = None) -> Paths:
    """Build SVG paths from a row's `label`, `corners` and `keypoints`, in view or else source pixels."""

    def spelt(points: NDArray[Any]) -> list[str]:
        return [f"{x:.1f} {y:.1f}" for x, y in (view.points_to_input(points) if view else points).tolist()]

    oriented = f"M{' '.join(spelt(np.reshape(row['corners'], (4, 2))))}z" if row.get("corners") else ""
    if not row.get("keypoints"):
        return Paths(oriented)
    keypoints = np.reshape(row["keypoints"], (-1, 3))
    places, is_shown = spelt(keypoints[:, :2]), keypoints[:, 2] >= _SHOWN_SCORE
    edges = skeletons.of(row.get("label"), len(keypoints)).edges
    return Paths(
        oriented,
        "".join(
            f"M{places[one]} {places[other]}" for one, other in edges if is_shown[one] and is_shown[other]
        ),
        "".join(f"M{place}h0" for place, shown in zip(places, is_shown, strict=True) if shown),
    )


@dataclass(frozen=True)
class Mark:
    box: Rect  # in the picture's pixels
    colour: str
    text: str = ""
    dashed: bool = False
    paths: Paths = field(default_factory=Paths)


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    uri: str
    marks: Sequence[Mark]


def as_picture(rgb: NDArray[np.uint8], marks: Sequence[Mark] = ()) -> Picture:
    """Compress a height x width x 3 RGB image, harder if it is noisy, so that the report stays small."""
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    for quality in _JPEG_QUALITIES:
        jpeg = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
        if len(jpeg) <= _MAX_JPEG_BYTES:
            break
    return Picture(rgb.shape[1], rgb.shape[0], data_uri("image/jpeg", jpeg.tobytes()), marks)


def view_of(frame_size: tuple[int, int], part: Rect, longest_side: int) -> Transform:
    """Return the transform from a frame of `frame_size` (width, height) to a picture of `part` of it."""
    scale = longest_side / max(part.width, part.height)
    width, height = (max(1, round(side * scale)) for side in part[2:])
    return Transform(frame_size, (width, height), part, Rect(0, 0, width, height))


def whole_view(size: tuple[int, int], longest_side: int) -> Transform:
    return view_of(size, Rect(0, 0, *size), longest_side)


def close_up(size: tuple[int, int], box: Sequence[float]) -> Transform:
    """Return a view of a box (left, top, width, height in source pixels) with some of its surroundings."""
    left, top, width, height = box
    across = max(_SMALLEST_CLOSE_UP, _CLOSE_UP_MARGIN * max(width, height * 4 / 3))
    sides = np.minimum((round(across), round(across * 3 / 4)), size)
    corner = np.clip((left + width / 2, top + height / 2) - sides / 2, 0, size - sides).astype(int)
    return view_of(size, Rect(*corner.tolist(), *sides.tolist()), _CLOSE_UP_SIDE)


def size_to_decode(size: tuple[int, int], views: Iterable[Transform]) -> tuple[int, int]:
    """Return the smallest width and height to decode a frame at, so that none of its `views` loses detail."""
    scale = min(1, max(view.scale[0] for view in views))
    return math.ceil(size[0] * scale), math.ceil(size[1] * scale)


def viewed(rgb: NDArray[np.uint8], view: Transform) -> NDArray[np.uint8]:
    """Crop and resize a whole height x width x 3 RGB frame, decoded at any resolution, to `view`."""
    scale = np.tile(np.divide(rgb.shape[1::-1], view.source_size), 2)
    left, top, right, bottom = np.multiply(view.window.xyxy, scale).round().astype(int)
    part = rgb[top : max(bottom, top + 1), left : max(right, left + 1)]
    interpolation = cv2.INTER_AREA if part.shape[1] > view.input_size[0] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(part, view.input_size, interpolation=interpolation), np.uint8)


def xyxy_in_view(xyxy: Sequence[float], view: Transform) -> Rect:
    """Map left, top, right, bottom in source pixels to a Rect in the picture's pixels."""
    left, top, right, bottom = view.boxes_to_input(np.array([xyxy]))[0].round().astype(int).tolist()
    return Rect(left, top, max(right - left, 1), max(bottom - top, 1))


def xywh_in_view(xywh: Sequence[float], view: Transform) -> Rect:
    """Map left, top, width, height in source pixels to a Rect in the picture's pixels."""
    left, top, width, height = xywh
    return xyxy_in_view((left, top, left + width, top + height), view)


def tint_classes(
    rgb: NDArray[np.uint8], class_map: NDArray[Any], colours: Sequence[str | None]
) -> NDArray[np.uint8]:
    """Tint a height x width x 3 RGB image by a height x width map of indices into `colours`.

    A colour of None, or an index outside the list, leaves the pixel unchanged.
    """
    table = np.array([ImageColor.getrgb(f"{colour}ff" if colour else "#0000") for colour in (*colours, None)])
    tint = table.astype(np.uint8).take(np.where(class_map < 0, len(colours), class_map), axis=0, mode="clip")
    blend = cv2.addWeighted(rgb, 1 - _MASK_OPACITY, tint[..., :3], _MASK_OPACITY, 0)
    return np.asarray(np.where(tint[..., 3:], blend, rgb), np.uint8)


def tint_masks(
    rgb: NDArray[np.uint8], masks: Iterable[NDArray[np.bool_]], colours: Sequence[str | None]
) -> NDArray[np.uint8]:
    """Tint a height x width x 3 RGB image with each height x width mask's colour, later ones on top."""
    owners = np.full(rgb.shape[:2], -1)
    for index, mask in enumerate(masks):
        owners[mask] = index
    return tint_classes(rgb, owners, colours)

"""A frame with things drawn on it. Masks go into the pixels; boxes and names stay sharp as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from edgefirst_assets.imaging.geometry import Rect
from edgefirst_assets.report.formatting import data_uri

_MAX_JPEG_BYTES = 40_000
_JPEG_QUALITIES = (78, 55, 30, 10, 1)
_MASK_OPACITY = 0.45


@dataclass(frozen=True)
class Mark:
    box: Rect  # in the picture's pixels
    colour: str
    text: str = ""
    dashed: bool = False


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    uri: str
    marks: Sequence[Mark]


def as_picture(rgb: NDArray[np.uint8], marks: Sequence[Mark] = ()) -> Picture:
    """Compress an image, harder where it is noisy, so that no content can swell the report."""
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    for quality in _JPEG_QUALITIES:
        jpeg = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
        if len(jpeg) <= _MAX_JPEG_BYTES:
            break
    return Picture(rgb.shape[1], rgb.shape[0], data_uri("image/jpeg", jpeg.tobytes()), marks)


def resized(rgb: NDArray[np.uint8], longest_side: int) -> NDArray[np.uint8]:
    scale = longest_side / max(rgb.shape[:2])
    size = [max(1, round(side * scale)) for side in rgb.shape[1::-1]]
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(rgb, size, interpolation=interpolation), np.uint8)


def tinted(rgb: NDArray[np.uint8], indices: NDArray[Any], colours: Sequence[str | None]) -> NDArray[np.uint8]:
    """Tint each pixel with the colour at its index. None, or an index outside the list, leaves it."""
    table = np.array([ImageColor.getrgb(f"{colour}ff" if colour else "#0000") for colour in (*colours, None)])
    tint = table.astype(np.uint8).take(np.where(indices < 0, len(colours), indices), axis=0, mode="clip")
    blend = cv2.addWeighted(rgb, 1 - _MASK_OPACITY, tint[..., :3], _MASK_OPACITY, 0)
    return np.asarray(np.where(tint[..., 3:], blend, rgb), np.uint8)


def box_in_picture(xyxy: Sequence[float], shown: Rect, rgb: NDArray[np.uint8]) -> Rect:
    """Where a box falls in an image of the part `shown` of its frame."""
    size = np.tile(rgb.shape[1::-1], 2)
    scaled = (np.asarray(xyxy) - np.tile(shown[:2], 2)) * size / np.tile(shown[2:], 2)
    left, top, right, bottom = np.clip(scaled, -4, size + 4).round().astype(int).tolist()
    return Rect(left, top, max(right - left, 1), max(bottom - top, 1))

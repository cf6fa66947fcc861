"""Traits that affect how a frame is read: its value range, its page count, and whether it is a mask."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgefirst_assets.imaging.decoding import PixelRange, deep_pixels, full_range
from edgefirst_assets.imaging.headers import opened

_OUTLIER_PERCENT = 0.5  # at each end, for a sensor's dead pixels
_SAMPLED_PIXELS = 100_000
_MAX_MASK_VALUES = 40
_MASK_BYTES_PER_PIXEL = 0.1  # a mask compresses far better than a photo, so most frames need no decoding
_SMALL_FILE_BYTES = 1500  # a palette and headers
_SUBFILE_TYPE, _THUMBNAIL = 254, 1  # of a TIFF page


class PixelTraits(NamedTuple):
    values: PixelRange | None = None  # the value range of an image of more than 8 bits, without outliers
    full_range: PixelRange | None = None  # the range of its data type
    pages: int = 1
    is_like_a_mask: bool = False


def traits_of_file(content: bytes) -> PixelTraits:
    if content.startswith(b"\xff\xd8"):  # a JPEG has 8 bits, and any extra images in it are previews
        return PixelTraits()
    with opened(content) as image:
        deep = deep_pixels(image, content)
        traits = PixelTraits() if deep is None else traits_of_pixels(deep)
        return traits._replace(is_like_a_mask=_is_like_a_mask(image, len(content)), pages=_pages(image))


def traits_of_pixels(pixels: NDArray[Any]) -> PixelTraits:
    """Return the value range of an H x W or H x W x 3 array. An 8-bit array gets the default traits."""
    if pixels.dtype == np.uint8:
        return PixelTraits()
    sample = pixels.ravel()[:: 1 + pixels.size // _SAMPLED_PIXELS]
    sample = sample[np.isfinite(sample)]
    low, high = np.percentile(sample, [_OUTLIER_PERCENT, 100 - _OUTLIER_PERCENT]) if sample.size else (0, 0)
    if low == high and sample.size:
        low, high = sample.min(), sample.max()
    return PixelTraits((float(low), float(high)), full_range(pixels))


def _is_like_a_mask(image: Image.Image, size: int) -> bool:
    """Return whether the image has only a few grey levels or palette entries, in large patches."""
    if (
        image.mode not in ("1", "L", "P")
        or size > _SMALL_FILE_BYTES + _MASK_BYTES_PER_PIXEL * image.width * image.height
    ):
        return False
    return len(image.getcolors(_MAX_MASK_VALUES) or ()) > 1


def _pages(image: Image.Image) -> int:
    count = getattr(image, "n_frames", 1)
    if image.format == "TIFF" and count > 1:
        image.seek(1)
        if getattr(image, "tag_v2", {}).get(_SUBFILE_TYPE, 0) & _THUMBNAIL:
            return 1
    return int(count)

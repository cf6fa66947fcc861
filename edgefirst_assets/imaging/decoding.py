"""Image files as upright 8-bit RGB."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.TiffImagePlugin import BITSPERSAMPLE

from edgefirst_assets.imaging.headers import PNG_DEPTH, ImageError, opened, upright_size

# The greyscale flags are used because they set only the reduction bits.
_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
}
# The cv2.flip code for each EXIF orientation. Orientations 5 to 8 are transposed first.
_FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}

PixelRange = tuple[float, float]  # the values that become black and white


def decode_image(
    content: bytes,
    orientation: int = 1,
    at_least: tuple[int, int] | None = None,
    pixel_range: PixelRange | None = None,
) -> NDArray[np.uint8]:
    """Decode to H x W x 3 RGB and apply `orientation`, ignoring the file's own EXIF. Alpha is dropped.

    With `at_least` (upright width, height), a JPEG is decoded at 1/2, 1/4 or 1/8 scale if that is no smaller.
    `pixel_range` applies to an image of more than 8 bits.
    """
    with opened(content) as image:
        if image.format in ("JPEG", "MPO") and image.mode in ("RGB", "L"):
            reduction = _reduction(upright_size(image.size, orientation), at_least)
            pixels = _decode_with_opencv(content, reduction)
        elif (deep := deep_pixels(image, content)) is not None:
            pixels = to_rgb(deep, pixel_range)
        elif image.format == "PNG" and image.mode in ("RGB", "RGBA"):
            pixels = _decode_with_opencv(content, 0)
        else:
            pixels = _decode_with_pillow(image)
    return turn_upright(pixels, orientation)


def turn_upright(pixels: NDArray[Any], orientation: int) -> NDArray[np.uint8]:
    """Apply an EXIF orientation (1 to 8) to an H x W or H x W x C image."""
    if orientation >= 5:
        pixels = cv2.transpose(pixels)
    if orientation in _FLIPS:
        pixels = cv2.flip(pixels, _FLIPS[orientation])
    return pixels


def encode_png(rgb: NDArray[np.uint8]) -> bytes:
    """Encode an H x W x 3 RGB image as PNG."""
    return cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()


def _reduction(size: tuple[int, int], at_least: tuple[int, int] | None) -> int:
    for factor, flag in _REDUCTIONS.items():
        if at_least and size[0] // factor >= at_least[0] and size[1] // factor >= at_least[1]:
            return flag
    return 0


def _decode_with_opencv(content: bytes, flags: int, order: int = cv2.IMREAD_COLOR_RGB) -> NDArray[Any]:
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags | order | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels is None:
        raise ImageError("has damaged pixel data")
    return pixels


def _decode_with_pillow(image: Image.Image) -> NDArray[np.uint8]:
    if "transparency" in image.info:
        image = image.convert("RGBA")
    return np.array(image.convert("RGB"))


def deep_pixels(image: Image.Image, content: bytes) -> NDArray[Any] | None:
    """Return the stored values as H x W grey or H x W x 3 RGB, or None for an image of 8 bits or fewer."""
    if image.mode.startswith("I") or image.mode == "F":
        return np.asarray(image)
    # Pillow would keep only the high byte of a colour.
    if image.format == "PNG":
        bits = content[PNG_DEPTH]
    else:
        bits = np.max(getattr(image, "tag_v2", {}).get(BITSPERSAMPLE, 8))
    if bits <= 8 or image.mode not in ("RGB", "RGBA"):
        return None
    # Asked for RGB, OpenCV before 5.1 gives a 16-bit TIFF the wrong colours.
    return cv2.cvtColor(
        _decode_with_opencv(content, cv2.IMREAD_ANYDEPTH, cv2.IMREAD_COLOR_BGR), cv2.COLOR_BGR2RGB
    )


def full_range(pixels: NDArray[Any]) -> PixelRange:
    """Return the default black and white values: 0 and 1 for floats, and 0 and 65535 for integers."""
    return (0, 1) if pixels.dtype.kind == "f" else (0, 65535)


def to_rgb(pixels: NDArray[Any], pixel_range: PixelRange | None) -> NDArray[np.uint8]:
    """Convert H x W grey or H x W x 3 RGB values of any depth to H x W x 3 uint8 RGB."""
    if pixels.dtype != np.uint8:
        black, white = pixel_range or full_range(pixels)
        scaled = (pixels.astype(np.float64) - black) / (white - black) * 255
        pixels = np.rint(np.nan_to_num(scaled).clip(0, 255)).astype(np.uint8)
    return pixels if pixels.ndim == 3 else np.repeat(pixels[..., None], 3, axis=2)

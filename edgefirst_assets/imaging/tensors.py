"""From a fitted RGB image to the tensor that a model takes."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.config import Channels, MeanStd, Normalization
from edgefirst_assets.errors import ModelError

_CONVERSIONS = {
    "bgr": cv2.COLOR_RGB2BGR,
    "rgba": cv2.COLOR_RGB2RGBA,
    "bgra": cv2.COLOR_RGB2BGRA,
    "grey": cv2.COLOR_RGB2GRAY,
    "yuyv": cv2.COLOR_RGB2YUV_YUYV,
}
_IMAGENET = {"r": (0.485, 0.229), "g": (0.456, 0.224), "b": (0.406, 0.225), "a": (0.0, 1.0)}
# cv2.LUT copies table entries without interpreting them, so any dtype can be viewed as one of equal width.
_LUT_DTYPES = {1: np.uint8, 2: np.uint16, 4: np.int32, 8: np.float64}
_PIXELS = np.arange(256)


@dataclass(frozen=True)
class TensorSettings:
    channels: Channels = "rgb"
    layout: Literal["nchw", "nhwc"] = "nchw"
    dtype: str = "float32"
    normalize: Normalization | None = None  # None means "unsigned", but an 8-bit input is not normalised
    scale: float = 0.0  # 0: not quantised
    zero_point: int = 0


def to_tensor(rgb: NDArray[np.uint8], settings: TensorSettings) -> NDArray[Any]:
    """Convert an H x W x 3 RGB image to a contiguous 1 x C x H x W or 1 x H x W x C tensor.

    The tensor may share the image's memory.
    """
    if settings.channels == "yuyv" and rgb.shape[1] % 2:
        raise ModelError(f"YUYV needs an even width, but the width is {rgb.shape[1]}. Make `size` even.")
    # For NCHW, reversing the planes gives BGR without a colour conversion.
    reverses = settings.layout == "nchw" and settings.channels == "bgr"
    image = (
        rgb if reverses or settings.channels == "rgb" else cv2.cvtColor(rgb, _CONVERSIONS[settings.channels])
    )
    image = image.reshape(*rgb.shape[:2], -1)
    tables, is_identity = _lookup_tables(settings, image.shape[2])
    if settings.layout == "nchw":
        tensor = np.empty((len(tables), *rgb.shape[:2]), tables.dtype)
        for plane, table, target in zip(
            cv2.split(image)[:: -1 if reverses else 1], tables, tensor, strict=True
        ):
            if is_identity:
                target.view(settings.dtype)[...] = plane
            else:
                cv2.LUT(plane, table, target)
    elif is_identity:
        tensor = np.ascontiguousarray(image, settings.dtype)
    elif settings.dtype == "int8" and (tables == _PIXELS ^ 128).all():  # most int8 models subtract 128
        tensor = np.ascontiguousarray(np.bitwise_xor(image, 128))
    elif (tables == tables[0]).all():  # one table for all channels is several times quicker
        tensor = cv2.LUT(image.reshape(len(image), -1), tables[0]).reshape(image.shape)
    else:
        tensor = cv2.LUT(image, np.ascontiguousarray(tables.T[None])).reshape(image.shape)
    return tensor.view(settings.dtype)[None]


@cache
def _lookup_tables(settings: TensorSettings, channel_count: int) -> tuple[NDArray[Any], bool]:
    """Return the C x 256 table from pixel values to tensor values, and whether it is the identity."""
    dtype = np.dtype(settings.dtype)
    if dtype.kind == "f":
        values = _normalized(settings, channel_count)
    elif not settings.scale or (settings.normalize is None and dtype.itemsize == 1):
        values = _PIXELS - 128 if dtype == np.int8 else _PIXELS
    else:
        steps = np.rint(_normalized(settings, channel_count) / settings.scale) + settings.zero_point
        values = np.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max)
    tables = np.broadcast_to(values, (channel_count, 256)).astype(dtype, order="C")
    return tables.view(_LUT_DTYPES[dtype.itemsize]), bool((tables == _PIXELS).all())


def _normalized(settings: TensorSettings, channel_count: int) -> NDArray[Any]:
    match settings.normalize:
        case "raw":
            return _PIXELS
        case "signed":
            return _PIXELS / 127.5 - 1
        case "imagenet" if channel_count >= 3:
            mean, std = zip(*(_IMAGENET[letter] for letter in settings.channels), strict=True)
        case MeanStd(mean=mean, std=std) if {len(mean), len(std)} <= {1, channel_count}:
            pass
        case "unsigned" | None:
            return _PIXELS / 255
        case _:
            raise ModelError(
                f"`normalize` does not fit {settings.channels} input. "
                f"Give {{ mean = [...], std = [...] }} with {channel_count} values each."
            )
    return np.asarray((_PIXELS / 255 - np.array(mean)[:, None]) / np.array(std)[:, None])

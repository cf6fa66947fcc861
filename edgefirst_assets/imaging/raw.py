"""Uncompressed camera frames, in the encodings that ROS names."""

import re
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.imaging.headers import ImageError, check_size

# Each encoding's dtype, values per pixel and conversion to RGB. OpenCV's own types, such as 8UC3, hold BGR.
_ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    **dict.fromkeys(("mono8", "8uc1"), ("u1", 1, None)),
    **dict.fromkeys(("mono16", "16uc1"), ("u2", 1, None)),
    "16sc1": ("i2", 1, None),
    "32fc1": ("f4", 1, None),
    "8uc3": ("u1", 3, cv2.COLOR_BGR2RGB),
    "8uc4": ("u1", 4, cv2.COLOR_BGRA2RGB),
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, cv2.COLOR_YUV2RGB_YUY2)),
    "nv12": ("u1", 1, cv2.COLOR_YUV2RGB_NV12),
    "i420": ("u1", 1, cv2.COLOR_YUV2RGB_I420),
    "yv12": ("u1", 1, cv2.COLOR_YUV2RGB_YV12),
    "nv21": ("u1", 1, cv2.COLOR_YUV2RGB_NV21),
    **{
        f"{name}{bits}": (dtype, depth, conversion)
        for bits, dtype in ((8, "u1"), (16, "u2"))
        for name, depth, conversion in (
            ("rgb", 3, None),
            ("bgr", 3, cv2.COLOR_BGR2RGB),
            ("rgba", 4, cv2.COLOR_RGBA2RGB),
            ("bgra", 4, cv2.COLOR_BGRA2RGB),
            ("bayer_rggb", 1, cv2.COLOR_BayerRGGB2RGB),
            ("bayer_bggr", 1, cv2.COLOR_BayerBGGR2RGB),
            ("bayer_gbrg", 1, cv2.COLOR_BayerGBRG2RGB),
            ("bayer_grbg", 1, cv2.COLOR_BayerGRBG2RGB),
        )
    },
}


@dataclass(frozen=True)
class RawImage:
    width: int
    height: int
    encoding: str
    step: int  # bytes from one row to the next
    data: bytes
    is_big_endian: bool = False

    @property
    def expected_bytes(self) -> int:
        """The size of one such frame."""
        code, depth, _ = _ENCODINGS[self.encoding.lower()]
        return self._rows * (self.step or self.width * depth * np.dtype(code).itemsize)

    @property
    def _rows(self) -> int:
        has_chroma_rows = re.match("nv|i420|yv12", self.encoding, re.I)
        return self.height * 3 // 2 if has_chroma_rows else self.height

    def pixels(self) -> NDArray[Any]:
        """Return H x W grey or H x W x 3 RGB, at the encoding's own bit depth."""
        if self.encoding.lower() not in _ENCODINGS:
            raise ImageError(
                f"has the encoding `{self.encoding}`, which is not one of: {', '.join(_ENCODINGS)}"
            )
        check_size(self.width, self.height)
        code, depth, conversion = _ENCODINGS[self.encoding.lower()]
        dtype = np.dtype(f"{'>' if self.is_big_endian else '<'}{code}")
        rows, used = self._rows, self.width * depth * dtype.itemsize
        step = self.step or used
        if not (0 < used <= step and 0 < rows * step <= len(self.data)):
            raise ImageError(f"does not hold the {self.width} x {self.height} pixels that it declares")
        stored = np.frombuffer(self.data, np.uint8, rows * step).reshape(rows, step)[:, :used].copy()
        values = stored.view(dtype).astype(code).reshape(rows, self.width, *([depth] if depth > 1 else []))
        try:
            return values if conversion is None else cv2.cvtColor(values, conversion)
        except cv2.error as error:
            raise ImageError(f"has a size that {self.encoding} cannot have") from error

"""Flat shapes, placed by fractions of a box."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]  # RGB
Colour = tuple[float, ...]

_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Pen:
    """(0, 0) is the top-left corner of the box and (1, 1) the bottom-right. Mirroring reverses x."""

    image: Image
    box: tuple[float, float, float, float]  # left, top, width, height
    mirrored: bool = False

    def polygon(self, colour: Colour, *xy: float) -> None:
        points = np.reshape(np.array(xy, float), (-1, 2))
        if self.mirrored:
            points[:, 0] = 1 - points[:, 0]
        pixels = (points * self.box[2:] + self.box[:2] - 0.5) * 2**_SUBPIXEL_BITS
        cv2.fillPoly(self.image, [pixels.astype(np.int32)], colour, cv2.LINE_AA, _SUBPIXEL_BITS)

    def rectangle(self, colour: Colour, left: float, top: float, right: float, bottom: float) -> None:
        self.polygon(colour, left, top, right, top, right, bottom, left, bottom)

    def disc(self, colour: Colour, x: float, y: float, radius: float) -> None:
        """The radius is a fraction of the box's height."""
        angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
        across = radius * self.box[3] / self.box[2]
        self.polygon(colour, *np.stack([x + across * np.cos(angles), y + radius * np.sin(angles)], 1).flat)


def colour_between(rng: np.random.Generator, low: Colour | float, high: Colour | float) -> Colour:
    return tuple(rng.uniform(low, high, 3).tolist())

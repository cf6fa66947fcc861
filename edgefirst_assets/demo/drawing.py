"""Draw flat shapes at fractions of a box, and apply light and weather to the image."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]  # RGB
Colour = tuple[float, ...]

_SUBPIXEL_BITS = 4

_FOG = 205


@dataclass(frozen=True)
class Pen:
    """Draws in a box, from (0, 0) at its top left to (1, 1) at its bottom right. Mirroring reverses x."""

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
        """Draw a disc whose radius is a fraction of the box's height."""
        angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
        across = radius * self.box[3] / self.box[2]
        self.polygon(colour, *np.stack([x + across * np.cos(angles), y + radius * np.sin(angles)], 1).flat)


def colour_between(rng: np.random.Generator, low: Colour | float, high: Colour | float) -> Colour:
    return tuple(rng.uniform(low, high, 3).tolist())


@dataclass(frozen=True)
class Weather:
    sky: tuple[Colour, Colour] = ((90, 150, 230), (200, 225, 245))  # overhead, and at the horizon
    light: Colour = (1, 1, 1)
    lit_windows: float = 0
    fog: float = 0  # its opacity in the distance
    rain: int = 0  # streaks in a frame
    blur: float = 0.5
    noise: float = 2

    def apply(self, image: Image, rng: np.random.Generator) -> Image:
        height, width = image.shape[:2]
        for x, y, length in rng.integers((0, 0, 8), (width, height, 22), (self.rain, 3)).tolist():
            cv2.line(image, (x, y), (x - length // 4, y + length), (190, 195, 205), 1, cv2.LINE_AA)
        fog = np.interp(np.arange(height), (height / 2, height), (self.fog, self.fog * 0.6))[:, None, None]
        light = np.multiply(self.light, rng.uniform(0.9, 1.1))
        lit = cv2.GaussianBlur(image, (0, 0), self.blur) * (light * (1 - fog)).astype(np.float32)
        lit += (_FOG * fog).astype(np.float32) + self.noise * rng.standard_normal(
            (height, width, 1), np.float32
        )
        return np.asarray(lit.clip(0, 255), np.uint8)


_GREY_SKY = ((140, 148, 160), (200, 203, 208))

WEATHERS = {
    "day": Weather(),
    "overcast": Weather(_GREY_SKY, (0.85, 0.87, 0.9), noise=3),
    "dusk": Weather(((90, 80, 170), (255, 170, 110)), (0.8, 0.6, 0.56), lit_windows=0.3, noise=4),
    "night": Weather(((15, 18, 50), (60, 60, 110)), (0.27, 0.29, 0.4), lit_windows=0.5, blur=0.9, noise=8),
    "rain": Weather(_GREY_SKY, (0.66, 0.7, 0.76), lit_windows=0.1, fog=0.15, rain=380, blur=0.9, noise=4),
    "defocused": Weather(blur=3.5, noise=1),
    "fog": Weather(_GREY_SKY, fog=0.8, blur=1.2, noise=4),
}

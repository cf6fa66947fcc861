"""Random frames with one white rectangle, and random recipes to fit them with."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from edgefirst_assets.imaging.geometry import Rect, plan_transform
from edgefirst_assets.imaging.recipe import Recipe


@dataclass
class Scene:
    size: tuple
    rectangle: Rect
    recipe: Recipe

    @property
    def transform(self):
        return plan_transform(self.recipe, self.size)

    @property
    def boxes(self):
        return np.array([self.rectangle.xyxy], float)

    @property
    def mask(self):
        mask = np.zeros(self.size[::-1], np.uint8)
        mask[self.rectangle.slices] = 1
        return mask

    @property
    def image(self):
        return np.repeat(self.mask[..., None] * 255, 3, axis=2)

    @property
    def blur(self):
        """How far resampling spreads an edge in x and y: half a pixel of the coarser image, or nothing."""
        if self.recipe.interpolation == "nearest":
            return 0.01  # OpenCV steps in 16-bit fixed point
        return 0.5 * np.maximum(self.transform.scale, 1)


@st.composite
def rectangles(draw, size):
    width, height = draw(st.integers(1, size[0])), draw(st.integers(1, size[1]))
    return Rect(draw(st.integers(0, size[0] - width)), draw(st.integers(0, size[1] - height)), width, height)


@st.composite
def scenes(draw, fit, interpolation="linear"):
    size = draw(st.integers(1, 300)), draw(st.integers(1, 300))
    window = draw(st.none() | rectangles(size).map(tuple))
    input_size = draw(st.integers(1, 96)), draw(st.integers(1, 96))
    fraction = draw(st.sampled_from([1, 0.875, 0.5]))
    return Scene(size, draw(rectangles(size)), Recipe(*input_size, fit, window, fraction, interpolation))


def assert_covers(mask, xyxy, *, slack):
    """`mask` is set where a pixel's centre is in the box and clear elsewhere, give or take `slack` pixels."""
    x, y = np.arange(mask.shape[1]) + 0.5, np.arange(mask.shape[0])[:, None] + 0.5

    def within(margin):
        (left, top), (right, bottom) = xyxy[:2] - margin, xyxy[2:] + margin
        return (left < x) & (x < right) & (top < y) & (y < bottom)

    assert mask[within(-slack - 1e-6)].all()
    assert not mask[~within(slack + 1e-6)].any()

"""Fit a frame to a recipe, and map coordinates between source space and input space.

Source space is the upright frame, and input space is the model's input image. Both are in pixels, with the
origin at the top-left corner of the top-left pixel.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgefirst_assets.errors import SessionError
from edgefirst_assets.imaging.recipe import Recipe

_INTERPOLATIONS = {
    "linear": cv2.INTER_LINEAR,
    # Plain INTER_NEAREST shifts the picture by half a pixel against its labels.
    "nearest": cv2.INTER_NEAREST_EXACT,
    "cubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
}
# torchvision and timm resize with Pillow, whose filters widen as the image shrinks.
_ANTIALIASED = {"linear_antialias": Image.Resampling.BILINEAR, "cubic_antialias": Image.Resampling.BICUBIC}


class Rect(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def xyxy(self) -> tuple[int, int, int, int]:
        return self.x, self.y, self.x + self.width, self.y + self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def holds(self, xy: NDArray[Any]) -> NDArray[np.bool_]:
        """Return whether each of ... x 2 points (x, y) lies in the rectangle, including its edges."""
        return np.asarray(((xy >= self.xyxy[:2]) & (xy <= self.xyxy[2:])).all(axis=-1))


@dataclass(frozen=True)
class Transform:
    """Resizes the source's `window` to fill `placed`, which extends beyond the input for a crop."""

    source_size: tuple[int, int]  # width, height
    input_size: tuple[int, int]
    window: Rect  # in source space
    placed: Rect  # in input space

    @property
    def scale(self) -> tuple[float, float]:
        """Input pixels per source pixel, in x and y, as applied after rounding the resized size."""
        return self.placed.width / self.window.width, self.placed.height / self.window.height

    @property
    def content(self) -> Rect:
        """The part of the input that shows the frame and not padding."""
        left, top, right, bottom = self.placed.xyxy
        left, top = max(left, 0), max(top, 0)
        return Rect(left, top, min(right, self.input_size[0]) - left, min(bottom, self.input_size[1]) - top)

    def boxes_to_input(self, source_xyxy: NDArray[Any]) -> NDArray[np.float64]:
        """Map N x 4 boxes (left, top, right, bottom) from source to input pixels, clipped to `content`.

        A box that is out of view ends up with zero area.
        """
        mapped = (source_xyxy - _twice(self.window[:2])) * _twice(self.scale)
        return clip_boxes(mapped + _twice(self.placed[:2]), self.content)

    def boxes_to_source(self, input_xyxy: NDArray[Any]) -> NDArray[np.float64]:
        """Map N x 4 boxes (left, top, right, bottom) from input to source pixels, clipped to `window`."""
        mapped = (input_xyxy - _twice(self.placed[:2])) / _twice(self.scale)
        return clip_boxes(mapped + _twice(self.window[:2]), self.window)

    def points_to_input(self, source_xy: NDArray[Any]) -> NDArray[np.float64]:
        """Map ... x 2 points (x, y) from source to input pixels, without clipping, which distorts shapes."""
        return np.asarray((source_xy - np.array(self.window[:2])) * self.scale + self.placed[:2], np.float64)

    def points_to_source(self, input_xy: NDArray[Any]) -> NDArray[np.float64]:
        """Map ... x 2 points (x, y) from input to source pixels, without clipping."""
        return np.asarray((input_xy - np.array(self.placed[:2])) / self.scale + self.window[:2], np.float64)

    def keypoints_to_input(self, source: NDArray[Any]) -> NDArray[np.float64]:
        """Map ... x 3 keypoints (x, y, visibility) to input pixels. Those out of view get visibility 0."""
        points = self.points_to_input(source[..., :2])
        return np.concatenate([points, source[..., 2:] * self.content.holds(points)[..., None]], axis=-1)

    def labels_to_input(self, source_map: NDArray[Any], *, fill: int) -> NDArray[Any]:
        """Map an H x W mask or class map of the whole frame, at any resolution, to the input's size.

        Padding gets the value `fill`.
        """
        if source_map.shape[::-1] != self.source_size:
            source_map = resize_labels(source_map, self.source_size)
        return self._place(resize_labels(source_map[self.window.slices], self.placed[2:]), fill)

    def labels_to_source(self, input_map: NDArray[Any], *, fill: int) -> NDArray[Any]:
        """Map an H x W mask or class map of the whole input, at any resolution, to the frame's size.

        Pixels that the input does not show get the value `fill`.
        """
        if input_map.shape[::-1] != self.input_size:
            input_map = resize_labels(input_map, self.input_size)
        placed = np.full((self.placed.height, self.placed.width), fill, input_map.dtype)
        placed[self._content_in_placed.slices] = input_map[self.content.slices]
        source_map = np.full(self.source_size[::-1], fill, input_map.dtype)
        source_map[self.window.slices] = resize_labels(placed, self.window[2:])
        return source_map

    def image_to_input(self, image: NDArray[np.uint8], recipe: Recipe) -> NDArray[np.uint8]:
        """Fit an H x W x 3 image to the input. If the recipe has no window, the image may be downscaled."""
        seen = image if recipe.window is None else image[self.window.slices]
        if method := _ANTIALIASED.get(recipe.interpolation):
            return self._place(np.asarray(Image.fromarray(seen).resize(self.placed[2:], method)), recipe.fill)
        resized = cv2.resize(seen, self.placed[2:], interpolation=_INTERPOLATIONS[recipe.interpolation])
        return self._place(resized, recipe.fill)

    @property
    def _content_in_placed(self) -> Rect:
        x, y, width, height = self.content
        return Rect(x - self.placed.x, y - self.placed.y, width, height)

    def _place(self, resized: NDArray[Any], fill: int) -> NDArray[Any]:
        canvas = np.full((*self.input_size[::-1], *resized.shape[2:]), fill, resized.dtype)
        canvas[self.content.slices] = resized[self._content_in_placed.slices]
        return canvas


def plan_transform(recipe: Recipe, source_size: tuple[int, int]) -> Transform:
    """Return the transform that `recipe` applies to a frame of `source_size` (width, height)."""
    window = Rect(*(recipe.window or (0, 0, *source_size)))
    if window.xyxy[2] > source_size[0] or window.xyxy[3] > source_size[1]:
        raise SessionError(
            f"the window {list(window)} reaches outside this frame of {source_size[0]} x {source_size[1]} "
            "pixels. Make `window` ([x, y, width, height]) fit every frame."
        )
    return Transform(source_size, (recipe.width, recipe.height), window, _placement(recipe, window))


def _twice(xy: tuple[float, ...]) -> NDArray[Any]:
    """Return (x, y, x, y). This avoids np.tile, whose overhead would be paid on every frame."""
    return np.array(xy * 2)


def _placement(recipe: Recipe, window: Rect) -> Rect:
    if recipe.fit == "resize":
        return Rect(0, 0, recipe.width, recipe.height)
    ratios = recipe.width / window.width, recipe.height / window.height
    if recipe.fit == "pad":
        return Rect(0, 0, *(max(1, int(side * min(ratios))) for side in window[2:]))
    if recipe.fit == "crop":
        # Rounded as torchvision does. The epsilon keeps 255.999... from losing a pixel.
        width, height = (int(side * max(ratios) / recipe.crop_fraction + 1e-9) for side in window[2:])
        return Rect(round((recipe.width - width) / 2), round((recipe.height - height) / 2), width, height)
    width, height = (max(1, round(side * min(ratios))) for side in window[2:])
    return Rect((recipe.width - width) // 2, (recipe.height - height) // 2, width, height)


def resize_labels(labels: NDArray[Any], size: tuple[int, ...]) -> NDArray[Any]:
    """Resize an H x W label map to `size` (width, height). Each pixel takes the label under its centre."""
    rows = (2 * np.arange(size[1]) + 1) * labels.shape[0] // (2 * size[1])
    columns = (2 * np.arange(size[0]) + 1) * labels.shape[1] // (2 * size[0])
    return np.asarray(labels.take(rows, axis=0).take(columns, axis=1))


def clip_boxes(xyxy: NDArray[Any], bounds: Rect) -> NDArray[np.float64]:
    """Clip N x 4 boxes (left, top, right, bottom) to `bounds`, which is in the same pixel space."""
    left, top, right, bottom = bounds.xyxy
    return np.asarray(np.clip(xyxy, (left, top, left, top), (right, bottom, right, bottom)), np.float64)


def xywh_to_xyxy(xywh: NDArray[Any]) -> NDArray[Any]:
    """Convert N x 4 boxes from left, top, width, height to left, top, right, bottom, in any unit."""
    return np.concatenate([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]], axis=1)


def xyxy_to_xywh(xyxy: NDArray[Any]) -> NDArray[Any]:
    """Convert N x 4 boxes from left, top, right, bottom to left, top, width, height, in any unit."""
    return np.concatenate([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]], axis=1)


def cxcywh_to_xyxy(cxcywh: NDArray[Any]) -> NDArray[Any]:
    """Convert N x 4 boxes from centre x, centre y, width, height to left, top, right, bottom, in any unit."""
    centres, halves = cxcywh[:, :2], cxcywh[:, 2:] / 2
    return np.concatenate([centres - halves, centres + halves], axis=1)


def pixels_to_box2d(source_xywh: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.float32]:
    """Convert N x 4 boxes (left, top, width, height in source pixels) to EdgeFirst's `box2d`.

    That is centre x, centre y, width, height as fractions of the frame. `sizes` is one (width, height), or N
    x 2 with one for each box.
    """
    centres = source_xywh[:, :2] + source_xywh[:, 2:] / 2
    return np.concatenate([centres / sizes, source_xywh[:, 2:] / sizes], axis=1).astype(np.float32)


# An H x W x 3 RGB image at a model's input size, and the transform that put it there.
Fitted = tuple[NDArray[np.uint8], Transform]


def fit_image(rgb: NDArray[np.uint8], recipe: Recipe) -> Fitted:
    """Fit a full-size H x W x 3 image, or the recipe's window of it."""
    transform = plan_transform(recipe, (rgb.shape[1], rgb.shape[0]))
    return transform.image_to_input(rgb, recipe), transform

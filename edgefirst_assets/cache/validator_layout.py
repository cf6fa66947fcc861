"""The layout of edgefirst-validator's caches. A frame's key is its image's file name."""

import json

import numpy as np

from edgefirst_assets.imaging.geometry import Rect, Transform, plan_transform
from edgefirst_assets.imaging.recipe import Recipe

CLASSES = b"classes"  # also the one key in it
NAMES = b"names"
IMAGES = b"images"
VISUAL = b"visual"
BOXES = b"box2d"
LABELS = b"labels"
MASKS = b"masks"
DATABASES = (CLASSES, NAMES, IMAGES, VISUAL, BOXES, LABELS, MASKS)

# Appended to a frame's key.
SHAPE = b"/shape"
SOURCE_SHAPE = b"/im_shape"
GEOMETRY = b"/shapes"
MASK_SHAPE = b"/mask_shape"

LABEL_DTYPES = {4: "<i4", 6: "<u8"}  # by the validator's major version


def pack_shape(shape: tuple[int, ...]) -> bytes:
    return np.array(shape, "<i4").tobytes()


def unpack_shape(packed: bytes) -> tuple[int, ...]:
    return tuple(np.frombuffer(packed, "<i4").tolist())


def pack_geometry(transform: Transform) -> bytes:
    """Encode a transform as the JSON [[height, width], [[scale y, scale x], [left, top]]].

    The size is the input's. `left` and `top` locate the source's top-left corner in input pixels.
    """
    corner = np.subtract(transform.placed[:2], np.multiply(transform.window[:2], transform.scale))
    return json.dumps([transform.input_size[::-1], [transform.scale[::-1], corner.tolist()]]).encode()


def unpack_geometry(packed: bytes, source_size: tuple[int, int]) -> Transform:
    (height, width), ((scale_y, scale_x), (left, top)) = json.loads(packed)
    # For `pad`, the validator stores the share of the input that is filled, and the slack.
    padded = plan_transform(Recipe(width, height, "pad"), source_size)
    if padded.placed[2:] == (round(scale_x * width), round(scale_y * height)):
        return padded
    placed = Rect(round(left), round(top), round(source_size[0] * scale_x), round(source_size[1] * scale_y))
    return Transform(source_size, (width, height), padded.window, placed)

"""The shapes that labelling tools draw, as fields of LABEL_ROWS. Angles are degrees clockwise."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from hotcoco import mask as coco_mask
from numpy.typing import NDArray

from edgefirst_assets.captures.formats.labels import BOX
from edgefirst_assets.captures.formats.values import flag, number
from edgefirst_assets.imaging.headers import check_size
from edgefirst_assets.imaging.masks import as_coco_rle, patch_to_rle, polygons_to_rle, rle_text
from edgefirst_assets.schema.columns import Kind
from edgefirst_assets.text.wording import words_of

Record = dict[str, Any]
Point = Sequence[float]
# Record keys that are not columns. PART_OF groups the parts of one object.
PART_OF, SCORE, INDEX = "part_of", "score", "index"
OBJECT = {"kind": Kind.OBJECT.value}

_ELLIPSE_POINTS = 64
_FLAGS = {"ignore": "ignore", "ignored": "ignore", "difficult": "difficult", "crowd": "iscrowd"}
_FLAGS |= {"iscrowd": "iscrowd", "is crowd": "iscrowd"}


def rectangle(left: float, top: float, width: float, height: float, rotation: float = 0) -> Record:
    """Return the record of a box, rotated about its centre by `rotation` degrees."""
    if rotation % 360 == 0 or min(width, height) < 0:
        return OBJECT | dict(zip(BOX, (left, top, width, height), strict=True))
    return oriented_box(left + width / 2, top + height / 2, width, height, math.radians(rotation))


def oriented_box(x: float, y: float, width: float, height: float, radians: float) -> Record:
    """Return the record of an oriented box from its centre, size and angle, as models and hotcoco give it."""
    if min(width, height) < 0:
        raise ValueError("an oriented box has a negative side")
    offsets = [
        (across * width / 2, down * height / 2) for across, down in ((-1, -1), (1, -1), (1, 1), (-1, 1))
    ]
    return quadrilateral(turned(offsets, math.degrees(radians), (x, y)))


def quadrilateral(corners: Sequence[Point]) -> Record:
    if len(corners) != 4:
        raise ValueError("an oriented box needs four corners")
    return bounds(corners) | {"corners": _flat(corners)}


def bounds(points: Sequence[Point]) -> Record:
    xs, ys = zip(*points, strict=True)
    return rectangle(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))


def outline(points: Sequence[Point]) -> Record:
    return OBJECT | {"rings": [_flat(points)]}


def ellipse(centre: Point, radii: Point, rotation: float = 0) -> Record:
    angles = np.linspace(0, 2 * math.pi, _ELLIPSE_POINTS, endpoint=False)
    return outline(
        turned([(radii[0] * math.cos(a), radii[1] * math.sin(a)) for a in angles], rotation, centre)
    )


def mask_record(patch: NDArray[np.bool_], left: int, top: int, size: Sequence[float | None]) -> Record:
    """Return the record of a mask that is empty outside the H x W `patch`.

    `left` and `top` place the patch in a frame of `size` (width, height), in pixels.
    """
    width, height = frame_size(size)
    inside = patch[max(0, -top) : max(0, height - top), max(0, -left) : max(0, width - left)]
    inside, left, top = (inside, max(0, left), max(0, top)) if inside.size else (np.zeros((1, 1), bool), 0, 0)
    return OBJECT | {"rle": patch_to_rle(inside, left, top, (width, height))}


def frame_size(size: Sequence[float | None]) -> tuple[int, int]:
    width, height = (int(side or 0) for side in size)
    if min(width, height) < 1:
        raise ValueError("this shape needs the image's width and height")
    check_size(width, height)
    return width, height


def keypoints(points: Iterable[tuple[str | None, float, float, int]]) -> Record:
    """Return a record of (name, x, y, visibility) points. It has no `kind` until joined to a shape."""
    listed = list(points)
    return {"keypoints": _flat(each[1:] for each in listed), "keypoint_names": [each[0] for each in listed]}


def turned(offsets: Iterable[Point], rotation: float, pivot: Point) -> list[Point]:
    """Rotate (x, y) offsets about `pivot`. The points are rounded, so that 90 degrees gives whole pixels."""
    cos, sin = math.cos(math.radians(rotation)), math.sin(math.radians(rotation))
    return [
        (round(pivot[0] + x * cos - y * sin, 6), round(pivot[1] + x * sin + y * cos, 6)) for x, y in offsets
    ]


def points_of(pairs: Iterable[Sequence[Any]]) -> list[Point]:
    return [(number(x), number(y)) for x, y in pairs]


def split_attributes(attributes: Mapping[str, Any]) -> tuple[Record, dict[str, Any]]:
    """Return the record fields that user-defined attributes set, and the remaining attributes."""
    fields: Record = {}
    others = {}
    for name, value in attributes.items():
        key = " ".join(words_of(name))
        if key in _FLAGS:
            fields |= {_FLAGS[key]: True, "ignore": True} if flag(value) else {}
        elif key in ("score", "confidence") and value not in (None, ""):
            fields[SCORE] = number(value)
        else:
            others[name] = value
    return fields, others


def merge_parts(parts: Iterable[Record], size: Sequence[float | None]) -> Iterator[Record]:
    """Yield one frame's records, with the parts of each object joined. Leftover keypoints have no `kind`."""
    groups: dict[object, list[Record]] = defaultdict(list)
    for position, part in enumerate(parts):
        groups[(position,) if part.get(PART_OF) is None or "fault" in part else part[PART_OF]].append(part)
    for group in groups.values():
        by_label = defaultdict(list)
        for part in group:
            if "kind" in part or "keypoints" not in part:
                by_label[part.get("label")].append(part)
        objects = [each for same in by_label.values() for each in _joined(same, size)]
        points = [part for part in group if "kind" not in part and "keypoints" in part]
        if points and len(objects) == 1:
            joined = {key: [each for part in points for each in part[key]] for key in keypoints([])}
            objects, points = [objects[0] | joined], []
        yield from (*objects, *points)


def _joined(parts: list[Record], size: Sequence[float | None]) -> list[Record]:
    """Merge a group's parts into one object. Several boxes stay separate: they may be a row of cars."""
    boxes = [part for part in parts if "left" in part and "keypoints" not in part]
    if len(parts) == 1 or len(boxes) > 1 or sum("keypoints" in part for part in parts) > 1:
        return parts
    whole = {
        key: value for part in (*parts, *boxes) for key, value in part.items() if key not in ("rings", "rle")
    }
    rings = [ring for part in parts for ring in part.get("rings", ())]
    if masks := [part["rle"] for part in parts if "rle" in part]:
        sides = frame_size(size)
        masks += [polygons_to_rle([ring], sides) for ring in rings if _is_drawable(ring, sides)]
        return [whole | {"rle": rle_text(coco_mask.merge([as_coco_rle(each, sides) for each in masks]))}]
    return [whole | ({"rings": rings} if rings else {})]


def _is_drawable(ring: list[float], size: Sequence[int]) -> bool:
    return len(ring) >= 6 and all(abs(value) < 4 * max(size) for value in ring)


def _flat(points: Iterable[Sequence[Any]]) -> list[float]:
    return [float(value) for point in points for value in point]

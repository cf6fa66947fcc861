"""Read YOLO text predictions: one file for each frame with detections, and one line for each detection."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgefirst_assets.captures.files.session_files import as_text
from edgefirst_assets.captures.formats.text_lines import fields_of
from edgefirst_assets.config import TextFormat
from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.geometry import cxcywh_to_xyxy, xywh_to_xyxy, xyxy_to_xywh
from edgefirst_assets.imaging.polygons import bounds_of
from edgefirst_assets.models.imported.join import Results, Target
from edgefirst_assets.models.table import POSITION
from edgefirst_assets.schema.columns import Kind
from edgefirst_assets.schema.skeletons import COCO_SHAPE

_FORMATS: dict[TextFormat, str] = {
    "cxcywh_score": "class cx cy w h score",
    "score_xyxy": "class score x1 y1 x2 y2",
    "xyxy_score": "class x1 y1 x2 y2 score",
    "xywh_score": "class x y w h score",
    "score_xywh": "class score x y w h",
    "score_cxcywh": "class score cx cy w h",
}
_USUAL_IN_FRACTIONS: tuple[TextFormat, ...] = ("cxcywh_score", "score_xyxy")
_TO_XYXY: dict[str, Callable[[Any], Any]] = {
    "cxcywh": cxcywh_to_xyxy,
    "xywh": xywh_to_xyxy,
    "xyxy": np.asarray,
}
_ROUNDING = 0.002  # how far rounding may push an edge of a clipped box outside the frame
_OVERHANG = 1.0  # how far an unclipped box may reach outside
_LARGEST_FRACTION = 2.0
_BOX_VALUES, _CORNER_VALUES = 5, 9  # values after the class


def read_yolo(paths: Sequence[Path], target: Target) -> Results:
    positions, places, classes, lines = [], [], [], []
    files: dict[int, str] = {}
    for path in paths:
        if (position := target.frames.by_name(path.stem)) is None:
            continue
        if files.setdefault(position, path.name) != path.name:
            raise ModelError(f"{files[position]} and {path.name} are results for one frame. Keep one.")
        for number, (name, values) in _lines(path, target).items():
            positions.append(position)
            places.append((path.name, number))
            classes.append(name)
            lines.append(values)
    if not lines:
        return Results(pl.DataFrame())
    if unlike := [place for place, each in zip(places, lines, strict=True) if len(each) != len(lines[0])]:
        raise ModelError(
            f"{unlike[0][0]}, line {unlike[0][1]}: it has a different number of fields from "
            f"{places[0][0]}, line {places[0][1]}. Write results of one kind."
        )
    numbers, sizes = np.array(lines), np.array(target.frames.sizes)[positions]
    columns = (
        _boxes(numbers, sizes, places, target)
        if len(lines[0]) == _BOX_VALUES
        else _shapes(numbers, sizes, target)
    )
    rows = pl.DataFrame({POSITION: positions, **columns, "kind": Kind.OBJECT.value})
    if all(isinstance(name, str) for name in classes):
        return Results(rows.with_columns(label=pl.Series(classes)))
    if named := [place for place, name in zip(places, classes, strict=True) if isinstance(name, str)]:
        raise ModelError(
            f"{named[0][0]}, line {named[0][1]}: its class is a name, but others are numbers. Correct it."
        )
    if target.first_class is None and target.own_first_class:
        raise ModelError(
            "YOLO counts classes from 0, but the session does not. Set `labels` to the model's class names, "
            "or `first_class` to the results' number for the session's first class."
        )
    return Results(target.with_labels(rows.with_columns(label_index=pl.Series(classes, dtype=pl.UInt64))))


def _boxes(
    numbers: NDArray[Any], sizes: NDArray[Any], places: list[tuple[str, int]], target: Target
) -> dict[str, Any]:
    # A score may be on any scale, so assume pixels only if most lines have two large values.
    in_pixels, sides = (
        np.median(np.sort(np.abs(numbers), axis=1)[:, -2]) > _LARGEST_FRACTION,
        np.tile(sizes, 2),
    )
    text_format = _choose_format(numbers, sides if in_pixels else None, places, target.text_format)
    xyxy, scores = _boxes_and_scores(numbers, text_format)
    return {"score": scores, "box_pixels": pl.Series(xyxy_to_xywh(xyxy if in_pixels else xyxy * sides))}


def _shapes(numbers: NDArray[Any], sizes: NDArray[Any], target: Target) -> dict[str, Any]:
    """Parse Ultralytics' longer lines: four corners, or a box and its keypoints, and then the score."""
    if not np.isfinite(numbers).all():
        raise ModelError("a line holds a value that is not a finite number. Correct or remove it.")
    scale = 1 if np.median(np.abs(numbers[:, :4]).max(axis=1)) > _LARGEST_FRACTION else sizes[:, None]
    if target.keypoint_shape is None and numbers.shape[1] == _CORNER_VALUES:
        name, points = "corners", numbers[:, :-1].reshape(-1, 4, 2) * scale
        xyxy = bounds_of(points)
    else:
        count, depth = target.keypoint_shape or COCO_SHAPE
        name, points = "keypoints", np.ones((len(numbers), count, 3))
        points[..., :depth] = numbers[:, 4:-1].reshape(-1, count, depth)
        points[..., :2] *= scale
        xyxy = cxcywh_to_xyxy((numbers[:, :4].reshape(-1, 2, 2) * scale).reshape(-1, 4))
    columns = {"box_pixels": xyxy_to_xywh(xyxy), name: points.reshape(len(points), -1)}
    return {"score": numbers[:, -1]} | {key: pl.Series(values) for key, values in columns.items()}


def _lines(path: Path, target: Target) -> dict[int, tuple[int | str, list[float]]]:
    """Return each line's class number or name, and its other values, by line number."""
    count, depth = target.keypoint_shape or COCO_SHAPE
    longer = [_BOX_VALUES + count * depth, *[_CORNER_VALUES] * (target.keypoint_shape is None)]
    lines: dict[int, tuple[int | str, list[float]]] = {}
    for number, line in enumerate(as_text(path.name, path.read_bytes()).splitlines(), 1):
        if not (fields := fields_of(line)):
            continue
        values = len(fields) - 1 if len(fields) - 1 in longer and not fields[1][0].isalpha() else _BOX_VALUES
        try:
            lines[number] = _class_of(fields[:-values]), list(map(float, fields[-values:]))
        except ValueError:
            raise ModelError(
                f"{path.name}, line {number}: {line[:80]!r} is not a class number, a box and a score. "
                f"Write `{_FORMATS['cxcywh_score']}` (with Ultralytics, pass save_conf=True), "
                "or set `text_format`, or `keypoint_shape` for keypoints."
            ) from None
    return lines


def _class_of(words: list[str]) -> int | str:
    if words and all(word[0].isalpha() for word in words) and words != ["nan"]:
        return " ".join(words)
    (value,) = map(float, words)
    if not value.is_integer() or not 0 <= value < 2**32:
        raise ValueError(value)
    return int(value)


def _boxes_and_scores(numbers: NDArray[Any], text_format: TextFormat) -> tuple[NDArray[Any], NDArray[Any]]:
    """Split N x 5 values into N x 4 xyxy boxes and N scores."""
    first, second = text_format.split("_")
    if first == "score":
        return _TO_XYXY[second](numbers[:, 1:]), numbers[:, 0]
    return _TO_XYXY[first](numbers[:, :4]), numbers[:, 4]


def _choose_format(
    numbers: NDArray[Any], sides: NDArray[Any] | None, places: list[tuple[str, int]], given: TextFormat | None
) -> TextFormat:
    """Return the column order that makes every line of the session a scored box inside its frame.

    Unless `given` names the order, exactly one must fit. `sides` is N x 4 (each frame's width and height,
    twice) if the boxes are in pixels.
    """
    faults = {}
    for name in [given] if given else _USUAL_IN_FRACTIONS if sides is None else _FORMATS:
        xyxy, scores = _boxes_and_scores(numbers, name)
        xyxy = xyxy if sides is None else xyxy / sides
        margin, extents = _OVERHANG if given else _ROUNDING, xyxy[:, 2:] - xyxy[:, :2]
        valid = (np.abs(xyxy - 0.5) <= 0.5 + margin).all(axis=1) & (scores >= 0) & (scores <= 1.1)
        # Only clipping at the frame's edge leaves a detection without area.
        may_be_flat = bool(given) | (np.abs(xyxy[:, :2] - 0.5) >= 0.5 - _ROUNDING)
        valid &= ((extents > 0) | ((extents == 0) & may_be_flat)).all(axis=1)
        faults[name] = None if valid.all() else places[valid.argmin()]
    fitting = [name for name, fault in faults.items() if fault is None]
    if len(fitting) == 1:
        return fitting[0]
    choices = " or ".join(f'"{name}" for `{_FORMATS[name]}`' for name in fitting or _FORMATS)
    if fitting:
        orders = "both" if len(fitting) == 2 else "several"
        raise ModelError(
            f"its lines make sense in {orders} orders of columns. Set `text_format` to {choices}."
        )
    causes = "; ".join(
        f"as `{_FORMATS[name]}`, {fault[0]}, line {fault[1]} is not a scored box inside the frame"
        for name, fault in list(faults.items())[:2]
        if fault
    )
    raise ModelError(f"{causes}. Set `text_format` to {choices}.")

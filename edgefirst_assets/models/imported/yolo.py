"""YOLO text: a file for each frame with detections, and a line of six numbers for each detection."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgefirst_assets.config import TextFormat
from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.geometry import cxcywh_to_xyxy, xyxy_to_xywh
from edgefirst_assets.models.imported.files import text_files
from edgefirst_assets.models.imported.join import Results, Target
from edgefirst_assets.models.table import POSITION
from edgefirst_assets.schema import Kind
from edgefirst_assets.text import decode_text

_FORMATS: dict[TextFormat, str] = {
    "cxcywh_score": "class cx cy w h score",
    "score_xyxy": "class score x1 y1 x2 y2",
}
_ROUNDING = 0.002  # how far rounding may push an edge of a clipped box outside the frame
_OVERHANG = 1.0  # how far an unclipped box may reach outside; beyond it, the numbers are pixels


def read_yolo(folder: Path, target: Target) -> Results:
    positions, places, lines = [], [], []
    files: dict[int, str] = {}
    for path in text_files(folder):
        if (position := target.frames.by_name(path.stem)) is None:
            continue
        if files.setdefault(position, path.name) != path.name:
            raise ModelError(f"{files[position]} and {path.name} are results for one frame. Keep one.")
        for number, values in _lines(path).items():
            positions.append(position)
            places.append((path.name, number))
            lines.append(values)
    if not lines:
        return Results(pl.DataFrame())
    if not target.labels and target.category_ids and "0" not in target.category_ids:
        raise ModelError(
            "YOLO counts classes from 0, but the session does not. Set `labels` to the model's class names."
        )
    numbers = np.array(lines)
    xyxy, scores = _reading(numbers, _choose_format(numbers, places, target.text_format))
    rows = {
        POSITION: positions,
        "label_index": numbers[:, 0].astype(np.uint64),
        "score": scores,
        "box_pixels": pl.Series(xyxy_to_xywh(xyxy * np.tile(np.array(target.frames.sizes)[positions], 2))),
        "kind": Kind.OBJECT.value,
    }
    return Results(target.with_labels(pl.DataFrame(rows)))


def _lines(path: Path) -> dict[int, list[float]]:
    try:
        text = decode_text(path.read_bytes())
    except UnicodeDecodeError as error:
        raise ModelError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from error
    lines = {}
    for number, line in enumerate(text.splitlines(), 1):
        if not (fields := line.replace(";", " ").split()):
            continue
        # Among six fields a comma is a decimal mark, unless it ends one; otherwise it separates them.
        if len(fields) == 6:
            fields = [field.rstrip(",").replace(",", ".") for field in fields]
        else:
            fields = line.replace(",", " ").split()
        try:
            values = list(map(float, fields))
        except ValueError:
            values = []
        if len(values) != 6 or not values[0].is_integer() or not 0 <= values[0] < 2**32:
            raise ModelError(
                f"{path.name}, line {number}: {line[:80]!r} is not a class number, a box and a score. "
                f"Write `{'` or `'.join(_FORMATS.values())}` (with Ultralytics, pass save_conf=True)."
            )
        lines[number] = values
    return lines


def _reading(numbers: NDArray[Any], text_format: TextFormat) -> tuple[NDArray[Any], NDArray[Any]]:
    """Normalised xyxy boxes, and scores."""
    if text_format == "score_xyxy":
        return numbers[:, 2:], numbers[:, 1]
    return cxcywh_to_xyxy(numbers[:, 1:5]), numbers[:, 5]


def _choose_format(
    numbers: NDArray[Any], places: list[tuple[str, int]], given: TextFormat | None
) -> TextFormat:
    """Unaided, exactly one order of columns must make every line of the session a box inside its frame."""
    faults = {}
    for name in [given] if given else _FORMATS:
        xyxy, scores = _reading(numbers, name)
        margin, sides = _OVERHANG if given else _ROUNDING, xyxy[:, 2:] - xyxy[:, :2]
        valid = (np.abs(xyxy - 0.5) <= 0.5 + margin).all(axis=1) & (scores >= 0) & (scores <= 1.1)
        # Only clipping at the frame's edge leaves a detection without area.
        may_be_flat = bool(given) | (np.abs(xyxy[:, :2] - 0.5) >= 0.5 - _ROUNDING)
        valid &= ((sides > 0) | ((sides == 0) & may_be_flat)).all(axis=1)
        faults[name] = None if valid.all() else places[valid.argmin()]
    fitting = [name for name, fault in faults.items() if fault is None]
    if len(fitting) == 1:
        return fitting[0]
    choices = " or ".join(f'"{name}" for `{columns}`' for name, columns in _FORMATS.items())
    if fitting:
        raise ModelError(f"its lines make sense in both orders of columns. Set `text_format` to {choices}.")
    causes = "; ".join(
        f"as `{_FORMATS[name]}`, {fault[0]}, line {fault[1]} is no scored box in the frame"
        for name, fault in faults.items()
        if fault
    )
    raise ModelError(f"{causes}. Write fractions of the frame, and set `text_format` to {choices}.")

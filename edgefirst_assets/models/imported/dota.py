"""Read DOTA results for oriented boxes: one file per class, with an image, a score and corners per line."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from edgefirst_assets.captures.files.session_files import as_text
from edgefirst_assets.captures.formats.text_lines import fields_of
from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.imported.join import Results, Target
from edgefirst_assets.models.imported.shapes import box_around, checked
from edgefirst_assets.models.table import POSITION
from edgefirst_assets.schema.columns import PREDICTIONS, Kind
from edgefirst_assets.storage.tables import table_of_rows

_PREFIX = "task1_"
_COLUMNS = {POSITION: pl.Int64()} | {
    name: PREDICTIONS[name] for name in ("label", "score", "box_pixels", "corners")
}


def is_class_file(path: Path) -> bool:
    return path.name.lower().startswith(_PREFIX)


def read_dota(paths: Sequence[Path], target: Target) -> Results:
    rows = table_of_rows((row for path in paths for row in _rows(path, target)), _COLUMNS)
    return Results(rows.with_columns(kind=pl.lit(Kind.OBJECT.value)))


def _rows(path: Path, target: Target) -> Iterator[tuple[Any, ...]]:
    by_name = cache(target.frames.by_name)
    for number, line in enumerate(as_text(path.name, path.read_bytes()).splitlines(), 1):
        if not (fields := fields_of(line)):
            continue
        try:
            corners, score = checked("corners", fields[-8:]), float(fields[-9])
            if not (corners and fields[:-9] and math.isfinite(score)):
                raise ValueError(line)
        except (ValueError, IndexError):
            raise ModelError(
                f"{path.name}, line {number}: {line[:80]!r} is not a DOTA result. "
                "Write `image score x1 y1 x2 y2 x3 y3 x4 y4`."
            ) from None
        if (position := by_name(" ".join(fields[:-9]))) is not None:
            yield position, path.stem[len(_PREFIX) :], score, box_around(corners, 2), corners

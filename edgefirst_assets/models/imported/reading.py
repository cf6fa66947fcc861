"""Read one session's imported predictions into the same table that a local model run gives."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from edgefirst_assets.buckets.copies import local_copy
from edgefirst_assets.captures.findings import UnreadableFileError
from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.imported.coco import read_coco
from edgefirst_assets.models.imported.dota import is_class_file, read_dota
from edgefirst_assets.models.imported.edgefirst import read_edgefirst
from edgefirst_assets.models.imported.files import FOLDER, HeldFile, find_results, frame_files, unreadable
from edgefirst_assets.models.imported.join import FrameIndex, Results, Target
from edgefirst_assets.models.imported.mot import read_mot
from edgefirst_assets.models.imported.tools import read_cvat, read_labelme
from edgefirst_assets.models.imported.yolo import read_yolo
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.models.table import POSITION, on_frames
from edgefirst_assets.schema.columns import FRAME_KEY
from edgefirst_assets.schema.limits import MAX_CLASSES, find_crowded_frame, over


def _read_folder(folder: Path, target: Target) -> Results:
    paths = frame_files(folder)
    if paths and paths[0].suffix.lower() == ".json":
        return read_labelme(paths, target)
    if paths and all(path.stem in target.frames.sequences for path in paths):
        return read_mot({path.stem: path for path in paths}, target)
    if paths and all(is_class_file(path) for path in paths):
        return read_dota(paths, target)
    return read_yolo(paths, target)


_READERS: dict[str, Callable[[Any, Target], Results]] = {
    ".json": read_coco,
    ".arrow": read_edgefirst,
    ".parquet": read_edgefirst,
    ".xml": read_cvat,
    ".txt": lambda path, target: read_mot({None: path}, target),
    FOLDER: _read_folder,
}


@dataclass(frozen=True)
class ImportedPredictions:
    table: pl.DataFrame
    classes: list[str]  # the class names that the pixel values of semantic rows refer to
    warnings: Sequence[str] = ()
    first_frame: int | None = None  # the files' number for a sequence's first frame; None without sequences
    machine: Mapping[str, str] = field(default_factory=dict)  # as `Results.machine`


def read_imported(
    spec: ModelSpec,
    session: str,
    frames: pl.DataFrame,
    category_ids: Mapping[str, str],
    *,
    excluded_ids: Collection[str] = (),
) -> ImportedPredictions:
    """Read a session's imported predictions.

    `frames` holds all usable frames. Predictions for `excluded_ids` (file names or image ids) are dropped.
    """
    if spec.error:
        raise ModelError(spec.error)
    path, suffix = find_results(spec, session)
    try:
        with local_copy(path) as copy:
            return read_results(copy, suffix, spec, session, frames, category_ids, excluded_ids)
    except OSError as error:
        raise unreadable(spec, error) from error
    except (ModelError, UnreadableFileError) as error:
        raise ModelError(f"Model `{spec.name}` ({path}): {error}") from error


def read_results(
    file: Path | HeldFile,
    suffix: str,
    spec: ModelSpec,
    session: str,
    frames: pl.DataFrame,
    category_ids: Mapping[str, str],
    excluded_ids: Collection[str] = (),
) -> ImportedPredictions:
    """Read one file or folder of results, in the format that `suffix` stands for."""
    config = spec.config
    index = FrameIndex(frames, excluded_ids, config.first_frame)
    target = Target(
        index, spec.classes, category_ids, config.text_format, config.first_class, config.keypoint_shape
    )
    if suffix not in _READERS:
        raise ModelError(
            f"{file.name} has an unknown format. Use one of: {', '.join(filter(None, _READERS))}."
        )
    results = _READERS[suffix](file, target)
    _check_limits(results.rows, frames)
    parts = [results.rows] if len(results.rows) else []
    table = on_frames(session, frames.select(*FRAME_KEY, "size"), parts)
    firsts = (config.first_frame, results.first_frame, min(index.sequences.values(), default=None))
    first_frame = next((number for number in firsts if number is not None), None)
    return ImportedPredictions(
        table, list(results.semantic_labels or spec.classes), results.warnings, first_frame, results.machine
    )


def _check_limits(rows: pl.DataFrame, frames: pl.DataFrame) -> None:
    if rows.is_empty():
        return
    if crowd := find_crowded_frame(rows[POSITION]):
        raise ModelError(f"{frames['file'][crowd[0]]} has {crowd[1]}. Export with a higher score threshold.")
    if "label" in rows.columns and (count := rows["label"].n_unique()) > MAX_CLASSES:
        raise ModelError(f"it has {over(count, 'classes', MAX_CLASSES)}. Check that these are not ids.")

"""Read one session's imported predictions into the same table that a local model run gives."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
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
from edgefirst_assets.schema.columns import FRAME_KEY, PREDICTIONS, conformed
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
    session: str
    frames: pl.DataFrame  # with FRAME_KEY and `size`
    rows: pl.DataFrame  # a POSITION in `frames`, and some columns of PREDICTIONS
    classes: list[str]  # the class names that the pixel values of semantic rows refer to
    warnings: Sequence[str] = ()
    first_frame: int | None = None  # the files' number for a sequence's first frame; None without sequences
    machine: Mapping[str, str] = field(default_factory=dict)  # as `Results.machine`

    @cached_property
    def overview(self) -> pl.DataFrame:
        """The predictions with the columns of PREDICTIONS, in any order, and with no derived values."""
        rows = self.rows.hstack(self.frames[self.rows[POSITION]])
        return rows.select(conformed(rows, PREDICTIONS)) if len(rows) else PREDICTIONS.to_frame()

    def only(self, is_kept: pl.Series) -> Self:
        """Return the predictions on some frames. `is_kept` has a flag for each frame."""
        if is_kept.all():
            return self
        rows = self.rows.filter(is_kept.gather(self.rows[POSITION]))
        places = (is_kept.cum_sum().cast(pl.Int64) - 1).gather(rows[POSITION]).alias(POSITION)
        return replace(self, frames=self.frames.filter(is_kept), rows=rows.with_columns(places))

    def batches(self, size: int) -> Iterator[pl.DataFrame]:
        """Yield the table that a local model run would give, `size` frames at a time."""
        positions = self.rows[POSITION].to_numpy()
        order, starts = np.argsort(positions, kind="stable"), range(0, len(self.frames), size)
        parts = np.split(order, positions.searchsorted(starts[1:], sorter=order))
        for start, part in zip(starts, parts, strict=False):
            rows = self.rows[part].with_columns(pl.col(POSITION).cast(pl.Int64) - start)
            yield on_frames(self.session, self.frames.slice(start, size), [rows] if len(rows) else [])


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
    rows = results.rows.rechunk() if len(results.rows) else pl.DataFrame(schema={POSITION: pl.Int64})
    firsts = (config.first_frame, results.first_frame, min(index.sequences.values(), default=None))
    first_frame = next((number for number in firsts if number is not None), None)
    return ImportedPredictions(
        session,
        frames.select(*FRAME_KEY, "size"),
        rows,
        list(results.semantic_labels or spec.classes),
        results.warnings,
        first_frame,
        results.machine,
    )


def _check_limits(rows: pl.DataFrame, frames: pl.DataFrame) -> None:
    if rows.is_empty():
        return
    if crowd := find_crowded_frame(rows[POSITION]):
        raise ModelError(f"{frames['file'][crowd[0]]} has {crowd[1]}. Export with a higher score threshold.")
    if "label" in rows.columns and (count := rows["label"].n_unique()) > MAX_CLASSES:
        raise ModelError(f"it has {over(count, 'classes', MAX_CLASSES)}. Check that these are not ids.")

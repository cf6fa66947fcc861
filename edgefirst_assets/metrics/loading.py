"""Reading the sessions' stored records into columns."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.metrics.columns import Cells, Detections, Matches, TrueObjects
from edgefirst_assets.metrics.records import DETECTION, RECORDS, TRUTH, Array, unnest
from edgefirst_assets.metrics.vocabulary import ClassNumbers

_NEVER = np.iinfo(np.int32).max
_FRAMES_PER_CHUNK = 2000


def load_frames(paths: Sequence[Path]) -> pl.DataFrame:
    """The records' plain columns, with `session`, an index into `paths`."""
    plain = [name for name, dtype in RECORDS.items() if dtype != pl.List]
    sessions = [pa.concat_batches(_batches(path, plain)) for path in paths]
    session = np.repeat(np.arange(len(paths), dtype=np.int32), list(map(len, sessions)))
    return _joined(sessions).with_columns(session=session)


def load_truths(paths: Sequence[Path], task: str, numbers: ClassNumbers) -> TrueObjects:
    parts = []
    for start, records in _chunks(paths, [f"{task}_truths"]):
        rows = unnest(records.to_series())
        columns = {name: _column(rows[name], numbers) for name in TRUTH if name != "box_pixels"}
        left, top, width, height = rows["box_pixels"].to_numpy().reshape(-1, 4).T.copy()
        frame = rows["position"].to_numpy() + start
        parts.append(TrueObjects(frame=frame, left=left, top=top, width=width, height=height, **columns))
    return TrueObjects.concatenate(parts)


def load_detections(paths: Sequence[Path], task: str, numbers: ClassNumbers) -> tuple[Detections, Matches]:
    """In canonical order."""
    parts = []
    bits = [(np.zeros(1, np.uint64), np.zeros(1, np.uint64), np.zeros(1, np.uint16))]
    next_match = 1
    for start, records in _chunks(paths, [f"{task}_detections", f"{task}_matches"]):
        rows, matches = map(unnest, records.get_columns())
        positions = rows["position"].to_numpy()
        owners = positions.searchsorted(matches["position"].to_numpy()) + matches["detection"].to_numpy()
        match = np.zeros(len(rows), np.int32)
        match[owners] = np.arange(next_match, next_match + len(owners))
        next_match += len(owners)
        columns = {name: _column(rows[name], numbers) for name in DETECTION}
        parts.append(Detections(frame=positions + start, match=match, **columns))
        matched, ignored, validator = (_column(matches[name], numbers) for name in Matches.__annotations__)
        bits.append((matched, ignored, validator))
    return Detections.concatenate(parts), Matches(*map(np.concatenate, zip(*bits, strict=True)))


def load_pixels(paths: Sequence[Path], numbers: ClassNumbers) -> Cells:
    parts = []
    for start, records in _chunks(paths, ["pixels"]):
        rows = unnest(records.to_series())
        label, predicted, count = (_column(rows[name], numbers) for name in ("truth", "predicted", "count"))
        parts.append(
            Cells(rows["position"].to_numpy() + start, label, predicted, count, np.zeros_like(label))
        )
    return Cells.concatenate(parts)


def class_cells(frames: pl.DataFrame, numbers: ClassNumbers) -> Cells:
    rows = frames.with_row_index("position").filter("labelled_class")
    return Cells(
        frame=rows["position"].to_numpy(),
        label=numbers.add_column(rows["true_class"]),
        predicted=numbers.add_column(rows["top_class"]),
        count=np.ones(len(rows), np.int64),
        rank=rows["class_rank"].fill_null(_NEVER).to_numpy(),
    )


def _chunks(paths: Sequence[Path], columns: Sequence[str]) -> Iterator[tuple[int, pl.DataFrame]]:
    """The records in chunks of a similar size, each after the number of frames that precede it."""
    start, held = 0, 0
    batches: list[pa.RecordBatch] = []
    for path in paths:
        for batch in _batches(path, columns):
            if held >= _FRAMES_PER_CHUNK:
                yield start, _joined(batches)
                start, held, batches = start + held, 0, []
            batches.append(batch)
            held += len(batch)
    yield start, _joined(batches)


def _batches(path: Path, columns: Sequence[str]) -> list[pa.RecordBatch]:
    """At least one. They stay in Arrow, since converting each on its own would cost more than reading it."""
    with pa.memory_map(str(path)) as source:
        table = pa.ipc.open_file(source).read_all().select(columns)
    return table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]


def _joined(batches: list[pa.RecordBatch]) -> pl.DataFrame:
    return pl.DataFrame(pa.concat_batches(batches))


def _column(values: pl.Series, numbers: ClassNumbers) -> Array:
    """A copy, so that no file stays mapped."""
    if values.dtype == pl.String:
        return numbers.add_column(values)
    return (values.fill_null(-np.inf) if values.dtype.is_float() else values).to_numpy(writable=True)

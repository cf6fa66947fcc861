"""Reading the sessions' stored records into columns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.metrics.evidence.columns import Cells, Detections, Matches, TrueObjects
from edgefirst_assets.metrics.evidence.vocabulary import ClassNumbers
from edgefirst_assets.metrics.matching.records import RECORDS, Array, unnest
from edgefirst_assets.parallel import parallel_map

_NEVER = np.iinfo(np.int32).max
_FRAMES_PER_CHUNK = 2000


def load_frame_rows(paths: Sequence[Path]) -> pl.DataFrame:
    """The records' plain columns, with `session`, an index into `paths`."""
    plain = [name for name, dtype in RECORDS.items() if dtype != pl.List]
    sessions = [pa.concat_batches(_batches(path, plain)) for path in paths]
    session = np.repeat(np.arange(len(paths), dtype=np.int32), list(map(len, sessions)))
    return _joined(sessions).with_columns(session=session)


def load_instances(
    paths: Sequence[Path], task: str, numbers: ClassNumbers
) -> tuple[TrueObjects, Detections, Matches]:
    """In canonical order."""
    columns = [f"{task}_{part}" for part in ("truths", "detections", "matches")]
    truths, rows, bits = _load(paths, columns, numbers)
    truths |= dict(
        zip(("left", "top", "width", "height"), truths.pop("box_pixels").reshape(-1, 4).T.copy(), strict=True)
    )
    owners = rows["frame"].searchsorted(bits.pop("frame")) + bits.pop("detection")
    match = np.zeros(len(rows["frame"]), np.int32)
    match[owners] = np.arange(1, len(owners) + 1)
    matches = Matches(**{name: np.insert(bits[name], 0, 0) for name in bits})
    return TrueObjects(**truths), Detections(match=match, **rows), matches


def load_pixels(paths: Sequence[Path], numbers: ClassNumbers) -> Cells:
    (rows,) = _load(paths, ["pixels"], numbers)
    return Cells(rows["frame"], rows["truth"], rows["predicted"], rows["count"], np.zeros_like(rows["truth"]))


def class_cells(frames: pl.DataFrame, numbers: ClassNumbers) -> Cells:
    rows = frames.with_row_index("position").filter("labelled_class")
    return Cells(
        frame=rows["position"].to_numpy(),
        label=numbers.add_column(rows["true_class"]),
        predicted=numbers.add_column(rows["top_class"]),
        count=np.ones(len(rows), np.int64),
        rank=rows["class_rank"].fill_null(_NEVER).to_numpy(),
    )


def _load(paths: Sequence[Path], columns: Sequence[str], numbers: ClassNumbers) -> list[dict[str, Array]]:
    """For each column of lists, its fields and each item's `frame`. Copies, so that no file stays mapped."""

    def as_array(values: pl.Series) -> Array | pl.Series:
        if values.dtype == pl.String:
            known = numbers.known_column(values)
            return values if known is None else known
        return (values.fill_null(-np.inf) if values.dtype.is_float() else values).to_numpy()

    def flatten(chunk: tuple[int, list[pa.RecordBatch]]) -> list[dict[str, Array | pl.Series]]:
        return [
            {"frame": rows.drop_in_place("position").to_numpy() + chunk[0]}
            | {values.name: as_array(values) for values in rows}
            for rows in map(unnest, _joined(chunk[1]))
        ]

    loaded: list[dict[str, list[Array]]] = [defaultdict(list) for _ in columns]
    for flattened in parallel_map(flatten, _chunks(paths, columns)):
        for parts, fields in zip(loaded, flattened, strict=True):
            for name, values in fields.items():
                # New names are numbered here, in order, so that a class's spelling does not depend on timing.
                parts[name].append(numbers.add_column(values) if isinstance(values, pl.Series) else values)
    return [{name: np.concatenate(parts.pop(name)) for name in list(parts)} for parts in loaded]


def _chunks(paths: Sequence[Path], columns: Sequence[str]) -> Iterator[tuple[int, list[pa.RecordBatch]]]:
    """The records in chunks of a similar size, each after the number of frames that precede it."""
    start, held = 0, 0
    batches: list[pa.RecordBatch] = []
    for path in paths:
        for batch in _batches(path, columns):
            if held >= _FRAMES_PER_CHUNK:
                yield start, batches
                start, held, batches = start + held, 0, []
            batches.append(batch)
            held += len(batch)
    yield start, batches


def _batches(path: Path, columns: Sequence[str]) -> list[pa.RecordBatch]:
    """At least one. They stay in Arrow, since converting each on its own would cost more than reading it."""
    with pa.memory_map(str(path)) as source:
        table = pa.ipc.open_file(source).read_all().select(columns)
    return table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]


def _joined(batches: list[pa.RecordBatch]) -> pl.DataFrame:
    return pl.DataFrame(pa.concat_batches(batches))

"""Reading the sessions' stored records into columns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.metrics.matching.records import Array, Records, unnest, zone_column
from edgefirst_assets.metrics.state.columns import GrowingArray
from edgefirst_assets.metrics.state.vocabulary import ClassNumbers

_FRAMES_PER_CHUNK = 2000


def load_frame_rows(paths: Sequence[Records], columns: Sequence[str]) -> pl.DataFrame:
    """Return one row per frame, with `session` as an index into `paths`."""
    sessions = list(parallel_map(lambda path: pa.concat_batches(_batches(path, columns)), paths))
    session = np.repeat(np.arange(len(paths), dtype=np.int32), list(map(len, sessions)))
    return _joined(sessions).with_columns(session=session)


def load_lists(
    paths: Sequence[Records], columns: Sequence[str], numbers: ClassNumbers
) -> list[dict[str, Array]]:
    """Flatten each column of lists of structs into one array per field, in canonical order.

    The array `frame` gives each item's frame. Text is read as a class name and becomes its number, and a null
    score becomes -inf. No file stays memory-mapped.
    """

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

    loaded: list[dict[str, GrowingArray]] = [defaultdict(GrowingArray) for _ in columns]
    for flattened in parallel_map(flatten, _chunks(paths, columns)):
        for parts, fields in zip(loaded, flattened, strict=True):
            for name, values in fields.items():
                # New names are numbered here, in order, so that a class's spelling does not depend on timing.
                parts[name].append(numbers.add_column(values) if isinstance(values, pl.Series) else values)
    return [{name: column.whole() for name, column in parts.items()} for parts in loaded]


def _chunks(paths: Sequence[Records], columns: Sequence[str]) -> Iterator[tuple[int, list[pa.RecordBatch]]]:
    """Yield the records in chunks of similar size, each with the number of frames before it."""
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


def records_table(records: Records) -> pa.Table:
    """Return the records as a table. A file is memory-mapped, so only the columns in use are read."""
    if isinstance(records, pa.Table):
        return records
    with pa.memory_map(str(records)) as source:
        return pa.ipc.open_file(source).read_all()


def in_zone(records: pa.Table, zone: str, columns: Iterable[str]) -> pa.Table:
    """Replace the tasks' `columns` with those of a named zone. They are empty if the session lacks it."""
    has_zone = zone_column(zone) in records.column_names
    for field in map(records.field, columns):
        if has_zone:
            values = pc.struct_field(records[zone_column(zone)], field.name)
        else:
            values = pa.repeat(
                pa.scalar([] if pa.types.is_large_list(field.type) else None, field.type), len(records)
            )
        records = records.set_column(records.schema.get_field_index(field.name), field, values)
    return records


def without_rows(records: pa.Table, rows: Sequence[int]) -> pa.Table:
    """Drop `rows`, which must be in ascending order. The result shares the table's memory."""
    spans = zip([0, *(row + 1 for row in rows)], [*rows, len(records)], strict=True)
    return pa.concat_tables([records[:0], *(records[start:end] for start, end in spans if start < end)])


def _batches(path: Records, columns: Sequence[str]) -> list[pa.RecordBatch]:
    """Return at least one batch, in Arrow, since converting each one would cost more than reading it."""
    table = records_table(path).select(columns)
    return table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]


def _joined(batches: list[pa.RecordBatch]) -> pl.DataFrame:
    return pl.DataFrame(pa.concat_batches(batches))

"""Arrow files that carry their stamp and a checksum of themselves."""

import itertools
import mmap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import polars as pl
import pyarrow as pa
import xxhash

from edgefirst_assets.schema.columns import CATEGORICAL_COLUMNS
from edgefirst_assets.storage.hashing import hash_file
from edgefirst_assets.storage.store import Stamp, check_format

STAMP_KEY = "edgefirst_assets"
_FORMAT = "edgefirst_assets_format"
_CHECKSUM = "edgefirst_assets_checksum"
_CHECKSUM_PREFIX = b"xxh3-128:"
_BLANK_CHECKSUM = b"0" * 32
_ROWS_PER_BATCH = 4096

T = TypeVar("T")


def write_table(
    path: Path,
    batches: Iterable[pl.DataFrame | pa.Table],
    stamp: Stamp,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Stream one or more batches of one schema into an Arrow IPC file. polars would drop the metadata.

    An IPC file has one dictionary per column, so a streamed categorical column must be an Enum, or come from
    `with_shared_categories`.
    """
    tables = (_as_arrow(batch) if isinstance(batch, pl.DataFrame) else batch for batch in batches)
    first = next(tables)
    own = {
        STAMP_KEY: stamp.to_json(),
        _FORMAT: str(stamp.format),
        _CHECKSUM: _CHECKSUM_PREFIX + _BLANK_CHECKSUM,
    }
    schema = first.schema.with_metadata({**(metadata or {}), **own})
    with pa.OSFile(str(path), "wb") as sink, pa.ipc.new_file(sink, schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
    checksum = hash_file(path).encode()
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        for offset in _checksum_offsets(content, _BLANK_CHECKSUM):
            content[offset : offset + len(checksum)] = checksum


def _as_arrow(table: pl.DataFrame) -> pa.Table:
    return table.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())


def in_batches(rows: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(rows)
    return iter(lambda: list(itertools.islice(remaining, _ROWS_PER_BATCH)), [])


def table_of_rows(
    rows: Iterable[Sequence[Any]],
    schema: Mapping[str, pl.DataType],
    change: Callable[[pl.DataFrame], pl.DataFrame] = lambda batch: batch,
) -> pl.DataFrame:
    """Build a DataFrame in batches, so that few rows exist as Python objects. `change` is applied to each."""
    batches = [change(_batch_of_rows(batch, schema)) for batch in in_batches(rows)]
    return pl.concat(batches, rechunk=True) if batches else change(pl.DataFrame(schema=schema))


def _batch_of_rows(rows: Sequence[Sequence[Any]], schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Build one batch. Lists go through pyarrow, because polars slowly makes a Series of each one."""
    columns = zip(*rows, strict=True)
    types = pl.DataFrame(schema=schema).to_arrow().schema.types
    return pl.DataFrame(
        [
            pl.Series(name, pa.array(values, arrow_type))
            if dtype.is_nested()
            else pl.Series(name, values, dtype, strict=False)
            for (name, dtype), arrow_type, values in zip(schema.items(), types, columns, strict=True)
        ]
    )


def with_categories(table: pl.DataFrame) -> pl.DataFrame:
    """Give `label` and `group` the type that EdgeFirst's tools expect."""
    return table.cast({name: pl.Categorical for name in CATEGORICAL_COLUMNS if name in table.columns})


def with_shared_categories(parts: Iterable[pl.DataFrame]) -> Iterator[pa.Table]:
    """Do the same for a table in parts, which must share one dictionary. `parts` is iterated twice."""
    categories = _as_arrow(with_categories(pl.concat(part.select(CATEGORICAL_COLUMNS) for part in parts)))
    for table in map(_as_arrow, parts):
        for field, column in zip(categories.schema, categories[: len(table)].columns, strict=True):
            table = table.set_column(table.schema.get_field_index(field.name), field, column)
        categories = categories[len(table) :]
        yield table


def read_metadata(path: Path) -> dict[str, str]:
    with pa.OSFile(str(path)) as source:
        return _metadata_of(pa.ipc.open_file(source))


def read_shape(path: Path) -> tuple[int, pl.Schema]:
    """Return the number of rows and the schema, without reading the rows."""
    with pa.memory_map(str(path)) as source:
        table = pa.ipc.open_file(source).read_all()
        return table.num_rows, pl.DataFrame(table.schema.empty_table()).schema


def read_table(path: Path, columns: Sequence[str] | None = None) -> pl.DataFrame:
    return pl.concat(read_batches(path, columns), rechunk=False)


def read_batches(
    path: Path, columns: Sequence[str] | None = None, *, only: Iterable[int] | None = None
) -> Iterator[pl.DataFrame]:
    """Yield the batches as they were written, or those whose indices are in `only`.

    An empty file yields one empty batch. Categorical columns are read as strings.
    """
    with pa.memory_map(str(path)) as source:
        reader = pa.ipc.open_file(source)
        batches = map(reader.get_batch, range(reader.num_record_batches) if only is None else only)
        for batch in batches if reader.num_record_batches else [reader.schema.empty_table()]:
            table = pl.DataFrame(batch if columns is None else batch.select(columns))
            yield table.cast({name: pl.String for name in CATEGORICAL_COLUMNS if name in table.columns})


def stamp_in(table: pa.Table, path: Path) -> Stamp:
    """Return the stamp of a table that was read whole from `path`, without verifying its checksum."""
    return Stamp.from_json(table.schema.metadata[STAMP_KEY.encode()], path)


def verified_stamp(path: Path) -> Stamp | None:
    """Return the file's stamp, or None if any byte of the file has changed since it was written."""
    with path.open("rb") as file:
        try:
            metadata = _metadata_of(pa.ipc.open_file(file))
            check_format(int(metadata[_FORMAT]), path)
            stamp = Stamp.from_json(metadata[STAMP_KEY], path)
            checksum = metadata[_CHECKSUM].encode().removeprefix(_CHECKSUM_PREFIX)
        except (pa.ArrowException, OSError, KeyError, ValueError):
            return None
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as content:
            offsets = _checksum_offsets(content, checksum)
            if not offsets or len(checksum) != len(_BLANK_CHECKSUM):
                return None
            for offset in offsets:
                content[offset : offset + len(checksum)] = _BLANK_CHECKSUM
            return stamp if xxhash.xxh3_128_hexdigest(content).encode() == checksum else None


def _metadata_of(reader: pa.ipc.RecordBatchFileReader) -> dict[str, str]:
    return {key.decode(): value.decode() for key, value in (reader.schema.metadata or {}).items()}


def _checksum_offsets(content: mmap.mmap, checksum: bytes) -> list[int]:
    """Return the checksum's offsets. An IPC file has its schema at the start, and again in the footer."""
    marked = _CHECKSUM_PREFIX + checksum
    found = (content.find(marked, 0), content.rfind(marked, 0))
    return [offset + len(_CHECKSUM_PREFIX) for offset in found if offset >= 0]

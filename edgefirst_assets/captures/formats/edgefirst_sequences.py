"""One EdgeFirst table that many sessions share, split by sequence."""

import functools
import json
from collections.abc import Mapping
from typing import Any

import polars as pl

from edgefirst_assets.buckets.paths import Place
from edgefirst_assets.captures.filenames import sequence_of
from edgefirst_assets.captures.files.source import STANDALONE
from edgefirst_assets.captures.findings import UnreadableFileError
from edgefirst_assets.captures.formats.edgefirst_files import load_table, require_name
from edgefirst_assets.captures.formats.flat_table import renamed
from edgefirst_assets.captures.formats.labels import PASSED
from edgefirst_assets.storage.hashing import hash_bytes, hash_value, is_rememberable, signature

_METADATA = (
    "labels",
    "category_metadata",
    "mask_interpretation",
    "ignore_index",
    "box2d_format",
    "box2d_normalized",
)
_Split = tuple[dict[str, pl.DataFrame], dict[str, str]]

_NO_ROWS = pl.DataFrame(schema={"name": pl.String})


def load_sequence(
    path: Place, sequence: str, columns: Mapping[str, str]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Return one sequence's rows and the table's metadata."""
    sequences, metadata = _by_sequence(path, columns)
    return sequences.get(sequence, _NO_ROWS), metadata


def _by_sequence(path: Place, columns: Mapping[str, str]) -> _Split:
    """Return the rows by sequence, and the metadata. Cached, because a worker reads sequences in turn."""
    try:
        status = path.stat()
        split = _split if is_rememberable(status) else _split.__wrapped__
        return split(path, signature(status), tuple(columns.items()))
    except OSError as error:
        raise UnreadableFileError(path.name, f"It cannot be read: {error.strerror}") from error


@functools.lru_cache(maxsize=1)
def _split(path: Place, _signature: str, columns: tuple[tuple[str, str], ...]) -> _Split:
    table, metadata = load_table(path.name, path.read_bytes())
    table = renamed(table, dict(columns), path.name)
    require_name(table, path.name)
    try:
        name = table["name"].cast(pl.String).str.normalize("NFC")
    except pl.exceptions.PolarsError as error:
        raise UnreadableFileError(path.name, "Its `name` column does not hold text") from error
    numbered = (
        table["frame"].is_not_null() if "frame" in table else pl.repeat(False, table.height, eager=True)
    )
    key = pl.select(pl.when(numbered).then(name).fill_null(STANDALONE)).to_series().alias(PASSED)
    parts = table.with_columns(key).partition_by(PASSED, as_dict=True, include_key=False)
    # Newer tables omit all-null columns, so one sequence's first polygon adds a column to every sequence.
    # Drop each sequence's empty columns, so that its hash does not change.
    return {
        str(sequence): part.select(name for name in part.columns if name == "name" or part[name].count())
        for (sequence,), part in parts.items()
    }, metadata


def summarise_table(path: Place, columns: Mapping[str, str]) -> dict[str, Any]:
    """Summarise a dataset's table for discovery and fingerprints. See `datasets.table_summary`."""
    sequences, metadata = _by_sequence(path, columns)
    shared = [_in_one_order(metadata.get(key)) for key in _METADATA]
    rows = {
        name: hash_value([shared, part.columns, hash_bytes(part.hash_rows().to_numpy().tobytes())])
        for name, part in sequences.items()
    }
    standalone = sequences.get(STANDALONE, _NO_ROWS)
    names = standalone["name"].cast(pl.String).str.normalize("NFC")
    return {"rows": rows, "standalone": sorted({name for name in names if name and sequence_of(name)})}


def _in_one_order(value: str | None) -> object:
    """Parse a JSON value for hashing, because the EdgeFirst client writes its keys in varying order."""
    try:
        return value and json.loads(value)
    except (ValueError, RecursionError):
        return value

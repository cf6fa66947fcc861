"""Load EdgeFirst's Arrow, Parquet and JSON files as a table in the Arrow layout, with its metadata."""

import base64
import json
from collections.abc import Iterator
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from edgefirst_assets.captures.filenames import stem_of, suffix_of
from edgefirst_assets.captures.files.session_files import parse_json
from edgefirst_assets.captures.findings import UnreadableFileError
from edgefirst_assets.captures.formats.fields import UnreadFields
from edgefirst_assets.captures.formats.labels import LABEL_ROWS
from edgefirst_assets.captures.formats.values import MALFORMED, explain, flag, number, text, whole_number

_FLAGS = ("ignore", "iscrowd", "exclude")
_JSON_KEYS = {
    *("image_name", "name", "sequence_name", "frame_number", "frame", "group_name", "group", "degradation"),
    *(
        "width",
        "height",
        "annotations",
        "object_id",
        "object_reference",
        "label_name",
        "label",
        "label_index",
    ),
    *("box2d", "box3d", "polygon", "mask", "files", "sensors", "timing", *_FLAGS),
}
_JSON_TABLE = pl.Schema(
    {name: pl.String() for name in ("name", "object_id", "label", "group", "degradation")}
    | {"frame": pl.Int64(), "label_index": pl.Int64(), "mask": pl.Binary(), "polygon": LABEL_ROWS["rings"]}
    | {"box2d": pl.List(pl.Float64), "size": pl.List(pl.Float64)}
    | {name: pl.Boolean() for name in _FLAGS}
)


def load_table(
    file: str, content: bytes, fields: UnreadFields | None = None
) -> tuple[pl.DataFrame, dict[str, str]]:
    if suffix_of(file) == ".json":
        return _from_json(file, parse_json(file, content), fields or UnreadFields())
    try:
        if suffix_of(file) == ".parquet":
            parquet = pq.ParquetFile(pa.BufferReader(content))
            table, metadata = parquet.read(), parquet.metadata.metadata
        else:
            is_file = content.startswith(b"ARROW1")
            table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(content).read_all()
            metadata = table.schema.metadata
        table.validate(full=True)
        texts = {key.decode(): value.decode() for key, value in (metadata or {}).items()}
        # Drop polars' metadata about categoricals, so that tables from any writer load the same way.
        plain = pa.table(table.columns, names=table.column_names)
        return pl.DataFrame(plain).with_columns(pl.col(pl.Categorical).cast(pl.String)), texts
    except (pa.ArrowException, OSError, ValueError, pl.exceptions.PolarsError) as error:
        raise UnreadableFileError(file, f"It is not a valid Arrow or Parquet table ({error})") from error


def require_name(table: pl.DataFrame, file: str) -> None:
    if "name" not in table:
        cause = f"It has no `name` column, only {', '.join(table.columns)}"
        raise UnreadableFileError(
            file, cause, 'Say which column names the image: columns = { image = "name" }.'
        )


def json_entries(document: Any) -> list[Any] | None:
    """Return the samples or annotations, or None if the document is not EdgeFirst JSON."""
    entries = document.get("samples") if isinstance(document, dict) else document
    if not isinstance(entries, list):
        return None
    keys = {key for entry in entries[:100] if isinstance(entry, dict) for key in entry}
    names_frames = bool(keys & {"image_name", "name", "frame_number"})
    has_labels = bool(
        keys & {"annotations", "label_name", "box2d", "mask", "polygon", "group_name", "sequence_name"}
    )
    return entries if (names_frames and has_labels) or "schema_version" in document else None


def _from_json(file: str, document: Any, fields: UnreadFields) -> tuple[pl.DataFrame, dict[str, str]]:
    entries = json_entries(document)
    if entries is None:
        raise UnreadableFileError(file, "It is not EdgeFirst JSON")
    records: list[dict[str, Any]] = []
    for position, entry in enumerate(entries):
        try:
            records += _records(entry)
            for each in (entry, *(entry.get("annotations") or ())):
                fields.check(file, each, _JSON_KEYS)
        except MALFORMED as error:
            raise UnreadableFileError(
                file, f"Entry {position + 1} {explain(error)}", "Correct it."
            ) from error
    header = (
        {key: value for key, value in document.items() if key not in ("samples", "annotations")}
        if isinstance(document, dict)
        else {}
    )
    metadata = {key: value if isinstance(value, str) else json.dumps(value) for key, value in header.items()}
    return pl.from_dicts(records, _JSON_TABLE), metadata | {"box2d_format": "ltwh"}


def _records(sample: Any) -> Iterator[dict[str, Any]]:
    frame = _first(sample, "frame_number", "frame")
    name = text(_first(sample, "image_name", "name"))
    sequence = text(sample.get("sequence_name")) or (None if "image_name" in sample else name)
    in_sequence = frame is not None and sequence is not None
    size = [sample.get("width"), sample.get("height")]
    shared = {
        "name": sequence if in_sequence else name and (name if "/" in name else stem_of(name)),
        "frame": whole_number(frame) if in_sequence else None,
        "group": text(_first(sample, "group_name", "group")),
        "degradation": text(sample.get("degradation")),
        "size": None if None in size else [*map(number, size)],
    }
    for annotation in (sample["annotations"] or [{}]) if "annotations" in sample else [sample]:
        box, mask, index = annotation.get("box2d"), annotation.get("mask"), annotation.get("label_index")
        yield shared | {
            "object_id": text(_first(annotation, "object_id", "object_reference")),
            "label": text(_first(annotation, "label_name", "label")),
            "label_index": None if index is None else whole_number(index),
            "box2d": [number(box[key]) for key in "xywh"] if box else None,
            "polygon": _rings(annotation.get("polygon") or (None if isinstance(mask, str) else mask)),
            "mask": base64.b64decode(mask) if mask and isinstance(mask, str) else None,
            **{name: flag(annotation.get(name)) for name in _FLAGS},
        }


def _first(entry: Any, *keys: str) -> Any:
    return next((entry[key] for key in keys if entry.get(key) is not None), None)


def _rings(value: Any) -> list[list[float]] | None:
    rings = _first(value, "polygon", "rings") if isinstance(value, dict) else value
    return [_ring(ring) for ring in rings] if rings else None


def _ring(points: list[Any]) -> list[float]:
    if points and isinstance(points[0], list):
        return [number(value) for x, y in points for value in (x, y)]
    return [*map(number, points)]

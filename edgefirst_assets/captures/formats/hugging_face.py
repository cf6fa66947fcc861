"""Hugging Face's image folders: `metadata.jsonl`, with a line for each image and boxes as COCO has them."""

import io
import json
from collections.abc import Iterator
from posixpath import basename, dirname, join
from typing import Any

from edgefirst_assets.captures.findings import UnreadableFileError
from edgefirst_assets.captures.formats import regions
from edgefirst_assets.captures.formats.labels import LabelFormat, Labels, SessionView, label_rows
from edgefirst_assets.captures.formats.names_files import declared_names
from edgefirst_assets.captures.formats.regions import Record
from edgefirst_assets.captures.formats.values import MALFORMED, explain, flag, number, text, whole_number
from edgefirst_assets.schema.columns import Kind

_CLASS_KEYS = ("category", "categories", "category_id", "label", "labels")
_IMAGE_FIELDS = {"file_name", "objects", "label", "image_id", "width", "height", "text", "caption"}
_OBJECT_FIELDS = {"bbox", "id", "area", "iscrowd", *_CLASS_KEYS}


def find(session: SessionView) -> list[str]:
    files = [file for file in session.files.names if basename(file).lower() == "metadata.jsonl"]
    return [file for file in files if session.files.mentions(file, ['"objects"', '"label"'])]


def read(session: SessionView, files: list[str]) -> Labels:
    rows = list[Record]()
    for file in files:
        # `splitlines` would also split at Unicode separators, which a JSON string may hold.
        for line, content in enumerate(io.StringIO(session.files.text(file), newline=None), 1):
            try:
                rows += _records(session, file, line, json.loads(content)) if content.strip() else ()
            except (*MALFORMED, RecursionError) as error:
                raise UnreadableFileError(file, f"It {explain(error)}", "Correct that line.", line) from error
    table = label_rows(rows)
    return Labels(table, declared_names(session, table["label_index"].drop_nulls().unique()))


def _records(session: SessionView, file: str, line: int, entry: Any) -> Iterator[Record]:
    session.fields.check(file, entry, _IMAGE_FIELDS)
    frame: Record = {"source": file, "line": line, "image": join(dirname(file), entry["file_name"])}
    frame["image_id"] = text(entry.get("image_id"))
    if entry.get("label") is not None:
        yield frame | _class_of(entry["label"]) | {"kind": Kind.CLASS.value}
    if (objects := entry.get("objects")) is None:
        return
    yield frame
    if isinstance(objects, dict):  # a list for each field, as `datasets` writes them
        objects = [dict(zip(objects, values, strict=True)) for values in zip(*objects.values(), strict=True)]
    for each in objects:
        session.fields.check(file, each, _OBJECT_FIELDS)
        left, top, width, height = map(number, each["bbox"])
        label = each[next((key for key in _CLASS_KEYS if key in each), "category")]
        is_crowd = flag(each.get("iscrowd"))
        more = {"object_id": text(each.get("id")), "iscrowd": is_crowd, "ignore": is_crowd}
        yield frame | regions.rectangle(left, top, width, height) | _class_of(label) | more


def _class_of(label: Any) -> Record:
    return {"label": text(label)} if isinstance(label, str) else {"label_index": whole_number(label)}


FORMAT = LabelFormat(find, read)

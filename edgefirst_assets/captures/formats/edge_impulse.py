"""Edge Impulse's exports: `bounding_boxes.labels` with boxes, or `info.labels` with boxes or classes."""

from collections.abc import Iterator
from posixpath import dirname, join
from typing import Any

from edgefirst_assets.captures.findings import UnreadableFileError
from edgefirst_assets.captures.formats import regions
from edgefirst_assets.captures.formats.labels import LabelFormat, Labels, SessionView, label_rows
from edgefirst_assets.captures.formats.regions import Record
from edgefirst_assets.captures.formats.values import MALFORMED, explain, number, text
from edgefirst_assets.schema.columns import Kind

_FILES = ("bounding_boxes.labels", "info.labels")
_BOX = ("x", "y", "width", "height")
_FILE_FIELDS = {"path", "name", "category", "label", "boundingBoxes", "metadata"}


def find(session: SessionView) -> list[str]:
    """Return the outermost label files. An export repeats their content in each split's folder."""
    files = [file for file in session.files.names if file.endswith(_FILES)]
    session.used.update(files)
    chosen = [file for file in files if file.endswith("info.labels")] or files
    folders = set(map(dirname, chosen))
    return [file for file in chosen if not (dirname(file) and dirname(dirname(file)) in folders)]


def read(session: SessionView, files: list[str]) -> Labels:
    rows = list[Record]()
    for file in files:
        document = session.files.json(file)
        try:
            boxes = (
                {"path": name, "boundingBoxes": own}
                for name, own in document.get("boundingBoxes", {}).items()
            )
            entries = boxes if "boundingBoxes" in document else document["files"]
            rows += (record for entry in entries for record in _records(session, file, entry))
        except MALFORMED as error:
            raise UnreadableFileError(file, f"An entry {explain(error)}") from error
    return Labels(label_rows(rows))


def _records(session: SessionView, file: str, entry: Any) -> Iterator[Record]:
    session.fields.check(file, entry, _FILE_FIELDS)
    frame: Record = {
        "source": file,
        "image": join(dirname(file), entry["path"]),
        "subset": text(entry.get("category")),
    }
    if "boundingBoxes" in entry:
        yield frame
        for box in entry["boundingBoxes"]:
            session.fields.check(file, box, {"label", *_BOX})
            yield (
                frame | regions.rectangle(*(number(box[key]) for key in _BOX)) | {"label": text(box["label"])}
            )
    elif entry["label"]["type"] != "unlabeled":
        yield frame | {"kind": Kind.CLASS.value, "label": text(entry["label"]["label"])}


FORMAT = LabelFormat(find, read)

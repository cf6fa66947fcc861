"""BDD100K's JSON, which is Scalabel's: a list of frames, each with its `labels`."""

from collections.abc import Iterator
from typing import Any

from edgefirst_assets.captures.findings import UnreadableFileError
from edgefirst_assets.captures.formats import regions
from edgefirst_assets.captures.formats.labels import LabelFormat, Labels, SessionView, label_rows
from edgefirst_assets.captures.formats.regions import Record
from edgefirst_assets.captures.formats.values import MALFORMED, explain, flag, number, text, whole_number

_FRAME_FIELDS = {"name", "url", "labels", "attributes", "timestamp", "videoName", "frameIndex", "index"}
_LABEL_FIELDS = {"id", "category", "box2d", "attributes", "manualShape", "manualAttributes", "poly2d"}
# Its own evaluation takes these for regions of the class that they resemble.
_IGNORED_AS = {"other person": "pedestrian", "other vehicle": "car", "trailer": "truck"}


def find(session: SessionView) -> list[str]:
    return [file for file in session.json_files(["box2d"]) if _frames_in(session.files.json(file))]


def _frames_in(document: Any) -> list[Any]:
    frames = document.get("frames") if isinstance(document, dict) else document
    is_ours = isinstance(frames, list) and any(
        isinstance(each, dict) and each.keys() >= {"name", "labels"} for each in frames
    )
    return list(frames or ()) if is_ours else []


def read(session: SessionView, files: list[str]) -> Labels:
    rows = list[Record]()
    for file in files:
        for position, frame in enumerate(_frames_in(session.files.json(file)), 1):
            try:
                rows += _records(session, file, frame)
            except MALFORMED as error:
                raise UnreadableFileError(file, f"Frame {position} {explain(error)}") from error
    return Labels(label_rows(rows))


def _records(session: SessionView, file: str, entry: Any) -> Iterator[Record]:
    session.fields.check(file, entry, _FRAME_FIELDS)
    frame: Record = {"source": file, "image": text(entry["name"])}
    if "videoName" in entry and "frameIndex" in entry:
        frame |= {"sequence": text(entry["videoName"]), "sequence_frame": whole_number(entry["frameIndex"])}
    yield frame
    for label in entry.get("labels") or ():
        session.fields.check(file, label, _LABEL_FIELDS)
        if not label.get("box2d"):  # a lane marking or a drivable area
            session.fields.add_shape(file, "poly2d")
            continue
        left, top, right, bottom = (number(label["box2d"][key]) for key in ("x1", "y1", "x2", "y2"))
        name, attributes = text(label["category"]) or "", label.get("attributes") or {}
        is_crowd = name in _IGNORED_AS or flag(attributes.get("crowd")) or flag(attributes.get("ignored"))
        # The corners are the first and the last pixel inside the box.
        yield (
            frame
            | regions.rectangle(left, top, right - left + 1, bottom - top + 1)
            | {
                "label": _IGNORED_AS.get(name, name),
                "object_id": text(label.get("id")),
                "iscrowd": is_crowd,
                "ignore": is_crowd,
            }
        )


FORMAT = LabelFormat(find, read)

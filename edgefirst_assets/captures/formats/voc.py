"""Pascal VOC XML: a file for each image, with corners in pixels that are taken as written."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree.ElementTree import Element

from edgefirst_assets.captures.filenames import without_suffix
from edgefirst_assets.captures.findings import Code, UnreadableFileError
from edgefirst_assets.captures.formats import regions
from edgefirst_assets.captures.formats.fields import UnreadFields
from edgefirst_assets.captures.formats.labels import LabelFormat, Labels, SessionView, label_rows
from edgefirst_assets.captures.formats.names_files import declared_names
from edgefirst_assets.captures.formats.values import number, optional_number
from edgefirst_assets.captures.formats.xml_files import children_of, parse_xml, text_at

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FILE_FIELDS = {"object", "folder", "filename", "path", "source", "owner", "size", "segmented"}
# VOC's own evaluation does not count a `part`, such as a hand, as an object.
_OBJECT_FIELDS = {
    *(
        "name",
        "bndbox",
        "robndbox",
        "polygon",
        "type",
        "rotation",
        "attributes",
        "track_id",
        "trackid",
        "keyframe",
    ),
    *("part", "actions", "point", "generated"),
}
_MARKS = ("<annotation>", "<annotation ")


def find(session: SessionView) -> list[str]:
    """Return the VOC files, including damaged ones among them, so that those get findings."""
    files = session.files.with_suffix([".xml"])
    if not any(_is_voc(session, file) for file in files):
        return []
    return [file for file in files if session.frames.has(without_suffix(file)) or _is_voc(session, file)]


def _is_voc(session: SessionView, file: str) -> bool:
    try:
        content = session.files.lenient_text(file)
    except UnreadableFileError:
        return False
    return any(mark in content for mark in _MARKS) or (
        not content and session.frames.has(without_suffix(file))
    )


def read(session: SessionView, files: list[str]) -> Labels:
    rows = label_rows(record for file in files for record in _records(session, file))
    return Labels(rows, declared_names(session), only_declared=True)


def _records(session: SessionView, file: str) -> Iterator[dict[str, Any]]:
    frame: dict[str, Any] = {"source": file, "image": without_suffix(file)}
    try:
        root = parse_xml(file, session.files.read(file), "annotation")
        # <filename> is often stale after a rename, so the label file's own name is preferred.
        if not session.frames.has(frame["image"]):
            frame["image"] = text_at(root, "filename") or frame["image"]
        frame["declared_width"] = optional_number(text_at(root, "size/width"))
        frame["declared_height"] = optional_number(text_at(root, "size/height"))
    except UnreadableFileError as error:
        yield frame | {"fault": error.cause, "line": error.line, "fault_code": Code.UNREADABLE_FILE.name}
        return
    except ValueError as error:
        yield frame | {"fault": f"Its size is malformed ({error})"}
        return
    session.fields.check(file, children_of(root), _FILE_FIELDS)
    yield frame
    for position, element in enumerate(root.iterfind("object"), 1):
        try:
            yield frame | _object(element, file, session.fields)
        except ValueError as error:
            yield frame | {"fault": f"Object {position} is malformed ({error})"}


def _object(element: Element, file: str, fields: UnreadFields) -> dict[str, Any]:
    for tag in ("name", "bndbox", "robndbox"):
        if len(element.findall(tag)) > 1:
            raise ValueError(f"it has several <{tag}>. Give each an <object> of its own")
    own = {text_at(each, "name"): text_at(each, "value") for each in element.iterfind("attributes/attribute")}
    stated, others = regions.split_attributes(children_of(element) | own)
    fields.check(file, others, _OBJECT_FIELDS)
    if element.find("robndbox") is not None:  # roLabelImg's, in radians
        x, y, width, height, angle = _numbers(element, "robndbox", ("cx", "cy", "w", "h", "angle"))
        shape = regions.rectangle(x - width / 2, y - height / 2, width, height, math.degrees(angle))
    else:
        left, top, right, bottom = _numbers(element, "bndbox", _CORNERS)
        rotation = optional_number(others.get("rotation")) or 0
        shape = regions.rectangle(left, top, right - left, bottom - top, rotation)
        fields.check(file, children_of(element.findall("bndbox")[0]), set(_CORNERS))
    if polygons := element.findall("polygon"):  # Roboflow's x1, y1, x2 and so on
        shape["rings"] = [
            [number(each.text or "") for each in ring if re.fullmatch(r"[xy]\d+", each.tag)]
            for ring in polygons
        ]
    if regions.SCORE in stated:
        fields.add(file, regions.SCORE)
    track = own.get("track_id") or text_at(element, "trackid") or None
    return shape | stated | {"label": text_at(element, "name"), "object_id": track}


def _numbers(element: Element, parent: str, tags: Sequence[str]) -> list[float]:
    values = [text_at(element, f"{parent}/{tag}") for tag in tags]
    if "" in values:
        raise ValueError(f"it has no <{tags[values.index('')]}> in a <{parent}>")
    return [*map(number, values)]


FORMAT = LabelFormat(find, read)

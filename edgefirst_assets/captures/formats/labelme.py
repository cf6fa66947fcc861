"""labelme JSON, with one file for each image, including X-AnyLabeling's extensions."""

import base64
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from edgefirst_assets.captures.filenames import without_suffix
from edgefirst_assets.captures.findings import Code, UnreadableFileError
from edgefirst_assets.captures.formats import regions
from edgefirst_assets.captures.formats.fields import UnreadFields
from edgefirst_assets.captures.formats.labels import LabelFormat, Labels, SessionView, label_rows
from edgefirst_assets.captures.formats.names_files import declared_names
from edgefirst_assets.captures.formats.regions import PART_OF, Record
from edgefirst_assets.captures.formats.tool_labels import placed
from edgefirst_assets.captures.formats.values import MALFORMED, explain, flag, number, optional_number, text
from edgefirst_assets.imaging.headers import opened
from edgefirst_assets.schema.columns import Kind

_IGNORED = "__ignore__"
_FILE_FIELDS = {
    "version",
    "flags",
    "shapes",
    "imagePath",
    "imageData",
    "imageHeight",
    "imageWidth",
    "checked",
}
_SHAPE_FIELDS = {"label", "points", "group_id", "shape_type", "flags", "mask", "attributes", "direction"}
_SHAPES = ("polygon", "rectangle", "rotation", "oriented_rectangle", "circle", "mask", "point")


def find(session: SessionView) -> list[str]:
    """Return the labelme files, including empty or truncated ones among them, so that those get findings."""
    files = session.files.with_suffix([".json"])
    found = {file for file in files if is_labelme(session.head(file))}
    return [file for file in files if file in found or (found and session.frames.has(without_suffix(file)))]


def is_labelme(head: str) -> bool:
    return '"imageData"' in head or ('"shapes"' in head and ('"points"' in head or '"imagePath"' in head))


def read(session: SessionView, files: list[str]) -> Labels:
    rows = label_rows(row for file in files for row in placed(session, file, _records_of(session, file)))
    return Labels(rows, declared_names(session))


def _records_of(session: SessionView, file: str) -> list[Record]:
    image = without_suffix(file)
    try:
        found = list(records(file, session.files.json(file), session.fields))
    except UnreadableFileError as error:
        return [
            {
                "image": image,
                "fault": error.cause,
                "line": error.line,
                "fault_code": Code.UNREADABLE_FILE.name,
            }
        ]
    finally:
        session.files.forget_documents()  # each document may embed its image
    # `imagePath` is often stale after a rename, so the label file's own name is preferred.
    return [record | {"image": image} for record in found] if session.frames.has(image) else found


def records(file: str, document: Any, fields: UnreadFields) -> Iterator[Record]:
    try:
        fields.check(file, document, _FILE_FIELDS)
        size = optional_number(document.get("imageWidth")), optional_number(document.get("imageHeight"))
        image = text(document.get("imagePath")) or without_suffix(file)
        frame = {"image": image, "declared_width": size[0], "declared_height": size[1]}
        classes = [name for name, is_set in (document.get("flags") or {}).items() if flag(is_set)]
        shapes = list(document["shapes"])
    except MALFORMED as error:
        raise UnreadableFileError(file, f"It {explain(error)}") from error
    parts = [{"kind": Kind.CLASS.value, "label": text(name)} for name in classes if name != _IGNORED]
    for position, shape in enumerate(shapes, 1):
        try:
            parts += _parts(file, shape, size, fields)
        except MALFORMED as error:
            parts.append({"fault": text(f"Shape {position} {explain(error)}")})
    yield frame
    for found in regions.merge_parts(parts, size):
        if found.keys() & {"kind", "fault"}:
            yield frame | found
        else:
            fields.add_shape(file, "point")


def _parts(
    file: str, shape: Any, size: tuple[float | None, float | None], fields: UnreadFields
) -> list[Record]:
    kind = (text(shape.get("shape_type")) or "polygon").strip().lower()
    if kind not in _SHAPES:
        fields.add_shape(file, kind)
        return []
    stated, others = regions.split_attributes(
        {**shape, **(shape.get("flags") or {}), **(shape.get("attributes") or {})}
    )
    fields.check(file, others, _SHAPE_FIELDS)
    label, group = text(shape["label"]), text(shape.get("group_id"))
    named: Record = {"ignore": True} if label == _IGNORED else {"label": label}
    return [_geometry(kind, shape, size) | stated | named | {"object_id": group, PART_OF: group}]


def _geometry(kind: str, shape: Any, size: tuple[float | None, float | None]) -> Record:
    points = regions.points_of(shape["points"])
    match kind:
        case "rectangle":  # drawn from any corner; fewer than two points must raise
            return regions.bounds([points[0], points[1], *points[2:]])
        case "rotation" | "oriented_rectangle":
            return regions.quadrilateral(points)
        case "circle":
            return regions.ellipse(points[0], [math.dist(*points)] * 2)
        case "point":
            return regions.keypoints((text(shape["label"]), x, y, 2) for x, y in points)
        case "mask":
            with opened(base64.b64decode(shape["mask"])) as image:
                patch = np.asarray(image.convert("L")) > 0
            left, top = (int(number(value)) for value in points[0])
            return regions.mask_record(patch, left, top, size)
    return regions.outline(points)


FORMAT = LabelFormat(find, read)

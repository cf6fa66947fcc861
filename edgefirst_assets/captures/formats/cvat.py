"""CVAT's XML format, for images and for video."""

import re
from collections import defaultdict
from collections.abc import Iterator
from posixpath import basename
from xml.etree.ElementTree import Element

import numpy as np

from edgefirst_assets.captures.filenames import without_suffix
from edgefirst_assets.captures.findings import UnreadableFileError
from edgefirst_assets.captures.formats import regions
from edgefirst_assets.captures.formats.fields import UnreadFields
from edgefirst_assets.captures.formats.labels import LabelFormat, Labels, SessionView, label_rows
from edgefirst_assets.captures.formats.regions import INDEX, PART_OF, Record
from edgefirst_assets.captures.formats.tool_labels import placed
from edgefirst_assets.captures.formats.values import (
    MALFORMED,
    explain,
    flag,
    number,
    optional_number,
    whole_number,
)
from edgefirst_assets.captures.formats.xml_files import children_of, parse_xml, text_at
from edgefirst_assets.schema.columns import Kind
from edgefirst_assets.schema.limits import MAX_SEQUENCE_FRAMES
from edgefirst_assets.schema.skeletons import Skeleton, skeleton_from

UNCHECKED = "model_labelled"  # a tag under `meta` in the file that `pick` writes, which CVAT's export drops

_ROOT = re.compile(r"<annotations[\s>]")
_EDGE = re.compile(r'data-node-from="(\d{1,4})" data-node-to="(\d{1,4})"')
_FILE_FIELDS = {"version", "meta", "image", "track"}
_IMAGE_FIELDS = {"id", "name", "width", "height", "subset", "task_id"}
_TRACK_FIELDS = {"id", "label", "source", "group_id", "subset", "task_id"}
_SHAPE_FIELDS = {
    *(
        "label",
        "source",
        "occluded",
        "outside",
        "z_order",
        "group_id",
        "frame",
        "keyframe",
        "rotation",
        "score",
    ),
    *("xtl", "ytl", "xbr", "ybr", "points", "cx", "cy", "rx", "ry", "rle", "left", "top", "width", "height"),
}
_SHAPES = ("box", "polygon", "ellipse", "mask", "points", "skeleton", "tag")


def find(session: SessionView) -> list[str]:
    return [file for file in session.files.with_suffix([".xml"]) if _ROOT.search(session.head(file))]


def read(session: SessionView, files: list[str]) -> Labels:
    rows, classes = list[Record](), list[str]()
    skeletons: dict[str, Skeleton] = {}
    for file in files:
        root = parse_xml(file, session.files.read(file), "annotations")
        if root.find(f"meta/{UNCHECKED}") is not None:
            cause = "It is the file that `pick` wrote, whose frames nobody has checked"
            raise UnreadableFileError(
                file, cause, "Label them in CVAT, and use its export in place of this file."
            )
        names = [without_suffix(basename(each)) for each in (text_at(root, "meta//source"), file)]
        rows += placed(session, file, records(file, root, session.fields), names)
        labels = root.iterfind("meta//labels/label")
        classes += [text_at(label, "name") for label in labels if _names_a_class(label)]
        skeletons |= _skeletons(root)
    return Labels(label_rows(rows), more_classes=tuple(filter(None, classes)), skeletons=skeletons)


def _skeletons(root: Element) -> dict[str, Skeleton]:
    """Return the skeletons by class. The edges come from each skeleton's SVG, as pairs of point numbers."""
    labels, found = root.findall("meta//labels/label"), {}
    for label in (each for each in labels if text_at(each, "type") == "skeleton"):
        name = text_at(label, "name")
        names = [*dict.fromkeys(text_at(each, "name") for each in labels if text_at(each, "parent") == name)]
        edges = [edge for edge in _EDGE.findall(text_at(label, "svg")) if max(map(int, edge)) <= len(names)]
        found[name] = skeleton_from(names, (), [[*map(int, edge)] for edge in edges])
    return found


def records(file: str, root: Element, fields: UnreadFields) -> Iterator[Record]:
    fields.check(file, children_of(root), _FILE_FIELDS)
    try:
        for image in root.iterfind("image"):
            fields.check(file, image.attrib, _IMAGE_FIELDS)
            frame = {"image": image.attrib["name"], **_frame_fields(root, image)}
            yield from _on_frame(file, frame, [(shape, shape) for shape in image], fields)
        if root.find("track") is not None or text_at(root, "meta/*/mode") == "interpolation":
            yield from _tracked(file, root, fields)
    except MALFORMED as error:
        raise UnreadableFileError(
            file, f"An image or a track {explain(error)}", "Export it again."
        ) from error


def _names_a_class(label: Element) -> bool:
    """Return whether a <label> is an object class. CVAT also lists a skeleton's points as labels."""
    return label.find("parent") is None and text_at(label, "type") not in ("tag", "points", "polyline")


def _frame_fields(root: Element, owner: Element) -> Record:
    subset = owner.get("subset") or text_at(root, "meta/*/subset")
    sides = {
        side: owner.get(side) or text_at(root, f"meta//original_size/{side}") for side in ("width", "height")
    }
    sizes = {f"declared_{side}": optional_number(value) for side, value in sides.items()}
    return sizes | {"subset": subset}


def _tracked(file: str, root: Element, fields: UnreadFields) -> Iterator[Record]:
    if len(root.findall("meta/project/tasks/task")) > 1:
        cause = "It numbers the frames of several videos as one sequence"
        raise UnreadableFileError(file, cause, "Export each task of the project by itself.")
    step = re.search(r"step=(\d+)", text_at(root, "meta//frame_filter"))
    stride = max(1, int(step[1])) if step else 1
    first, last = (text_at(root, f"meta//{end}_frame") for end in ("start", "stop"))
    declared = range(whole_number(first), whole_number(last) + 1, stride) if first and last else range(0)
    if root.find("image") is not None:  # "CVAT for images" lists every frame itself
        declared = range(0)
    if len(declared) > MAX_SEQUENCE_FRAMES or declared.start < 0:
        raise ValueError(f"its frames run from {first} to {last}")
    shapes: dict[int, list[tuple[Element, Element]]] = defaultdict(list, {index: [] for index in declared})
    for track in root.iterfind("track"):
        fields.check(file, track.attrib, _TRACK_FIELDS)
        expected = None
        for shape in sorted(track, key=lambda each: whole_number(each.attrib["frame"])):
            index, is_outside = whole_number(shape.attrib["frame"]), flag(shape.get("outside"))
            if expected is not None and index > expected:
                cause = f"Track {track.get('id')} has no shape on frame {expected}, but has not ended"
                raise UnreadableFileError(
                    file, cause, "Export it from CVAT again, which fills in each frame."
                )
            if not 0 <= index <= MAX_SEQUENCE_FRAMES:
                raise ValueError(f"there is no frame {index}")
            expected = None if is_outside else index + stride
            if not is_outside:
                shapes[index].append((track, shape))
    frame_fields = _frame_fields(root, root)
    for index in sorted(shapes):
        yield from _on_frame(file, {INDEX: index, **frame_fields}, shapes[index], fields)


def _on_frame(
    file: str, frame: Record, shapes: list[tuple[Element, Element]], fields: UnreadFields
) -> Iterator[Record]:
    """Yield one frame's records. `shapes` holds pairs of the label's owner (track or shape) and the shape."""
    size, parts = (frame["declared_width"], frame["declared_height"]), []
    for owner, shape in shapes:
        if shape.tag not in _SHAPES:
            fields.add_shape(file, shape.tag)
            continue
        try:
            if not flag(shape.get("outside")):
                parts.append(_part(file, owner, shape, size, fields))
        except MALFORMED as error:
            parts.append({"fault": f"A <{shape.tag}> of `{owner.get('label')}` {explain(error)}"})
    yield frame
    for found in regions.merge_parts(parts, size):
        if found.keys() & {"kind", "fault"}:
            yield frame | found
        else:
            fields.add_shape(file, "points")


def _part(
    file: str, owner: Element, shape: Element, size: tuple[float, float], fields: UnreadFields
) -> Record:
    own = {each.get("name", ""): (each.text or "").strip() for each in shape.iterfind("attribute")}
    stated, others = regions.split_attributes(
        own | {key: shape.get(key) for key in ("score",) if key in shape.attrib}
    )
    fields.check(file, shape.attrib | others | children_of(shape), _SHAPE_FIELDS | {"attribute"})
    group = owner.get("group_id", "0")
    return (
        _geometry(shape, size)
        | stated
        | {
            "label": owner.attrib["label"],
            "object_id": owner.get("id") if owner is not shape else own.get("track_id"),
            PART_OF: None if group == "0" else group,
        }
    )


def _geometry(shape: Element, size: tuple[float, float]) -> Record:
    def values(*names: str) -> list[float]:
        return [number(shape.attrib[name]) for name in names]

    rotation = number(shape.get("rotation", 0))
    match shape.tag:
        case "box":
            left, top, right, bottom = values("xtl", "ytl", "xbr", "ybr")
            return regions.rectangle(left, top, right - left, bottom - top, rotation)
        case "polygon":
            return regions.outline(_points(shape))
        case "ellipse":
            return regions.ellipse(values("cx", "cy"), values("rx", "ry"), rotation)
        case "mask":
            left, top, *sides = map(whole_number, values("left", "top", "width", "height"))
            width, height = regions.frame_size(sides)
            runs = [*map(whole_number, shape.attrib["rle"].split(","))]
            if sum(runs) != width * height or min(runs) < 0:
                raise ValueError(f"its run lengths do not add up to {width} x {height}")
            patch = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
            return regions.mask_record(patch, int(left), int(top), size)
        case "points":
            return regions.keypoints(_joints(shape))
        case "skeleton":
            joints = [joint for each in shape.iterfind("points") for joint in _joints(each)]
            shown = [(x, y) for _, x, y, visibility in joints if visibility]
            return regions.keypoints(joints) | (regions.bounds(shown) if shown else {})
    return {"kind": Kind.CLASS.value}


def _points(shape: Element) -> list[regions.Point]:
    return regions.points_of(pair.split(",") for pair in shape.attrib["points"].split(";"))


def _joints(points: Element) -> list[tuple[str | None, float, float, int]]:
    visibility = 0 if flag(points.get("outside")) else 1 if flag(points.get("occluded")) else 2
    return [(points.get("label"), x, y, visibility) for x, y in _points(points)]


FORMAT = LabelFormat(find, read)

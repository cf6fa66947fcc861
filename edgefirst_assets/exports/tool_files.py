"""The files that set up a task in CVAT or Label Studio, with present labels or a model's pre-labels.

Boxes, oriented boxes, single outlines and frames' classes are written as such. Any other object is its box.
"""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from edgefirst_assets.captures.corrections import Label
from edgefirst_assets.captures.formats.cvat import UNCHECKED

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# Label Studio's controls by CVAT's name of the shape: the control's name, its tag and its options' tag.
_CONTROLS = {
    "rectangle": ("label", "RectangleLabels", "Label"),
    "polygon": ("outline", "PolygonLabels", "Label"),
    "tag": ("choice", "Choices", "Choice"),
}


@dataclass(frozen=True)
class ToolImage:
    file: str  # in `images`
    size: tuple[int, int]
    labels: Sequence[tuple[Label, float | None]]  # each with the model's score, if it is a pre-label


def tool_files(images: Sequence[ToolImage], classes: Sequence[str], model: str | None) -> dict[str, bytes]:
    """Return the files' contents by name. `classes` are those that the tool offers."""
    shapes = sorted({_shape_of(label) for image in images for label, _ in image.labels}) or ["rectangle"]
    kind = "any" if shapes[1:] else shapes[0]
    labels: list[dict[str, Any]] = [{"name": name, "type": kind, "attributes": []} for name in classes]
    return {
        "cvat.xml": _cvat(images, labels, model),
        "cvat_labels.json": _json(labels),
        "label_studio.json": _json([_task(image, model) for image in images]),
        "label_studio.xml": _interface(classes, shapes),
    }


def _shape_of(label: Label) -> str:
    if label.box is None:
        return "tag"
    return "polygon" if len(label.polygon or ()) == 1 and not label.corners else "rectangle"


def _rectangle(label: Label) -> tuple[float, float, float, float, float]:
    """Return a box's first corner, its width and height, and its clockwise rotation about that corner."""
    if not label.corners:
        assert label.box is not None
        return *label.box, 0
    first, second, _, last = (complex(*label.corners[at : at + 2]) for at in (0, 2, 4, 6))
    if ((last - first) * (second - first).conjugate()).imag < 0:  # the corners run anticlockwise
        second, last = last, second
    side = second - first
    return (
        first.real,
        first.imag,
        abs(side),
        abs(last - first),
        math.degrees(math.atan2(side.imag, side.real)) % 360,
    )


def _cvat(images: Sequence[ToolImage], labels: Sequence[dict[str, Any]], model: str | None) -> bytes:
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    meta = SubElement(root, "meta")
    if model or not any(image.labels for image in images):  # unmarked, every image would pass for background
        SubElement(meta, UNCHECKED).text = model
    listed = SubElement(SubElement(meta, "task"), "labels")
    for each in labels:
        entry = SubElement(listed, "label")
        for key in ("name", "type"):
            SubElement(entry, key).text = each[key]
    for index, image in enumerate(images):
        width, height = map(str, image.size)
        element = SubElement(root, "image", id=str(index), name=image.file, width=width, height=height)
        for label, _ in image.labels:
            tag, fields = _cvat_shape(label)
            source = "auto" if model else "file"
            SubElement(element, tag, {"label": str(label.label), "source": source, **fields})
    return _xml(root)


def _cvat_shape(label: Label) -> tuple[str, dict[str, str]]:
    shape, fields = _shape_of(label), {"occluded": "0", "z_order": "0"}
    if shape == "tag":
        return "tag", {}
    if shape == "polygon" and label.polygon:
        ring = label.polygon[0]
        points = ";".join(f"{x:.2f},{y:.2f}" for x, y in zip(ring[::2], ring[1::2], strict=True))
        return "polygon", fields | {"points": points}
    x, y, width, height, rotation = _rectangle(label)
    # CVAT rotates a box about its centre.
    half = complex(width, height) / 2
    start = (
        complex(x, y)
        + half * complex(math.cos(math.radians(rotation)), math.sin(math.radians(rotation)))
        - half
    )
    values = {"xtl": start.real, "ytl": start.imag, "xbr": start.real + width, "ybr": start.imag + height}
    values |= {"rotation": rotation} if rotation else {}
    return "box", fields | {key: f"{value:.2f}" for key, value in values.items()}


def _task(image: ToolImage, model: str | None) -> dict[str, Any]:
    """Return a Label Studio task.

    Labels go in `predictions`, which the editor copies, so that an export holds only the submitted tasks.
    """
    across, down = (100 / side for side in image.size)

    def result(index: int, label: Label, score: float | None) -> dict[str, Any]:
        shape = _shape_of(label)
        name, control, _ = _CONTROLS[shape]
        fields: dict[str, Any] = {
            "id": f"r{index}",
            "from_name": name,
            "to_name": "image",
            "type": control.lower(),
        }
        value: dict[str, Any] = {control.lower(): [label.label]}
        if shape == "polygon" and label.polygon:
            ring = label.polygon[0]
            points = [[x * across, y * down] for x, y in zip(ring[::2], ring[1::2], strict=True)]
            value |= {"points": points, "closed": True}
        elif shape == "rectangle":
            x, y, width, height, rotation = _rectangle(label)
            value |= {"x": x * across, "y": y * down, "width": width * across, "height": height * down}
            value["rotation"] = rotation
        if shape != "tag":
            fields |= {"original_width": image.size[0], "original_height": image.size[1], "image_rotation": 0}
        return fields | ({} if score is None else {"score": round(score, 4)}) | {"value": value}

    results = [result(index, *each) for index, each in enumerate(image.labels)]
    version = f"model-labelled by {model}" if model else "present labels"
    return {
        "data": {"image": f"/data/local-files/?d=images/{quote(image.file)}"},
        "predictions": [{"model_version": version, "result": results}] if model or results else [],
    }


def _interface(classes: Sequence[str], shapes: Sequence[str]) -> bytes:
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image")
    for name, tag, option in map(_CONTROLS.__getitem__, shapes):
        control = SubElement(view, tag, name=name, toName="image")
        for each in classes:
            SubElement(control, option, value=each)
    return _xml(view)


def _xml(root: Element) -> bytes:
    ElementTree.indent(root)
    return (_NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, "unicode")) + "\n").encode()


def _json(value: object) -> bytes:
    return (json.dumps(value, indent=1) + "\n").encode()

"""A model's predictions as pre-labels for CVAT and Label Studio, each marked as model-labelled."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from edgefirst_assets.captures.formats.cvat import MODEL_LABELLED

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Prelabel(NamedTuple):
    label: str
    score: float
    box: Sequence[float] | None  # left, top, width and height in pixels; None for the whole frame's class


@dataclass(frozen=True)
class LabelledImage:
    file: str  # in `images`
    size: tuple[int, int]
    labels: Sequence[Prelabel]


def prelabel_files(images: Sequence[LabelledImage], classes: Sequence[str], model: str) -> dict[str, bytes]:
    """Return the pre-label files' contents by name. `classes` are those that the labelling tool offers."""
    are_tags = any(each.box is None for image in images for each in image.labels)
    labels: list[dict[str, Any]] = [
        {"name": name, "type": "tag" if are_tags else "rectangle", "attributes": []} for name in classes
    ]
    return {
        "cvat.xml": _cvat(images, labels, model),
        "cvat_labels.json": _json(labels),
        "label_studio.json": _json([_task(image, model) for image in images]),
        "label_studio.xml": _interface(classes, are_tags=are_tags),
    }


def _cvat(images: Sequence[LabelledImage], labels: Sequence[dict[str, Any]], model: str) -> bytes:
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    meta = SubElement(root, "meta")
    SubElement(meta, MODEL_LABELLED).text = model
    listed = SubElement(SubElement(meta, "task"), "labels")
    for each in labels:
        label = SubElement(listed, "label")
        for key in ("name", "type"):
            SubElement(label, key).text = each[key]
    for index, image in enumerate(images):
        width, height = map(str, image.size)
        element = SubElement(root, "image", id=str(index), name=image.file, width=width, height=height)
        for name, _, box in image.labels:
            shape = SubElement(element, "tag" if box is None else "box", label=name, source="auto")
            if box is not None:
                ends = (f"{each:.2f}" for each in _corners(box, image.size))
                shape.attrib |= dict(
                    zip(("xtl", "ytl", "xbr", "ybr"), ends, strict=True), occluded="0", z_order="0"
                )
    return _xml(root)


def _task(image: LabelledImage, model: str) -> dict[str, Any]:
    """Return a Label Studio task. Pre-labels go in `predictions`, apart from people's annotations."""
    width, height = image.size

    def result(index: int, found: Prelabel) -> dict[str, Any]:
        shared = {"id": f"r{index}", "from_name": "label", "to_name": "image", "score": round(found.score, 4)}
        if found.box is None:
            return shared | {"type": "choices", "value": {"choices": [found.label]}}
        left, top, right, bottom = _corners(found.box, image.size)
        shares = left / width, top / height, (right - left) / width, (bottom - top) / height
        value = {key: 100 * share for key, share in zip(("x", "y", "width", "height"), shares, strict=True)}
        return shared | {
            "type": "rectanglelabels",
            "original_width": width,
            "original_height": height,
            "image_rotation": 0,
            "value": value | {"rotation": 0, "rectanglelabels": [found.label]},
        }

    results = [result(*each) for each in enumerate(image.labels)]
    return {
        "data": {"image": f"/data/local-files/?d=images/{quote(image.file)}"},
        "predictions": [{"model_version": f"model-labelled by {model}", "result": results}] if model else [],
    }


def _interface(classes: Sequence[str], *, are_tags: bool) -> bytes:
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image")
    control = SubElement(view, "Choices" if are_tags else "RectangleLabels", name="label", toName="image")
    for name in classes:
        SubElement(control, "Choice" if are_tags else "Label", value=name)
    return _xml(view)


def _corners(box: Sequence[float], size: tuple[int, int]) -> list[float]:
    ends = box[0], box[1], box[0] + box[2], box[1] + box[3]
    return [min(max(end, 0), side) for end, side in zip(ends, size * 2, strict=True)]


def _xml(root: Element) -> bytes:
    ElementTree.indent(root)
    return (_NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, "unicode")) + "\n").encode()


def _json(value: object) -> bytes:
    return (json.dumps(value, indent=1) + "\n").encode()

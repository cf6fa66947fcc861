"""The decoder for a table of candidates that the `head` setting describes part by part."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.config import BoxEncoding
from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.geometry import cxcywh_to_xyxy, xywh_to_xyxy
from edgefirst_assets.models.decoders import semantic
from edgefirst_assets.models.decoders.candidates import (
    are_fractions,
    are_probabilities,
    box_decoder,
    check_corners,
    class_indices,
    pick,
    sigmoid,
    softmax,
    step_warnings,
    with_semantic_map,
)
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Grid, Head, OutputTensor, Rows
from edgefirst_assets.models.decoders.parts import Part
from edgefirst_assets.models.settings import Selection

_WIDTHS = {"box": 4, "xy": 2, "wh": 2, "objectness": 1, "score": 1, "class": 1, "skip": 1}
_BOX_PARTS = ({"box"}, {"xy", "wh"})
_SCORE_PARTS = ({"scores"}, {"scores", "objectness"}, {"score", "class"})


@dataclass(frozen=True)
class Table:
    """Where each part of a head is among its outputs."""

    parts: dict[str, Part]
    class_ids: NDArray[np.intp]  # the class of each column of `scores`
    others: dict[str, OutputTensor]  # `count`, `prototypes` and `semantic`
    prototypes: Grid | None

    def values(self, part: str, arrays: Arrays) -> NDArray[np.float32]:
        """Return a part of every candidate, dequantised."""
        if part == "box" and "box" not in self.parts:
            return np.hstack([self.values("xy", arrays), self.values("wh", arrays)])
        found, count = self.parts[part], self.others.get("count")
        filled = max(0, round(count.real(arrays[count.index]).item())) if count else None
        return found.output.real(found.read(arrays)[:filled])

    @property
    def is_a_list(self) -> bool:
        """Whether each row has one class. Such a head has selected its own detections."""
        return "class" in self.parts


def as_rows(output: OutputTensor, width: int) -> Rows | None:
    """View an output as rows of `width` values, whatever axes of length 1 it has. A dynamic count is -1."""
    sides = [side for side in output.shape if side != 1]
    if width == 1:
        return Rows(output.index, output.info, (sides or [1])[0], 1, False) if len(sides) < 2 else None
    if len(sides) > 2 or width not in sides:
        return None
    transposed = sides[-1] != width
    return Rows(output.index, output.info, sides[transposed] if sides[1:] else 1, width, transposed)


def locate(head: Head, described: tuple[str, ...]) -> Table | None:
    """Return where the parts are, or None if the outputs cannot hold them."""
    if len(described) != len(head.outputs):
        return None
    pairs = [(text.split(), output) for text, output in zip(described, head.outputs, strict=True)]
    others = {names[0]: output for names, output in pairs if names[0] in ("count", "prototypes", "semantic")}
    pairs = [(names, output) for names, output in pairs if names != ["skip"] and names[0] not in others]
    named = [name for names, _ in pairs for name in names if name != "skip"]
    prototypes = head.grid(others["prototypes"]) if "prototypes" in others else None
    masks = {"coefficients"} if prototypes else set()
    is_whole = any(
        sorted(named) == sorted(box | score | masks) for box in _BOX_PARTS for score in _SCORE_PARTS
    )
    if not is_whole or ("prototypes" in others and not prototypes):
        return None
    for class_ids in head.class_choices:
        widths = _WIDTHS | {"scores": len(class_ids), "coefficients": prototypes.width if prototypes else 0}
        parts: dict[str, Part] = {}
        for names, output in pairs:
            rows, start = as_rows(output, sum(widths[name] for name in names)), 0
            for name in names if rows else ():
                assert rows is not None
                parts[name], start = Part(rows, slice(start, start + widths[name])), start + widths[name]
        if parts.keys() >= set(named) and len({part.output.count for part in parts.values()} - {-1}) < 2:
            return Table(parts, class_ids, others, prototypes)
    return None


def as_corners(boxes: NDArray[Any], encoding: BoxEncoding) -> NDArray[Any]:
    """Convert N x 4 boxes to left, top, right and bottom."""
    if encoding in ("cxcywh", "xywh"):
        return (cxcywh_to_xyxy if encoding == "cxcywh" else xywh_to_xyxy)(boxes)
    return boxes[:, [1, 0, 3, 2]] if encoding == "yxyx" else boxes


def fit(head: Head) -> Decoder | None:
    """Fit a head whose `outputs`, `boxes` and `activation` are settled."""
    described = head.described
    table = locate(head, described.outputs) if described.outputs else None
    if table is None or described.boxes is None or described.activation is None:
        return None
    encoding, box_output = described.boxes, (table.parts.get("box") or table.parts["xy"]).output
    activate = {"none": _checked, "sigmoid": sigmoid, "softmax": softmax}[described.activation]

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        scores = activate(table.values("score" if table.is_a_list else "scores", arrays))
        if "objectness" in table.parts:
            objectness = table.values("objectness", arrays)
            scores = scores * (_checked(objectness) if activate is _checked else sigmoid(objectness))
        found, boxes = pick(scores, selection), table.values("box", arrays)
        is_normalized = described.units == "fractions" if described.units else box_output.info.normalized
        xyxy = as_corners(boxes[found.rows], encoding)
        if is_normalized or (is_normalized is None and are_fractions(boxes)):
            xyxy = xyxy * (head.size * 2)
        check_corners(xyxy, found.scores)
        if table.is_a_list:
            ids = class_indices(table.values("class", arrays)[found.rows, 0], len(head.classes))
        else:
            ids = table.class_ids[found.columns]
        weights = table.values("coefficients", arrays)[found.rows] if table.prototypes else None
        return Detections(xyxy, found.scores, ids, weights)

    scores_output = table.parts["score" if table.is_a_list else "scores"].output
    decoder = box_decoder(
        detect,
        needs_nms=not table.is_a_list,
        prototypes=table.prototypes,
        warnings=step_warnings(head, box_output, scores_output) if described.activation == "none" else (),
    )
    if "semantic" not in table.others:
        return decoder
    pixels = semantic.fit(replace(head, outputs=(table.others["semantic"],)))
    return pixels and with_semantic_map(decoder, pixels)


def _checked(scores: NDArray[Any]) -> NDArray[Any]:
    if not are_probabilities(scores):
        raise ModelError(
            'its scores are not from 0 to 1. If they are logits, set `head.activation = "sigmoid"`.'
        )
    return scores

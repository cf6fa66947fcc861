"""The decoders of the DETR family, which give one detection for each query."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.geometry import cxcywh_to_xyxy
from edgefirst_assets.models.decoders.candidates import (
    are_fractions,
    are_probabilities,
    box_decoder,
    class_indices,
    pick,
    sigmoid,
    softmax,
)
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Head, OutputTensor, rows_of
from edgefirst_assets.models.decoders.parts import find_parts
from edgefirst_assets.models.settings import Selection

MAX_QUERIES = 1000  # a dense head has thousands of candidates

_DEFAULTS = {"fit": "resize"}
_IMAGENET: dict[str, Any] = {"fit": "resize", "normalize": "imagenet"}
_USUAL_QUERIES = 300


def fit_detr(head: Head) -> Decoder | None:
    """Fit DETR: each query has a normalised cxcywh box and logits, the last of which means no object."""
    if len(head.outputs) != 2:
        return None
    parts = find_parts(head.outputs, {"boxes": 4, "scores": len(head.classes) + 1}, rows_of)
    if parts is None:
        return None
    boxes, logits = parts["boxes"], parts["scores"]

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        found = pick(softmax(logits.output.real(logits.read(arrays)))[:, :-1], selection)
        xyxy = cxcywh_to_xyxy(boxes.real(arrays, found.rows)) * (head.size * 2)
        return Detections(xyxy, found.scores, found.columns)

    is_named_as_rfdetr = boxes.output.info.name == "dets"
    return box_decoder(detect, needs_nms=False, defaults=_IMAGENET, is_fallback=is_named_as_rfdetr)


def fit_rfdetr(head: Head) -> Decoder | None:
    """Fit RF-DETR: DETR's outputs, but with a sigmoid for each class and without a no-object class."""
    masks = next((each for each in head.outputs if len(each.shape) == 4), None) if head.outputs[2:] else None
    rest = head.without(masks) if masks else head
    # A model that was fine-tuned has one logit more than it has classes.
    return fit_logits(rest, 0, _IMAGENET, masks) or fit_logits(rest, 1, _IMAGENET, masks)


def fit_logits(
    head: Head, spare: int, defaults: Mapping[str, Any], masks: OutputTensor | None = None
) -> Decoder | None:
    """Fit a head whose queries have a normalised cxcywh box, a logit for each class, and `spare` more.

    `masks` is an output with a map of logits for each query.
    """
    count = len(head.classes)
    parts = (
        find_parts(head.outputs, {"boxes": 4, "scores": count + spare}, rows_of)
        if len(head.outputs) == 2
        else None
    )
    if parts is None or parts["boxes"].output.count > MAX_QUERIES:
        return None
    boxes, logits = parts["boxes"], parts["scores"]
    if masks and masks.shape[1] != boxes.output.count:
        return None

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        scores = sigmoid(logits.output.real(logits.read(arrays)))
        if scores[:, count:].max(initial=0) > 0.5:
            raise ModelError(
                "it finds a class after the last of `labels`. If it counts classes from 1, start `labels` "
                'with `background`. If that logit means no object, set `decoder = "detr"`.'
            )
        found = pick(scores[:, :count], selection)
        xyxy = cxcywh_to_xyxy(boxes.real(arrays, found.rows)) * (head.size * 2)
        if masks is None:
            return Detections(xyxy, found.scores, found.columns)
        # Each query's map is a prototype of its own.
        maps = np.ascontiguousarray(masks.real(arrays[masks.index][0]).transpose(1, 2, 0))
        return Detections(
            xyxy, found.scores, found.columns, np.eye(maps.shape[2], dtype=np.float32)[found.rows], maps
        )

    def is_refuted_by(arrays: Arrays) -> bool:
        """Rule out probabilities, and plain DETR, most of whose queries predict no object on any frame."""
        values = logits.output.real(logits.read(arrays))
        return are_probabilities(values) or bool((values.argmax(axis=1) >= count).mean() > 0.5)

    return box_decoder(
        detect,
        needs_nms=False,
        tasks=("box", "mask") if masks else ("box",),
        defaults=defaults,
        is_refuted_by=is_refuted_by,
        is_a_table=not spare,
    )


def fit_rtdetr(head: Head) -> Decoder | None:
    """Fit RT-DETR: a normalised cxcywh box with its score and class, or with every class's score."""
    if len(head.outputs) != 1:
        return fit_logits(head, 0, _DEFAULTS)  # as its authors and Hugging Face export it
    count = len(head.classes)
    output = rows_of(head.outputs[0], 6) or rows_of(head.outputs[0], 4 + count)
    if output is None or output.count > MAX_QUERIES:
        return None

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        rows = output.real(output.read(arrays))
        # With two classes both layouts have six columns, and only class ids are whole numbers throughout.
        has_ids = output.width == 6 and (count != 2 or (abs(rows[:, 5] - rows[:, 5].round()) < 1e-6).all())
        found = pick(rows[:, 4:5] if has_ids else rows[:, 4:], selection)
        ids = class_indices(rows[found.rows, 5], count) if has_ids else found.columns
        return Detections(cxcywh_to_xyxy(rows[found.rows, :4]) * (head.size * 2), found.scores, ids)

    return box_decoder(
        detect,
        needs_nms=False,
        defaults=_DEFAULTS,
        is_a_table=True,
        is_refuted_by=lambda arrays: not are_fractions(output.real(output.read(arrays)[:, :4])),
        is_fallback=output.width == 6 or output.count != _USUAL_QUERIES,
    )

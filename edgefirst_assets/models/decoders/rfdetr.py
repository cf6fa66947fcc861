"""RF-DETR: DETR's outputs, but each class is scored by a sigmoid, and there is no class for no object."""

from collections.abc import Mapping
from typing import Any

from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.geometry import cxcywh_to_xyxy
from edgefirst_assets.models.decoders.candidates import are_probabilities, box_decoder, pick, sigmoid
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Head, rows_of
from edgefirst_assets.models.decoders.parts import find_parts
from edgefirst_assets.models.settings import Selection

MOST_QUERIES = 1000  # a dense head has thousands of candidates


def fit(head: Head) -> Decoder | None:
    defaults = {"fit": "resize", "normalize": "imagenet"}
    # A model that was fine-tuned has one logit more than it has classes.
    return fit_logits(head, 0, defaults) or fit_logits(head, 1, defaults)


def fit_logits(head: Head, spare: int, defaults: Mapping[str, Any]) -> Decoder | None:
    """For each query, a normalised cxcywh box, and a logit for each class and `spare` more."""
    count = len(head.classes)
    parts = (
        find_parts(head.outputs, {"boxes": 4, "scores": count + spare}, rows_of)
        if len(head.outputs) == 2
        else None
    )
    if parts is None or parts["boxes"].output.count > MOST_QUERIES:
        return None
    boxes, logits = parts["boxes"], parts["scores"]

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        scores = sigmoid(logits.output.real(logits.read(arrays)))
        if scores[:, count:].max(initial=0) > 0.5:
            raise ModelError(
                "it finds a class after the last of `labels`. If it counts classes from 1, start `labels` "
                'with `background`. If that logit means no object, set `decoder = "detr"`.'
            )
        found = pick(scores[:, :count], selection)
        return Detections(
            cxcywh_to_xyxy(boxes.real(arrays, found.rows)) * (head.size * 2), found.scores, found.columns
        )

    def is_refuted_by(arrays: Arrays) -> bool:
        """On any frame, most of DETR's queries say that they hold no object."""
        values = logits.output.real(logits.read(arrays))
        return are_probabilities(values) or bool((values.argmax(axis=1) >= count).mean() > 0.5)

    return box_decoder(detect, needs_nms=False, defaults=defaults, is_refuted_by=is_refuted_by)

"""YOLOv8 and 11: cxcywh boxes, class scores and mask coefficients, in one tensor or in one each."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.imaging.geometry import cxcywh_to_xyxy
from edgefirst_assets.models.declaration import Role
from edgefirst_assets.models.decoders import yolo_strides
from edgefirst_assets.models.decoders.candidates import (
    are_probabilities,
    box_decoder,
    box_scale,
    pick,
    prototype_choices,
    step_warnings,
)
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Grid, Head, rows_of
from edgefirst_assets.models.decoders.parts import Part, find_parts
from edgefirst_assets.models.settings import Selection


def fit(head: Head) -> Decoder | None:
    if decoder := yolo_strides.fit(head):
        return decoder
    for rest, prototypes in prototype_choices(head):
        for class_ids in head.class_choices:
            widths: dict[Role, int] = {"boxes": 4, "scores": len(class_ids)}
            if prototypes:
                widths["coefficients"] = prototypes.width
            if parts := find_parts(rest.outputs, widths, partial(rows_of, either_way=True)):
                return decoder_of(head, parts, class_ids, prototypes)
    return None


def decoder_of(
    head: Head,
    parts: dict[Role, Part],
    class_ids: NDArray[np.intp],
    prototypes: Grid | None = None,
    with_shapes: Callable[[Detections, Arrays, NDArray[np.intp]], Detections] | None = None,
    **traits: Any,
) -> Decoder:
    """`with_shapes` completes the detections, given their rows in the outputs.

    Flat scores are probabilities. EdgeFirst's `activation_required` applies only to outputs by stride,
    though its converter writes it on these too.
    """
    boxes, scores = parts["boxes"], parts["scores"]

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        found = pick(scores.read(arrays), selection, scores.output.real)
        cxcywh = boxes.real(arrays, found.rows) * box_scale(boxes.output, boxes.read(arrays), head)
        coefficients = parts["coefficients"].real(arrays, found.rows) if prototypes else None
        detections = Detections(cxcywh_to_xyxy(cxcywh), found.scores, class_ids[found.columns], coefficients)
        return with_shapes(detections, arrays, found.rows) if with_shapes else detections

    warnings = step_warnings(head, boxes.output, scores.output)
    return box_decoder(
        detect,
        needs_nms=True,
        prototypes=prototypes,
        warnings=warnings,
        is_refuted_by=lambda arrays: not are_probabilities(scores.output.real(scores.read(arrays))),
        **traits,
    )

"""YOLOv8 and 11: cxcywh boxes, class scores and mask coefficients, in one tensor or in one each."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.imaging.geometry import cxcywh_to_xyxy
from edgefirst_assets.models.decoders.candidates import (
    are_probabilities,
    box_decoder,
    box_scale,
    pick,
    prototype_choices,
    sigmoid,
    softmax,
    step_warnings,
)
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Grid, Head, OutputTensor, Rows, rows_of
from edgefirst_assets.models.decoders.parts import Part, find_parts
from edgefirst_assets.models.model_info import Role
from edgefirst_assets.models.settings import Selection

_BINS = np.arange(16, dtype=np.float32)  # a side's distance from its cell's centre, in cells
_CELLS_TO_LOOK_AT = 32

_Levels = dict[tuple[int, int], dict[Role, Part]]  # by the grid's columns and rows


def _fit_strides(head: Head) -> Decoder | None:
    """Fit a model that is cut before its decoding, with maps of distances and scores for each stride."""
    for rest, prototypes in prototype_choices(head):
        for class_ids, per_side in product(head.class_choices, (len(_BINS), 1)):
            widths: dict[Role, int] = {"boxes": 4 * per_side, "scores": len(class_ids)}
            if prototypes:
                widths["coefficients"] = prototypes.width
            # One map of a few channels is more likely a class map.
            if (levels := _find_levels(rest, widths)) and (per_side > 1 or len(levels) > 1):
                return _decoder(head, levels, class_ids, prototypes)
    return None


def _find_levels(head: Head, widths: dict[Role, int]) -> _Levels | None:
    def as_rows(output: OutputTensor, width: int) -> Rows | None:
        return output if isinstance(output, Grid) and output.width == width else None

    by_size = defaultdict(list)
    for output in head.outputs:
        if (grid := head.grid(output)) is None:
            return None
        by_size[grid.size].append(grid)
    levels = {}
    for size in sorted(by_size, reverse=True):
        grids = by_size[size]
        # Rockchip's export adds the sum of the scores, only to skip empty cells quickly.
        if (
            widths["boxes"] > 4
            and len(grids) == len(widths) + 1
            and (sums := [each for each in grids if each.width == 1])
        ):
            grids.remove(sums[-1])
        if (parts := find_parts(grids, widths, as_rows)) is None:
            return None
        levels[size] = parts
    return levels


def _decoder(head: Head, levels: _Levels, class_ids: NDArray[np.intp], prototypes: Grid | None) -> Decoder:
    def detect_level(size: tuple[int, int], arrays: Arrays, selection: Selection) -> Detections:
        parts = levels[size]
        scores = parts["scores"]
        stored, real, is_activated = scores.read(arrays), scores.output.real, scores.output.info.activated
        if is_activated is None:
            is_activated = are_probabilities(real(stored[:_CELLS_TO_LOOK_AT]))
        found = pick(stored, selection, real if is_activated else lambda values: sigmoid(real(values)))
        distances = parts["boxes"].real(arrays, found.rows)
        if distances.shape[1] > 4:
            distances = (softmax(distances.reshape(-1, 4, len(_BINS))) * _BINS).sum(axis=2)
        row, column = np.divmod(found.rows, size[0])
        centres = np.stack([column, row, column, row], axis=1) + 0.5
        xyxy = (centres + distances * (-1, -1, 1, 1)) * np.divide(head.size * 2, size * 2)
        coefficients = parts["coefficients"].real(arrays, found.rows) if prototypes else None
        return Detections(xyxy, found.scores, class_ids[found.columns], coefficients)

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        found = [detect_level(size, arrays, selection) for size in levels]
        coefficients = [level.coefficients for level in found if level.coefficients is not None]
        return Detections(
            np.concatenate([level.xyxy for level in found]),
            np.concatenate([level.scores for level in found]),
            np.concatenate([level.class_ids for level in found]),
            np.concatenate(coefficients) if coefficients else None,
        )

    return box_decoder(detect, needs_nms=True, prototypes=prototypes, version=2)


def fit(head: Head) -> Decoder | None:
    if decoder := _fit_strides(head):
        return decoder
    for rest, prototypes in prototype_choices(head):
        for class_ids in head.class_choices:
            widths: dict[Role, int] = {"boxes": 4, "scores": len(class_ids)}
            if prototypes:
                widths["coefficients"] = prototypes.width
            if parts := find_parts(rest.outputs, widths, partial(rows_of, either_way=True)):
                is_open = parts["boxes"].output.width == 4 and parts["boxes"].output.info.role is None
                return decoder_of(head, parts, class_ids, prototypes, is_a_table=True, has_open_boxes=is_open)
    return None


def decoder_of(
    head: Head,
    parts: dict[Role, Part],
    class_ids: NDArray[np.intp],
    prototypes: Grid | None = None,
    with_shapes: Callable[[Detections, Arrays, NDArray[np.intp]], Detections] | None = None,
    **traits: Any,
) -> Decoder:
    """Build the decoder for flat YOLO outputs.

    `with_shapes` adds keypoints or angles to the detections, given their rows in the outputs.

    Flat scores are probabilities. EdgeFirst's `activation_required` applies only to per-stride outputs,
    though its converter writes it on flat ones too.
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

"""YOLO cut before its decoding: for each stride, maps of distances and class scores.

YOLOv8 and 11 give each distance as bins, and YOLO26 as one number.
"""

from collections import defaultdict
from itertools import product

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.models.declaration import Role
from edgefirst_assets.models.decoders.candidates import (
    are_probabilities,
    box_decoder,
    pick,
    prototype_choices,
    sigmoid,
    softmax,
)
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Grid, Head, OutputTensor, Rows
from edgefirst_assets.models.decoders.parts import Part, find_parts
from edgefirst_assets.models.settings import Selection

_BINS = np.arange(16, dtype=np.float32)  # a side's distance from its cell's centre, in cells
_CELLS_TO_LOOK_AT = 32

_Levels = dict[tuple[int, int], dict[Role, Part]]  # by the grid's columns and rows


def fit(head: Head) -> Decoder | None:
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
        if (parts := find_parts(by_size[size], widths, as_rows)) is None:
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

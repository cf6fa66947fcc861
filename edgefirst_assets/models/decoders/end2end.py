"""The decoder for end-to-end models: rows of xyxy, score, class and optional mask coefficients."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.models.decoders.candidates import (
    are_fractions,
    box_decoder,
    box_scale,
    check_corners,
    class_indices,
    prototype_choices,
    step_warnings,
)
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Grid, Head, Rows, rows_of
from edgefirst_assets.models.settings import Selection

_ROUNDING = 0.02


def fit(head: Head) -> Decoder | None:
    for rest, prototypes in prototype_choices(head):
        width = 6 + (prototypes.width if prototypes else 0)
        if len(rest.outputs) == 1 and (output := rows_of(rest.outputs[0], width)):
            return _decoder(head, output, prototypes)
    return None


def selected_rows(
    head: Head, output: Rows, arrays: Arrays, selection: Selection
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the N x width rows above the score floor, and four factors that scale boxes to input pixels."""
    stored = output.read(arrays)
    stored = stored[np.flatnonzero(output.real(stored[:, 4]) > selection.score_floor)]
    return output.real(stored), box_scale(output, stored[:, :4], head)


def _decoder(head: Head, output: Rows, prototypes: Grid | None) -> Decoder:
    def detect(arrays: Arrays, selection: Selection) -> Detections:
        rows, scale = selected_rows(head, output, arrays, selection)
        xyxy = rows[:, :4] * scale
        check_corners(xyxy, rows[:, 4])
        return Detections(xyxy, rows[:, 4], class_indices(rows[:, 5], len(head.classes)), rows[:, 6:])

    warnings = step_warnings(head, output, output)
    return box_decoder(
        detect,
        needs_nms=False,
        prototypes=prototypes,
        warnings=warnings,
        is_a_table=True,
        is_refuted_by=lambda arrays: _are_not_corners(output.real(output.read(arrays))),
    )


def _are_not_corners(rows: NDArray[Any]) -> bool:
    """Return whether most boxes end before they start, as normalised cxcywh does when read as xyxy."""
    boxes = rows[rows[:, :4].any(axis=1), :4]
    is_inverted = (boxes[:, 2:] < boxes[:, :2] - _ROUNDING).any(axis=1)
    return are_fractions(boxes) and bool(2 * is_inverted.sum() > len(boxes))

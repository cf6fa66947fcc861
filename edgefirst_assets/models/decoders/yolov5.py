"""YOLOv5 and YOLOX: rows of cxcywh, objectness, class scores and optional mask coefficients."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.imaging.geometry import cxcywh_to_xyxy
from edgefirst_assets.models.decoders.candidates import (
    Candidates,
    are_probabilities,
    box_decoder,
    box_scale,
    pick,
    prototype_choices,
    step_warnings,
)
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Grid, Head, Rows, rows_of
from edgefirst_assets.models.settings import Selection

_STRIDES = (8, 16, 32)
_LARGEST_LOG_SIZE = 20  # a larger value is a size in pixels


def fit(head: Head) -> Decoder | None:
    for rest, prototypes in prototype_choices(head):
        for class_ids in head.class_choices:
            width = 5 + len(class_ids) + (prototypes.width if prototypes else 0)
            if len(rest.outputs) == 1 and (output := rows_of(rest.outputs[0], width)):
                return _decoder(head, output, class_ids, prototypes)
    return None


def pick_with_objectness(
    output: Rows, stored: NDArray[Any], class_count: int, selection: Selection
) -> Candidates:
    """Pick from N x width rows by objectness times class score, skipping rows of low objectness."""
    objectness = output.real(stored[:, 4])
    rows = np.flatnonzero(objectness > selection.score_floor)
    found = pick(output.real(stored[rows, 5 : 5 + class_count]) * objectness[rows, None], selection)
    return found._replace(rows=rows[found.rows])


def _decoder(head: Head, output: Rows, class_ids: NDArray[np.intp], prototypes: Grid | None) -> Decoder:
    def detect(arrays: Arrays, selection: Selection) -> Detections:
        stored = output.read(arrays)
        found = pick_with_objectness(output, stored, len(class_ids), selection)
        cxcywh = output.real(stored[found.rows, :4]) * box_scale(output, stored[:, :4], head)
        coefficients = output.real(stored[found.rows, 5 + len(class_ids) :])
        return Detections(cxcywh_to_xyxy(cxcywh), found.scores, class_ids[found.columns], coefficients)

    warnings = step_warnings(head, output, output)
    return box_decoder(detect, needs_nms=True, prototypes=prototypes, warnings=warnings, is_a_table=True)


def fit_yolox(head: Head) -> Decoder | None:
    """Fit YOLOX: YOLOv5's rows, but centres are offsets in a grid and sizes are logarithms."""
    cells = _cells(head.size)
    for class_ids in head.class_choices:
        output = rows_of(head.outputs[0], 5 + len(class_ids)) if len(head.outputs) == 1 else None
        if output and output.count == len(cells):
            return _yolox_decoder(output, class_ids, cells)
    return None


def _cells(size: tuple[int, int]) -> NDArray[np.float32]:
    """Return the grid column, grid row and stride of each candidate (N x 3)."""
    levels = []
    for stride in _STRIDES:
        rows, columns = np.indices((size[1] // stride, size[0] // stride)).reshape(2, -1)
        levels.append(np.stack([columns, rows, np.full_like(rows, stride)], axis=1))
    return np.concatenate(levels).astype(np.float32)


def _yolox_decoder(output: Rows, class_ids: NDArray[np.intp], cells: NDArray[np.float32]) -> Decoder:
    def detect(arrays: Arrays, selection: Selection) -> Detections:
        stored = output.read(arrays)
        found = pick_with_objectness(output, stored, len(class_ids), selection)
        raw, cell = output.real(stored[found.rows, :4]), cells[found.rows]
        cxcywh = np.concatenate([raw[:, :2] + cell[:, :2], np.exp(raw[:, 2:])], axis=1) * cell[:, 2:]
        return Detections(cxcywh_to_xyxy(cxcywh), found.scores, class_ids[found.columns])

    def is_refuted_by(arrays: Arrays) -> bool:
        """Rule out logits, and boxes that are decoded already. Some offsets are negative on any frame."""
        values = output.real(output.read(arrays))
        is_decoded = values[:, 2:4].max() > _LARGEST_LOG_SIZE or values[:, :4].min() > 0
        return bool(is_decoded) or not are_probabilities(values[:, 4:])

    return box_decoder(detect, needs_nms=True, is_refuted_by=is_refuted_by)

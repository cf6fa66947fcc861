"""YOLOX: YOLOv5's rows, but centres are offsets in a grid and sizes are logarithms."""

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.imaging.geometry import cxcywh_to_xyxy
from edgefirst_assets.models.decoders.candidates import box_decoder
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Head, Rows, rows_of
from edgefirst_assets.models.decoders.yolov5 import pick_with_objectness
from edgefirst_assets.models.settings import Selection

_STRIDES = (8, 16, 32)


def fit(head: Head) -> Decoder | None:
    cells = _cells(head.size)
    for class_ids in head.class_choices:
        output = rows_of(head.outputs[0], 5 + len(class_ids)) if len(head.outputs) == 1 else None
        if output and output.count == len(cells):
            return _decoder(output, class_ids, cells)
    return None


def _cells(size: tuple[int, int]) -> NDArray[np.float32]:
    """The column, row and stride of each candidate."""
    levels = []
    for stride in _STRIDES:
        rows, columns = np.indices((size[1] // stride, size[0] // stride)).reshape(2, -1)
        levels.append(np.stack([columns, rows, np.full_like(rows, stride)], axis=1))
    return np.concatenate(levels).astype(np.float32)


def _decoder(output: Rows, class_ids: NDArray[np.intp], cells: NDArray[np.float32]) -> Decoder:
    def detect(arrays: Arrays, selection: Selection) -> Detections:
        stored = output.read(arrays)
        found = pick_with_objectness(output, stored, len(class_ids), selection)
        raw, cell = output.real(stored[found.rows, :4]), cells[found.rows]
        cxcywh = np.concatenate([raw[:, :2] + cell[:, :2], np.exp(raw[:, 2:])], axis=1) * cell[:, 2:]
        return Detections(cxcywh_to_xyxy(cxcywh), found.scores, class_ids[found.columns])

    return box_decoder(detect, needs_nms=True)

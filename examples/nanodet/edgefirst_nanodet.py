"""NanoDet's head: for each stride, class probabilities and four distances, each spread over eight bins."""

import math

import numpy as np

from edgefirst_assets.models.decoders.candidates import box_decoder, pick, softmax
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Head, Rows, assign_roles, rows_of
from edgefirst_assets.models.settings import Selection

STRIDES = (8, 16, 32)
BINS = np.arange(8, dtype=np.float32)  # a side's distance from its cell's centre, in strides


def fit(head: Head) -> Decoder | None:
    """A decoder for these outputs, or None if they are not NanoDet's."""
    levels = {stride: level for stride in STRIDES if (level := _find_level(head, stride))}
    if len(levels) < len(STRIDES) or len(head.outputs) != 2 * len(STRIDES):
        return None

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        boxes, scores, class_ids = [], [], []
        for stride, (classes, distances) in levels.items():
            found = pick(classes.read(arrays), selection, classes.real)
            bins = distances.real(distances.read(arrays)[found.rows]).reshape(-1, 4, len(BINS))
            row, column = np.divmod(found.rows, math.ceil(head.size[0] / stride))
            centres = np.stack([column, row, column, row], axis=1) + 0.5
            boxes.append((centres + (softmax(bins) @ BINS) * (-1, -1, 1, 1)) * stride)
            scores.append(found.scores)
            class_ids.append(found.columns)
        return Detections(np.concatenate(boxes), np.concatenate(scores), np.concatenate(class_ids))

    return box_decoder(detect, needs_nms=True)


def _find_level(head: Head, stride: int) -> tuple[Rows, Rows] | None:
    """The scores (1 x cells x classes) and the distances (1 x cells x 32) of one stride."""
    cells = math.prod(math.ceil(side / stride) for side in head.size)

    def of_width(width: int) -> list[Rows]:
        return [rows for output in head.outputs if (rows := rows_of(output, width)) and rows.count == cells]

    roles = assign_roles({"scores": of_width(len(head.classes)), "boxes": of_width(4 * len(BINS))})
    return (roles["scores"], roles["boxes"]) if roles else None

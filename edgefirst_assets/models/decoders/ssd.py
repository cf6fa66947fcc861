"""TFLite's detection post-process: normalised ymin, xmin, ymax, xmax; classes; scores; their count."""

import math

import numpy as np

from edgefirst_assets.classes import BACKGROUND, class_key
from edgefirst_assets.models.decoders.candidates import box_decoder, class_indices
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Head, OutputTensor, rows_of
from edgefirst_assets.models.settings import Selection


def fit(head: Head) -> Decoder | None:
    boxes = next((rows for output in head.outputs if (rows := rows_of(output, 4))), None)
    if boxes is None or len(head.outputs) != 4:
        return None
    others = head.without(boxes).outputs
    count = min(others, key=lambda output: (math.prod(output.shape) != 1, len(output.shape), -output.index))
    lists = [output for output in others if output is not count and output.shape == (1, boxes.count)]
    if len(lists) != 2 or math.prod(count.shape) != 1:
        return None
    scores, classes = _scores_and_classes(lists[0], lists[1], boxes)
    # The operator leaves the background out of its numbering, but label maps list it.
    first = int(class_key(head.classes[0]) in (BACKGROUND, "???"))

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        valid = slice(max(0, round(count.real(arrays[count.index]).item())))
        values, ids = (each.real(arrays[each.index][0, valid]) for each in (scores, classes))
        kept = np.flatnonzero(values > selection.score_floor)
        xyxy = boxes.real(boxes.read(arrays)[kept])[:, [1, 0, 3, 2]] * (head.size * 2)
        return Detections(xyxy, values[kept], first + class_indices(ids[kept], len(head.classes) - first))

    return box_decoder(detect, needs_nms=False)


def _scores_and_classes(
    first: OutputTensor, second: OutputTensor, boxes: OutputTensor
) -> tuple[OutputTensor, OutputTensor]:
    for scores, classes in ((first, second), (second, first)):
        is_integer = "int" in classes.info.dtype and not classes.info.scale
        if scores.info.role == "scores" or "score" in scores.info.name.lower() or is_integer:
            return scores, classes
    # TensorFlow 1 exports boxes, classes, scores, count; TensorFlow 2 scores, boxes, count, classes.
    return (first, second) if first.index < boxes.index else (second, first)

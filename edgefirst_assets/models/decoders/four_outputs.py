"""Decoders for graphs with built-in NMS, whose outputs are boxes, scores, classes and a detection count."""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.decoders.candidates import are_fractions, box_decoder, class_indices
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Head, OutputTensor, Rows, rows_of
from edgefirst_assets.models.settings import Selection
from edgefirst_assets.schema.classes import BACKGROUND, class_key, is_placeholder


class FourOutputs(NamedTuple):
    boxes: Rows
    scores: OutputTensor
    classes: OutputTensor
    filled: OutputTensor

    def above(self, arrays: Arrays, floor: float) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Return N x 4 boxes in the graph's coordinate order, N scores and N class ids, above `floor`."""
        valid = slice(max(0, round(self.filled.real(arrays[self.filled.index]).item())))
        scores, ids = (each.real(arrays[each.index][0, valid]) for each in (self.scores, self.classes))
        kept = scores > floor
        return self.boxes.real(self.boxes.read(arrays)[valid][kept]), scores[kept], ids[kept]


def find_four_outputs(head: Head) -> FourOutputs | None:
    boxes = next((rows for output in head.outputs if (rows := rows_of(output, 4))), None)
    if boxes is None or len(head.outputs) != 4:
        return None
    others = head.without(boxes).outputs
    count = min(
        others,
        key=lambda each: (
            math.prod(each.shape) != 1,
            "num" not in each.info.name,
            len(each.shape),
            -each.index,
        ),
    )
    lists = [output for output in others if output is not count and output.shape == (1, boxes.count)]
    if len(lists) != 2 or math.prod(count.shape) != 1:
        return None
    return FourOutputs(boxes, *_scores_and_classes(lists[0], lists[1], boxes), count)


def _scores_and_classes(
    first: OutputTensor, second: OutputTensor, boxes: OutputTensor
) -> tuple[OutputTensor, OutputTensor]:
    for scores, classes in ((first, second), (second, first)):
        if (
            scores.info.role == "scores"
            or "score" in scores.info.name.lower()
            or classes.info.is_plain_integer
        ):
            return scores, classes
    # TensorFlow 1 exports boxes, classes, scores, count; TensorFlow 2 scores, boxes, count, classes.
    return (first, second) if first.index < boxes.index else (second, first)


def fit_efficient_nms(head: Head) -> Decoder | None:
    """Fit TensorRT's EfficientNMS, as in YOLOv6: xyxy boxes in pixels, and classes from 0."""
    if (outputs := find_four_outputs(head)) is None:
        return None

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        boxes, scores, ids = outputs.above(arrays, selection.score_floor)
        xyxy = boxes * (head.size * 2) if are_fractions(boxes) else boxes
        return Detections(xyxy, scores, class_indices(ids, len(head.classes)))

    return box_decoder(detect, needs_nms=False, is_fallback=True)


def fit_ssd(head: Head) -> Decoder | None:
    """Fit TensorFlow's SSD post-process: normalised ymin, xmin, ymax, xmax, classes, scores and a count."""
    if (outputs := find_four_outputs(head)) is None:
        return None
    # Label maps list the background. TFLite's operator leaves it out of its numbering, and the detection
    # API's own graph, known by its names, counts from 1.
    first = int(class_key(head.classes[0]) == BACKGROUND or is_placeholder(head.classes[0]))
    start = int(outputs.classes.info.name.startswith("detection_classes"))

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        boxes, scores, ids = outputs.above(arrays, selection.score_floor)
        if not are_fractions(boxes):
            raise ModelError('its boxes are in pixels, which no SSD gives. Try `decoder = "efficient_nms"`.')
        if start and (ids < start).any():
            raise ModelError(
                'it gave the class 0, and TensorFlow counts from 1. Try `decoder = "efficient_nms"`.'
            )
        classes = first + class_indices(ids - start, len(head.classes) - first)
        return Detections(boxes[:, [1, 0, 3, 2]] * (head.size * 2), scores, classes)

    def is_refuted_by(arrays: Arrays) -> bool:
        return outputs.boxes.info.name.startswith("det_") or not are_fractions(
            outputs.boxes.real(outputs.boxes.read(arrays))
        )

    return box_decoder(
        detect, needs_nms=False, defaults={"fit": "resize"}, version=2, is_refuted_by=is_refuted_by
    )

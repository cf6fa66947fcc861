"""The outputs of a graph with its own NMS: boxes, scores, classes, and how many of them are filled."""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

from edgefirst_assets.models.decoders.head import Arrays, Head, OutputTensor, Rows, rows_of


class FourOutputs(NamedTuple):
    boxes: Rows
    scores: OutputTensor
    classes: OutputTensor
    filled: OutputTensor

    def above(self, arrays: Arrays, floor: float) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """N x 4 boxes in the graph's order of coordinates, N scores and N class numbers."""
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

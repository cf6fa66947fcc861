"""Ultralytics' pose heads: a detection head followed by x, y and an optional score for each keypoint."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.models.decoders import end2end, yolo
from edgefirst_assets.models.decoders.candidates import (
    are_fractions,
    box_decoder,
    class_indices,
    step_warnings,
)
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Head, rows_of
from edgefirst_assets.models.decoders.parts import Part, find_parts
from edgefirst_assets.models.model_info import Role
from edgefirst_assets.models.settings import Selection
from edgefirst_assets.schema.skeletons import COCO_SHAPE

_TASKS = ("pose", "box")


def fit_yolo(head: Head) -> Decoder | None:
    """Fit YOLOv8 and 11, and YOLO26 without its end-to-end head."""
    shape = head.keypoint_shape or COCO_SHAPE
    for class_ids in head.class_choices:
        widths: dict[Role, int] = {"boxes": 4, "scores": len(class_ids), "keypoints": shape[0] * shape[1]}
        if parts := find_parts(head.outputs, widths, partial(rows_of, either_way=True)):
            with_shapes = partial(_with_keypoints, head, parts["keypoints"])
            return yolo.decoder_of(head, parts, class_ids, with_shapes=with_shapes, tasks=_TASKS)
    return None


def fit_end2end(head: Head) -> Decoder | None:
    """Fit YOLO26, and exports with built-in NMS."""
    count, depth = head.keypoint_shape or COCO_SHAPE
    if len(head.outputs) != 1 or not (output := rows_of(head.outputs[0], 6 + count * depth)):
        return None

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        rows, scale = end2end.selected_rows(head, output, arrays, selection)
        classes, keypoints = class_indices(rows[:, 5], len(head.classes)), _in_pixels(head, rows[:, 6:])
        return Detections(rows[:, :4] * scale, rows[:, 4], classes, keypoints=keypoints)

    return box_decoder(detect, needs_nms=False, tasks=_TASKS, warnings=step_warnings(head, output, output))


def _with_keypoints(
    head: Head, part: Part, found: Detections, arrays: Arrays, rows: NDArray[np.intp]
) -> Detections:
    return replace(found, keypoints=_in_pixels(head, part.real(arrays, rows)))


def _in_pixels(head: Head, values: NDArray[Any]) -> NDArray[np.float32]:
    """Return N x K x 3 keypoints: x and y in input pixels, and a score.

    The unit is detected separately, since some exports normalise their boxes but not their keypoints.
    """
    count, depth = head.keypoint_shape or COCO_SHAPE
    keypoints = np.ones((len(values), count, 3), np.float32)
    keypoints[..., :depth] = values.reshape(-1, count, depth)
    if are_fractions(keypoints[..., :2]):
        keypoints[..., :2] *= head.size
    return keypoints

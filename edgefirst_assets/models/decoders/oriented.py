"""Ultralytics' heads for oriented boxes: a centre and a size, with an angle in radians at the end."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.imaging.geometry import cxcywh_to_xyxy
from edgefirst_assets.imaging.polygons import bounds_of, corners_of
from edgefirst_assets.models.decoders import end2end, yolo
from edgefirst_assets.models.decoders.candidates import box_decoder, class_indices, step_warnings
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Head, rows_of
from edgefirst_assets.models.decoders.parts import Part, find_parts
from edgefirst_assets.models.model_info import Role
from edgefirst_assets.models.settings import Selection

_TRAITS: dict[str, Any] = {"tasks": ("obb", "box"), "must_be_named": True}


def fit_yolo(head: Head) -> Decoder | None:
    """Fit YOLOv8 and 11, and YOLO26 without its end-to-end head."""
    for class_ids in head.class_choices:
        widths: dict[Role, int] = {"boxes": 4, "scores": len(class_ids), "angles": 1}
        if len(head.outputs) == 1 and (
            parts := find_parts(head.outputs, widths, partial(rows_of, either_way=True))
        ):
            with_shapes = partial(_with_angles, parts["angles"])
            return yolo.decoder_of(head, parts, class_ids, with_shapes=with_shapes, **_TRAITS)
    return None


def fit_end2end(head: Head) -> Decoder | None:
    """Fit YOLO26, and exports with built-in NMS."""
    if len(head.outputs) != 1 or not (output := rows_of(head.outputs[0], 7)):
        return None

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        rows, scale = end2end.selected_rows(head, output, arrays, selection)
        classes = class_indices(rows[:, 5], len(head.classes))
        return _rotated(Detections(cxcywh_to_xyxy(rows[:, :4] * scale), rows[:, 4], classes), rows[:, 6])

    return box_decoder(detect, needs_nms=False, warnings=step_warnings(head, output, output), **_TRAITS)


def _with_angles(part: Part, found: Detections, arrays: Arrays, rows: NDArray[np.intp]) -> Detections:
    return _rotated(found, part.real(arrays, rows)[:, 0])


def _rotated(found: Detections, radians: NDArray[Any]) -> Detections:
    low, high = np.hsplit(found.xyxy.astype(np.float64), 2)
    corners = corners_of(np.hstack([(low + high) / 2, high - low]), radians)
    return replace(found, xyxy=bounds_of(corners), corners=corners)

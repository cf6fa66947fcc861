"""A model's predictions on one frame, in the source frame's pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.geometry import Transform, xyxy_to_xywh
from edgefirst_assets.imaging.masks import encode_class_map, patch_to_rle
from edgefirst_assets.models.decoders.decoder import Decoded, Detections
from edgefirst_assets.models.nms import select
from edgefirst_assets.models.settings import Selection
from edgefirst_assets.schema.columns import UNSEEN_PIXEL

TOP_CLASSES = 5

_BILINEAR_FROM_TARGET = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


@dataclass(frozen=True)
class FramePrediction:
    class_ids: NDArray[np.intp] = field(default_factory=lambda: np.zeros(0, np.intp))
    scores: NDArray[Any] = field(default_factory=lambda: np.zeros(0))  # descending
    xywh: NDArray[np.float64] | None = None  # N x 4: left, top, width, height. None for a classifier
    rles: list[str] | None = None
    class_map: bytes | None = None  # PNG
    timing: tuple[int, int, int] = (0, 0, 0)  # nanoseconds to preprocess, infer and decode
    shapes: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)  # N x K x 2 or 3, by column

    def take(self, rows: Sequence[int] | NDArray[np.intp]) -> Self:
        """Return some of the detections."""
        assert self.xywh is not None
        rows = np.asarray(rows, np.intp)
        return replace(
            self,
            class_ids=self.class_ids[rows],
            scores=self.scores[rows],
            xywh=self.xywh[rows],
            rles=None if self.rles is None else [self.rles[row] for row in rows],
            shapes={name: points[rows] for name, points in self.shapes.items()},
        )


def joined(parts: Sequence[FramePrediction]) -> FramePrediction:
    """Concatenate one model's detections on one frame."""
    return FramePrediction(
        np.concatenate([each.class_ids for each in parts]),
        np.concatenate([each.scores for each in parts]),
        np.concatenate([each.xywh for each in parts if each.xywh is not None]),
        None if parts[0].rles is None else [rle for each in parts for rle in each.rles or ()],
        shapes={name: np.concatenate([each.shapes[name] for each in parts]) for name in parts[0].shapes},
    )


def to_source(decoded: Decoded, selection: Selection, transform: Transform) -> FramePrediction:
    """Apply NMS to decoded outputs, and map them from input pixels to source pixels."""
    if decoded.class_scores is not None:
        best = np.argsort(-decoded.class_scores, kind="stable")[:TOP_CLASSES]
        return FramePrediction(best, decoded.class_scores[best])
    objects = _objects(decoded.detections, selection, transform) if decoded.detections else FramePrediction()
    if decoded.class_map is None:
        return objects
    class_map = transform.labels_to_source(decoded.class_map, fill=UNSEEN_PIXEL)
    return replace(objects, class_map=encode_class_map(class_map))


def _objects(found: Detections, selection: Selection, transform: Transform) -> FramePrediction:
    if not all(np.isfinite(each).all() for each in (found.xyxy, found.keypoints) if each is not None):
        raise ModelError("it gave a box of infinite size. Check `decoder` and `normalize`.")
    kept = select(found, selection)
    xyxy = transform.boxes_to_source(found.xyxy[kept])
    rles = None
    if found.prototypes is not None and found.coefficients is not None:
        rles = instance_rles(found.prototypes, found.coefficients[kept], xyxy, transform)
    shapes = {
        name: np.dstack([transform.points_to_source(points[kept, :, :2]), points[kept, :, 2:]])
        for name, points in (("corners", found.corners), ("keypoints", found.keypoints))
        if points is not None
    }
    return FramePrediction(found.class_ids[kept], found.scores[kept], xyxy_to_xywh(xyxy), rles, shapes=shapes)


def instance_rles(
    prototypes: NDArray[np.float32],
    coefficients: NDArray[np.float32],
    source_xyxy: NDArray[Any],
    transform: Transform,
) -> list[str]:
    """Return the RLE of each of N instance masks, at the source frame's size.

    `prototypes` is rows x columns x K, `coefficients` is N x K, and `source_xyxy` is N x 4: left, top, right,
    bottom in source pixels. A mask holds the pixels whose centre is in the box and whose interpolated logit
    is positive.
    """
    grid = np.array(prototypes.shape[1::-1])
    cells_per_input = grid / transform.input_size
    # The centre of source pixel p lies at cell p * step + origin.
    step = transform.scale * cells_per_input
    origin = transform.placed[:2] * cells_per_input + (0.5 - np.array(transform.window[:2])) * step - 0.5
    pixels = np.ceil(source_xyxy - 0.5).astype(int)
    first = np.clip(np.floor(pixels[:, :2] * step + origin), 0, grid - 1)
    last = np.clip(np.ceil((pixels[:, 2:] - 1) * step + origin), first, grid - 1)
    cells = np.concatenate([first, last + 1], axis=1).astype(int)
    shifts = pixels[:, :2] * step + origin - first

    step_x, step_y = step.tolist()
    empty = patch_to_rle(np.zeros((0, 0), bool), 0, 0, transform.source_size)
    rles = []
    for weights, box, cell, shift in zip(
        coefficients, pixels.tolist(), cells.tolist(), shifts.tolist(), strict=True
    ):
        left, top, right, bottom = box
        # A product for each row of cells, too small for BLAS to start threads of its own.
        logits = prototypes[cell[1] : cell[3], cell[0] : cell[2]] @ weights
        if right <= left or bottom <= top or logits.max() <= 0:
            rles.append(empty)
            continue
        # The patch comes out transposed, since run lengths go down columns.
        to_cells = np.array([[0, step_x, shift[0]], [step_y, 0, shift[1]]])
        size = (bottom - top, right - left)
        patch = cv2.warpAffine(logits, to_cells, size, None, _BILINEAR_FROM_TARGET, cv2.BORDER_REPLICATE)
        rles.append(patch_to_rle((patch > 0).T, left, top, transform.source_size))
    return rles

"""The Decoder type and what it returns. All coordinates here are in input pixels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.models.decoders.head import Arrays
from edgefirst_assets.models.settings import Selection


@dataclass(frozen=True)
class Detections:
    """Candidates before NMS, in the model's order."""

    xyxy: NDArray[Any]  # N x 4: left, top, right, bottom
    scores: NDArray[Any]  # N, from 0 to 1
    class_ids: NDArray[np.intp]  # N, indices into the model's classes
    coefficients: NDArray[np.float32] | None = None  # N x K: each mask's weights for the prototypes
    prototypes: NDArray[np.float32] | None = None  # rows x columns x K, covering the input
    keypoints: NDArray[Any] | None = None  # N x K x 3: x, y and a score
    corners: NDArray[Any] | None = None  # N x 4 x 2, of an oriented box whose bounds are `xyxy`


@dataclass(frozen=True)
class Decoded:
    detections: Detections | None = None
    class_map: NDArray[np.uint16] | None = None  # rows x columns of class indices, covering the input
    class_scores: NDArray[np.float32] | None = None  # one for each class


@dataclass(frozen=True)
class Decoder:
    """A decoder for one model's outputs.

    A `fit(head)` function makes it, or returns None if the outputs do not fit.
    """

    decode: Callable[[Arrays, Selection], Decoded]
    tasks: tuple[str, ...]  # the names of the tasks that its predictions are scored on
    needs_nms: bool = False
    warnings: tuple[str, ...] = ()
    detects: bool = False  # it gives `detections`, so thresholds and NMS apply
    defaults: Mapping[str, Any] = field(default_factory=dict)  # settings that such models are trained with
    version: int = 1  # raise it when the same outputs would decode differently
    # Breaks a tie between decoders that fit the shapes: true if one frame's outputs rule this one out.
    is_refuted_by: Callable[[Arrays], bool] = lambda arrays: False
    is_fallback: bool = False  # chosen automatically only if every other decoder is ruled out
    must_be_named: bool = False  # its shapes also fit a plain detector with the wrong `labels`
    is_a_table: bool = False  # `head` can describe it, so its values are checked against that reading
    has_open_boxes: bool = False  # outputs like these hold corners as often as centres, so values must tell
    has_one_score: bool = False  # one value tells two classes apart, so `head.activation` must be settled

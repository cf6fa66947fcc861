"""The steps that box decoders share."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.decoders.decoder import Decoded, Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Grid, Head, OutputTensor
from edgefirst_assets.models.settings import Selection

# The largest box coordinate is above this if boxes are in pixels, and below it if they are normalised.
_LARGEST_FRACTION = 4.0
_LARGEST_ROUNDED_SCORE = 1.1
_CONFIDENT = 0.25
_ROUNDING_PIXELS = 2
_COARSE_BOX_STEP = 0.01  # of the input's longer side; 8 bits spread over the input give 0.004
_COARSE_SCORE_STEP = 0.01


class Candidates(NamedTuple):
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    scores: NDArray[Any]


def pick(
    stored: NDArray[Any], selection: Selection, to_score: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray
) -> Candidates:
    """Return the entries of an N x C score table that exceed the score floor.

    Each row gives its best class, or every class in multi-label mode. `to_score` must be increasing. It is
    applied to each row's maximum, so most values are never dequantised.
    """
    if stored.flags.c_contiguous and not selection.multi_label:
        # Along short rows, NumPy's argmax is faster than its max.
        columns = stored.argmax(axis=1)
        best = to_score(stored[np.arange(len(stored)), columns])
        rows = np.flatnonzero(best > selection.score_floor)
        return Candidates(rows, columns[rows], best[rows])
    best = to_score(stored.max(axis=1))
    rows = np.flatnonzero(best > selection.score_floor)
    if not selection.multi_label:
        return Candidates(rows, stored[rows].argmax(axis=1), best[rows])
    scores = to_score(stored[rows])
    places, columns = np.nonzero(scores > selection.score_floor)
    return Candidates(rows[places], columns, scores[places, columns])


def sigmoid(logits: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(1 / (1 + np.exp(-np.maximum(logits, -80))))


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    """Apply softmax over the last axis."""
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def box_scale(output: OutputTensor, stored_boxes: NDArray[Any], head: Head) -> NDArray[np.float32]:
    """Return four factors that scale x, y, x, y to input pixels.

    Exporters give either normalised or pixel coordinates.
    """
    normalized = output.info.normalized
    if normalized is None:
        normalized = not stored_boxes.size or bool(output.real(stored_boxes.max()) < _LARGEST_FRACTION)
    return np.array(head.size * 2 if normalized else (1,) * 4, np.float32)


def are_fractions(values: NDArray[Any]) -> bool:
    """Return whether coordinates are normalised to the input size, rather than in pixels."""
    return bool(values.max(initial=0) < _LARGEST_FRACTION)


def are_probabilities(values: NDArray[Any]) -> bool:
    """Return whether scores are probabilities rather than logits.

    A detector's logits are nearly all negative.
    """
    return bool(
        values.min(initial=0) > 1 - _LARGEST_ROUNDED_SCORE and values.max(initial=0) <= _LARGEST_ROUNDED_SCORE
    )


def class_indices(values: NDArray[Any], class_count: int) -> NDArray[np.intp]:
    """Convert N class ids, which the model may have written as floats, to valid integer indices."""
    if values.size and not -0.5 < values.min() <= values.max() < class_count - 0.5:
        raise ModelError(
            f"it gave class ids from {values.min():g} to {values.max():g}, but has names for 0 to "
            f"{class_count - 1}. Check `labels` and `decoder`."
        )
    return (np.rint(values) if values.dtype.kind == "f" else values).astype(np.intp, copy=False)


def prototype_choices(head: Head) -> Iterator[tuple[Head, Grid | None]]:
    """Yield the head without mask prototypes, then with its finest feature map split off as prototypes."""
    yield head, None
    grids = [
        grid for output in head.outputs if output.info.role != "semantic" and (grid := head.grid(output))
    ]
    if grids:
        finest = max(grids, key=lambda grid: grid.count)
        yield head.without(finest), finest


def box_decoder(
    detect: Callable[[Arrays, Selection], Detections],
    *,
    needs_nms: bool,
    prototypes: Grid | None = None,
    tasks: tuple[str, ...] = ("box",),
    warnings: tuple[str, ...] = (),
    **traits: Any,
) -> Decoder:
    """Wrap a `detect` function in a Decoder. `traits` are passed on as Decoder fields."""

    def decode(arrays: Arrays, selection: Selection) -> Decoded:
        found = detect(arrays, selection)
        if found.scores.max(initial=0) > _LARGEST_ROUNDED_SCORE:
            raise ModelError(
                f"it gave a score of {found.scores.max():g}, which is not a probability. Check `decoder`, "
                "and that the export kept the final activation."
            )
        if prototypes is None:
            return Decoded(found)
        maps = prototypes.real(prototypes.read(arrays)).reshape(*prototypes.size[::-1], prototypes.width)
        return Decoded(Detections(found.xyxy, found.scores, found.class_ids, found.coefficients, maps))

    return Decoder(
        decode, (*tasks, "mask") if prototypes else tasks, needs_nms, warnings, detects=True, **traits
    )


def with_semantic_map(boxes: Decoder, pixels: Decoder) -> Decoder:
    def decode(arrays: Arrays, selection: Selection) -> Decoded:
        return Decoded(boxes.decode(arrays, selection).detections, pixels.decode(arrays, selection).class_map)

    return replace(boxes, decode=decode, tasks=(*boxes.tasks, *pixels.tasks))


def check_corners(xyxy: NDArray[Any], scores: NDArray[Any]) -> None:
    """Raise if most confident boxes, in pixels, end before they start. They are then in another encoding."""
    confident = xyxy[scores > _CONFIDENT]
    if 2 * (confident[:, 2:] < confident[:, :2] - _ROUNDING_PIXELS).any(axis=1).sum() > len(confident):
        raise ModelError(
            'its boxes end before they start, so they are not corners. Try `decoder = "rtdetr"`, or '
            '`head = { boxes = "cxcywh" }` without a `decoder`.'
        )


def binary_scores(values: NDArray[Any], head: Head) -> NDArray[Any]:
    """Return the probability of the second of two classes, from the one value that the model gives."""
    if head.described.activation == "sigmoid":
        return sigmoid(values)
    if not are_probabilities(values):
        raise ModelError(
            'its output is not from 0 to 1. If it is a logit, set `head = { activation = "sigmoid" }`.'
        )
    return values


def step_warnings(head: Head, boxes: OutputTensor, scores: OutputTensor) -> tuple[str, ...]:
    """Return warnings for box or score outputs whose quantisation step is too coarse."""
    warnings = []
    side, scale, score_step = (
        max(head.size),
        boxes.info.scale or boxes.info.step,
        scores.info.scale or scores.info.step,
    )
    remedy = "Export boxes and scores as separate outputs, or in float."
    if scale:
        reach = boxes.info.reach or (np.iinfo(boxes.info.dtype).max - boxes.info.zero_point) * scale
        normalized = reach < side / 4 if boxes.info.normalized is None else boxes.info.normalized
        step = scale * side if normalized else scale
        if step > _COARSE_BOX_STEP * side:
            warnings.append(f"Boxes move in steps of {step:.1f} pixels, which costs accuracy. {remedy}")
    if score_step > _COARSE_SCORE_STEP:
        warnings.append(f"Scores move in steps of {score_step:.3f}, so many tie. {remedy}")
    return tuple(warnings)

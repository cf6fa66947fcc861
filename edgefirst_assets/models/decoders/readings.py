"""List the ways in which a table of candidates can be read, and rule some out by its values."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.config import BoxEncoding, HeadConfig
from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.decoders import semantic, table
from edgefirst_assets.models.decoders.candidates import (
    are_fractions,
    are_probabilities,
    prototype_choices,
    sigmoid,
)
from edgefirst_assets.models.decoders.decoder import Decoder
from edgefirst_assets.models.decoders.head import NAME_HINTS, Arrays, Head, OutputTensor
from edgefirst_assets.models.model_info import Role
from edgefirst_assets.models.settings import Selection

_MAX_OUTPUTS = 6
_MANY_BOXES = 20
# The mean distance by which boxes leave the input, as a share of it.
_SLIGHT_OVERHANG, _CLEAR_OVERHANG, _GROSS_OVERHANG = 0.001, 0.02, 0.5
_WORSE = 4  # a reading with this many times the overhang of another is ruled out
_VALID_SHARE = 0.9
_ROUNDING = 0.02

_OF_ROLE: dict[Role, list[str]] = {
    "boxes": ["box"],
    "centres": ["xy"],
    "sizes": ["wh"],
    "scores": ["scores", "score"],
    "classes": ["class"],
    "coefficients": ["coefficients"],
    "prototypes": ["prototypes"],
    "semantic": ["semantic"],
    "unused": ["skip"],
}
_LISTS = [" ".join(order) for order in itertools.permutations(("box", "score", "class"))]
# The usual come first. A leading `skip` is the index in the batch.
_COLUMNS = [
    *("box scores", "box objectness scores", "scores box", *_LISTS, *(f"skip {each}" for each in _LISTS)),
    *("box", "scores", "score", "class", "objectness", "box score", "coefficients"),
    *("box scores coefficients", "box objectness scores coefficients", "box score class coefficients"),
]


def layouts(head: Head) -> list[tuple[str, ...]]:
    """Return each value of `head.outputs` that the outputs' shapes, types and names allow."""
    if head.described.outputs or len(head.outputs) > _MAX_OUTPUTS:
        return [each for each in [head.described.outputs] if each and table.locate(head, each)]
    found = [
        each
        for each in itertools.product(*(_contents(head, each) for each in head.outputs))
        if table.locate(head, each)
    ]
    hints = [sum(map(_is_named_so, head.outputs, each)) for each in found]
    return [each for each, count in zip(found, hints, strict=True) if count == max(hints)]


def _contents(head: Head, output: OutputTensor) -> list[str]:
    if output.info.role:
        return _OF_ROLE.get(output.info.role, [])
    sides = [side for side in output.shape if side != 1]
    if len(sides) > 2:
        finest = [each.index for _, each in prototype_choices(head) if each]
        is_a_class_map = semantic.fit(replace(head, outputs=(output,))) is not None
        return ["prototypes"] * (output.index in finest) + ["semantic"] * is_a_class_map
    if len(sides) < 2 and output.info.is_plain_integer:
        return ["class", "box"]
    return (
        _COLUMNS
        if len(head.outputs) < 3
        else [each for each in _COLUMNS if each.count(" ") < 2 or "coeff" in each]
    )


def _is_named_so(output: OutputTensor, content: str) -> bool:
    roles = (role for role, contents in _OF_ROLE.items() if content in contents)
    return any(hint in output.info.name.lower() for role in roles for hint in NAME_HINTS.get(role, ()))


def plausible_readings(head: Head, trials: Sequence[Arrays]) -> list[HeadConfig]:
    """Return the readings that agree with `head.described` and with the outputs on some frames."""
    misfits = {
        each: misfit for layout in layouts(head) for each, misfit in _readings_of(head, layout, trials)
    }
    limit = _WORSE * min(misfits.values(), default=0) + _CLEAR_OVERHANG
    fitting = {each.outputs for each, misfit in misfits.items() if misfit <= limit}
    readings = [each for each in misfits if each.outputs in fitting]
    # Scores are never whole numbers throughout. So if a column can be the class, it is.
    lists = [each for each in readings if "class" in " ".join(each.outputs or ())]
    return lists if any(_is_surely_a_list(head, each, trials) for each in lists) else readings


def _is_surely_a_list(head: Head, reading: HeadConfig, trials: Sequence[Arrays]) -> bool:
    count = len(detections(decoder_for(head, reading), trials))
    is_quantised = any(each.info.scale or each.info.step for each in head.outputs)  # its low scores are 0
    return count > 0 if reading.boxes == "xyxy" else count >= _MANY_BOXES and not is_quantised


def _readings_of(
    head: Head, layout: tuple[str, ...], trials: Sequence[Arrays]
) -> Iterator[tuple[HeadConfig, float]]:
    """Yield each possible reading of one layout, with a measure of how unlike a detector's its values are."""
    found, given = table.locate(head, layout), head.described
    assert found is not None
    values = {
        name: np.concatenate([found.values(name, arrays) for arrays in trials])
        for name in {*found.parts, "box"} - {"xy", "wh", "coefficients"}
    }
    if not all(np.isfinite(each).all() for each in values.values()):
        return
    scores = values["score" if found.is_a_list else "scores"]
    are_activated = all(
        are_probabilities(values[name]) for name in values.keys() & {"score", "scores", "objectness"}
    )
    is_real = values["box"].any(axis=1) & (scores[:, 0] > 0 if found.is_a_list and are_activated else True)
    if not given.outputs:
        ids, indices = (values.get(name, np.zeros((len(scores), 1)))[is_real] for name in ("class", "skip"))
        are_ids = np.allclose(ids, ids.round(), atol=_step(found, "class")) and not (ids < -0.5).any()
        # Logits are mostly negative. Other values beyond 0 to 1 are no scores at all.
        are_scores = are_activated or (scores < 0).any()
        is_empty = values["box"].any() and not is_real.any() and found.is_a_list and values["class"].any()
        are_whole = found.is_a_list and is_real.any() and (scores == scores.round()).all() and ids.any()
        if (
            not (are_ids and are_scores)
            or indices.any()
            or (ids > len(head.classes) - 0.5).any()
            or is_empty
            or are_whole
        ):
            return
    boxes = values["box"][is_real]
    boxes = boxes if are_fractions(boxes) else boxes / (head.size * 2)
    # A candidate seldom has a second likely class.
    chances = scores[is_real] if are_activated else sigmoid(scores[is_real])
    second = float(np.sort(chances, axis=1)[:, -2].mean()) if chances.shape[1] > 1 and len(chances) else 0
    for encoding in [given.boxes] if given.boxes else _encodings(boxes):
        activation = given.activation or ("none" if are_activated else "sigmoid")
        reading = given.model_copy(update={"outputs": layout, "boxes": encoding, "activation": activation})
        yield reading, second + (min(_overhang(boxes, encoding), 1) if len(boxes) else 0)


def _step(found: table.Table, part: str) -> float:
    return (found.parts[part].output.info.scale if part in found.parts else 0) + 1e-4


def _overhang(boxes: NDArray[Any], encoding: BoxEncoding) -> float:
    """Return how far N x 4 normalised boxes leave the input on average, or infinity if they are no boxes."""
    corners = table.as_corners(boxes, encoding)
    is_valid = (corners[:, 2:] >= corners[:, :2] - _ROUNDING).all(axis=1).mean() >= _VALID_SHARE
    beyond = float(np.maximum(-corners, corners - 1).max(axis=1).clip(0).mean())
    return beyond if is_valid and beyond < _GROSS_OVERHANG else math.inf


def _encodings(boxes: NDArray[Any]) -> list[BoxEncoding]:
    """Return the encodings under which N x 4 normalised values are boxes in the input.

    Values cannot tell yxyx from xyxy, so it is never among them. Nor is xywh, unless it fits clearly better.
    """
    if not len(boxes):
        return ["xyxy", "cxcywh"]
    xyxy, cxcywh, xywh = (_overhang(boxes, each) for each in get_args(BoxEncoding)[:3])
    if xyxy < math.inf:
        is_many = len(np.unique(boxes.round(2), axis=0)) >= _MANY_BOXES
        margin = _SLIGHT_OVERHANG if is_many else _CLEAR_OVERHANG
        return (
            ["xyxy"]
            if cxcywh > _WORSE * xyxy + margin or (is_many and cxcywh > xyxy + margin)
            else ["xyxy", "cxcywh"]
        )
    if cxcywh > _WORSE * xywh + _SLIGHT_OVERHANG:
        return ["xywh"] if len(boxes) >= _MANY_BOXES else ["cxcywh", "xywh"]
    return ["cxcywh"] if cxcywh < math.inf else []


def decoder_for(head: Head, reading: HeadConfig) -> Decoder:
    if (decoder := table.fit(replace(head, described=reading))) is None:
        raise ModelError("its `semantic` output is no class map for these `labels`. Correct `head.outputs`.")
    return decoder


def detections(decoder: Decoder, trials: Sequence[Arrays]) -> NDArray[Any]:
    """Return the box, score and class of each candidate, to compare two readings. An error gives a NaN."""
    try:
        decoded = [decoder.decode(arrays, Selection()).detections for arrays in trials]
    except ModelError:
        return np.full((1, 6), np.nan)
    return np.concatenate(
        [np.column_stack([each.xyxy, each.scores, each.class_ids]) for each in decoded if each]
    )


def are_alike(one: NDArray[Any], other: NDArray[Any]) -> bool:
    return one.shape == other.shape and np.allclose(one, other, atol=1e-2)

"""Visible causes of an accuracy drop: clipped or coarse outputs, and different preprocessing."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from edgefirst_assets.insight.boxes import is_probability
from edgefirst_assets.insight.diagnosis.swaps import Pairing
from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.models.spec import ModelSpec

_FEWEST = 10  # the fewest detections that can show a symptom
_CLEARLY_MORE = 1.1
_COARSE_SCORE_STEP = 0.01
_CUT_SHARE = 0.1  # of the baseline's detections
_SURE = 0.25


@dataclass(frozen=True)
class Symptom:
    part: str  # a key of swaps.PARTS
    kind: Literal["coarse", "clipped", "floored"]
    text: str


def declared_symptoms(candidate: ModelSpec, baseline: ModelSpec) -> Iterator[Symptom]:
    """Yield the symptoms that the outputs' quantisation implies, unless the baseline has them too."""
    ours, theirs = (model.decoding.warnings if model.decoding else () for model in (candidate, baseline))
    for text in ours:
        part, _, rest = text.partition(" ")
        if rest.startswith("move in steps") and text not in theirs:
            yield Symptom(part.lower(), "coarse", text)


def measured_symptoms(pairing: Pairing) -> Iterator[Symptom]:
    """Yield the symptoms that show in the predictions, so imported predictions are covered too."""
    ours, theirs = (rows["score"] for rows in (pairing.candidate, pairing.baseline))
    if min(len(ours), len(theirs)) < _FEWEST or not (is_probability(ours) and is_probability(theirs)):
        return
    own, other = ours.to_numpy(), theirs.to_numpy()
    if _step(own) > max(_COARSE_SCORE_STEP, 2 * _step(other)):
        yield Symptom("scores", "coarse", f"Scores move in steps of {_step(own):.3f}, so many tie.")
    if count := _capped(own[pairing.ours], other[pairing.theirs]):
        yield Symptom(
            "scores",
            "clipped",
            f"Scores stop at {own.max():.3f}, where {count:,} of the baseline's are higher, up to "
            f"{other.max():.3f}. Calibrate on frames that hold clear objects.",
        )
    cut = np.count_nonzero(np.delete(other, pairing.theirs) < own.min()) / len(other)
    if own.min() > 2 * other.min() and cut > _CUT_SHARE:
        yield Symptom(
            "objects",
            "floored",
            f"It has no score under {own.min():.3g}, and so lacks {cut:.0%} of the baseline's "
            "detections, which AP counts.",
        )
    is_sure = other[pairing.theirs] >= _SURE
    sides, their_sides = _sides(pairing.candidate[pairing.ours]), _sides(pairing.baseline[pairing.theirs])
    if count := _capped(sides[is_sure], their_sides[is_sure]):
        yield Symptom(
            "boxes",
            "clipped",
            f"Its boxes stop at {sides[is_sure].max():.0%} of the frame, where {count:,} of the "
            "baseline's are larger. Calibrate on frames that hold large objects.",
        )


def differing_settings(candidate: ModelSpec, baseline: ModelSpec) -> dict[str, tuple[Any, Any]]:
    """Return the candidate's and the baseline's value of each differing setting.

    Empty if either is imported.
    """
    if candidate.settings is None or baseline.settings is None:
        return {}
    ours, theirs = (_as_applied(model) for model in (candidate, baseline))
    pairs = {key: (ours.get(key), theirs.get(key)) for key in ours | theirs}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def setting_sentence(key: str, values: tuple[Any, Any]) -> str:
    ours, theirs = map(json.dumps, values)
    return f"`{key}` is {ours}, and the baseline's is {theirs}."


def _as_applied(model: ModelSpec) -> dict[str, Any]:
    settings = {key: value for key, value in model.audit["settings"].items() if key != "decoder"}
    assert model.settings and model.decoding
    image = model.settings.input
    if settings["normalize"] is None:  # an integer input takes raw pixels, so its scale implies one
        settings["normalize"] = _implied(image.scale) if "int" in image.dtype else "unsigned"
    return settings


def _implied(scale: float) -> str:
    scales = {"unsigned": 1 / 255, "signed": 2 / 255, "raw": 1}
    return min(scales, key=lambda name: abs(np.log(scales[name] / (scale or 1))))


def _step(scores: Array) -> float:
    """Return the median gap between distinct scores if there are far fewer of them than detections, or 0."""
    values = np.unique(scores)
    return float(np.median(np.diff(values))) if 1 < len(values) < len(scores) / 4 else 0


def _capped(ours: Array, theirs: Array) -> int:
    """Count the pairs at the candidate's maximum whose baseline value is clearly higher. A few count as 0."""
    top = ours.max(initial=0)
    count = int(np.count_nonzero((ours >= 0.98 * top) & (theirs > _CLEARLY_MORE * top)))
    return count if count >= _FEWEST / 2 else 0


def _sides(rows: pl.DataFrame) -> Array:
    """Return each box's longer side as a fraction of its frame's longer side."""
    longer = pl.max_horizontal(pl.col("box_pixels").arr.get(2), pl.col("box_pixels").arr.get(3))
    return rows.select(longer / pl.col("size").arr.max()).to_series().to_numpy()

"""Rank the layers of a quantised ONNX model by the error that each adds to its predictions."""

import math
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from hotcoco import mask as coco_mask

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.imaging.geometry import Fitted
from edgefirst_assets.imaging.masks import decode_class_map
from edgefirst_assets.insight.diagnosis.quantized_pair import Change, Layer, QuantizedPair
from edgefirst_assets.insight.sample import Score, spaced
from edgefirst_assets.models.prediction import FramePrediction
from edgefirst_assets.models.predictor import Predictor
from edgefirst_assets.models.spec import ModelSpec

_SCREENED_FRAMES, _CLOSER_FRAMES, _CLOSER_LAYERS = 6, 30, 20
_FLOAT_SHARE, _FEWEST_IN_FLOAT = 0.1, 4  # limit the advice, by the count of layers with weights
_NEGLIGIBLE_DROP, _NEGLIGIBLE_ERROR = 0.005, 0.05
_UNEXPLAINED = 0.25
_REMEDY = "To rank layers, give as the baseline the float file that went into the quantiser."


@dataclass(frozen=True)
class RankedLayer:
    name: str
    operator: str
    nodes: list[str]
    error: float  # with only this layer quantised


@dataclass(frozen=True)
class MixedPrecisionPlan:
    """A set of layers to leave in float, with the resulting error and metric."""

    layers: int
    nodes: list[str]
    error: float
    value: float | None  # the metric, if there are labels


@dataclass(frozen=True)
class Ranking:
    layers: list[RankedLayer] = field(default_factory=list)  # the worst first
    mends: list[MixedPrecisionPlan] = field(default_factory=list)
    leave_in_float: list[str] = field(default_factory=list)  # nodes
    note: str | None = None  # why there are no layers, or why they explain little


def rank_layers(
    candidate: ModelSpec,
    baseline: ModelSpec,
    frames: Sequence[Fitted],
    score: Callable[[Sequence[FramePrediction]], Score | None],
) -> Ranking:
    """Rank the layers, and advise which to leave in float.

    `frames` are fitted to the float `baseline`'s input, and `score` takes one prediction for each.
    """
    pair = QuantizedPair(baseline.file, candidate.file)
    if not pair.is_matching:
        return Ranking(note=f"The candidate is not a quantised copy of the baseline. {_REMEDY}")
    exact = _predict(pair.with_changes([]), baseline, frames, parallel_map)

    def errors(trials: Sequence[Sequence[Change]], count: int) -> list[float]:
        rows = spaced(len(frames), count)

        def error_with(changes: Sequence[Change]) -> float:
            results = _predict(pair.with_changes(changes), baseline, [frames[row] for row in rows], map)
            return error_of(results, [exact[row] for row in rows])

        return list(parallel_map(error_with, trials))

    def rated(layers: Sequence[Layer], count: int) -> list[tuple[Layer, float]]:
        return list(zip(layers, errors([layer.changes for layer in layers], count), strict=True))

    def needs_its_readers(layer: Layer) -> bool:
        """Return whether most of the error is in the layer's output, which its consumers requantise."""
        whole, left = errors([layer.changes, pair.rounded_by_readers(layer)], _SCREENED_FRAMES)
        return left > whole / 2

    def plan_for(excluded: Sequence[Layer]) -> MixedPrecisionPlan:
        results = _predict(pair.with_changes(pair.changes_without(excluded)), baseline, frames, parallel_map)
        scored, nodes = score(results), [node for layer in excluded for node in layer.nodes]
        return MixedPrecisionPlan(
            len(excluded), nodes, error_of(results, exact), scored.value if scored else None
        )

    ranked = _worst_first(rated(pair.layers, _SCREENED_FRAMES))
    closer = rated([layer for layer, _ in ranked[:_CLOSER_LAYERS]], _CLOSER_FRAMES)
    ranked = _worst_first([*closer, *ranked[_CLOSER_LAYERS:]])
    most = max(_FEWEST_IN_FLOAT, math.ceil(_FLOAT_SHARE * pair.weighted_layers))
    plans, float_score, excluded = [plan_for([])], score(exact), list[Layer]()
    for layer, _ in ranked:
        if _shortfall(plans[-1], float_score) <= 1:
            break
        more = [
            each
            for each in (layer, *(pair.readers_of(layer) if needs_its_readers(layer) else ()))
            if each not in excluded
        ]
        if len(excluded := excluded + more) > most:
            break
        plans += [plan_for(excluded)] if more else []
    # Advise the smallest plan that is about as good as the best.
    least = min(_shortfall(each, float_score) for each in plans)
    advised = next(each for each in plans if _shortfall(each, float_score) <= max(1, least + 0.5))
    layers = [RankedLayer(layer.name, layer.operator, layer.nodes, error) for layer, error in ranked]
    return Ranking(
        layers, plans, advised.nodes, _mismatch_note(candidate, baseline, frames, exact, plans[0].error)
    )


def _shortfall(plan: MixedPrecisionPlan, float_score: Score | None) -> float:
    """Return how far a plan falls short of the float model, scaled so that 1 or less is negligible."""
    if float_score is None or plan.value is None:
        return plan.error / _NEGLIGIBLE_ERROR
    return (float_score.value - plan.value) / _NEGLIGIBLE_DROP


def _mismatch_note(
    candidate: ModelSpec,
    baseline: ModelSpec,
    frames: Sequence[Fitted],
    exact: Sequence[FramePrediction],
    rebuilt: float,
) -> str | None:
    """Return a warning if quantising all the layers does not reproduce the candidate's error."""
    actual = error_of(_predict(candidate.file, baseline, frames, parallel_map), exact)
    if abs(actual - rebuilt) <= _UNEXPLAINED * max(actual, rebuilt) + _NEGLIGIBLE_ERROR:
        return None
    return (
        f"Together these layers give an error of {rebuilt:.2f}, and the candidate has {actual:.2f}, so the "
        f"graphs differ in more than rounding. {_REMEDY}"
    )


def _worst_first(rated: Iterable[tuple[Layer, float]]) -> list[tuple[Layer, float]]:
    return sorted(rated, key=lambda each: -each[1])


def _predict(
    model: bytes | Path,
    like: ModelSpec,
    frames: Sequence[Fitted],
    mapping: Callable[..., Iterable[FramePrediction]],
) -> list[FramePrediction]:
    """Run an ONNX file, or its bytes, on this machine's CPU with the settings of `like`."""
    with tempfile.TemporaryDirectory() as folder:
        path = model if isinstance(model, Path) else Path(folder, "changed.onnx")
        if isinstance(model, bytes):
            path.write_bytes(model)
        config = like.config.model_copy(update={"path": path, "providers": None, "runner": None})
        predictor = Predictor(replace(like, config=config, files={}, board=None))
        return list(mapping(lambda frame: predictor.predict(*frame), frames))


def error_of(ours: Sequence[FramePrediction], theirs: Sequence[FramePrediction]) -> float:
    """Return the disagreement of two models' predictions, from 0 (equal) to 1 (nothing in common)."""
    common, whole = np.sum([_in_common(*pair) for pair in zip(ours, theirs, strict=True)], axis=0)
    return float(max(0, 1 - common / whole)) if whole else 0


def _in_common(ours: FramePrediction, theirs: FramePrediction) -> tuple[float, float]:
    """Return the shared and the total weight.

    Predictions weigh their squared score, so weak ones count little.
    """
    if ours.class_map and theirs.class_map and ours.xywh is None:
        return float(np.mean(decode_class_map(ours.class_map) == decode_class_map(theirs.class_map))), 1
    one, other = np.square(ours.scores, dtype=float), np.square(theirs.scores, dtype=float)
    shared = np.minimum.outer(one, other) * np.equal.outer(ours.class_ids, theirs.class_ids)
    if shared.size and ours.xywh is not None and theirs.xywh is not None:
        shared *= coco_mask.bbox_iou(ours.xywh, theirs.xywh, np.zeros(len(other), bool))
    return shared.max(axis=0, initial=0).sum() + shared.max(axis=1, initial=0).sum(), one.sum() + other.sum()

"""Rank the layers of a quantised ONNX model by the error that each adds to its predictions."""

import itertools
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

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
_FLOAT_SHARE, _FEWEST_IN_FLOAT = 0.1, 4  # the usual limit, by the count of layers with weights
_DROP_PER_SQUARED_ERROR = 0.6  # measured drops in AP give 0.3 for NanoDet, 0.4 for YOLOX and 0.9 for YOLOv5
_UNEXPLAINED, _NEGLIGIBLE_ERROR = 0.25, 0.05
_REMEDY = "To rank layers, give as the baseline the float file that went into the quantiser."

# Yields the items, and shows an activity's progress towards a total.
Track = Callable[[Iterable[Any], str, int], Iterator[Any]]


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


class LayerAnalysis:
    """Measures what single quantised layers cost. `exact` is the float model's result on `frames`."""

    def __init__(
        self, pair: QuantizedPair, like: ModelSpec, frames: Sequence[Fitted], exact: Sequence[FramePrediction]
    ) -> None:
        self._pair, self._like, self._frames, self._exact = pair, like, frames, exact

    def ranked(self, track: Track) -> list[tuple[Layer, float]]:
        """Return each layer with the error that it causes alone, the worst first."""

        def rated(layers: Sequence[Layer], count: int) -> list[tuple[Layer, float]]:
            errors = self._errors([layer.changes for layer in layers], count)
            return list(zip(layers, track(errors, "ranking layers", len(layers)), strict=True))

        ranked = _worst_first(rated(self._pair.layers, _SCREENED_FRAMES))
        closer = rated([layer for layer, _ in ranked[:_CLOSER_LAYERS]], _CLOSER_FRAMES)
        return _worst_first([*closer, *ranked[_CLOSER_LAYERS:]])

    def with_readers(self, layer: Layer) -> list[Layer]:
        """Return the layer, and its readers too if most of its error is in the output that they round."""
        whole, left = self._errors([layer.changes, self._pair.rounded_by_readers(layer)], _SCREENED_FRAMES)
        return [layer, *(self._pair.readers_of(layer) if left > whole / 2 else ())]

    def growing_sets(self, ranked: Sequence[Layer], start: Sequence[Layer] = ()) -> Iterator[list[Layer]]:
        """Yield ever larger sets of the worst layers. Beyond the usual limit, each is half as large again."""
        chosen, limit, size = dict.fromkeys(start), usual_float_limit(self._pair), len(start)
        for layer in ranked:
            chosen |= dict.fromkeys(self.with_readers(layer) if len(chosen) < limit else [layer])
            takes_any_step = size < limit or layer is ranked[-1]
            if len(chosen) > (size if takes_any_step else 1.5 * size):
                size = len(chosen)
                yield list(chosen)

    def _errors(self, trials: Sequence[Sequence[Change]], count: int) -> Iterator[float]:
        rows = spaced(len(self._frames), count)
        frames, exact = [self._frames[row] for row in rows], [self._exact[row] for row in rows]

        def error_with(changes: Sequence[Change]) -> float:
            return error_of(predict_with(self._pair.with_changes(changes), self._like, frames, map), exact)

        return parallel_map(error_with, trials)


def usual_float_limit(pair: QuantizedPair) -> int:
    return max(_FEWEST_IN_FLOAT, math.ceil(_FLOAT_SHARE * pair.weighted_layers))


def estimated_drop(error: float) -> float:
    """Estimate the drop in AP or top-1 from `error_of`. Near a trained optimum, it is quadratic."""
    return _DROP_PER_SQUARED_ERROR * error**2


def rank_layers(
    candidate: ModelSpec,
    baseline: ModelSpec,
    frames: Sequence[Fitted],
    score: Callable[[Sequence[FramePrediction]], Score | None],
    aim: float,
    track: Track,
) -> Ranking:
    """Rank the layers, and advise which to leave in float so that the metric drops by at most `aim`.

    `frames` are fitted to the float `baseline`'s input, and `score` takes one prediction for each.
    """
    pair = QuantizedPair(baseline.file, candidate.file)
    if not pair.is_matching:
        return Ranking(note=f"The candidate is not a quantised copy of the baseline. {_REMEDY}")
    exact = predict_with(pair.with_changes([]), baseline, frames)
    analysis, float_score = LayerAnalysis(pair, baseline, frames, exact), score(exact)
    ranked, plans = analysis.ranked(track), []
    for excluded in itertools.chain([[]], analysis.growing_sets([layer for layer, _ in ranked])):
        results = predict_with(pair.with_changes(pair.changes_without(excluded)), baseline, frames)
        scored, error = score(results), error_of(results, exact)
        nodes = [node for layer in excluded for node in layer.nodes]
        plans.append(MixedPrecisionPlan(len(excluded), nodes, error, scored.value if scored else None))
        if (float_score.value - scored.value if float_score and scored else estimated_drop(error)) <= aim:
            break
    layers = [RankedLayer(layer.name, layer.operator, layer.nodes, error) for layer, error in ranked]
    note = _mismatch_note(candidate, baseline, frames, exact, plans[0].error)
    return Ranking(layers, plans, plans[-1].nodes, note)


def _mismatch_note(
    candidate: ModelSpec,
    baseline: ModelSpec,
    frames: Sequence[Fitted],
    exact: Sequence[FramePrediction],
    rebuilt: float,
) -> str | None:
    """Return a warning if quantising all the layers does not reproduce the candidate's error."""
    actual = error_of(predict_with(candidate.file, baseline, frames), exact)
    if abs(actual - rebuilt) <= _UNEXPLAINED * max(actual, rebuilt) + _NEGLIGIBLE_ERROR:
        return None
    return (
        f"Together these layers give an error of {rebuilt:.2f}, and the candidate has {actual:.2f}, so the "
        f"graphs differ in more than rounding. {_REMEDY}"
    )


def _worst_first(rated: Iterable[tuple[Layer, float]]) -> list[tuple[Layer, float]]:
    return sorted(rated, key=lambda each: -each[1])


def predict_with(
    model: bytes | Path,
    like: ModelSpec,
    frames: Sequence[Fitted],
    mapping: Callable[..., Iterable[FramePrediction]] = parallel_map,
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

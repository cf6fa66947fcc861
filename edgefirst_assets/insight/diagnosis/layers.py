"""Ranking the layers of a quantised ONNX model by the error that each adds to its results."""

import math
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from hotcoco import mask as coco_mask

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.imaging.masks import decode_class_map
from edgefirst_assets.insight.diagnosis.quantized_pair import Change, Layer, QuantizedPair
from edgefirst_assets.insight.pixels import Fitted
from edgefirst_assets.insight.sample import Score, spaced
from edgefirst_assets.models.prediction import FramePrediction
from edgefirst_assets.models.predictor import Predictor
from edgefirst_assets.models.spec import ModelSpec

_SCREENED_FRAMES, _CLOSER_FRAMES, _CLOSER_LAYERS = 6, 30, 20
_FLOAT_SHARE, _FEWEST_IN_FLOAT = 0.1, 4  # of the layers with weights: the most to advise
_NEGLIGIBLE_LOSS, _NEGLIGIBLE_ERROR = 0.005, 0.05
_UNEXPLAINED = 0.25
_REMEDY = "To rank layers, give as the baseline the float file that went into the quantiser."


@dataclass(frozen=True)
class RankedLayer:
    name: str
    operator: str
    nodes: list[str]
    error: float  # with it alone quantised


@dataclass(frozen=True)
class MixedPrecisionPlan:
    """What leaving the worst layers in float would give."""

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
    """`frames` are fitted for the float `baseline`, and `score` takes a result for each."""
    pair = QuantizedPair(baseline.file, candidate.file)
    if not pair.is_matching:
        return Ranking(note=f"The candidate is not the baseline with some layers rounded. {_REMEDY}")
    exact = _results(pair.with_changes([]), baseline, frames, parallel_map)

    def errors(trials: Sequence[Sequence[Change]], count: int) -> list[float]:
        rows = spaced(len(frames), count)

        def error_with(changes: Sequence[Change]) -> float:
            results = _results(pair.with_changes(changes), baseline, [frames[row] for row in rows], map)
            return error_of(results, [exact[row] for row in rows])

        return list(parallel_map(error_with, trials))

    def rated(layers: Sequence[Layer], count: int) -> list[tuple[Layer, float]]:
        return list(zip(layers, errors([layer.changes for layer in layers], count), strict=True))

    def needs_its_readers(layer: Layer) -> bool:
        """Whether its error is in its output, which a quantised layer after it would round as before."""
        whole, left = errors([layer.changes, pair.rounded_by_readers(layer)], _SCREENED_FRAMES)
        return left > whole / 2

    def mend(excluded: Sequence[Layer]) -> MixedPrecisionPlan:
        results = _results(pair.with_changes(pair.changes_without(excluded)), baseline, frames, parallel_map)
        scored, nodes = score(results), [node for layer in excluded for node in layer.nodes]
        return MixedPrecisionPlan(
            len(excluded), nodes, error_of(results, exact), scored.value if scored else None
        )

    ranked = _worst_first(rated(pair.layers, _SCREENED_FRAMES))
    closer = rated([layer for layer, _ in ranked[:_CLOSER_LAYERS]], _CLOSER_FRAMES)
    ranked = _worst_first([*closer, *ranked[_CLOSER_LAYERS:]])
    most = max(_FEWEST_IN_FLOAT, math.ceil(_FLOAT_SHARE * pair.weighted_layers))
    mends, aim, excluded = [mend([])], score(exact), list[Layer]()
    for layer, _ in ranked:
        if _shortfall(mends[-1], aim) <= 1:
            break
        more = [
            each
            for each in (layer, *(pair.readers_of(layer) if needs_its_readers(layer) else ()))
            if each not in excluded
        ]
        if len(excluded := excluded + more) > most:
            break
        mends += [mend(excluded)] if more else []
    # Of mends that are about as good, the smallest.
    least = min(_shortfall(each, aim) for each in mends)
    advised = next(each for each in mends if _shortfall(each, aim) <= max(1, least + 0.5))
    layers = [RankedLayer(layer.name, layer.operator, layer.nodes, error) for layer, error in ranked]
    return Ranking(layers, mends, advised.nodes, _doubt(candidate, baseline, frames, exact, mends[0].error))


def _shortfall(mend: MixedPrecisionPlan, aim: Score | None) -> float:
    """At 1 or less it is negligible."""
    if aim is None or mend.value is None:
        return mend.error / _NEGLIGIBLE_ERROR
    return (aim.value - mend.value) / _NEGLIGIBLE_LOSS


def _doubt(
    candidate: ModelSpec,
    baseline: ModelSpec,
    frames: Sequence[Fitted],
    exact: Sequence[FramePrediction],
    rebuilt: float,
) -> str | None:
    """All the layers together should be as wrong as the candidate is."""
    actual = error_of(_results(candidate.file, baseline, frames, parallel_map), exact)
    if abs(actual - rebuilt) <= _UNEXPLAINED * max(actual, rebuilt) + _NEGLIGIBLE_ERROR:
        return None
    return (
        f"Together these layers give an error of {rebuilt:.2f}, and the candidate has {actual:.2f}, so the "
        f"graphs differ in more than rounding. {_REMEDY}"
    )


def _worst_first(rated: Iterable[tuple[Layer, float]]) -> list[tuple[Layer, float]]:
    return sorted(rated, key=lambda each: -each[1])


def _results(
    model: bytes | Path,
    like: ModelSpec,
    frames: Sequence[Fitted],
    mapping: Callable[..., Iterable[FramePrediction]],
) -> list[FramePrediction]:
    """Of an ONNX file or its content, with the settings of `like`, on this machine's CPU."""
    with tempfile.TemporaryDirectory() as folder:
        path = model if isinstance(model, Path) else Path(folder, "changed.onnx")
        if isinstance(model, bytes):
            path.write_bytes(model)
        config = like.config.model_copy(update={"path": path, "providers": None, "runner": None})
        predictor = Predictor(replace(like, config=config, files={}, board=None))
        return list(mapping(lambda frame: predictor.predict(*frame), frames))


def error_of(ours: Sequence[FramePrediction], theirs: Sequence[FramePrediction]) -> float:
    """From 0 for equal results to 1 for results with nothing in common."""
    common, whole = np.sum([_in_common(*pair) for pair in zip(ours, theirs, strict=True)], axis=0)
    return float(max(0, 1 - common / whole)) if whole else 0


def _in_common(ours: FramePrediction, theirs: FramePrediction) -> tuple[float, float]:
    """Each result counts by its squared score, so that faint ones weigh little."""
    if ours.class_map and theirs.class_map and ours.xywh is None:
        return float(np.mean(decode_class_map(ours.class_map) == decode_class_map(theirs.class_map))), 1
    one, other = np.square(ours.scores, dtype=float), np.square(theirs.scores, dtype=float)
    shared = np.minimum.outer(one, other) * np.equal.outer(ours.class_ids, theirs.class_ids)
    if shared.size and ours.xywh is not None and theirs.xywh is not None:
        shared *= coco_mask.bbox_iou(ours.xywh, theirs.xywh, np.zeros(len(other), bool))
    return shared.max(axis=0, initial=0).sum() + shared.max(axis=1, initial=0).sum(), one.sum() + other.sum()

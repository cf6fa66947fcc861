"""Search for the int8 model that agrees best with a float one, with the fewest layers left in float."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.config import QuantizeConfig
from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.geometry import plan_transform
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.imaging.tensors import to_tensor
from edgefirst_assets.insight.diagnosis.layers import (
    LayerAnalysis,
    Track,
    error_of,
    estimated_drop,
    predict_with,
    usual_float_limit,
)
from edgefirst_assets.insight.diagnosis.quantized_pair import Layer, QuantizedPair
from edgefirst_assets.insight.sample import spaced
from edgefirst_assets.models.probing import tensor_settings
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.quantization.bias import bias_shifts
from edgefirst_assets.quantization.equalization import equalized
from edgefirst_assets.quantization.graph import Graph, load_float_graph
from edgefirst_assets.quantization.qdq import Scheme
from edgefirst_assets.quantization.ranges import choose_ranges, histograms_of

_MEASURED_FRAMES = 40  # ranges come from these, and agreement from all
_RANGE_METHODS = {"min-max ranges": None, "L2 ranges": 2, "L3 ranges": 3}  # the power of the error
_LEAST_GAIN = 0.02  # a layer stays in float only if it takes this share off the error
_MAX_MISSES = 4


@dataclass(frozen=True)
class Trial:
    method: str
    float_layers: int
    error: float  # the disagreement with the float model, from 0 to 1
    estimated_drop: float
    megabytes: float
    chosen: bool = False


@dataclass(frozen=True)
class Outcome:
    model: bytes
    trials: list[Trial]
    float_nodes: list[str]


@dataclass(frozen=True)
class _Tried:
    scheme: Scheme
    trial: Trial
    model: bytes


def quantize(
    source: ModelSpec, frames: Sequence[NDArray[np.uint8]], config: QuantizeConfig, aim: float, track: Track
) -> Outcome:
    """Return the first model whose estimated drop is within `aim`, or else the best one that is allowed.

    `frames` are H x W x 3 RGB images at the size of the source's input.
    """
    search = _Search(source, frames, config, aim, track)
    search.try_all_in_int8()
    if not search.meets_aim(search.best):
        search.try_float_layers()
    trials = [replace(each, chosen=each is search.best.trial) for each in search.trials]
    return Outcome(search.best.model, trials, search.best.scheme.float_nodes)


class _Search:
    best: _Tried

    def __init__(
        self,
        source: ModelSpec,
        frames: Sequence[NDArray[np.uint8]],
        config: QuantizeConfig,
        aim: float,
        track: Track,
    ) -> None:
        assert source.settings is not None
        self._config, self._aim, self._track, self.trials = config, aim, track, list[Trial]()
        # Per-channel scales need opset 13, and 16-bit tensors need 21.
        self._levels, opset = (2**16, 21) if config.activations == "int16" else (2**8, 13)
        self._graph = load_float_graph(source.file, opset)
        tensor = source.settings.input
        tensor = tensor.model_copy(update={"dtype": tensor.dtype.replace("float16", "float32")})
        settings = replace(source.settings, input=tensor, tiling=None)
        self._like, size = replace(source, settings=settings), (settings.recipe.width, settings.recipe.height)
        self._frames = [(rgb, plan_transform(Recipe(*size), size)) for rgb in frames]
        measured = spaced(len(frames), _MEASURED_FRAMES)
        self._images = [to_tensor(frames[row], tensor_settings(settings)) for row in measured]
        self._exact = predict_with(self._graph.model.SerializeToString(), self._like, self._frames)
        if not any(len(each.scores) or each.class_map for each in self._exact):
            raise ModelError(
                "it finds nothing on the calibration frames. Check its settings, or add frames with objects."
            )

    def meets_aim(self, tried: _Tried) -> bool:
        return tried.trial.estimated_drop <= self._aim

    def try_all_in_int8(self) -> None:
        count = 2 * len(_RANGE_METHODS) + 1
        for tried in self._track(map(self._try, self._int8_schemes()), "trying int8 methods", count):
            if len(self.trials) == 1 or tried.trial.error < self.best.trial.error:
                self.best = tried

    def try_float_layers(self) -> None:
        """Leave the worst layers in float, as far as that helps and is allowed."""
        pair, limit, misses = self._pair(), self._config.max_float_layers, 0
        limit = usual_float_limit(pair) if limit is None else limit
        analysis = LayerAnalysis(pair, self._like, self._frames, self._exact)
        ranked = [layer for layer, _ in analysis.ranked(self._track)]
        candidates = ranked[: limit + _MAX_MISSES] if limit else []
        for layer in self._track(candidates, "trying layers in float", len(candidates)):
            if misses == _MAX_MISSES or self.meets_aim(self.best):
                continue  # so that the progress bar ends
            chosen = self.best.scheme.float_layers
            layers = list(dict.fromkeys([*chosen, *analysis.with_readers(layer)]))
            if len(chosen) < len(layers) <= limit:
                misses = 0 if self._try_in_float(layers, limit) is self.best else misses + 1
        if not self.meets_aim(self.best):
            # Go on in larger steps, and beyond the limit, to learn what the aim would take.
            for layers in analysis.growing_sets(ranked, self.best.scheme.float_layers):
                if self.meets_aim(self._try_in_float(layers, limit)):
                    break

    def _int8_schemes(self) -> Iterator[Scheme]:
        yield from self._range_schemes(self._graph, "")
        if (even := equalized(self._graph, self._images)) is not self._graph:
            yield from self._range_schemes(even, ", equalisation")
        yield self._with_bias_correction(self.best.scheme)

    def _range_schemes(self, graph: Graph, suffix: str) -> Iterator[Scheme]:
        histograms = histograms_of(graph, self._images)
        for method, power in _RANGE_METHODS.items():
            yield Scheme(method + suffix, graph, choose_ranges(graph, histograms, self._levels, power))

    def _pair(self) -> QuantizedPair:
        with tempfile.TemporaryDirectory() as folder:
            exact, rounded = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
            exact.write_bytes(self.best.scheme.graph.model.SerializeToString())
            rounded.write_bytes(self.best.model)
            return QuantizedPair(exact, rounded)

    def _with_bias_correction(self, scheme: Scheme) -> Scheme:
        shifts = bias_shifts(
            scheme.graph, scheme.ranges, self._images, self._levels, per_channel=self._config.per_channel
        )
        return replace(scheme, method=f"{scheme.method}, bias correction", shifts=shifts)

    def _try_in_float(self, layers: Sequence[Layer], limit: int) -> _Tried:
        """Try the best scheme with these layers in float, and keep that if it is allowed and helps."""
        tried = self._try(replace(self.best.scheme, float_layers=layers))
        helps = self.meets_aim(tried) or tried.trial.error < (1 - _LEAST_GAIN) * self.best.trial.error
        if helps and len(layers) <= limit:
            self.best = tried
        return tried

    def _try(self, scheme: Scheme) -> _Tried:
        model = scheme.quantized(self._config)
        error = error_of(predict_with(model, self._like, self._frames), self._exact)
        trial = Trial(scheme.method, len(scheme.float_layers), error, estimated_drop(error), len(model) / 1e6)
        self.trials.append(trial)
        return _Tried(scheme, trial, model)

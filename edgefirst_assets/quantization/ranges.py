"""Measure a graph's activations on calibration frames, and choose the range that each is quantised to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.errors import ModelError
from edgefirst_assets.quantization.graph import Array, Graph

Range = tuple[float, float]

_BINS = 4096
_LOWEST_LOGIT = -8  # its probability is under any usual score floor
_SHARES = np.geomspace(1, 1 / 64, 48)  # of the observed extremes: the limits that are tried


@dataclass(frozen=True)
class Histogram:
    low: float
    high: float
    counts: Array

    @property
    def centres(self) -> Array:
        return self.low + (np.arange(_BINS) + 0.5) * (self.high - self.low) / _BINS


def by_channel(values: Array) -> Array:
    """Return a 1 x C x H x W tensor as C rows, and any other as one row."""
    return values.reshape(values.shape[1] if values.ndim == 4 and len(values) == 1 else 1, -1)


def channel_extremes(graph: Graph, tensors: Sequence[str], images: Sequence[Array]) -> dict[str, Array]:
    """Return the 2 x C least and greatest values of each tensor's channels. They always include zero."""
    compute = graph.values(tensors)

    def of_image(image: Array) -> list[Array]:
        planes = map(by_channel, compute(image))
        return [np.stack([each.min(axis=1, initial=0), each.max(axis=1, initial=0)]) for each in planes]

    extremes = (np.stack(each) for each in zip(*parallel_map(of_image, images), strict=True))
    return {
        name: np.stack([each[:, 0].min(axis=0), each[:, 1].max(axis=0)])
        for name, each in zip(tensors, extremes, strict=True)
    }


def histograms_of(graph: Graph, images: Sequence[Array]) -> dict[str, Histogram]:
    """Return a histogram of each tensor that may be quantised. Frames are taken one at a time."""
    tensors = graph.tensors_to_quantize()
    extremes = channel_extremes(graph, tensors, images)
    if broken := [name for name, each in extremes.items() if not np.isfinite(each).all()]:
        raise ModelError(f"its tensor `{broken[0]}` is not finite. Check `normalize`, and the export.")
    spans = [(float(each.min()), max(float(each.max()), 1e-6)) for each in extremes.values()]
    compute = graph.values(tensors)

    def of_image(image: Array) -> Array:
        pairs = zip(compute(image), spans, strict=True)
        return np.stack([_counts(values, span) for values, span in pairs])

    counts = sum(parallel_map(of_image, images), np.zeros((len(tensors), _BINS)))
    return {name: Histogram(*span, row) for name, span, row in zip(tensors, spans, counts, strict=True)}


def _counts(values: Array, span: Range) -> Array:
    if not values.size:
        return np.zeros(_BINS)
    limits = [span[0], span[1] + (span[1] - span[0]) * 1e-6]  # the upper one is exclusive
    return cv2.calcHist([values.reshape(1, -1)], [0], None, [_BINS], limits).ravel()


def choose_ranges(
    graph: Graph, histograms: Mapping[str, Histogram], levels: int, power: float | None
) -> dict[str, Range]:
    """Return the ranges with the least mean error to the `power`, or without one the observed extremes.

    The error is measured after a tensor's activation, so no steps are spent on values that it flattens.
    The tensors that hold the model's results are not clipped, except for very low logits.
    """
    ranges = {}
    for name, each in histograms.items():
        if name in graph.results:  # an object is a few large values among very many small ones
            ranges[name] = max(each.low, _LOWEST_LOGIT) if graph.is_logit(name) else each.low, each.high
        elif power:
            ranges[name] = _best_range(each, graph.activation_of(name).function, levels, power)
        else:
            ranges[name] = each.low, each.high
    return ranges


def _best_range(histogram: Histogram, function: Callable[[Array], Array], levels: int, power: float) -> Range:
    values, counts = (each[histogram.counts > 0] for each in (histogram.centres, histogram.counts))
    exact, nudge = function(values), (histogram.high - histogram.low) / _BINS / 2
    slopes = np.abs(function(values + nudge) - function(values - nudge)) / (2 * nudge)
    rounding = counts @ slopes**power / (power + 1)  # times half a step to the power
    lows, highs = histogram.low * _SHARES, histogram.high * _SHARES
    below, above = (
        (np.abs(function(limits)[:, None] - exact) * is_clipped) ** power @ counts
        for limits, is_clipped in ((lows, values < lows[:, None]), (highs, values > highs[:, None]))
    )
    steps = (highs - lows[:, None]) / (levels - 1)
    errors = below[:, None] + above + rounding * (steps / 2) ** power
    row, column = np.unravel_index(errors.argmin(), errors.shape)
    return float(lows[row]), float(highs[column])

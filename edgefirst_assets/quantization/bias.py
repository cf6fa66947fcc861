"""Bias correction: take the mean shift that rounding causes in a convolution out of its bias."""

from collections.abc import Mapping, Sequence

import numpy as np

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.quantization.graph import Array, Graph
from edgefirst_assets.quantization.ranges import Range, by_channel

_WEIGHT_STEPS = 127  # on each side of zero


def bias_shifts(
    graph: Graph, ranges: Mapping[str, Range], images: Sequence[Array], levels: int, *, per_channel: bool
) -> dict[str, Array]:
    """Return, by node name, how much rounding its weights and its input raises each channel's mean."""
    nodes = [node for node in filter(graph.is_plain_convolution, graph.nodes) if node.input[0] in ranges]
    inputs = {node.input[0]: ranges[node.input[0]] for node in nodes}
    means, shifts = _channel_means(graph, inputs, images, levels), {}
    for node in nodes:
        weights = graph.grouped_weights(node)
        reach = np.abs(weights).max(axis=(2, 3) if per_channel else None, keepdims=True)
        steps = np.maximum(reach, 1e-20) / _WEIGHT_STEPS
        exact, rounded = (
            np.einsum("goit,gi->go", each, mean.reshape(len(each), -1)).ravel()
            for each, mean in zip(
                (weights, np.rint(weights / steps) * steps), means[node.input[0]], strict=True
            )
        )
        shifts[node.name] = rounded - exact
    return shifts


def without_shifts(original: Graph, shifts: Mapping[str, Array]) -> Graph:
    graph = original.copy()
    for node in (node for node in graph.nodes if node.name in shifts):
        bias = graph.array(node.input[2]) if any(node.input[2:]) else 0
        graph.set_constant(node, 2, bias - shifts[node.name])
    return graph


def _channel_means(
    graph: Graph, ranges: Mapping[str, Range], images: Sequence[Array], levels: int
) -> dict[str, Array]:
    """Return the 2 x C means of each tensor's channels: as they are, and rounded to the tensor's range."""
    compute = graph.values(list(ranges))

    def both(values: Array, low: float, high: float) -> Array:
        step = (high - low) / (levels - 1)
        lowest = round(low / step)
        rounded = np.clip(np.rint(values / step), lowest, lowest + levels - 1)
        return np.stack([values.mean(axis=1), rounded.mean(axis=1) * step])

    def of_image(image: Array) -> list[Array]:
        return [
            both(by_channel(each), *span) for each, span in zip(compute(image), ranges.values(), strict=True)
        ]

    by_tensor = zip(*parallel_map(of_image, images), strict=True)
    return {name: np.mean(each, axis=0) for name, each in zip(ranges, by_tensor, strict=True)}

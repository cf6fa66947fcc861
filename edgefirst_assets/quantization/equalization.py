"""Cross-layer equalisation: rescale channels so that one int8 range suits all of them.

A convolution's channel is divided by a factor, and the weights that read it are multiplied by the same.
That leaves the float model's results as they were. It passes through ReLU unaided. For SiLU and hard swish,
one more Mul restores the true values for the sigmoid.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import NodeProto, helper

from edgefirst_assets.quantization.graph import Activation, Array, Graph, attribute_of, with_shapes
from edgefirst_assets.quantization.ranges import channel_extremes

_KEEPS_CHANNELS = {"MaxPool", "AveragePool", "GlobalAveragePool", "Resize", "Identity"}
_STEPS = 255  # the factors are multiples of one step, so that an 8-bit constant holds them exactly
_LEAST_STEPS = 4
_FLAT_BELOW = -6  # SiLU and hard swish are about zero from here down
_UNEVEN = 4  # the further Mul pays only where the widest channel is this many times the median

Reader = tuple[NodeProto, int]  # a convolution, and the first of its input channels that a tensor supplies


def equalized(original: Graph, images: Sequence[Array]) -> Graph:
    """Return the graph with even channels, or the same graph if no layer can be rescaled."""
    graph, channels = original.copy(), _channel_counts(original)
    layers = [
        (node, activation, readers)
        for node in filter(graph.is_plain_convolution, graph.nodes)
        if (activation := graph.activation_of(node.output[0])).is_scalable
        if (readers := _readers_of(graph, activation.output, 0, channels))
    ]
    extremes = channel_extremes(graph, [node.output[0] for node, _, _ in layers], images)
    for node, activation, readers in layers:
        factors = _factors(graph, extremes[node.output[0]], activation, readers)
        if factors is None:
            continue
        for slot, name in enumerate(node.input[1:], 1):
            if name:
                graph.set_constant(node, slot, (graph.array(name).T / factors).T)
        for reader, first in readers:
            weights = graph.grouped_weights(reader)
            weights = weights * _spread(factors, first, weights)
            graph.set_constant(reader, 1, weights.reshape(graph.array(reader.input[1]).shape))
        if activation.gate is not None:
            _restore_for_gate(graph, activation.gate, factors)
    return original if graph.model == original.model else with_shapes(graph.model)


def _channel_counts(graph: Graph) -> dict[str, int]:
    shapes = ((each.name, each.type.tensor_type.shape.dim) for each in graph.model.graph.value_info)
    return {name: shape[1].dim_value for name, shape in shapes if len(shape) == 4}


def _readers_of(graph: Graph, tensor: str, first: int, channels: Mapping[str, int]) -> list[Reader] | None:
    """Return the convolutions that read a tensor's channels, or None if anything else depends on them."""
    if tensor in graph.outputs:
        return None
    readers = []
    for node in graph.readers[tensor]:
        before = [channels.get(name) for name in node.input[: list(node.input).index(tensor)]]
        is_join = node.op_type == "Concat" and attribute_of(node, "axis", 0) == 1 and all(before)
        if list(node.input).count(tensor) > 1:
            return None
        if graph.is_plain_convolution(node):
            further: list[Reader] | None = [(node, first)]
        elif is_join or (node.op_type in _KEEPS_CHANNELS and not before):
            further = _readers_of(graph, node.output[0], first + sum(filter(None, before)), channels)
        else:
            return None
        if further is None:
            return None
        readers += further
    return readers


def _factors(
    graph: Graph, extremes: Array, activation: Activation, readers: Sequence[Reader]
) -> Array | None:
    """Return a factor for each channel, or None if the channels are even enough."""
    lows = np.maximum(extremes[0], _FLAT_BELOW) if activation.gate else activation.function(extremes[0])
    reach = np.maximum(np.maximum(-lows, extremes[1]), 1e-12)
    if activation.gate and reach.max() < _UNEVEN * np.median(reach):
        return None
    factors = reach / reach.max()
    # A reader's filter has one scale for all its inputs, so it shares the unevenness, unless it is depthwise.
    mixing = [
        np.abs(weights).max(axis=(1, 3)).ravel()[first : first + len(reach)]
        for reader, first in readers
        if (weights := graph.grouped_weights(reader)).shape[2] > 1
    ]
    if mixing:
        strength = np.maximum(np.max(mixing, axis=0), 1e-12)
        shared = np.sqrt(reach / strength)
        factors = np.minimum(shared * np.max(factors / shared), 1)
    steps = np.maximum(np.ceil(factors * _STEPS), _LEAST_STEPS)
    return np.asarray(steps / np.median(steps))  # a usual channel stays as it is, since a Concat may follow


def _spread(factors: Array, first: int, weights: Array) -> Array:
    """Return the factor for each input channel of grouped `weights`, which is 1 outside the given ones."""
    groups, _, inputs, _ = weights.shape
    spread = np.ones(groups * inputs, np.float32)
    spread[first : first + len(factors)] = factors
    return spread.reshape(groups, 1, inputs, 1)


def _restore_for_gate(graph: Graph, gate: NodeProto, factors: Array) -> None:
    name = f"{gate.name}_scale"
    node = helper.make_node("Mul", [gate.input[0]], [f"{name}_output"], name)
    graph.set_constant(node, 1, factors.reshape(1, -1, 1, 1))
    gate.input[0] = node.output[0]
    nodes = graph.model.graph.node
    nodes.insert(next(index for index, each in enumerate(nodes) if each.name == gate.name), node)

"""The manual's call of ONNX Runtime's quantiser, and ways to make one layer coarse."""

import logging

import numpy as np
import onnx
from onnx import numpy_helper

from edgefirst_assets_tests.test_docs import ROOT, blocks

SPREAD = (0, 23, 56, 84, 103)  # convolutions of YOLOX-nano, from its stem to its head


def quantise(*arguments, **options):
    example = {}
    exec(blocks(ROOT / "docs/diagnosis.md", "python")[0], example)
    logging.disable(logging.WARNING)
    try:
        example["quantise"](*arguments, **options)
    finally:
        logging.disable(logging.NOTSET)


def round_weights(source, target, levels):
    """`levels` are by layer: how many values it keeps on each side of zero."""
    model = onnx.load(source)
    for node in (node for node in model.graph.node if node.name in levels):
        tensor = next(each for each in model.graph.initializer if each.name == node.input[1])
        values = numpy_helper.to_array(tensor)
        step = np.abs(values).max() / levels[node.name]
        tensor.CopyFrom(numpy_helper.from_array(np.round(values / step) * step, tensor.name))
    onnx.save(model, target)


def coarsen_output(source, target, layer, factor):
    """In a QDQ model, widen the step of one layer's output."""
    model = onnx.load(source)
    output = next(node for node in model.graph.node if node.name == layer).output[0]
    name = next(
        node for node in model.graph.node if node.op_type == "QuantizeLinear" and node.input[0] == output
    ).input[1]
    tensor = next(each for each in model.graph.initializer if each.name == name)
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * np.float32(factor), name))
    onnx.save(model, target)


def convolutions(path):
    return [node.name for node in onnx.load(path).graph.node if node.op_type == "Conv"]

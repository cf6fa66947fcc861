"""A plain call of ONNX Runtime's quantiser, and ways to make one layer coarse."""

import logging
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime.quantization import CalibrationDataReader, quantize_static

SPREAD = (0, 23, 56, 84, 103)  # convolutions of YOLOX-nano, from its stem to its head


class Frames(CalibrationDataReader):
    def __init__(self, folder, input_name):
        self.feeds = ({input_name: np.load(path)} for path in sorted(Path(folder).glob("*.npy")))

    def get_next(self):
        return next(self.feeds, None)


def quantise(source, target, folder, **options):
    model = onnx.load(source)
    if model.opset_import[0].version < 13:
        model = onnx.version_converter.convert_version(model, 13)
    logging.disable(logging.WARNING)
    try:
        quantize_static(model, target, Frames(folder, model.graph.input[0].name), **options)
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

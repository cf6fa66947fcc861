"""ONNX Runtime's quantiser, fed as the manual shows."""

import logging

import numpy as np
import onnx
from onnx import numpy_helper, version_converter
from onnxruntime.quantization import quantize_static


class Tensors:
    def __init__(self, folder, name):
        self._feeds = ({name: np.load(path)} for path in sorted(folder.glob("*.npy")))

    def get_next(self):
        return next(self._feeds, None)


def quantise(source, target, tensors, **options):
    logging.disable(logging.WARNING)
    try:
        model = version_converter.convert_version(
            onnx.load(source), max(13, onnx.load(source).opset_import[0].version)
        )
        quantize_static(model, target, Tensors(tensors, model.graph.input[0].name), **options)
    finally:
        logging.disable(logging.NOTSET)


def round_weights(source, target, layer, levels):
    model = onnx.load(source)
    node = next(node for node in model.graph.node if node.name == layer)
    tensor = next(each for each in model.graph.initializer if each.name == node.input[1])
    values = numpy_helper.to_array(tensor)
    step = np.abs(values).max() / levels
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

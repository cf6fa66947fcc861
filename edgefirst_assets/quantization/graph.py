"""A float ONNX graph that is ready to quantise, and the questions that the quantiser asks of it."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper, version_converter
from scipy.special import expit

from edgefirst_assets.errors import ModelError
from edgefirst_assets.insight.diagnosis.quantized_pair import WEIGHTED
from edgefirst_assets.models.runtimes.portable.engine import first_line
from edgefirst_assets.models.runtimes.portable.onnx_engine import ort  # type: ignore[attr-defined]

Array = NDArray[Any]

_QUANTIZED = {"DequantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul", "ConvInteger"}
_LAYOUTS = {"Reshape", "Transpose", "Concat", "Split", "Flatten", "Squeeze", "Unsqueeze"}
_ERRORS_ONLY = 3


@dataclass(frozen=True)
class Activation:
    """The function that follows a tensor. By default there is none."""

    output: str
    function: Callable[[Array], Array] = np.asarray
    gate: NodeProto | None = None  # the sigmoid of SiLU or of hard swish, whose result multiplies the tensor
    is_scalable: bool = True  # scaling its input scales its output, if any gate gets the unscaled input


class Graph:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, self.nodes = model, list(model.graph.node)
        self.constants = {each.name: each for each in model.graph.initializer}
        self.outputs = {each.name for each in model.graph.output}
        self.readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(node.input):
                self.readers[name].append(node)

    def copy(self) -> "Graph":
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        return Graph(model)

    def array(self, name: str) -> Array:
        return numpy_helper.to_array(self.constants[name])

    def set_constant(self, node: NodeProto, slot: int, values: Array) -> None:
        """Give a node's input new values, without changing them for another node that shares them."""
        name = node.input[slot] if slot < len(node.input) else ""
        if not name or len(self.readers[name]) > 1:
            name = f"{node.name}_input{slot}"
            node.input[slot : slot + 1] = [name]
            self.constants[name] = self.model.graph.initializer.add()
        self.constants[name].CopyFrom(numpy_helper.from_array(values.astype(np.float32), name))

    def grouped_weights(self, node: NodeProto) -> Array:
        """Return a convolution's weights as groups x outputs of a group x inputs of a group x taps."""
        weights, groups = self.array(node.input[1]), attribute_of(node, "group", 1)
        return weights.reshape(groups, len(weights) // groups, weights.shape[1], -1)

    def is_plain_convolution(self, node: NodeProto) -> bool:
        """Return whether a node is a 2D convolution with constant weights."""
        is_constant = node.op_type == "Conv" and all(
            name in self.constants for name in node.input[1:] if name
        )
        return is_constant and len(self.constants[node.input[1]].dims) == 4

    @cached_property
    def decoding_nodes(self) -> list[str]:
        """The nodes that no layer with weights follows. They mix scores and pixels, so they stay in float."""
        needed, names = set[str](), []
        for node in reversed(self.nodes):
            if node.op_type in WEIGHTED or not needed.isdisjoint(node.output):
                needed.update(node.input)
            else:
                names.append(node.name)
        return names

    @cached_property
    def results(self) -> set[str]:
        """The tensors that reach an output without passing through a layer with weights."""
        names = set(self.outputs)
        for node in reversed(self.nodes):
            if node.op_type not in WEIGHTED and not names.isdisjoint(node.output):
                names.update(node.input)
        return names

    def is_logit(self, tensor: str) -> bool:
        """Return whether a tensor is used only as the input of a sigmoid, in any layout."""
        return tensor not in self.outputs and all(
            node.op_type == "Sigmoid" or (node.op_type in _LAYOUTS and all(map(self.is_logit, node.output)))
            for node in self.readers[tensor]
            if node.op_type != "Shape"
        )

    def activation_of(self, tensor: str) -> Activation:
        readers = [] if tensor in self.outputs else self.readers[tensor]
        kinds, first = [node.op_type for node in readers], readers[0] if readers else NodeProto()
        if kinds in (["Sigmoid", "Mul"], ["HardSigmoid", "Mul"]):
            product = readers[1]
            if self.readers[first.output[0]] == [product]:
                gate = _function_of(first)
                return Activation(product.output[0], lambda x: x * gate(x), first)
        if kinds in (["Relu"], ["LeakyRelu"], ["Sigmoid"], ["HardSigmoid"], ["HardSwish"]):
            return Activation(first.output[0], _function_of(first), is_scalable="Relu" in first.op_type)
        return Activation(tensor)

    def values(self, tensors: Sequence[str]) -> Callable[[Array], list[Array]]:
        """Return a function that computes `tensors` for one input. Any number of threads may call it."""
        if not tensors:
            return lambda image: []
        model = self.copy().model
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
        session = _session(model, ort.SessionOptions())
        return lambda image: list(session.run(None, {session.get_inputs()[0].name: image}))

    def tensors_to_quantize(self) -> list[str]:
        graph, decoding = self.model.graph, set(self.decoding_nodes)
        described = (*graph.input, *graph.value_info, *graph.output)
        floats = {each.name for each in described if each.type.tensor_type.elem_type == TensorProto.FLOAT}
        used = (
            name for node in self.nodes if node.name not in decoding for name in (*node.input, *node.output)
        )
        return [name for name in dict.fromkeys(used) if name in floats and name not in self.constants]


def attribute_of(node: NodeProto, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def _function_of(node: NodeProto) -> Callable[[Array], Array]:
    match node.op_type:
        case "Sigmoid":
            return lambda x: np.asarray(expit(x))
        case "HardSigmoid":
            slope, offset = attribute_of(node, "alpha", 0.2), attribute_of(node, "beta", 0.5)
            return lambda x: np.clip(slope * x + offset, 0, 1)
        case "HardSwish":
            return lambda x: x * np.clip(x / 6 + 0.5, 0, 1)
        case _:
            leak = attribute_of(node, "alpha", 0.01) if node.op_type == "LeakyRelu" else 0
            return lambda x: np.where(x > 0, x, leak * x)


def load_float_graph(path: Path, least_opset: int) -> Graph:
    """Load a model in float32, with its constants and batch normalisations folded and every node named."""
    original = onnx.load(path)
    if any(node.op_type in _QUANTIZED for node in original.graph.node):
        raise ModelError(f"{path.name} is already quantised. Name the float model in `from`.")
    _widen_float16(original.graph)
    opset = next(each.version for each in original.opset_import if each.domain in ("", "ai.onnx"))
    try:
        model = original
        if opset < least_opset:
            model = version_converter.convert_version(original, least_opset)
        model = _folded(model)
    except Exception as error:  # the two libraries' errors share no base class
        raise ModelError(
            f"{path.name} cannot be prepared for quantising: {first_line(error)}. "
            f"Export it in float32, with opset {least_opset} or later."
        ) from error
    helper.set_model_props(model, {each.key: each.value for each in original.metadata_props})
    names = set[str]()
    for node in model.graph.node:
        node.name = node.name if node.name and node.name not in names else f"{node.op_type}:{node.output[0]}"
        names.add(node.name)
    if not any(node.op_type in WEIGHTED for node in model.graph.node):
        raise ModelError(f"{path.name} has no layer with weights to quantise. Remove `quantize`.")
    return with_shapes(model)


def with_shapes(model: onnx.ModelProto) -> Graph:
    del model.graph.value_info[:]
    return Graph(onnx.shape_inference.infer_shapes(model))


def _folded(model: onnx.ModelProto) -> onnx.ModelProto:
    # Old exporters list the weights as inputs too, which keeps them from being folded.
    weights = {each.name for each in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in weights]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, helper.find_min_ir_version_for(model.opset_import, True))
    with tempfile.TemporaryDirectory() as folder:
        options = ort.SessionOptions()
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        _session(model, options)
        folded = onnx.load(options.optimized_model_filepath)
    del folded.opset_import[:]  # ONNX Runtime lists every domain that it knows
    folded.opset_import.extend(model.opset_import)
    return folded


def _session(model: onnx.ModelProto, options: Any) -> Any:
    options.intra_op_num_threads, options.log_severity_level = 1, _ERRORS_ONLY
    options.enable_cpu_mem_arena = False  # it would keep the memory of every tensor that was ever returned
    return ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def _widen_float16(graph: onnx.GraphProto) -> None:
    for tensor in _tensors_in(graph):
        if tensor.data_type == TensorProto.FLOAT16:
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name)
            )
    for value in (*graph.input, *graph.value_info, *graph.output):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    for attribute in _attributes_in(node for node in graph.node if node.op_type == "Cast"):
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT


def _tensors_in(graph: onnx.GraphProto) -> list[TensorProto]:
    return [*graph.initializer, *(each.t for each in _attributes_in(graph.node) if each.HasField("t"))]


def _attributes_in(nodes: Iterable[NodeProto]) -> Iterator[onnx.AttributeProto]:
    return (attribute for node in nodes for attribute in node.attribute)

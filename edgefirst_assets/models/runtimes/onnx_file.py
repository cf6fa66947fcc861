"""Read an ONNX file's external weight files and output quantisation, which ONNX Runtime does not expose."""

import runpy
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError, Message

from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.model_info import Graph

# This loads the protobuf classes alone, in 0.1 s. Importing `onnx` would take every worker 1.0 s.
_PROTOS = runpy.run_path(str(distribution("onnx").locate_file("onnx/onnx_ml_pb2.py")))
_Tensor = _PROTOS["TensorProto"]
_INTEGERS = {_Tensor.UINT8: "u1", _Tensor.INT8: "i1", _Tensor.UINT16: "<u2", _Tensor.INT16: "<i2"}
_KEEP_VALUES = ("Identity", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Cast")


class OnnxFile:
    def __init__(self, path: Path) -> None:
        try:
            self._model = _PROTOS["ModelProto"].FromString(path.read_bytes())
        except DecodeError as error:
            raise ModelError("it is not a valid ONNX model. Export or copy it again.") from error
        self._tensors = list(_tensors(self._model))

    def companions(self) -> tuple[str, ...]:
        """Return the files that hold external weights."""
        external = [tensor for tensor in self._tensors if tensor.data_location == _Tensor.EXTERNAL]
        entries = [entry for tensor in external for entry in tensor.external_data]
        return tuple(sorted({entry.value for entry in entries if entry.key == "location"}))

    def declared(self, described: Mapping[str, Any]) -> tuple[Graph, dict[str, bytes]]:
        graph = Graph(
            inputs=described["inputs"],
            outputs=tuple(each | self._quantization_of(each["name"]) for each in described["outputs"]),
            companions=self.companions(),
            score_floor=self._score_floor(),
        )
        return graph, {key: value.encode() for key, value in described["properties"].items()}

    @cached_property
    def _constants(self) -> dict[str, Any]:
        graph = self._model.graph
        nodes = {each.output[0]: each.attribute[0].t for each in graph.node if each.op_type == "Constant"}
        return {tensor.name: tensor for tensor in graph.initializer} | nodes

    def _score_floor(self) -> float | None:
        """Return the score that a graph with NMS compares its candidates with, in that node or before it."""
        nodes = self._model.graph.node
        if not (names := [[*each.input, ""][4:5] for each in nodes if each.op_type == "NonMaxSuppression"]):
            return None
        names += [each.input[1:] for each in nodes if each.op_type in ("Greater", "GreaterOrEqual")]
        tensors = (self._constants.get(name) for own in names for name in own)
        floats = (_values(each, "<f4") for each in tensors if each and each.data_type == _Tensor.FLOAT)
        return max((round(each[0], 6) for each in floats if len(each) == 1 and 0 < each[0] < 1), default=None)

    def _quantization_of(self, output: str) -> dict[str, float]:
        """Return `step` and `reach` for an output that comes from DequantizeLinear with one scale."""
        graph = self._model.graph
        producers = {name: node for node in graph.node for name in node.output}
        node = producers.get(output)
        while node is not None and node.op_type in _KEEP_VALUES:
            node = producers.get(node.input[0])
        if node is None or node.op_type != "DequantizeLinear":
            return {}
        scale, zero = (self._constants.get(name) for name in [*node.input, ""][1:3])
        if scale is None or scale.data_type != _Tensor.FLOAT or len(steps := _values(scale, "<f4")) != 1:
            return {}
        dtype = _INTEGERS.get(zero.data_type if zero else _Tensor.UINT8, "<i4")
        zero_point = int(next(iter(_values(zero, dtype)), 0)) if zero else 0
        return {"step": float(steps[0]), "reach": float(steps[0]) * (np.iinfo(dtype).max - zero_point)}


def _values(tensor: Any, dtype: str) -> Sequence[float]:
    return np.frombuffer(tensor.raw_data, dtype).tolist() or [*tensor.float_data, *tensor.int32_data]


def _tensors(message: Message) -> Iterator[Any]:
    """Yield every tensor in the message, including those of subgraphs, functions and attributes."""
    if isinstance(message, _Tensor):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if isinstance(value, Message) else value:
                yield from _tensors(part)

"""Read an ONNX file's external weight files and output quantisation, which ONNX Runtime does not expose."""

import runpy
from collections.abc import Iterator, Mapping, Sequence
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
        )
        return graph, {key: value.encode() for key, value in described["properties"].items()}

    def _quantization_of(self, output: str) -> dict[str, float]:
        """Return `step` and `reach` for an output that comes from DequantizeLinear with one scale."""
        graph = self._model.graph
        producers = {name: node for node in graph.node for name in node.output}
        node = producers.get(output)
        while node is not None and node.op_type in _KEEP_VALUES:
            node = producers.get(node.input[0])
        if node is None or node.op_type != "DequantizeLinear":
            return {}
        constants = {tensor.name: tensor for tensor in graph.initializer}
        constants |= {
            name: each.attribute[0].t for name, each in producers.items() if each.op_type == "Constant"
        }
        scale, zero = (constants.get(name) for name in [*node.input, ""][1:3])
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

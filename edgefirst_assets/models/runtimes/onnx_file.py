"""What an ONNX file holds that ONNX Runtime does not tell."""

import runpy
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError, Message

from edgefirst_assets.errors import ModelError

# The protobuf classes alone. Importing the package `onnx` registers number types for over a second.
_PROTOS = runpy.run_path(str(distribution("onnx").locate_file("onnx/onnx_ml_pb2.py")))
_Tensor = _PROTOS["TensorProto"]


def weights_of(path: Path) -> tuple[tuple[str, ...], bool]:
    """The files that hold external weights, and whether any weight is a signed byte."""
    try:
        tensors = list(_tensors(_PROTOS["ModelProto"].FromString(path.read_bytes())))
    except DecodeError as error:
        raise ModelError("it is not a whole ONNX model. Export or copy it again.") from error
    external = [tensor for tensor in tensors if tensor.data_location == _Tensor.EXTERNAL]
    files = {entry.value for tensor in external for entry in tensor.external_data if entry.key == "location"}
    return tuple(sorted(files)), any(tensor.data_type == _Tensor.INT8 for tensor in tensors)


def _tensors(message: Message) -> Iterator[Any]:
    """Those of subgraphs, functions and attributes too."""
    if isinstance(message, _Tensor):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if isinstance(value, Message) else value:
                yield from _tensors(part)

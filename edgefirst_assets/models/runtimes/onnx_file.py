"""What an ONNX file holds that ONNX Runtime does not tell."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from edgefirst_assets.errors import ModelError


def weights_of(path: Path) -> tuple[tuple[str, ...], bool]:
    """The files that hold external weights, and whether any weight is a signed byte."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise ModelError("it is not a whole ONNX model. Export or copy it again.") from error
    tensors = list(_tensors(model))
    files = {ExternalDataInfo(tensor).location for tensor in tensors if uses_external_data(tensor)}
    return tuple(sorted(files)), any(tensor.data_type == onnx.TensorProto.INT8 for tensor in tensors)


def _tensors(message: Message) -> Iterator[onnx.TensorProto]:
    """Those of subgraphs, functions and attributes too."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if isinstance(value, Message) else value:
                yield from _tensors(part)

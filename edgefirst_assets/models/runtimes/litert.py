"""LiteRT, which runs .tflite files."""

import ctypes
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate
from numpy.typing import NDArray

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.declaration import Graph, TensorInfo
from edgefirst_assets.models.runtimes.loaded_model import first_line

_UNRESOLVED_OP = re.compile(r"unresolved custom op: ([\w-]+)")
_LARGEST_EMBEDDED_BYTES = 1 << 24


class LiteRtModel:
    def __init__(self, path: Path, config: ModelConfig, image: TensorInfo) -> None:
        self._interpreter = _open_with_delegate(path, config.delegate) if config.delegate else _open(path)
        details = self._interpreter.get_input_details()[0]
        self._input = details["index"]
        try:
            if tuple(details["shape"]) != image.shape:
                self._interpreter.resize_tensor_input(self._input, image.shape)
            self._interpreter.allocate_tensors()
        except (RuntimeError, ValueError) as error:
            raise ModelError(
                f"LiteRT cannot prepare it: {first_line(error)}. Check `size` and `delegate`."
            ) from error
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]

    @staticmethod
    def describe(path: Path) -> tuple[Graph, dict[str, bytes]]:
        interpreter = _open(
            path, experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        )
        unresolved = None
        try:
            interpreter.allocate_tensors()
        except RuntimeError as error:
            # Any other failure may depend on the input's size, and is reported when a session starts.
            unresolved = _UNRESOLVED_OP.search(str(error))
        graph = Graph(
            inputs=tuple(map(_tensor_info, interpreter.get_input_details())),
            outputs=tuple(map(_tensor_info, interpreter.get_output_details())),
            accelerator_op=unresolved[1] if unresolved else None,
        )
        return graph, _appended_files(path)

    def run(self, tensor: NDArray[Any]) -> list[NDArray[Any]]:
        try:
            self._interpreter.set_tensor(self._input, tensor)
            self._interpreter.invoke()
            return [self._interpreter.get_tensor(index) for index in self._outputs]
        except (RuntimeError, ValueError) as error:
            raise ModelError(
                f"it failed on an input of shape {tensor.shape}: {first_line(error)}. Check `size`."
            ) from error


def _open(path: Path, **options: Any) -> Any:
    try:
        # From bytes: a mapped file that is overwritten during a run would crash the process.
        return Interpreter(model_content=path.read_bytes(), num_threads=1, **options)
    except (RuntimeError, ValueError) as error:
        delegated = "experimental_delegates" in options
        check = "it was compiled for this `delegate`" if delegated else "the file is a whole TFLite model"
        raise ModelError(f"LiteRT cannot load it: {first_line(error)}. Check that {check}.") from error


def _open_with_delegate(path: Path, library: str) -> Any:
    try:
        # LiteRT's own wrapper prints a traceback from its destructor when the library is missing.
        ctypes.CDLL(library).tflite_plugin_create_delegate  # noqa: B018
        delegate = load_delegate(library)
    except (OSError, ValueError, AttributeError) as error:
        raise ModelError(
            f"the delegate cannot be loaded: {first_line(error)}. Point `delegate` at its library, "
            "or run the model on the device and import its `predictions`."
        ) from error
    interpreter = _open(
        path,
        experimental_delegates=[delegate],
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    # No public call tells whether a delegate took any part of the graph.
    if all(op["op_name"] != "DELEGATE" for op in interpreter._get_ops_details()):
        raise ModelError(
            f"the delegate {library} took none of its operators, so all would run on the CPU. "
            "Use a model compiled for that delegate, or remove `delegate`."
        )
    return interpreter


def _appended_files(path: Path) -> dict[str, bytes]:
    if not zipfile.is_zipfile(path):
        return {}
    try:
        with zipfile.ZipFile(path) as archive:
            entries = [entry for entry in archive.infolist() if entry.file_size <= _LARGEST_EMBEDDED_BYTES]
            return {entry.filename: archive.read(entry) for entry in entries}
    except (zipfile.BadZipFile, zlib.error) as error:
        raise ModelError(f"its embedded metadata is damaged: {error}. Export or copy it again.") from error


def _tensor_info(details: dict[str, Any]) -> TensorInfo:
    scale, zero_point = details["quantization"]
    return TensorInfo(
        name=details["name"],
        shape=tuple(details["shape_signature"].tolist()),
        dtype=np.dtype(details["dtype"]).name,
        scale=scale,
        zero_point=zero_point,
    )

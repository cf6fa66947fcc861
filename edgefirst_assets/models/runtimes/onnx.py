"""ONNX Runtime."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnxruntime as ort
from numpy.typing import NDArray

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.declaration import Graph, TensorInfo
from edgefirst_assets.models.runtimes.loaded_model import first_line
from edgefirst_assets.models.runtimes.runtime import CPU_PROVIDER

_DTYPES = {"float": "float32", "double": "float64"}
_FATAL_ONLY = 4

ort.disable_telemetry_events()


class OnnxModel:
    def __init__(self, path: Path, config: ModelConfig, image: TensorInfo) -> None:
        providers = config.providers or (CPU_PROVIDER,)
        _require(providers, ort.get_available_providers())
        self._session = _open(path, providers, ort.GraphOptimizationLevel.ORT_ENABLE_ALL)
        # A provider that fails to start is dropped with no more than a log line.
        _require(providers, self._session.get_providers())
        self._input = image.name

    @staticmethod
    def describe(path: Path) -> tuple[Graph, dict[str, bytes]]:
        from edgefirst_assets.models.runtimes.onnx_file import OnnxFile  # inference needs no `onnx`

        session = _open(path, (CPU_PROVIDER,), ort.GraphOptimizationLevel.ORT_DISABLE_ALL)
        file = OnnxFile(path)
        graph = Graph(
            inputs=tuple(map(_tensor_info, session.get_inputs())),
            outputs=tuple(
                _tensor_info(each).model_copy(update=file.quantization_of(each.name))
                for each in session.get_outputs()
            ),
            companions=file.companions(),
            signed_weights=file.has_signed_weights(),
        )
        properties = session.get_modelmeta().custom_metadata_map
        return graph, {key: value.encode() for key, value in properties.items()}

    def run(self, tensor: NDArray[Any]) -> list[NDArray[Any]]:
        try:
            return list(self._session.run(None, {self._input: tensor}))
        except Exception as error:  # its errors share no base class
            raise ModelError(
                f"it failed on an input of shape {tensor.shape}: {first_line(error)}. Check `size`."
            ) from error


def _open(path: Path, providers: Sequence[str], optimization: Any) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = optimization
    options.log_severity_level = _FATAL_ONLY
    # Or x86 processors without VNNI add products of int8 weights in 16 bits, which saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    remedy = "Check that the file is a whole ONNX model"
    if CPU_PROVIDER not in providers:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        remedy = f'To let some operators run on the CPU, add "{CPU_PROVIDER}" to `providers`'
    try:
        return ort.InferenceSession(path, options, providers=list(providers), enable_fallback=False)
    except Exception as error:  # its errors share no base class
        raise ModelError(f"ONNX Runtime cannot load it: {first_line(error)}. {remedy}.") from error


def _require(providers: Sequence[str], available: Sequence[str]) -> None:
    for provider in providers:
        if provider not in available:
            raise ModelError(
                f"the provider {provider} is not available here. Install an ONNX Runtime build and drivers "
                f"that have it, or set `providers` from: {', '.join(available)}."
            )


def _tensor_info(node: Any) -> TensorInfo:
    dtype = node.type.removeprefix("tensor(").removesuffix(")")
    if not re.fullmatch(r"float(16)?|double|u?int(8|16|32|64)|bool", dtype):
        raise ModelError(f"`{node.name}` has the type {node.type}. Export the model with numeric tensors.")
    shape = tuple(side if isinstance(side, int) else -1 for side in node.shape)
    return TensorInfo(name=node.name, shape=shape, dtype=_DTYPES.get(dtype, dtype))

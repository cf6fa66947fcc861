"""The engine for ONNX Runtime."""

from __future__ import annotations

import os
import re
from time import perf_counter_ns
from typing import Any, Sequence

# ONNX Runtime reads this on import. Without it, a device id and an event queue are kept in the home folder.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime as ort

from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.runtimes.portable.engine import Options, as_texts, constant_input, first_line

_CPU = "CPUExecutionProvider"
_DTYPES = {"float": "float32", "double": "float64"}
_FATAL_ONLY = 4

ort.disable_telemetry_events()


class OnnxEngine:
    def __init__(self, path: str, options: Options, shape: Sequence[int]) -> None:
        self._session = _open(path, options, ort.GraphOptimizationLevel.ORT_ENABLE_ALL)
        inputs = [_tensor(each) for each in self._session.get_inputs()]
        self._input = next(each["name"] for each in inputs if len(each["shape"]) == 4)
        self._constants = {
            each["name"]: constant_input(each, shape, options)
            for each in inputs
            if each["name"] != self._input
        }

    @staticmethod
    def release() -> str:
        return f"onnxruntime {ort.__version__}"

    @staticmethod
    def describe(path: str, options: Options) -> dict[str, Any]:
        session = _open(path, options, ort.GraphOptimizationLevel.ORT_DISABLE_ALL)
        return {
            "inputs": [_tensor(each) for each in session.get_inputs()],
            "outputs": [_tensor(each) for each in session.get_outputs()],
            "properties": dict(session.get_modelmeta().custom_metadata_map),
        }

    def run(self, tensor: Any) -> tuple[list[Any], int]:
        started = perf_counter_ns()
        try:
            outputs = self._session.run(None, {self._input: tensor, **self._constants})
            return list(outputs), perf_counter_ns() - started
        except Exception as error:  # its errors share no base class
            raise ModelError(
                f"it failed on an input of shape {tensor.shape}: {first_line(error)}. Check `size`."
            ) from error


def _open(path: str, options: Options, optimization: Any) -> Any:
    tables = [each if isinstance(each, dict) else {"name": each} for each in options.providers or [_CPU]]
    providers = [each["name"] for each in tables]
    # TensorRT's provider takes True and False, and the others 1 and 0.
    words = [("True", "False") if "Tensorrt" in name else ("1", "0") for name in providers]
    chosen = [
        (each["name"], as_texts({key: each[key] for key in each if key != "name"}, true=true, false=false))
        for each, (true, false) in zip(tables, words)
    ]
    _require(providers, ort.get_available_providers())
    settings = ort.SessionOptions()
    settings.intra_op_num_threads, settings.inter_op_num_threads = options.threads, 1
    settings.graph_optimization_level = optimization
    settings.log_severity_level = _FATAL_ONLY
    # Without this, x86 processors without VNNI add products of int8 weights in 16 bits, which saturate.
    settings.add_session_config_entry("session.x64quantprecision", "1")
    remedy = "Check that the file is a valid ONNX model"
    if _CPU not in providers:
        settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        remedy = f'To let some operators run on the CPU, add "{_CPU}" to `providers`'
    try:
        session = _session(path, settings, chosen)
    except Exception as error:  # its errors share no base class
        raise ModelError(f"ONNX Runtime cannot load it: {first_line(error)}. {remedy}.") from error
    session.disable_fallback()  # older releases ignore the argument
    # A provider that fails to start is dropped with no more than a log line.
    _require(providers, session.get_providers())
    return session


def _session(path: str, settings: Any, providers: Sequence[Any]) -> Any:
    try:
        return ort.InferenceSession(path, settings, providers=providers, enable_fallback=False)
    except Exception as error:
        if "Attempt to replace the existing tensor" not in str(error):
            raise
    # The rewrite that avoids saturation fails where two nodes read one int8 constant. Unfused, the
    # quantised nodes compute in float, which is as exact and slower.
    settings.add_session_config_entry("session.disable_quant_qdq", "1")
    return ort.InferenceSession(path, settings, providers=providers, enable_fallback=False)


def _require(providers: Sequence[str], available: Sequence[str]) -> None:
    for provider in providers:
        if provider not in available:
            raise ModelError(
                f"the provider {provider} is not available here. Install an ONNX Runtime build and drivers "
                f"that have it, or set `providers` from: {', '.join(available)}."
            )


def _tensor(node: Any) -> dict[str, Any]:
    numeric = re.fullmatch(r"tensor\((float(16)?|double|u?int(8|16|32|64)|bool)\)", node.type)
    if not numeric:
        raise ModelError(f"`{node.name}` has the type {node.type}. Export the model with numeric tensors.")
    shape = [side if isinstance(side, int) else -1 for side in node.shape]
    return {"name": node.name, "shape": shape, "dtype": _DTYPES.get(numeric[1], numeric[1])}

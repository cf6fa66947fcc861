"""The engine for LiteRT, or for `tflite_runtime`, its older name on most boards."""

from __future__ import annotations

import ctypes
import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter_ns
from typing import Any, Sequence

import numpy as np

from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.runtimes.portable.engine import (
    Options,
    as_texts,
    constant_input,
    find_library,
    first_line,
)

_UNRESOLVED_OP = re.compile(r"unresolved custom op: ([\w-]+)")
_PACKAGE = "ai_edge_litert" if find_spec("ai_edge_litert") else "tflite_runtime"

_litert = import_module(f"{_PACKAGE}.interpreter")
_BARE = {"experimental_op_resolver_type": _litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES}


class LiteRtEngine:
    def __init__(self, path: str, options: Options, shape: Sequence[int]) -> None:
        self._interpreter = (
            _open_with_delegate(path, options.threads, options.delegate, options.delegate_options or {})
            if options.delegate
            else _open(path, options.threads)
        )
        inputs = self._interpreter.get_input_details()
        details = next(each for each in inputs if len(each["shape"]) == 4)
        self._input = details["index"]
        self._constants = {
            each["index"]: constant_input(_tensor(each), shape, options)
            for each in inputs
            if each is not details
        }
        try:
            if list(details["shape"]) != list(shape):
                self._interpreter.resize_tensor_input(self._input, shape)
            self._interpreter.allocate_tensors()
        except (RuntimeError, ValueError) as error:
            raise ModelError(
                f"LiteRT cannot prepare it: {first_line(error)}. Check `size` and `delegate`."
            ) from error
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]

    @staticmethod
    def release() -> str:
        return f"{_PACKAGE.replace('_', '-')} {getattr(import_module(_PACKAGE), '__version__', 'unknown')}"

    @staticmethod
    def describe(path: str, options: Options) -> dict[str, Any]:
        interpreter, unresolved = _open(path, 1, **_BARE), None
        try:
            interpreter.allocate_tensors()
        except RuntimeError as error:
            # Any other failure may depend on the input's size, and is reported when a session starts.
            unresolved = _UNRESOLVED_OP.search(str(error))
        return {
            "inputs": [_tensor(each) for each in interpreter.get_input_details()],
            "outputs": [_tensor(each) for each in interpreter.get_output_details()],
            "accelerator_op": unresolved[1] if unresolved else None,
        }

    def run(self, tensor: Any) -> tuple[list[Any], int]:
        try:
            for index, value in {self._input: tensor, **self._constants}.items():
                self._interpreter.set_tensor(index, value)
            started = perf_counter_ns()
            self._interpreter.invoke()
            nanoseconds = perf_counter_ns() - started
            return [self._interpreter.get_tensor(index) for index in self._outputs], nanoseconds
        except (RuntimeError, ValueError) as error:
            raise ModelError(
                f"it failed on an input of shape {tensor.shape}: {first_line(error)}. Check `size`."
            ) from error


def _open(path: str, threads: int, **options: Any) -> Any:
    try:
        # Load from bytes: a mapped file that is overwritten during a run would crash the process.
        return _litert.Interpreter(model_content=Path(path).read_bytes(), num_threads=threads, **options)
    except (RuntimeError, ValueError) as error:
        delegated = "experimental_delegates" in options
        check = "it was compiled for this `delegate`" if delegated else "the file is a valid TFLite model"
        raise ModelError(f"LiteRT cannot load it: {first_line(error)}. Check that {check}.") from error


def _open_with_delegate(path: str, threads: int, library: str, options: dict[str, Any]) -> Any:
    try:
        # LiteRT's own wrapper prints a traceback from its destructor when the library is missing.
        found = str(find_library(library))
        ctypes.CDLL(found).tflite_plugin_create_delegate  # noqa: B018
        delegate = _litert.load_delegate(found, as_texts(options, true="true", false="false"))
    except (OSError, ValueError, AttributeError) as error:
        raise ModelError(
            f"the delegate cannot be loaded: {first_line(error)}. Point `delegate` at its library, "
            "and `runner` at the board that has it."
        ) from error
    interpreter = _open(path, threads, experimental_delegates=[delegate])
    # No public call tells whether a delegate took any part of the graph. XNNPACK takes the rest only later.
    if all(op["op_name"] != "DELEGATE" for op in interpreter._get_ops_details()):
        raise ModelError(
            f"the delegate {library} took none of its operators, so all would run on the CPU. "
            "Use a model compiled for that delegate, or remove `delegate`."
        )
    return interpreter


def _tensor(details: dict[str, Any]) -> dict[str, Any]:
    scale, zero_point = details["quantization"]
    return {
        "name": details["name"],
        "shape": details["shape_signature"].tolist(),
        "dtype": np.dtype(details["dtype"]).name,
        "scale": float(scale),
        "zero_point": int(zero_point),
    }

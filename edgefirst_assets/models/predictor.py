"""Run a model on fitted frames, from any number of threads."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from time import perf_counter_ns
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.errors import ModelCrashError, ModelError
from edgefirst_assets.imaging.geometry import Transform
from edgefirst_assets.imaging.tensors import to_tensor
from edgefirst_assets.models.declaration import TensorInfo
from edgefirst_assets.models.decoders.head import Head
from edgefirst_assets.models.decoders.registry import fit_decoders
from edgefirst_assets.models.prediction import FramePrediction, to_source
from edgefirst_assets.models.probing import tensor_settings
from edgefirst_assets.models.runtimes.loaded_model import LoadedModel
from edgefirst_assets.models.runtimes.registry import runtime_for
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.models.time_limit import TimeLimited
from edgefirst_assets.storage.hashing import hash_file

T = TypeVar("T")


class Predictor:
    """Each concurrent caller gets a single-threaded copy, so results never depend on the core count."""

    def __init__(self, spec: ModelSpec) -> None:
        if spec.error or not (spec.config.path and spec.settings and spec.decoding):
            raise ModelError(spec.error or spec.explain("there is no model to run. Set `path`."))
        self._spec, self._path, self._settings = spec, spec.config.path, spec.settings
        self._outputs = spec.decoding.outputs
        self._tensor = tensor_settings(spec.settings)
        self._decoder = fit_decoders(Head.of(self._outputs, spec.classes, spec.settings))[
            spec.decoding.decoder
        ]
        self.is_stuck = False  # a call did not return, so no further one is tried
        self.runtime = runtime_for(self._path).describe(spec.config)
        try:
            self._idle = [self._load_model()]
        except ModelError as error:
            raise ModelError(spec.explain(error)) from error

    def predict(
        self, rgb: NDArray[np.uint8], transform: Transform, frame: str = "a frame"
    ) -> FramePrediction:
        """`rgb` is the frame as `transform` fitted it, and `frame` its name for errors."""
        try:
            model, thread = self._take_model()
            prediction = self._limited(thread, lambda: self._predict(model, rgb, transform))
        except ModelError as error:
            raise ModelError(self._spec.explain(f"on {frame}, {error}")) from error
        self._idle.append((model, thread))
        return prediction

    def _predict(self, model: LoadedModel, rgb: NDArray[np.uint8], transform: Transform) -> FramePrediction:
        started = perf_counter_ns()
        tensor = to_tensor(rgb, self._tensor)
        prepared = perf_counter_ns()
        arrays = model.run(tensor)
        inferred = perf_counter_ns()
        arrays = [self._checked(array, info) for array, info in zip(arrays, self._outputs, strict=True)]
        # Overflow shows as an infinite box, which is refused.
        with np.errstate(over="ignore", invalid="ignore"):
            decoded = self._decoder.decode(arrays, self._settings.selection)
        prediction = to_source(decoded, self._settings.selection, transform)
        return replace(
            prediction, timing=(prepared - started, inferred - prepared, perf_counter_ns() - inferred)
        )

    def _limited(self, thread: TimeLimited, function: Callable[[], T]) -> T:
        with contextlib.suppress(TimeoutError):
            if not self.is_stuck:
                return thread.call(function)
        self.is_stuck = True
        raise ModelCrashError(
            f"it gave no answer within {self._spec.timeout_seconds:g} seconds. "
            "Export it again, or raise `timeout_seconds` if it is that slow."
        )

    def _take_model(self) -> tuple[LoadedModel, TimeLimited]:
        try:
            return self._idle.pop()
        except IndexError:
            return self._load_model()

    def _load_model(self) -> tuple[LoadedModel, TimeLimited]:
        thread, model_class = TimeLimited(self._spec.timeout_seconds), runtime_for(self._path).load()
        try:
            model = self._limited(
                thread, lambda: model_class(self._path, self._spec.config, self._settings.input)
            )
            # Otherwise a new model's results would be stored under the old one's key.
            if all(hash_file(path) == content for path, content in self._spec.files.items()):
                return model, thread
        except OSError as error:
            raise ModelError(f"it became unreadable: {error.strerror}. Restore it and run again.") from error
        raise ModelError("the file changed during the run. Run again.")

    def _checked(self, array: NDArray[Any], expected: TensorInfo) -> NDArray[Any]:
        # A graph that selects its own detections may give another number of them on each frame.
        free = int(self._decoder.detects and not self._decoder.needs_nms) + 1
        if array.shape[:1] + array.shape[free:] != expected.shape[:1] + expected.shape[free:]:
            raise ModelError(
                f"its output `{expected.name}` has the shape {array.shape}, not {expected.shape_text}. "
                "Export it with fixed output shapes."
            )
        if array.dtype.kind != "f":
            return array
        array = array.astype(np.float32, copy=False)
        if np.isnan(array.max(initial=0)):
            raise ModelError(f"its output `{expected.name}` holds NaN. Check `normalize`, and the export.")
        return array

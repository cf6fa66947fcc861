"""Run a model on frames that are resized to its input, from any number of threads."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from time import perf_counter_ns
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.concurrency.time_limit import TimeLimited
from edgefirst_assets.errors import BoardError, ModelCrashError, ModelError
from edgefirst_assets.imaging.geometry import Fitted, Transform, fit_image
from edgefirst_assets.imaging.tensors import to_tensor
from edgefirst_assets.models.boards.board import Board
from edgefirst_assets.models.boards.connection import DeviceConnection
from edgefirst_assets.models.decoders.head import Head
from edgefirst_assets.models.decoders.registry import fit_decoders
from edgefirst_assets.models.merging import MERGES
from edgefirst_assets.models.model_info import TensorInfo
from edgefirst_assets.models.prediction import FramePrediction, to_source
from edgefirst_assets.models.probing import tensor_settings
from edgefirst_assets.models.runtimes.loaded_model import LoadedModel
from edgefirst_assets.models.runtimes.runtime import runtime_for
from edgefirst_assets.models.settings import Tiling
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.models.tiling import tile_recipes
from edgefirst_assets.storage.hashing import hash_file

T = TypeVar("T")

# Takes an input tensor, and returns the outputs and the inference time in nanoseconds.
Infer = Callable[[NDArray[Any]], tuple[list[NDArray[Any]], int]]


class LocalBackend:
    """Runs a model on this machine.

    Each concurrent caller gets a single-threaded copy, so predictions never depend on the core count.
    """

    def __init__(self, spec: ModelSpec, path: Path, image: TensorInfo) -> None:
        self._spec, self._path, self._image = spec, path, image
        self.is_stuck = False  # a call timed out, so no more are tried
        self._idle = [self._load_model()]

    def use(self, work: Callable[[Infer], T]) -> T:
        model, thread = self._take_model()

        def infer(tensor: NDArray[Any]) -> tuple[list[NDArray[Any]], int]:
            thread.restart_clock()
            started = perf_counter_ns()
            return model.run(tensor), perf_counter_ns() - started

        result = self._limited(thread, lambda: work(infer))
        self._idle.append((model, thread))
        return result

    def release(self) -> None:
        """Do nothing: the copies stay loaded for the next session."""

    close = release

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
        with _readable():
            model = self._limited(thread, lambda: model_class(self._path, self._spec.config, self._image))
            _check_unchanged(self._spec)
        return model, thread


class RemoteBackend:
    """Runs a model on a board, one frame at a time. Local threads preprocess and decode in parallel."""

    is_stuck = False  # a link that hangs is killed

    def __init__(self, spec: ModelSpec, board: Board) -> None:
        self._spec, self._connection, self._is_checked = spec, DeviceConnection(board), False

    def use(self, work: Callable[[Infer], T]) -> T:
        with _readable():
            result = work(self._connection.infer)
            if not self._is_checked:
                _check_unchanged(self._spec)
                self._is_checked = True
        return result

    def release(self) -> None:
        self._connection.release()
        self._is_checked = False

    def close(self) -> None:
        self._connection.close()
        self._is_checked = False


def _check_unchanged(spec: ModelSpec) -> None:
    """Raise if the model's files changed.

    Call this after loading, or a replaced model's predictions would be stored under the old one's key.
    """
    if any(hash_file(path) != content for path, content in spec.files.items()):
        raise ModelError("the file changed during the run. Run again.")


@contextlib.contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(f"it became unreadable: {error.strerror}. Restore it and run again.") from error


class Predictor:
    def __init__(self, spec: ModelSpec) -> None:
        if spec.error or not (spec.config.path and spec.settings and spec.decoding):
            raise ModelError(spec.error or spec.explain("there is no model to run. Set `path`."))
        self._spec, self._settings = spec, spec.settings
        self._outputs = spec.decoding.outputs
        self._tensor = tensor_settings(spec.settings)
        self._decoder = fit_decoders(Head.of(self._outputs, spec.classes, spec.settings))[
            spec.decoding.decoder
        ]
        self.runtime: str = spec.audit["runtime"]
        try:
            self._backend = (
                RemoteBackend(spec, spec.board)
                if spec.board
                else LocalBackend(spec, spec.config.path, spec.settings.input)
            )
        except ModelError as error:
            raise ModelError(spec.explain(error)) from error

    @property
    def is_stuck(self) -> bool:
        """Whether a call timed out, so that no more are tried."""
        return self._backend.is_stuck

    def predict(self, rgb: NDArray[np.uint8], transform: Transform) -> FramePrediction:
        """Return the predictions on one frame, in source pixels.

        `rgb` is height x width x 3, as `transform` fitted it to the model's `frame_recipe`.
        """
        return self.predict_batch([(rgb, transform)], ["a frame"])[0]

    def predict_batch(self, frames: Iterable[Fitted], names: Sequence[str]) -> list[FramePrediction]:
        """Predict frames one after another on one copy of the model. `names` are for errors."""
        predictions: list[FramePrediction] = []

        def work(infer: Infer) -> None:
            for rgb, transform in frames:
                if tiling := self._settings.tiling:
                    predictions.append(self._predict_tiles(infer, rgb, tiling))
                else:
                    predictions.append(self._predict(infer, rgb, transform))

        try:
            self._backend.use(work)
        except BoardError as error:  # without the frame, so that all sessions share one message
            raise BoardError(self._spec.explain(error)) from error
        except ModelError as error:
            name = names[min(len(predictions), len(names) - 1)]
            raise ModelError(self._spec.explain(f"on {name}, {error}")) from error
        return predictions

    def release(self) -> None:
        """Unlock the board for other runs. Call this with no frame in flight; the next one locks it again."""
        self._backend.release()

    def close(self) -> None:
        """End the board's runner."""
        self._backend.close()

    def _predict_tiles(self, infer: Infer, rgb: NDArray[np.uint8], tiling: Tiling) -> FramePrediction:
        """Predict each tile of a full-size frame, and merge them. The timing is that of the whole frame."""
        parts, views, timing = [], [], np.zeros(3, np.int64)
        for recipe in tile_recipes(self._settings.recipe, tiling, (rgb.shape[1], rgb.shape[0])):
            started = perf_counter_ns()
            tile, view = fit_image(rgb, recipe)
            timing[0] += perf_counter_ns() - started
            parts.append(self._predict(infer, tile, view))
            views.append(view)
            timing += parts[-1].timing
        started = perf_counter_ns()
        merged = MERGES[tiling.merge](parts, views, self._settings.selection)
        preparing, inferring, decoding = timing.tolist()
        return replace(merged, timing=(preparing, inferring, decoding + perf_counter_ns() - started))

    def _predict(self, infer: Infer, rgb: NDArray[np.uint8], transform: Transform) -> FramePrediction:
        started = perf_counter_ns()
        tensor = to_tensor(rgb, self._tensor)
        preparing = perf_counter_ns() - started
        arrays, inferring = infer(tensor)
        inferred = perf_counter_ns()
        if len(arrays) != len(self._outputs):
            raise ModelError(f"it gave {len(arrays)} outputs, not {len(self._outputs)}. Export it again.")
        arrays = [self._checked(array, info) for array, info in zip(arrays, self._outputs, strict=True)]
        # Overflow shows as an infinite box, which is refused.
        with np.errstate(over="ignore", invalid="ignore"):
            decoded = self._decoder.decode(arrays, self._settings.selection)
        prediction = to_source(decoded, self._settings.selection, transform)
        return replace(prediction, timing=(preparing, inferring, perf_counter_ns() - inferred))

    def _checked(self, array: NDArray[Any], expected: TensorInfo) -> NDArray[Any]:
        # A graph that selects its own detections may give another number of them on each frame.
        selects = self._decoder.detects and not self._decoder.needs_nms
        differences = sum(one != other for one, other in zip(array.shape, expected.shape, strict=False))
        if array.ndim != len(expected.shape) or differences > selects:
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


def predict_all(spec: ModelSpec, frames: Iterable[Fitted]) -> list[FramePrediction]:
    """Predict a few height x width x 3 RGB frames, fitted to the input, on every core."""
    with closing(Predictor(spec)) as predictor:
        return list(parallel_map(lambda frame: predictor.predict(*frame), frames))

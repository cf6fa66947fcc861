"""Where a predictor's model runs: in this process, or on its board."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter_ns
from typing import Any, TypeVar

from numpy.typing import NDArray

from edgefirst_assets.errors import ModelCrashError, ModelError
from edgefirst_assets.models.boards.board import Board
from edgefirst_assets.models.boards.visit import Visit
from edgefirst_assets.models.declaration import TensorInfo
from edgefirst_assets.models.runtimes.loaded_model import LoadedModel
from edgefirst_assets.models.runtimes.registry import runtime_for
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.models.time_limit import TimeLimited
from edgefirst_assets.storage.hashing import hash_file

T = TypeVar("T")

# From an input tensor to the outputs, and the nanoseconds that they took.
Infer = Callable[[NDArray[Any]], tuple[list[NDArray[Any]], int]]


class Here:
    """Each concurrent caller gets a single-threaded copy, so results never depend on the core count."""

    def __init__(self, spec: ModelSpec, path: Path, image: TensorInfo) -> None:
        self._spec, self._path, self._image = spec, path, image
        self.is_stuck = False  # a call did not return, so no further one is tried
        self._idle = [self._load_model()]

    def use(self, work: Callable[[Infer], T]) -> T:
        model, thread = self._take_model()

        def infer(tensor: NDArray[Any]) -> tuple[list[NDArray[Any]], int]:
            started = perf_counter_ns()
            return model.run(tensor), perf_counter_ns() - started

        result = self._limited(thread, lambda: work(infer))
        self._idle.append((model, thread))
        return result

    def release(self) -> None:
        """The copies stay loaded, for the next session."""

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


class OnBoard:
    """Frames are prepared and decoded here, on any number of threads, while the board takes one at a time."""

    is_stuck = False  # a link that hangs is ended

    def __init__(self, spec: ModelSpec, board: Board) -> None:
        self._spec, self._visit, self._is_checked = spec, Visit(board), False

    def use(self, work: Callable[[Infer], T]) -> T:
        with _readable():
            result = work(self._visit.infer)
            if not self._is_checked:
                _check_unchanged(self._spec)
                self._is_checked = True
        return result

    def release(self) -> None:
        self._visit.close()
        self._is_checked = False


def _check_unchanged(spec: ModelSpec) -> None:
    """Call after loading, or a replaced model's results would be stored under the old one's key."""
    if any(hash_file(path) != content for path, content in spec.files.items()):
        raise ModelError("the file changed during the run. Run again.")


@contextlib.contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(f"it became unreadable: {error.strerror}. Restore it and run again.") from error

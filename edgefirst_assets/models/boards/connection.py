"""Connect to a board, copy a model to it, and reconnect when the link drops."""

import pkgutil
import threading
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.errors import BoardChangedError, BoardError, ModelError, require_posix
from edgefirst_assets.models.boards.board import Board, BoardIdentity
from edgefirst_assets.models.boards.link import Link, LinkLostError
from edgefirst_assets.models.model_info import Graph
from edgefirst_assets.models.runtimes.loaded_model import ModelFile
from edgefirst_assets.models.runtimes.portable.engine import Options, first_line
from edgefirst_assets.models.runtimes.runtime import runtime_for
from edgefirst_assets.storage.hashing import hash_value, sha256_of

T = TypeVar("T")

_PAUSES = (0.25, 1, 3, 6)  # seconds before each retry
_CHUNK_BYTES = 1 << 20

# Boards that this process could not reach. Later sessions fail on them without waiting for retries.
_unreachable: set[str] = set()


class DeviceConnection:
    """A thread-safe connection that sends one request at a time.

    The board is locked against other runs from the model's first use until `release` or `close`.
    """

    def __init__(self, board: Board, *, is_patient: bool = True) -> None:
        """If `is_patient` is false, fail at once on a board that is off instead of waiting for it."""
        require_posix("A `runner`")
        runtime = runtime_for(board.path)
        if not (runtime.engine_class and runtime.file_class):
            raise ModelError(f"{runtime.package} cannot be used through a `runner`. Remove it.")
        self._board, self._engine_class, self._file_class = board, runtime.engine_class, runtime.file_class
        self._is_patient = is_patient and board.name not in _unreachable
        self._lock = threading.Lock()
        self._link: Link | None = None
        self._machine = board.machine
        self._is_held = self._has_files = self._is_loaded = False
        self._failure: Exception | None = None

    def machine(self) -> BoardIdentity:
        self._with_link(lambda link: None)
        assert self._machine is not None
        return self._machine

    def describe(self) -> tuple[Graph, dict[str, bytes]]:
        def described(link: Link) -> tuple[Graph, dict[str, bytes]]:
            return self._file.declared(link.ask("describe", name=self._ensure_copied(link))[0])

        return self._with_link(described)

    def infer(self, tensor: NDArray[Any]) -> tuple[list[NDArray[Any]], int]:
        """Return the model's outputs and the inference time on the board in nanoseconds."""

        def inferred(link: Link) -> tuple[list[NDArray[Any]], int]:
            name, is_cold = self._ensure_copied(link), not self._is_loaded
            seconds = self._board.loading_seconds if is_cold else None
            if is_cold:
                link.ask("load", seconds=seconds, name=name, shape=tensor.shape)
            reply, outputs = link.ask("run", tensor, seconds=seconds)
            self._is_loaded = True
            return outputs, int(reply["nanoseconds"])

        return self._with_link(inferred)

    def release(self) -> None:
        """Unlock the board for others, and keep the model loaded there."""
        with self._lock:
            self._failure = None
            if self._link is not None and self._is_held:
                try:
                    self._link.ask("release")
                    self._is_held = False
                except (LinkLostError, ModelError):
                    self._disconnect()

    def close(self) -> None:
        with self._lock:
            self._disconnect()
            self._failure = None

    def _with_link(self, work: Callable[[Link], T]) -> T:
        with self._lock:
            if self._failure is None:
                try:
                    return self._retried(work)
                except (KeyError, TypeError, ValueError, AttributeError) as error:
                    self._failure = BoardError(
                        f"the board sent a malformed reply ({first_line(error)}). Check `runner`."
                    )
                except (ModelError, BoardChangedError) as error:
                    self._failure = error
                self._disconnect()
            raise self._failure  # frames that were waiting for the lock get the same error

    def _retried(self, work: Callable[[Link], T]) -> T:
        pauses, started = list(_PAUSES), time.monotonic()
        while True:
            try:
                return work(self._link or self._connect())
            except LinkLostError as error:
                self._disconnect()
                if not pauses or not (self._is_patient or time.monotonic() - started < _PAUSES[0]):
                    _unreachable.add(self._board.name)
                    self._is_patient = False
                    raise BoardError(self._failure_message(error, len(_PAUSES) - len(pauses) + 1)) from error
            time.sleep(pauses.pop(0))

    def _connect(self) -> Link:
        config = self._board.config
        self._link = link = Link(config.runner or (), self._engine_class, self._board.seconds)
        self._is_patient = True
        _unreachable.discard(self._board.name)
        found = BoardIdentity.model_validate(link.ask("identify", options=Options.of(config))[0])
        self._board.remember(found)
        if self._machine not in (None, found):
            raise BoardChangedError(
                f"The board that runs {self._board.path.name} has changed, and is now {found.cpu} with "
                f"{found.release}. Run again to redo every session on it."
            )
        self._machine = found
        return link

    def _disconnect(self) -> None:
        if self._link is not None:
            self._link.close()
        self._link = None
        self._is_held = self._has_files = self._is_loaded = False

    def _ensure_copied(self, link: Link) -> str:
        """Lock the board, copy any files that it lacks, and return the model's name there."""
        files = self._files
        if not self._is_held:
            link.ask("hold")
            self._is_held = True
        if not self._has_files:
            reply, _ = link.ask("lacks", files={name: digest for name, (_, digest) in files.items()})
            for name in files.keys() & reply["names"]:
                with files[name][0].open("rb") as file:
                    for number, chunk in enumerate(iter(lambda: file.read(_CHUNK_BYTES), b"")):
                        link.ask("store", np.frombuffer(chunk, np.uint8), name=name, is_first=not number)
            self._has_files = True
        return next(iter(files))

    @cached_property
    def _file(self) -> ModelFile:
        file: ModelFile = pkgutil.resolve_name(self._file_class)(self._board.path)
        return file

    @cached_property
    def _files(self) -> dict[str, tuple[Path, str]]:
        """The local path and SHA-256 of each file, by its name on the board. The model comes first."""
        model = self._board.path
        paths = {f".model{model.suffix.lower()}": model}
        paths |= {name: model.parent / name for name in _inside_their_folder(self._file.companions())}
        digests = {name: sha256_of(path) for name, path in paths.items()}
        return {f"{hash_value(digests)}/{name}": (path, digests[name]) for name, path in paths.items()}

    def _failure_message(self, error: LinkLostError, tries: int) -> str:
        """Return the error message. It omits the runner's arguments, which may contain a password."""
        return (
            f"its runner {error}{f', in each of {tries} tries' if tries > 1 else ''}. Check that "
            "the board is on, and that `runner` starts Python 3.8 or later there, with NumPy and the "
            "model's runtime, and asks for no password. If the model is that slow, raise `timeout_seconds` "
            "or `load_timeout_seconds`. Stored predictions are intact, and the next run resumes from them."
        )


def _inside_their_folder(names: Sequence[str]) -> Sequence[str]:
    for name in names:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise ModelError(f"its weights are in {name}, outside its folder. Export them beside the model.")
    return names

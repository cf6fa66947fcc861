"""The program on the board. It answers requests on its standard input until that ends."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import IO, Any

from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.runtimes.portable.engine import Engine, Options, cpu_name, find_library
from edgefirst_assets.models.runtimes.portable.wire import GREETING, receive, send

_WARM_UP_RUNS = 3
_IDLE_SECONDS = 3600  # between sessions, while others may have the board
_POLL_SECONDS = 0.2
_CHUNK_BYTES = 1 << 20


def serve(engine: type[Engine], patience: int) -> None:
    """Answer requests.

    Exit after `patience` seconds without progress, so that a lost link or a hang frees the board.
    """
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # delegates print to standard output, which would corrupt the replies
    replies.write(b"\n" + GREETING)
    replies.flush()
    server = _Server(engine, replies, patience)
    with contextlib.suppress(EOFError):
        while True:
            signal.alarm(_IDLE_SECONDS if server.is_released else patience)
            fields, arrays = receive(sys.stdin.buffer)
            server.patience = fields.pop("patience", patience)
            signal.alarm(server.patience)
            try:
                getattr(server, fields.pop("request"))(*arrays, **fields)
            except ModelError as error:
                send(replies, {"error": f"on the board, {error}"})
            except OSError as error:
                remedy = (
                    "Free some space there, or set XDG_CACHE_HOME and TMPDIR to folders that it may write"
                )
                send(replies, {"error": f"on the board, a file cannot be used ({error}). {remedy}."})


class _Server:
    """Each public method handles the request of that name, and sends its reply."""

    def __init__(self, engine: type[Engine], replies: IO[bytes], patience: int) -> None:
        self._engine, self._replies, self.patience = engine, replies, patience
        self._options, self._is_warm = Options(), False
        self.is_released = False
        self._models = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "edgefirst-assets")

    def identify(self, options: list[Any]) -> None:
        self._options = Options(*options)
        delegate = self._options.delegate and find_library(self._options.delegate)
        digest = _sha256(delegate) if delegate and delegate.is_file() else None
        send(self._replies, {"release": self._engine.release(), "cpu": cpu_name(), "delegate_sha256": digest})

    def hold(self) -> None:
        """Wait until no other run has the board. The system frees the lock when this process ends."""
        path = Path(tempfile.gettempdir(), "edgefirst-assets.lock")
        # Linux refuses O_CREAT on another user's file in /tmp.
        self._lock = os.open(path, os.O_RDONLY | (0 if path.exists() else os.O_CREAT), 0o644)
        self.is_released = False
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return send(self._replies, {})
            self._heartbeat()
            time.sleep(_POLL_SECONDS)

    def release(self) -> None:
        os.close(self._lock)
        self.is_released = True
        send(self._replies, {})

    def lacks(self, files: dict[str, str]) -> None:
        """Reply with the files that are missing or have another hash, so that a damaged copy is replaced."""
        paths = {name: self._models / name for name in files}
        names = [name for name, path in paths.items() if not path.is_file() or _sha256(path) != files[name]]
        send(self._replies, {"names": names})

    def store(self, chunk: Any, name: str, is_first: bool) -> None:
        path = self._models / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb" if is_first else "ab") as file:
            file.write(chunk.tobytes())
        send(self._replies, {})

    def describe(self, name: str) -> None:
        send(self._replies, self._engine.describe(str(self._models / name), self._options))

    def load(self, name: str, shape: list[int]) -> None:
        self._model = self._engine(str(self._models / name), self._options, shape)
        send(self._replies, {})

    def run(self, tensor: Any) -> None:
        for _ in range(0 if self._is_warm else _WARM_UP_RUNS):
            self._model.run(tensor)
            self._heartbeat()
        self._is_warm = True
        outputs, nanoseconds = self._model.run(tensor)
        send(self._replies, {"nanoseconds": nanoseconds}, outputs)

    def _heartbeat(self) -> None:
        signal.alarm(self.patience)
        send(self._replies, {"busy": True})


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for chunk in iter(lambda: file.read(_CHUNK_BYTES), b""):
            digest.update(chunk)
    return digest.hexdigest()

"""One connection to a board: the runner's process, and our program at its other end."""

import contextlib
import math
import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.runtimes.portable.wire import GREETING, receive, send

_STARTING_SECONDS = 30
_ENDING_SECONDS = 2
_QUOTED_BYTES, _READ_BYTES = 300, 1 << 16

_PORTABLE = "edgefirst_assets.models.runtimes.portable"
_BEFORE_THE_ENGINE = (
    "edgefirst_assets.errors",
    f"{_PORTABLE}.engine",
    f"{_PORTABLE}.wire",
    f"{_PORTABLE}.server",
)
# Python's prompt would go on after an error, and take our requests for code.
_PROGRAM = """\
import sys
sys.path[:] = filter(None, sys.path)  # or a file in the working directory could shadow a module
import os, traceback, types
try:
    if sys.version_info < (3, 8):
        raise RuntimeError("this is Python " + sys.version.split()[0])
    for name, source in {sources!a}:
        sys.modules[name] = types.ModuleType(name)
        exec(compile(source, name, "exec"), vars(sys.modules[name]))
    sys.modules[{server!a}].serve(getattr(sys.modules[{module!a}], {engine!a}), {patience:d})
except BaseException:
    traceback.print_exc()
    sys.stderr.flush()
    os._exit(1)
os._exit(0)
"""

# `-c` would need quoting for ssh and none for docker, and `-` would read the requests too.
PYTHON_FLAGS = ("-q", "-i")


class LinkLostError(Exception):
    """The runner ended, hung or answered nonsense. The message completes "its runner ..."."""


class Link:
    """For one thread at a time. After a LinkLostError it is closed."""

    def __init__(self, command: Sequence[str], engine_class: str, seconds: float) -> None:
        self._command, self._seconds, self._is_overdue = command, seconds, False
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            # In a session of its own, it cannot wait for a password, and can be ended with its children.
            self._process = subprocess.Popen(
                [*command, *PYTHON_FLAGS],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._complaints,
                start_new_session=True,
            )
        except OSError as error:
            self._complaints.close()
            raise ModelError(
                f"the first word of its runner cannot be started: {error.strerror}. Correct `runner`, "
                'which lists each word by itself, like ["ssh", "pi@board", "python3"].'
            ) from None
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        with self._watched(_STARTING_SECONDS):
            self._requests.write(program_line(engine_class, math.ceil(seconds) + 1))
            self._requests.flush()
            while (line := self._replies.readline(_QUOTED_BYTES)) != GREETING:  # a login may print first
                if not line:
                    raise EOFError

    def ask(self, request: str, *arrays: Any, **fields: object) -> tuple[dict[str, Any], list[Any]]:
        with self._watched(self._seconds):
            send(self._requests, {"request": request, **fields}, arrays)
            reply, outputs = receive(self._replies)
        while reply.get("busy"):
            with self._watched(self._seconds):
                reply, outputs = receive(self._replies)
        if "error" in reply:
            raise ModelError(_plain(str(reply["error"])))
        return reply, outputs

    def close(self) -> str:
        """Returns the last line that the runner or the board printed."""
        ending = threading.Timer(_ENDING_SECONDS, self._kill)
        ending.start()
        for stream in (self._requests, self._replies):
            with contextlib.suppress(OSError):
                stream.close()
        self._process.wait()
        ending.cancel()
        if self._complaints.closed:
            return ""
        with self._complaints as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _READ_BYTES))
            lines = file.read().decode(errors="replace").replace(">>> ", "").strip().splitlines()
        return (
            _plain(without_arguments(lines[-1], self._command))[-_QUOTED_BYTES:].rstrip(". ") if lines else ""
        )

    @contextlib.contextmanager
    def _watched(self, seconds: float) -> Iterator[None]:
        """A dead network closes no pipe, so the runner is ended, which does."""
        watchdog = threading.Timer(seconds, self._give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            yield
        except (EOFError, OSError, ValueError) as error:
            watchdog.cancel()
            said = self.close()
            how = f"ended with exit code {self._process.returncode}"
            how = "gave an answer that is not our program's" if isinstance(error, ValueError) else how
            how = f"gave no answer within {seconds:g} seconds" if self._is_overdue else how
            raise LinkLostError(f"{how} ({said})" if said else how) from error
        except BaseException:
            self.close()
            raise
        finally:
            watchdog.cancel()

    def _give_up(self) -> None:
        self._is_overdue = True
        self._kill()

    def _kill(self) -> None:
        with contextlib.suppress(OSError):
            if self._process.returncode is None:  # or its number may be another's by now
                os.killpg(self._process.pid, signal.SIGKILL)


def without_arguments(text: str, command: Sequence[str]) -> str:
    """Replace each argument that `text` repeats, and each part of one, by its place in the runner."""
    places = {
        part: place
        for place, word in enumerate(command[1:], 2)
        for part in (
            word,
            word.partition("=")[2],
            word[2:] * word.startswith("-"),
            *re.split(r"[\s=:@'\";]+", word),
        )
        if any(map(str.isalnum, part))
    }
    pattern = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
    return (
        re.sub(rf"(?<!\w)({pattern})(?!\w)", lambda found: f"<word {places[found[0]]}>", text)
        if places
        else text
    )


def _plain(text: str) -> str:
    """Without control characters, since a board's text is printed on the terminal."""
    return "".join(each if each.isprintable() else " " for each in text)


def program_line(engine_class: str, patience: int) -> bytes:
    """As one line for Python's prompt."""
    module, _, engine = engine_class.partition(":")
    sources = [(name, _source_of(name)) for name in (*_BEFORE_THE_ENGINE, module)]
    program = _PROGRAM.format(
        sources=sources, server=f"{_PORTABLE}.server", module=module, engine=engine, patience=patience
    )
    return f"exec({program!a})\n".encode()


def _source_of(module: str) -> str:
    """Without importing it, since this machine may lack the engine's library."""
    spec = find_spec(module)
    assert spec and spec.origin
    return Path(spec.origin).read_text(encoding="utf-8")

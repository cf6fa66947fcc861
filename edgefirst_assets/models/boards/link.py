"""One connection to a board: the runner subprocess, and the server program that it starts on the board."""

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
# The program always exits. Otherwise Python's prompt would continue after an error and run requests as code.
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
    """The runner exited, hung or sent an invalid reply. The message completes "its runner ..."."""


class Link:
    """A request-reply channel for one thread at a time. It is closed after a LinkLostError."""

    def __init__(self, command: Sequence[str], engine_class: str, seconds: float) -> None:
        self._command, self._seconds, self._is_overdue = command, seconds, False
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            # In its own process session it cannot prompt for a password, and is killed with its children.
            self._process = subprocess.Popen(
                [*command, *PYTHON_FLAGS],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
                start_new_session=True,
            )
        except OSError as error:
            self._stderr.close()
            raise ModelError(
                f"the command of its runner cannot be started: {error.strerror}. Correct `runner`, "
                'which lists each argument separately, like ["ssh", "pi@board", "python3"].'
            ) from None
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        with self._watchdog(_STARTING_SECONDS):
            self._requests.write(program_line(engine_class, math.ceil(seconds) + 1))
            self._requests.flush()
            while (line := self._replies.readline(_QUOTED_BYTES)) != GREETING:  # a login may print first
                if not line:
                    raise EOFError

    def ask(
        self, request: str, *arrays: Any, seconds: float | None = None, **fields: object
    ) -> tuple[dict[str, Any], list[Any]]:
        """Send a request, and return the reply. `seconds` replaces the usual time limit."""
        fields |= {"patience": math.ceil(seconds) + 1} if seconds else {}
        seconds = seconds or self._seconds
        with self._watchdog(seconds):
            send(self._requests, {"request": request, **fields}, arrays)
            reply, outputs = receive(self._replies)
        while reply.get("busy"):
            with self._watchdog(seconds):
                reply, outputs = receive(self._replies)
        if "error" in reply:
            raise ModelError(printable(str(reply["error"])))
        return reply, outputs

    def close(self) -> str:
        """Stop the runner, and return the last line of its standard error."""
        ending = threading.Timer(_ENDING_SECONDS, self._kill)
        ending.start()
        for stream in (self._requests, self._replies):
            with contextlib.suppress(OSError):
                stream.close()
        self._process.wait()
        ending.cancel()
        if self._stderr.closed:
            return ""
        with self._stderr as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _READ_BYTES))
            lines = file.read().decode(errors="replace").replace(">>> ", "").strip().splitlines()
        return (
            printable(without_arguments(lines[-1], self._command))[-_QUOTED_BYTES:].rstrip(". ")
            if lines
            else ""
        )

    @contextlib.contextmanager
    def _watchdog(self, seconds: float) -> Iterator[None]:
        """Kill the runner after `seconds`. A dead network closes no pipe, so reads would block forever."""
        watchdog = threading.Timer(seconds, self._give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            yield
        except (EOFError, OSError, ValueError) as error:
            watchdog.cancel()
            said = self.close()
            how = f"ended with exit code {self._process.returncode}"
            how = "sent an invalid reply" if isinstance(error, ValueError) else how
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
            if self._process.returncode is None:  # otherwise its pid may have been reused
                os.killpg(self._process.pid, signal.SIGKILL)


def without_arguments(text: str, command: Sequence[str]) -> str:
    """Replace each runner argument in `text`, or part of one, with its position in the command."""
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


def printable(text: str) -> str:
    """Replace control characters with spaces, since a board's text is printed on the terminal."""
    return "".join(each if each.isprintable() else " " for each in text)


def program_line(engine_class: str, patience: int) -> bytes:
    """Return the server program as one line for Python's interactive prompt."""
    module, _, engine = engine_class.partition(":")
    sources = [(name, _source_of(name)) for name in (*_BEFORE_THE_ENGINE, module)]
    program = _PROGRAM.format(
        sources=sources, server=f"{_PORTABLE}.server", module=module, engine=engine, patience=patience
    )
    return f"exec({program!a})\n".encode()


def _source_of(module: str) -> str:
    """Return a module's source without importing it, since this machine may lack the engine's library."""
    spec = find_spec(module)
    assert spec and spec.origin
    return Path(spec.origin).read_text(encoding="utf-8")

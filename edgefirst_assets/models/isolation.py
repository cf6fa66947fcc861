"""Call a function in another process, so that a model that crashes or hangs its runtime ends only that one.

multiprocessing would import the user's script again, and cannot start a process from a Celery worker.
"""

import atexit
import contextlib
import os
import pickle
import pkgutil
import queue
import signal
import subprocess
import sys
import threading
import traceback
from pathlib import Path
from typing import IO, Any

from edgefirst_assets.errors import EdgeFirstError, ModelCrashError, ModelError

_STARTING_SECONDS = 10  # for the imports, which are not the model's time
_IDLE_SECONDS = 10  # long enough to serve a project's models in turn
_CALL = "from edgefirst_assets.models.isolation import serve; serve()"

_lock = threading.Lock()
_helpers: dict[int, "_Helper"] = {}  # by the id of the process that started it, since a fork inherits this


class _Helper:
    def __init__(self) -> None:
        # -P keeps files in the user's working directory from shadowing a module.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _CALL], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.replies: queue.Queue[Any] = queue.Queue()
        self.retirement: threading.Timer | None = None
        threading.Thread(target=_forward, args=[self.process.stdout, self.replies], daemon=True).start()


def call_isolated(function: str, *arguments: object, seconds: float) -> Any:
    """The result of `function`, written as module:name. Raises what it raises, or ModelCrashError."""
    with _lock:
        helper = _helpers.get(os.getpid())
        if helper is None or helper.process.poll() is not None:
            _stop()
            helper = _helpers[os.getpid()] = _Helper()
        if helper.retirement:
            helper.retirement.cancel()
        try:
            result, error = _ask(helper, (Path.cwd(), function, arguments), seconds)
        except BaseException:
            _stop()
            raise
        helper.retirement = threading.Timer(_IDLE_SECONDS, _retire)
        helper.retirement.daemon = True
        helper.retirement.start()
    if error is not None:
        raise error
    return result


def _ask(helper: _Helper, request: object, seconds: float) -> Any:
    assert helper.process.stdin is not None
    with contextlib.suppress(BrokenPipeError):  # its death shows as the end of its replies
        helper.process.stdin.write(pickle.dumps(request))
        helper.process.stdin.flush()
    try:
        reply = helper.replies.get(timeout=seconds + _STARTING_SECONDS)
    except queue.Empty:
        raise ModelCrashError(
            f"it was not loaded and tried on a blank frame within {seconds:g} seconds. "
            "Export it again, or raise `timeout_seconds`."
        ) from None
    if reply is None:
        raise ModelCrashError(
            f"its runtime crashed while loading it ({describe_exit(helper.process.wait())}). "
            "The file is probably damaged: export or copy it again."
        )
    return reply


def describe_exit(code: int) -> str:
    return f"exit code {code}" if code >= 0 else str(signal.strsignal(-code)).lower()


def _retire() -> None:
    with _lock:
        _stop()


@atexit.register
def _stop() -> None:
    if helper := _helpers.pop(os.getpid(), None):
        assert helper.process.stdin is not None
        helper.process.kill()
        helper.process.wait()
        with contextlib.suppress(BrokenPipeError):
            helper.process.stdin.close()


def _forward(stream: IO[bytes], messages: "queue.Queue[Any]") -> None:
    with stream, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            messages.put(pickle.load(stream))
    messages.put(None)


def serve() -> None:
    """The helper's side. It ends when its input closes, even inside a model that hangs."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the caller acts on it
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must not pass for a reply

    def answer(folder: Path, function: str, arguments: tuple[object, ...]) -> None:
        reply: tuple[object, Exception | None]
        try:
            os.chdir(folder)
            reply = pkgutil.resolve_name(function)(*arguments), None
        except OSError as error:
            reply = None, error
        except EdgeFirstError as error:
            reply = None, ModelError(str(error))
        except Exception as error:
            cause = traceback.format_exception_only(error)[-1].strip()
            reply = None, ModelError(f"it cannot be loaded ({cause}). Export or copy it again.")
        replies.write(pickle.dumps(reply))
        replies.flush()

    with contextlib.suppress(EOFError):
        while True:
            threading.Thread(target=answer, args=pickle.load(sys.stdin.buffer), daemon=True).start()
    os._exit(0)

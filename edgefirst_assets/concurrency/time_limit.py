"""Give up on a call into a runtime that does not return."""

import contextlib
import queue
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

# Set once a call has timed out. Native code cannot be interrupted, so it runs until the process ends.
has_stuck_thread = threading.Event()


class TimeLimited:
    """Runs one caller's calls on a daemon thread, each with a time limit."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._calls: queue.SimpleQueue[Callable[[], Any] | None] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
        threading.Thread(target=_serve, args=[self._calls, self._replies], daemon=True).start()
        weakref.finalize(self, self._calls.put, None)

    def restart_clock(self) -> None:
        """Give the running call the whole time limit again, as it starts on another piece of its work."""
        self._deadline = time.monotonic() + self._seconds

    def call(self, function: Callable[[], T]) -> T:
        """Return `function()`, or raise TimeoutError. After a timeout, this object cannot be used again."""
        self.restart_clock()
        self._calls.put(function)
        while (seconds_left := self._deadline - time.monotonic()) > 0:
            with contextlib.suppress(queue.Empty):
                result, error = self._replies.get(timeout=seconds_left)
                break
        else:
            has_stuck_thread.set()
            raise TimeoutError
        if error is not None:
            raise error
        return result  # type: ignore[no-any-return]


def _serve(
    calls: "queue.SimpleQueue[Callable[[], Any] | None]",
    replies: "queue.SimpleQueue[tuple[Any, BaseException | None]]",
) -> None:
    while function := calls.get():
        try:
            replies.put((function(), None))
        except BaseException as error:
            replies.put((None, error))
        del function  # it may hold the model, and this object's owner

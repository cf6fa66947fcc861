"""Make sure that Ctrl-C and SIGTERM are never lost.

A signal handler raises wherever the main thread happens to be. If that is a finalizer or a weakref callback,
Python prints the exception and carries on.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType

_Handler = Callable[[int, FrameType | None], object]

_received: list[Callable[[], object]] = []


@contextlib.contextmanager
def remembering_interrupts() -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()  # only it may set a handler
    handlers = {
        number: handler
        for number in (signal.SIGINT, signal.SIGTERM)
        if is_main and callable(handler := signal.getsignal(number))
    }
    try:
        for number, handler in handlers.items():
            signal.signal(number, partial(_remember, handler))
        yield
        repeat_lost_interrupt()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        _received.clear()


def repeat_lost_interrupt() -> None:
    """Raise again an interrupt that Python swallowed. Call this in loops that wait.

    If this is reached after a signal, the signal's exception must have been dropped.
    """
    if _received:
        _received.pop()()


def _remember(handler: _Handler, number: int, frame: FrameType | None) -> None:
    _received.append(partial(handler, number, None))
    handler(number, frame)

"""Make sure that Ctrl-C and SIGTERM end the work, and are not reported as errors.

A signal handler raises wherever the main thread happens to be. In a finalizer, Python prints the exception
and carries on. A library may log it, swallow it or raise another one. Dagster drops a signal that comes after
its last step.
"""

import contextlib
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator

_INTERRUPTS = (signal.SIGINT, signal.SIGTERM)

# While signals are watched, this holds a socket. Python writes each signal's number to it, whoever has set
# the handler.
_wakeup_socket: list[socket.socket] = []


@contextlib.contextmanager
def remembering_interrupts() -> Iterator[None]:
    """If a signal comes during the block, end the block with its interrupt, however else it would end."""
    is_outermost = not _wakeup_socket and _is_main_thread()
    with _watching_signals() if is_outermost else contextlib.nullcontext():
        try:
            yield
        except (Exception, SystemExit):
            repeat_lost_interrupt()
            raise
        repeat_lost_interrupt()


def repeat_lost_interrupt() -> None:
    """Raise again an interrupt that was swallowed. Call this in loops that wait.

    If this is reached after a signal, the signal's exception must have been dropped.
    """
    if _is_main_thread() and _was_signalled():
        raise KeyboardInterrupt


@contextlib.contextmanager
def delaying_interrupts() -> Iterator[None]:
    """Hold back a signal until the block has ended. Use this for short work that must not stop halfway."""
    handlers = {
        number: handler
        for number in _INTERRUPTS
        if _is_main_thread() and callable(handler := signal.getsignal(number))
    }
    delayed: list[int] = []
    try:
        for number in handlers:
            signal.signal(number, lambda received, _: delayed.append(received))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if delayed:
            signal.raise_signal(delayed[0])


@contextlib.contextmanager
def _watching_signals() -> Iterator[None]:
    """Record signals. After one, hide the errors of finalizers and the log records that no handler takes."""
    report, stderr_log = sys.unraisablehook, logging.lastResort or logging.NullHandler()

    def should_show(_: object) -> bool:
        return not _was_signalled()

    reader, writer = socket.socketpair()
    with reader, writer:
        reader.setblocking(False)
        writer.setblocking(False)
        earlier = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        try:
            _wakeup_socket.append(reader)
            sys.unraisablehook = lambda error: report(error) if should_show(error) else None
            stderr_log.addFilter(should_show)
            yield
        finally:
            stderr_log.removeFilter(should_show)
            sys.unraisablehook = report
            _wakeup_socket.clear()
            signal.set_wakeup_fd(earlier)


def _was_signalled() -> bool:
    with contextlib.suppress(OSError):  # no signal has come
        numbers = b"".join(reader.recv(4096, socket.MSG_PEEK) for reader in _wakeup_socket)
        return any(number in numbers for number in _INTERRUPTS)
    return False


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()  # only it runs signal handlers


def _stop_watching() -> None:
    if _wakeup_socket:
        _wakeup_socket.clear()
        signal.set_wakeup_fd(-1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stop_watching)  # a signal for the child must not stop its parent

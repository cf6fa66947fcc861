"""Progress reports from the steps in this process, and their listeners."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

_REPORT_SECONDS = 0.2
_LOG_SECONDS = 30


@dataclass(frozen=True)
class Progress:
    session: str | None  # None counts whole sessions
    activity: str
    done: int
    total: int


_listeners: list[Callable[[Progress], None]] = []


@contextlib.contextmanager
def listening(listener: Callable[[Progress], None]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def periodic_logger(log: Callable[[str], object]) -> Callable[[Progress], None]:
    """Return a listener that logs each finished session, and a line every so often during a long step."""
    logged = time.monotonic()

    def listen(progress: Progress) -> None:
        nonlocal logged
        if progress.session is not None and time.monotonic() - logged >= _LOG_SECONDS:
            log(f"{progress.session}: {progress.activity}, {progress.done:,} of {progress.total:,} frames")
            logged = time.monotonic()
        elif progress.session is None and progress.done:
            log(f"{progress.done:,} of {progress.total:,} sessions done")

    return listen


def announce(progress: Progress) -> None:
    for listener in _listeners:
        listener(progress)


def tracked(items: Iterable[T], session: str | None, activity: str, total: int) -> Iterator[T]:
    """Yield `items`, and announce the count a few times a second."""
    announce(Progress(session, activity, 0, total))
    announced = time.monotonic()
    for done, item in enumerate(items, 1):
        if session is None or done == total or time.monotonic() - announced > _REPORT_SECONDS:
            announce(Progress(session, activity, done, total))
            announced = time.monotonic()
        yield item

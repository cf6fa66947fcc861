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
    session: str | None  # or the model that is being made. None counts whole sessions
    activity: str
    done: int
    total: int
    unit: str = "frames"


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
            count = f"{progress.done:,} of {progress.total:,} {progress.unit}"
            log(f"{progress.session}: {progress.activity}, {count}")
            logged = time.monotonic()
        elif progress.session is None and progress.done:
            log(f"{progress.done:,} of {progress.total:,} sessions done")

    return listen


def announce(progress: Progress) -> None:
    for listener in _listeners:
        listener(progress)


def tracked(
    items: Iterable[T], session: str | None, activity: str, total: int, unit: str = "frames"
) -> Iterator[T]:
    """Yield `items`, and announce the count a few times a second."""
    announce(Progress(session, activity, 0, total, unit))
    announced = time.monotonic()
    for done, item in enumerate(items, 1):
        if session is None or done == total or time.monotonic() - announced > _REPORT_SECONDS:
            announce(Progress(session, activity, done, total, unit))
            announced = time.monotonic()
        yield item


def tracking_trials(model: str) -> Callable[[Iterable[T], str, int], Iterator[T]]:
    """Return a function that announces the progress of a search on one model."""
    return lambda items, activity, total: tracked(items, model, activity, total, "trials")

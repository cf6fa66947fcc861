"""Spread frames over this process's share of the cores."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import loky

T = TypeVar("T")
R = TypeVar("R")

_QUEUED_PER_CORE = 4


def core_count() -> int:
    """Return the number of cores that this process may use, within its container's CPU quota."""
    return int(loky.cpu_count())


class _CoreShare:
    """A semaphore whose size can change, so that a long session takes over the cores of finished ones."""

    def __init__(self) -> None:
        self.size = self.most = core_count()
        self._busy = 0
        self._changed = threading.Condition()

    def resize(self, size: int) -> None:
        with self._changed:
            self.size = size
            self._changed.notify_all()

    def run(self, function: Callable[[T], R], item: T) -> R:
        with self._changed:
            self._changed.wait_for(lambda: self._busy < self.size)
            self._busy += 1
        try:
            return function(item)
        finally:
            with self._changed:
                self._busy -= 1
                self._changed.notify()


_share = _CoreShare()


def set_core_share(cores: int) -> None:
    """Limit how many items this process works on at once. This also affects maps that are running."""
    _share.resize(cores)


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> Generator[R]:
    """Map lazily on threads, in order, with few items in memory. `function` must not call this again."""
    pending: deque[Future[R]] = deque()
    threads = ThreadPoolExecutor(max(_share.most, _share.size))
    try:
        for item in items:
            pending.append(threads.submit(_share.run, function, item))
            if len(pending) >= _QUEUED_PER_CORE * _share.size:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        threads.shutdown(cancel_futures=True)

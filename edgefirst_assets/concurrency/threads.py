"""Spread frames over this process's share of the cores."""

import contextlib
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import loky

T = TypeVar("T")
R = TypeVar("R")

_QUEUED_PER_CORE = 3
_BATCH_SECONDS = 0.1
_MAX_BATCH = 8

_this_thread = threading.local()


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
            _this_thread.is_mapping = True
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
    """Map lazily on threads, in order, with few items in memory. A map within a map uses no more threads."""
    if getattr(_this_thread, "is_mapping", False):  # waiting for a core that the outer map holds would hang
        yield from map(function, items)
        return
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


def map_in_batches(function: Callable[[list[T]], list[R]], items: Iterable[T]) -> Generator[R]:
    """Map like `parallel_map`, but hand each thread several items if they are quick.

    Waking a thread for every frame would cost a tenth as much as a small model does.
    """
    size, remaining = 1, iter(items)

    def timed(batch: list[T]) -> list[R]:
        nonlocal size
        started = time.perf_counter()
        results = function(batch)
        seconds_each = max(time.perf_counter() - started, 1e-9) / len(batch)
        size = max(1, min(int(_BATCH_SECONDS / seconds_each), _MAX_BATCH))
        return results

    batches = iter(lambda: list(itertools.islice(remaining, size)), [])
    with contextlib.closing(parallel_map(timed, batches)) as mapped:
        for results in mapped:
            yield from results

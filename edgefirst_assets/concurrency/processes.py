"""A worker process, for work that may crash or hang, or that needs a core of its own.

It is loky's: multiprocessing would import the user's script again in each worker.
"""

import contextlib
import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

import loky
from loky.backend.context import LokyContext

from edgefirst_assets.concurrency.threads import set_core_share

_ENVIRONMENT = {
    # Frames are what we spread over the cores, so the libraries must not start threads of their own.
    **dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
    ),
    "PYTHONSAFEPATH": "1",  # or a file in the user's working directory could shadow a module
    "PYTHONFAULTHANDLER": "",  # a crash is reported by the parent, in a sentence
}

_parent: list[Connection] = []  # in a worker


class _Context(LokyContext):  # type: ignore[misc]
    """Keeps hold of the process that an executor starts, for its exit code."""

    process: BaseProcess

    def Process(self, *arguments: Any, **options: Any) -> BaseProcess:
        self.process = LokyContext.Process(*arguments, **options)
        return self.process


class Worker:
    """Starts with its first call, makes one call at a time, and never outlives this process."""

    def __init__(self, *, idle_seconds: float | None = None) -> None:
        # A Celery worker is a daemon, which may have no children lest they be orphaned. Ours cannot be.
        multiprocessing.current_process().daemon = False
        # loky replaces a worker that has grown, as ours does by loading a model. No work is lost.
        warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
        self._channel, theirs = multiprocessing.Pipe()
        self._context = _Context()
        self._executor = loky.ProcessPoolExecutor(
            1,
            context=self._context,
            timeout=idle_seconds,
            initializer=_start,
            initargs=[theirs],
            env=_ENVIRONMENT,
        )

    def submit(self, function: Callable[..., Any], *arguments: object) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future = self._executor.submit(function, *arguments)
        except BrokenExecutor as error:  # it died while it was idle
            future.set_exception(error)
        return future

    def cause_of_death(self) -> str:
        """Return words like `segmentation fault`, after a call has failed with BrokenExecutor."""
        code = self._context.process.exitcode or 0
        return f"exit code {code}" if code >= 0 else str(signal.strsignal(-code)).lower()

    def share_cores(self, cores: int) -> None:
        self._channel.send(cores)

    def messages(self) -> Iterator[Any]:
        """What the worker has passed to `tell_parent` so far."""
        while self._channel.poll():
            yield self._channel.recv()

    def stop(self) -> None:
        self._executor.shutdown(kill_workers=True)
        self._channel.close()


def tell_parent(message: object) -> None:
    _parent[0].send(message)


def _start(parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent acts on it
    _parent.append(parent)
    threading.Thread(target=_follow, args=[parent], daemon=True).start()


def _follow(parent: Connection) -> None:
    with contextlib.suppress(EOFError, OSError):
        while True:
            set_core_share(parent.recv())
    os._exit(1)  # the parent is gone

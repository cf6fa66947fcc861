"""A worker process, for work that may crash or hang, or that needs a core of its own.

It uses loky, because multiprocessing would import the user's script again in each worker.
"""

import atexit
import contextlib
import gc
import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

import loky
from loky.backend.context import LokyContext

from edgefirst_assets.concurrency.interrupts import delaying_interrupts
from edgefirst_assets.concurrency.threads import set_core_share

_ENVIRONMENT = {
    # We spread frames over the cores ourselves, so the libraries must not start threads of their own.
    **dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
    ),
    "PYTHONSAFEPATH": "1",  # or a file in the user's working directory could shadow a module
    "PYTHONFAULTHANDLER": "",  # the parent reports a crash, without a traceback
}

_parent: list[Connection] = []  # in a worker, this holds the connection to the parent


class _Context(LokyContext):  # type: ignore[misc]
    """Keeps a reference to the process that an executor starts, so that its exit code can be read."""

    process: BaseProcess

    def Process(self, *arguments: Any, **options: Any) -> BaseProcess:
        self.process = LokyContext.Process(*arguments, **options)
        return self.process


class Worker:
    """A process that starts on its first call, runs one call at a time, and never outlives its parent."""

    def __init__(self, *, idle_seconds: float | None = None) -> None:
        # Celery workers are daemons, which may not have children in case of orphans. Ours exit with us.
        multiprocessing.current_process().daemon = False
        # Skipping the garbage collection at exit saves a tenth of a small run
        # (docs/reference/performance.md).
        atexit.unregister(gc.freeze)
        atexit.register(gc.freeze)
        # loky restarts a worker whose memory has grown, as it does on loading a model. No work is lost.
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
            # An interrupt could leave loky holding a lock, and it would hang at exit.
            with delaying_interrupts(), _blocking_ctrl_c():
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
        """Yield the messages that the worker has sent with `tell_parent` since the last call."""
        while self._channel.poll():
            yield self._channel.recv()

    def stop(self) -> None:
        self._executor.shutdown(kill_workers=True)
        self._channel.close()


def tell_parent(message: object) -> None:
    _parent[0].send(message)


@contextlib.contextmanager
def _blocking_ctrl_c() -> Iterator[None]:
    """Block Ctrl-C in this thread. A worker inherits that, which covers the time before `_start` runs."""
    with contextlib.ExitStack() as stack:
        if os.name == "posix":
            resource_tracker.ensure_running()  # loky would start it, and its start unblocks the signal
            earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, earlier)
        yield


def _start(parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent acts on it
    _parent.append(parent)
    threading.Thread(target=_follow, args=[parent], daemon=True).start()


def _follow(parent: Connection) -> None:
    with contextlib.suppress(EOFError, OSError):
        while True:
            set_core_share(parent.recv())
    os._exit(1)  # the parent is gone

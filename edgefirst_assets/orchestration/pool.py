"""Run sessions in worker processes on this machine, keeping every core busy and none oversubscribed.

Orders and replies are lines of JSON. A worker ends when its input closes, so none outlives this process.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import queue
import subprocess
import sys
import threading
import uuid
from collections import deque
from collections.abc import Generator, Sequence
from typing import Any

import dagster as dg

from edgefirst_assets.errors import DiskError
from edgefirst_assets.models.isolation import describe_exit
from edgefirst_assets.orchestration.runs import is_thrown_away, tags_for_sessions
from edgefirst_assets.orchestration.session_run import SessionRun
from edgefirst_assets.parallel import core_count
from edgefirst_assets.pipeline.progress import Progress, announce
from edgefirst_assets.pipeline.project import Project

# Frames are what we spread over the cores, so the libraries must not start pools of their own.
_SINGLE_THREADED = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
# Or Arrow and polars would each keep, for as long as the worker lives, the most that any label file took.
_FRUGAL = {"ARROW_DEFAULT_MEMORY_POOL": "system", "_RJEM_MALLOC_CONF": "dirty_decay_ms:0,muzzy_decay_ms:0"}
_ROLL_UP_MODULES = (
    "edgefirst_assets.pipeline.builders.validation_metrics",
    "matplotlib.figure",
    "matplotlib.backends.backend_svg",
)

Replies = queue.Queue[tuple["_Worker", dict[str, Any] | None]]


class _Worker:
    def __init__(self, replies: Replies) -> None:
        self.session = ""
        self.run_id = ""
        self.process = subprocess.Popen(
            # -P keeps files in the user's working directory from shadowing a module.
            [sys.executable, "-P", "-m", "edgefirst_assets.orchestration.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_FRUGAL | os.environ | _SINGLE_THREADED,
        )
        threading.Thread(target=self._forward, args=[replies], daemon=True).start()

    def send(self, order: dict[str, Any]) -> None:
        assert self.process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # its death shows as the end of its replies
            self.process.stdin.write(json.dumps(order).encode() + b"\n")
            self.process.stdin.flush()

    def start(self, session: str) -> None:
        self.session, self.run_id = session, str(uuid.uuid4())
        self.send({"session": session, "run_id": self.run_id})

    def stop(self) -> None:
        """Outputs are published by rename, so no moment is a bad one."""
        assert self.process.stdin is not None
        self.process.kill()
        self.process.wait()
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()

    def _forward(self, replies: Replies) -> None:
        assert self.process.stdout is not None
        with self.process.stdout as lines:
            for line in lines:
                if line.endswith(b"\n"):
                    replies.put((self, json.loads(line)))
        replies.put((self, None))


class WorkerPool:
    """Starts one worker at once, whose slow imports then pass while the sessions are surveyed."""

    def __init__(self, context: dg.AssetExecutionContext, project: Project) -> None:
        self._instance, self._cores = context.instance, project.config.workers or core_count()
        # Recording a run in SQLite costs most of a second, so it is kept in memory where nobody would see it.
        in_memory = self._instance.is_ephemeral or is_thrown_away(context)
        self._setup = {
            "config": str(project.config_path),
            "store": str(project.store.root),
            "instance": None if in_memory else dg.serialize_value(self._instance.get_ref()),
            "tags": tags_for_sessions(context.run),
        }
        project.store.mark()
        self._replies: Replies = queue.Queue()
        self._spare = [_Worker(self._replies)]

    def close(self) -> None:
        while self._spare:
            self._spare.pop().stop()

    def run(self, sessions: Sequence[str]) -> Generator[SessionRun]:
        waiting, busy, cores = deque(sessions), list[_Worker](), self._cores
        try:
            while waiting or busy:
                while waiting and len(busy) < cores:
                    busy.append(self._spare.pop() if self._spare else _Worker(self._replies))
                    busy[-1].send(self._setup)
                    busy[-1].start(waiting.popleft())
                for position, worker in enumerate(busy):
                    worker.send({"cores": cores // len(busy) + (position < cores % len(busy))})
                _preload_roll_up()  # this process would only wait, and a session starts on one core
                worker, result = _next_result(self._replies, busy)
                run = (
                    SessionRun(worker.session, result["work"]) if result else _crashed(self._instance, worker)
                )
                if result and waiting and not result["is_spent"]:
                    worker.start(waiting.popleft())
                else:
                    worker.stop()
                    busy.remove(worker)
                yield run
        finally:
            for worker in busy:
                worker.stop()
                if unfinished := _unfinished_run(self._instance, worker):
                    self._instance.report_run_canceled(
                        unfinished, "The run that started this one was stopped."
                    )


@functools.cache
def _preload_roll_up() -> None:
    """Import now what pooling and its report will need, which takes over a second."""
    for module in _ROLL_UP_MODULES:
        with contextlib.suppress(Exception):  # whoever needs the module meets the fault, and reports it
            importlib.import_module(module)
    atexit.register(gc.freeze)  # or Python walks all of their objects once more on its way out


def _next_result(replies: Replies, busy: list[_Worker]) -> tuple[_Worker, dict[str, Any] | None]:
    """Wait for a worker to finish its session, or to die."""
    while True:
        try:
            worker, reply = replies.get(timeout=0.5)  # a bare wait would not see an interrupt everywhere
        except queue.Empty:
            continue
        if reply is not None and "progress" in reply:
            announce(Progress(**reply["progress"]))
        elif reply is not None and "disk_fault" in reply:
            raise DiskError(reply["disk_fault"])
        elif worker in busy:
            return worker, reply


def _crashed(instance: dg.DagsterInstance, worker: _Worker) -> SessionRun:
    message = (
        f"The session's worker process died ({describe_exit(worker.process.wait())}). "
        "If memory ran out, lower `workers` in the config."
    )
    if unfinished := _unfinished_run(instance, worker):
        instance.report_run_failed(unfinished, message)
    return SessionRun(worker.session, crash=message)


def _unfinished_run(instance: dg.DagsterInstance, worker: _Worker) -> dg.DagsterRun | None:
    run = instance.get_run_by_id(worker.run_id)
    return run if run is not None and not run.is_finished else None

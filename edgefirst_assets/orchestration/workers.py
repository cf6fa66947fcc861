"""Run sessions in worker processes on this machine, keeping every core busy and none oversubscribed."""

import contextlib
import functools
import importlib
import uuid
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any, NamedTuple

import dagster as dg

from edgefirst_assets.errors import DiskError
from edgefirst_assets.models.isolation import take_helper
from edgefirst_assets.orchestration.interrupts import repeat_lost_interrupt
from edgefirst_assets.orchestration.runs import is_automated, is_thrown_away, location_for, tags_for_sessions
from edgefirst_assets.orchestration.worker_setup import Setup
from edgefirst_assets.parallel import core_count
from edgefirst_assets.pipeline.failures import describe
from edgefirst_assets.pipeline.planning.scheduling import SessionRun
from edgefirst_assets.pipeline.progress import announce
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.processes import Worker, cause_of_death

_POLL_SECONDS = 0.1
_ROLL_UP_MODULES = (
    "edgefirst_assets.pipeline.builders.validation_metrics",
    "matplotlib.figure",
    "matplotlib.backends.backend_svg",
)


class _Busy(NamedTuple):
    worker: Worker
    session: str
    run_id: str


class Workers:
    """Starts one worker at once, whose slow imports then pass while the sessions are surveyed."""

    def __init__(self, context: dg.AssetExecutionContext, project: Project) -> None:
        self._instance, self._cores = context.instance, project.config.workers or core_count()
        self._setup = Setup(
            project.config_path,
            project.store,
            is_automated(context.run),
            # Recording a run costs most of a second, which is spared where nobody would see it.
            None if is_thrown_away(context) else dg.serialize_value(self._instance.get_ref()),
            location_for(project.store, context.run),
            tuple(tags_for_sessions(context.run).items()),
        )
        project.store.mark()
        self._idle = [take_helper()]
        self._idle[0].submit(f"{__package__}.in_worker:warm_up", self._setup)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().stop()

    def run(self, sessions: Sequence[str]) -> Generator[SessionRun]:
        waiting, busy, cores = deque(sessions), dict[Future[Any], _Busy](), self._cores
        try:
            self._hand_out(waiting, busy)
            _preload_roll_up()  # this process would only wait, and a session starts on one core
            while busy:
                for position, each in enumerate(busy.values()):
                    each.worker.share_cores(cores // len(busy) + (position < cores % len(busy)))
                call = _next_finished(busy)
                run = self._result(call, busy.pop(call), is_needed=bool(waiting))
                self._hand_out(waiting, busy)
                yield run
        finally:
            for each in busy.values():
                each.worker.stop()  # outputs are published by rename, so no moment is a bad one
                if unfinished := self._unfinished_run(each):
                    self._instance.report_run_canceled(
                        unfinished, "The run that started this one was stopped."
                    )

    def _hand_out(self, waiting: deque[str], busy: dict[Future[Any], _Busy]) -> None:
        while waiting and len(busy) < self._cores:
            each = _Busy(self._idle.pop() if self._idle else Worker(), waiting.popleft(), str(uuid.uuid4()))
            busy[
                each.worker.submit(f"{__package__}.in_worker:run", self._setup, each.session, each.run_id)
            ] = each

    def _result(self, call: Future[Any], done: _Busy, *, is_needed: bool) -> SessionRun:
        error = call.exception()
        run, is_usable = (None, False) if error else call.result()
        if is_usable and is_needed:
            self._idle.append(done.worker)
        else:
            done.worker.stop()
        if error is None:
            assert isinstance(run, SessionRun)
            return run
        if isinstance(error, DiskError):
            raise error
        message = describe(error)
        if isinstance(error, BrokenExecutor):
            message = (
                f"The session's worker process died ({cause_of_death(error)}). "
                "If memory ran out, lower `workers` in the config."
            )
        if unfinished := self._unfinished_run(done):
            self._instance.report_run_failed(unfinished, message)
        return SessionRun(done.session, crash=message)

    def _unfinished_run(self, busy: _Busy) -> dg.DagsterRun | None:
        run = self._instance.get_run_by_id(busy.run_id)
        return run if run is not None and not run.is_finished else None


def _next_finished(busy: dict[Future[Any], _Busy]) -> Future[Any]:
    """Passes on the workers' progress meanwhile."""
    while True:
        repeat_lost_interrupt()
        finished, _ = wait(busy, _POLL_SECONDS, FIRST_COMPLETED)
        for each in busy.values():
            for progress in each.worker.messages():
                announce(progress)
        if finished:
            return finished.pop()


@functools.cache
def _preload_roll_up() -> None:
    """Import now what pooling and its report will need, which takes over a second."""
    for module in _ROLL_UP_MODULES:
        with contextlib.suppress(Exception):  # whoever needs the module meets the fault, and reports it
            importlib.import_module(module)

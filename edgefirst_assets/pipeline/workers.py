"""The executor that runs sessions in worker processes, keeping every core busy and none oversubscribed."""

from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from pathlib import Path
from typing import Any, NamedTuple

from edgefirst_assets.concurrency.interrupts import delaying_interrupts, repeat_lost_interrupt
from edgefirst_assets.concurrency.processes import Worker, tell_parent
from edgefirst_assets.concurrency.threads import core_count
from edgefirst_assets.concurrency.time_limit import has_stuck_thread
from edgefirst_assets.errors import describe_error
from edgefirst_assets.models.isolation import import_in_helper, take_helper, try_import
from edgefirst_assets.pipeline.progress import announce, listening
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.run import RunOptions, SessionRun, run_session

_POLL_SECONDS = 0.1
_SESSION_MODULE = "edgefirst_assets.pipeline.steps.annotations_builder"
_VERDICT_MODULES = (
    "edgefirst_assets.pipeline.validation.builder",
    "edgefirst_assets.pipeline.steps.label_suspects_builder",
    "matplotlib.figure",
    "matplotlib.backends.backend_svg",
)


class _Busy(NamedTuple):
    worker: Worker
    session: str


def start_first_worker() -> None:
    """Begin the first worker's slow imports, so that they overlap whatever this process does next."""
    import_in_helper(_SESSION_MODULE)


class WorkerPool:
    """Worker processes for sessions. One starts at once."""

    def __init__(self) -> None:
        start_first_worker()
        self._idle = [take_helper()]

    def close(self) -> None:
        while self._idle:
            self._idle.pop().stop()

    def run(self, project: Project, sessions: Sequence[str], options: RunOptions) -> Generator[SessionRun]:
        waiting, busy = deque(sessions), dict[Future[Any], _Busy]()
        cores = project.config.workers or core_count()
        # A board takes one session at a time. One worker keeps its model loaded, and has all the cores.
        most = 1 if any(model.board for model in project.models.values()) else cores

        @delaying_interrupts()  # a worker that is not yet in `busy` would not be stopped
        def hand_out() -> None:
            while waiting and len(busy) < most:
                each = _Busy(self._idle.pop() if self._idle else Worker(), waiting.popleft())
                busy[each.worker.submit(_run_in_worker, project.config_path, each.session, options)] = each

        try:
            hand_out()
            # Import these now, while this process is idle and each session still uses only one core.
            for module in (*_VERDICT_MODULES, *(["scipy.special"] if project.config.gate else [])):
                try_import(module)
            while busy:
                for position, each in enumerate(busy.values()):
                    each.worker.share_cores(cores // len(busy) + (position < cores % len(busy)))
                call = _next_finished(busy)
                run = self._result(call, busy.pop(call), is_needed=bool(waiting))
                hand_out()
                yield run
        finally:
            for each in busy.values():
                each.worker.stop()  # outputs are published by rename, so any moment is safe

    def _result(self, call: Future[Any], done: _Busy, *, is_needed: bool) -> SessionRun:
        error = call.exception()
        run: SessionRun
        if error is None:
            run, is_usable = call.result()
        elif isinstance(error, BrokenExecutor):
            crash = (
                f"The session's worker process died ({done.worker.cause_of_death()}). "
                "If memory ran out, lower `workers` in the config."
            )
            run, is_usable = SessionRun(done.session, crash=crash), False
        else:
            run, is_usable = SessionRun(done.session, crash=describe_error(error)), False
        if is_usable and is_needed:
            self._idle.append(done.worker)
        else:
            done.worker.stop()
        return run


def _run_in_worker(config_path: Path, session: str, options: RunOptions) -> tuple[SessionRun, bool]:
    """Run a session. Return the run, and whether this process can take another session."""
    with listening(tell_parent):
        return run_session(Project(config_path), session, options), not has_stuck_thread.is_set()


def _next_finished(busy: dict[Future[Any], _Busy]) -> Future[Any]:
    """Wait for a session to finish, and pass on the workers' progress meanwhile."""
    while True:
        repeat_lost_interrupt()
        finished, _ = wait(busy, _POLL_SECONDS, FIRST_COMPLETED)
        for each in busy.values():
            for progress in each.worker.messages():
                announce(progress)
        if finished:
            return finished.pop()

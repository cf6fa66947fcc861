"""Run a project: find what is stale, run those sessions, build the project's steps, and judge the gate."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from dataclasses import dataclass, field, replace

from edgefirst_assets.models.boards.board import close_boards
from edgefirst_assets.pipeline.cache_limit import keep_cache_limit
from edgefirst_assets.pipeline.conclusion import Conclusion
from edgefirst_assets.pipeline.failures import MAX_ATTEMPTS
from edgefirst_assets.pipeline.names import SYNCED_SESSIONS, VALIDATION_METRICS
from edgefirst_assets.pipeline.planning import get_session_status, get_status, project_plan, session_plan
from edgefirst_assets.pipeline.previews import remember_previews
from edgefirst_assets.pipeline.progress import tracked
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.project_step import ProjectPlan
from edgefirst_assets.pipeline.pruning import sweep_partial_files, sweep_unfinished
from edgefirst_assets.pipeline.status import SessionStatus, Statuses, get_step_statuses
from edgefirst_assets.pipeline.step import Built, Step
from edgefirst_assets.pipeline.validation.step import steps_before_the_verdict, validation_of
from edgefirst_assets.storage.store import marked_alive

_WORK_COUNTS = ("sessions_run", "frames_decoded", "frames_inferred", "frames_scored")
_SECONDS_TO_LIST_A_FRAME = 15e-6


@dataclass(frozen=True)
class RunOptions:
    wait_to_settle: bool = False  # leave out the sessions whose files changed a moment ago
    retry_all: bool = True  # also try the steps that are sure to fail again
    previews: bool = False  # make the previews that the Dagster UI shows
    report: bool = True  # make report.html


@dataclass(frozen=True)
class SessionRun:
    session: str
    built: dict[str, Built] = field(default_factory=dict)  # by step, for those that did not fail
    crash: str | None = None  # why the run ended before its steps could
    is_recorded: bool = False  # the executor has already recorded the run in Dagster


@dataclass(frozen=True)
class ProjectRun:
    project: Project
    statuses: Statuses
    listed_at: float  # when the sessions' files were listed, by time.monotonic
    work: dict[str, int]  # how many sessions were run, and how many frames were decoded, inferred and scored
    failures: dict[str, str]  # by project step, so that a failed one is not tried twice in a run
    conclusion: Conclusion | None = None  # None if the verdict was left to the caller

    def is_recent(self) -> bool:
        """Return whether the verdict may use `statuses` as they are.

        Files may change while the sessions run, so the verdict lists them again, unless that would add over
        a tenth to the run. The next run sees such a change, as it sees one that comes during pooling.
        """
        frames = sum(status.frames for status in self.statuses.values())
        return time.monotonic() - self.listed_at < 10 * frames * _SECONDS_TO_LIST_A_FRAME


# An executor decides where sessions run. It yields each one as it finishes.
Executor = Callable[[Project, Sequence[str], RunOptions], Generator[SessionRun]]


class RunListener:
    """Receives the events of a run. This base class ignores them."""

    def on_start(self, statuses: Statuses) -> None:
        pass

    def on_session(self, status: SessionStatus, run: SessionRun) -> None:
        pass


def run_in_process(project: Project, sessions: Sequence[str], options: RunOptions) -> Generator[SessionRun]:
    """Run one session after another in this process. This is the simplest executor."""
    return (run_session(project, name, options) for name in sessions)


def run_project(
    project: Project,
    executor: Executor = run_in_process,
    options: RunOptions = RunOptions(),
    *,
    listener: RunListener | None = None,
    skip: Collection[str] = (),
) -> ProjectRun:
    """Bring a project up to date. `skip` names project steps that the caller builds itself, or not at all.

    A step's failure is recorded, and the run goes on. It raises if the sessions cannot be listed, or if the
    verdict cannot be made.
    """
    listener = listener or RunListener()
    with marked_alive(project.store):
        listed_at, statuses = time.monotonic(), get_status(project, wait_to_settle=options.wait_to_settle)
        sweep_partial_files(project.store)
        sweep_unfinished(project, statuses)
        listener.on_start(statuses)
        try:
            work = _run_sessions(project, statuses, executor, options, listener)
        finally:
            close_boards()
        plan = project_plan(project, statuses)
        inputs = get_step_statuses(plan, _inputs_of_sessions(plan))
        failures = {name: each.failure.message for name, each in inputs.items() if each.failure}
        run, skip = ProjectRun(project, statuses, listed_at, work, failures), {*skip, *inputs}

        before = [plan.steps[SYNCED_SESSIONS], *steps_before_the_verdict(plan)]
        run_steps(step for step in before if step.name not in skip)
        if VALIDATION_METRICS in skip:
            return run

        known = statuses if run.is_recent() else None
        plan = project_plan(project, known, wait_to_settle=options.wait_to_settle)
        verdict = validation_of(plan)
        verdict.wants_report = options.report
        conclusion = Conclusion.of(verdict.ensure().stamp)
        done = {*skip, VALIDATION_METRICS, *(step.name for step in before)}
        run_steps(step for name, step in plan.steps.items() if name not in done)
        return replace(run, conclusion=conclusion)


def run_session(project: Project, session: str, options: RunOptions) -> SessionRun:
    keep_cache_limit(project)
    plan = session_plan(project, session, wait_to_settle=options.wait_to_settle)
    built = run_steps(plan.steps.values())
    if options.previews:
        remember_previews(plan, built)
    return SessionRun(session, built)


def run_steps(steps: Iterable[Step], hopeless: Collection[str] = ()) -> dict[str, Built]:
    """Bring each step up to date, unless one that it depends on has failed. Return those that succeeded."""
    built, failed = {}, set(hopeless)
    for step in steps:
        if failed.isdisjoint([step.name, *step.upstream]):
            with contextlib.suppress(Exception):  # the step has recorded it, and its status shows it
                built[step.name] = step.ensure()
        failed |= {step.name} - built.keys()
    return built


def _run_sessions(
    project: Project,
    statuses: dict[str, SessionStatus],
    executor: Executor,
    options: RunOptions,
    listener: RunListener,
) -> dict[str, int]:
    """Run the sessions that are due until none is, and update `statuses`. Return counts of the work."""
    counts = {name: step.work_count for name, step in session_plan(project).steps.items() if step.work_count}
    work, gated, attempts = Counter(dict.fromkeys(_WORK_COUNTS, 0)), set[str](), 0
    due = [name for name, status in statuses.items() if status.due_steps(retry_all=options.retry_all)]
    while True:
        gated |= {
            name for name in due if any(each.gates for each in statuses[name].due_steps(retry_all=True))
        }
        if due:
            with contextlib.closing(executor(project, due, options)) as runs:
                for run in tracked(runs, None, "sessions", len(due)):
                    statuses[run.session] = _status_after(run, project, options)
                    listener.on_session(statuses[run.session], run)
                    for name in counts.keys() & run.built:
                        work[counts[name]] += run.built[name].work.built
        has_new_inputs = _build_inputs_of_sessions(
            project, statuses, retry_all=options.retry_all and not attempts
        )
        if project.refresh_models() or has_new_inputs:
            statuses |= get_status(project, wait_to_settle=options.wait_to_settle)
            due = list(statuses)
        # A session is run again after a transient fault.
        due = [name for name in due if name in statuses and statuses[name].due_steps(retry_all=False)]
        attempts += 1
        if not due or attempts >= MAX_ATTEMPTS + len(session_plan(project).project_steps):
            keep_cache_limit(project)
            return dict(work) | {"sessions_run": len(gated)}


def _inputs_of_sessions(plan: ProjectPlan) -> list[Step]:
    """Return the project steps that session steps depend on, directly or not."""
    needed = set(session_plan(plan.project).project_steps)
    for step in reversed(plan.steps.values()):
        needed.update(step.upstream if step.name in needed else ())
    return [step for name, step in plan.steps.items() if name in needed]


def _build_inputs_of_sessions(project: Project, statuses: Statuses, *, retry_all: bool) -> bool:
    """Build the project steps that session steps depend on. Return whether any of them changed."""
    plan = project_plan(project, statuses)
    known = get_step_statuses(plan, _inputs_of_sessions(plan)).values()
    hopeless = {each.step.name for each in known if each.failure and not each.is_due(retry_all=retry_all)}
    return any(each.reason for each in run_steps((each.step for each in known), hopeless).values())


def _status_after(run: SessionRun, project: Project, options: RunOptions) -> SessionStatus:
    status = get_session_status(project, run.session, wait_to_settle=options.wait_to_settle)
    # A run that died could not record its own failure.
    if run.crash is not None and (steps := status.due_steps(retry_all=False)):
        steps[0].record_failure(steps[0].explain_crash(run.crash), transient=True)
        return get_session_status(project, run.session, wait_to_settle=options.wait_to_settle)
    return status

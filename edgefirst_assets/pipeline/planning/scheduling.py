"""Doing what is due. Where sessions run, and whether Dagster records them, is up to the caller."""

import contextlib
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from dataclasses import dataclass, field

from edgefirst_assets.pipeline.failures import MAX_ATTEMPTS, ensure_recording_failure, record_failure
from edgefirst_assets.pipeline.planning.cache_limit import keep_cache_limit
from edgefirst_assets.pipeline.planning.graph import session_plan, step_kinds
from edgefirst_assets.pipeline.planning.survey import survey_session
from edgefirst_assets.pipeline.progress import tracked
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.project_step import ProjectPlan
from edgefirst_assets.pipeline.status import SessionStatus
from edgefirst_assets.pipeline.step import Step
from edgefirst_assets.pipeline.steps.validation_metrics import steps_before_the_verdict


@dataclass(frozen=True)
class SessionRun:
    session: str
    frames_built: dict[str, int] = field(default_factory=dict)  # by step
    crash: str | None = None  # why the run ended before its steps could


Runner = Callable[[Sequence[str]], Generator[SessionRun]]


def run_steps(steps: Iterable[Step]) -> dict[str, int]:
    """Make each step current, unless one that it follows has failed. Returns the frames built, by step."""
    built, failed = {}, set[str]()
    for step in steps:
        if failed.isdisjoint(step.upstream):
            with contextlib.suppress(Exception):  # it is recorded, for the survey to report
                built[step.name] = ensure_recording_failure(step).work.built
        failed |= {step.name} - built.keys()
    return built


def run_session(project: Project, session: str, *, wait_to_settle: bool) -> SessionRun:
    keep_cache_limit(project)
    return SessionRun(
        session, run_steps(session_plan(project, session, wait_to_settle=wait_to_settle).steps.values())
    )


def run_advisory_steps(plan: ProjectPlan, but_for: Collection[str] = ()) -> None:
    """Those of the project that the verdict shows. Their faults are recorded, and not raised."""
    run_steps(step for step in steps_before_the_verdict(plan) if not step.gates and step.name not in but_for)


def run_due(
    project: Project,
    statuses: dict[str, SessionStatus],
    runner: Runner,
    *,
    wait_to_settle: bool,
    retry_all: bool = True,
    also: Sequence[str] = (),
    log: Callable[[str], object] = lambda line: None,
) -> dict[str, int]:
    """Run the sessions that are due, and again after a transient fault. Returns counts of the work.

    `statuses` are updated. `also` are sessions to run though they need no work.
    """
    work = Counter({kind.work_count: 0 for kind in step_kinds().values() if kind.work_count})
    counts = {name: step.work_count for name, step in session_plan(project).steps.items() if step.work_count}
    due = [name for name, status in statuses.items() if status.due_steps(retry_all=retry_all)]
    work["sessions_run"] = sum(
        any(step.gates for step in statuses[name].due_steps(retry_all=retry_all)) for name in due
    )
    due = list(dict.fromkeys([*due, *also]))
    for _ in range(MAX_ATTEMPTS):
        if not due:
            break
        with contextlib.closing(runner(due)) as runs:
            for run in tracked(runs, None, "sessions", len(due)):
                statuses[run.session] = _status_after(run, project, wait_to_settle=wait_to_settle)
                log(f"Session {run.session}: {statuses[run.session].state}")
                for name in counts.keys() & run.frames_built:
                    work[counts[name]] += run.frames_built[name]
        if project.follow_boards():
            due = list(statuses)
            statuses |= {name: survey_session(project, name, wait_to_settle=wait_to_settle) for name in due}
        due = [name for name in due if statuses[name].due_steps(retry_all=False)]
    keep_cache_limit(project)
    return dict(work)


def _status_after(run: SessionRun, project: Project, *, wait_to_settle: bool) -> SessionStatus:
    status = survey_session(project, run.session, wait_to_settle=wait_to_settle)
    # A run that died could not record its own failure.
    if run.crash is not None and (steps := status.due_steps(retry_all=False)):
        record_failure(steps[0], steps[0].explain_crash(run.crash), transient=True)
        return survey_session(project, run.session, wait_to_settle=wait_to_settle)
    return status

"""Bring Dagster's partitions and the store in line with the sessions folder."""

import contextlib
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from functools import partial

import dagster as dg
from filelock import Timeout

from edgefirst_assets.orchestration.launching import has_remote_launcher, run_on_launcher
from edgefirst_assets.orchestration.metadata import describe_output
from edgefirst_assets.orchestration.names import AUTOMATED_TAG, SESSIONS
from edgefirst_assets.orchestration.pool import WorkerPool
from edgefirst_assets.orchestration.runs import is_automated, is_thrown_away
from edgefirst_assets.orchestration.session_run import WORK_COUNTS, SessionRun
from edgefirst_assets.pipeline.failures import MAX_ATTEMPTS, record_failure
from edgefirst_assets.pipeline.planning.survey import SessionStatus, State, survey, survey_session
from edgefirst_assets.pipeline.progress import listening, now_and_then, tracked
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.pruning import sweep_partial_files

# Held while an automated run works on sessions, which tells the sensor that the run is alive.
AUTOMATION_LOCK = "automation"

_Runner = Callable[[Sequence[str]], Generator[SessionRun]]


def sync_sessions(
    context: dg.AssetExecutionContext, project: Project
) -> tuple[dict[str, SessionStatus], dict[str, int]]:
    """Run every session that is due. Returns each one's status afterwards, and counts of the work done."""
    automated = is_automated(context.run)
    with (
        _marked_alive(project) if automated else contextlib.nullcontext(),
        _runner(context, project) as runner,
    ):
        statuses = survey(project, wait_to_settle=automated)
        sweep_partial_files(project.store)
        _register(context.instance, statuses)
        work, ran = Counter(dict.fromkeys(WORK_COUNTS, 0)), set[str]()
        retry_all = context.run.tags.get(AUTOMATED_TAG) != "sensor"
        due = [name for name, status in statuses.items() if status.due_steps(retry_all=retry_all)]
        for _ in range(MAX_ATTEMPTS):
            for run in _run_sessions(context, runner, due):
                statuses[run.session] = _status_after(run, project, wait_to_settle=automated)
                context.log.info(f"Session {run.session}: {statuses[run.session].state}")
                work.update(run.work)
                ran.add(run.session)
            due = [name for name in due if statuses[name].due_steps(retry_all=False)]
    if not is_thrown_away(context):
        _report_unseen(context.instance, statuses)
    return statuses, {"sessions_run": len(ran), **work}


@contextlib.contextmanager
def _marked_alive(project: Project) -> Iterator[None]:
    with contextlib.ExitStack() as held:
        with contextlib.suppress(Timeout):  # another automated run is alive, which says enough
            held.enter_context(project.store.named_lock(AUTOMATION_LOCK).acquire(timeout=1))
        yield


def _register(instance: dg.DagsterInstance, statuses: Mapping[str, SessionStatus]) -> None:
    known = set(instance.get_dynamic_partitions(SESSIONS))
    arrived = [name for name, status in statuses.items() if status.state is not State.ARRIVING]
    if new := [name for name in arrived if name not in known]:
        instance.add_dynamic_partitions(SESSIONS, new)
    for name in known - statuses.keys():
        instance.delete_dynamic_partition(SESSIONS, name)


@contextlib.contextmanager
def _runner(context: dg.AssetExecutionContext, project: Project) -> Iterator[_Runner]:
    if has_remote_launcher(context.instance):
        yield partial(run_on_launcher, context, project)
    else:
        with contextlib.closing(WorkerPool(context, project)) as pool:
            yield pool.run


def _run_sessions(
    context: dg.AssetExecutionContext, runner: _Runner, sessions: list[str]
) -> Iterator[SessionRun]:
    if not sessions:
        return
    with contextlib.closing(runner(sessions)) as runs, listening(now_and_then(context.log.info)):
        yield from tracked(runs, None, "sessions", len(sessions))


def _status_after(run: SessionRun, project: Project, *, wait_to_settle: bool) -> SessionStatus:
    status = survey_session(project, run.session, wait_to_settle=wait_to_settle)
    # A run that died could not record its own failure.
    if run.crash is not None and (steps := status.due_steps(retry_all=False)):
        record_failure(steps[0], steps[0].explain_crash(run.crash), passing=True)
        return survey_session(project, run.session, wait_to_settle=wait_to_settle)
    return status


def _report_unseen(instance: dg.DagsterInstance, statuses: Mapping[str, SessionStatus]) -> None:
    """Tell Dagster of current outputs that another instance made, so that a restored store shows."""
    assets = {name for status in statuses.values() for name in status.steps}
    seen = {name: instance.get_materialized_partitions(dg.AssetKey(name)) for name in assets}
    for status in statuses.values():
        for name, step in status.steps.items():
            if step.state is State.CURRENT and status.name not in seen[name]:
                metadata = describe_output(step.step, step.step.output.require())
                instance.report_runless_asset_event(
                    dg.AssetMaterialization(name, "Found current in the store.", metadata, status.name)
                )

"""The sensor that reacts to captures, and the schedule that catches up on what it missed."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import dagster as dg
from pydantic import BaseModel, ValidationError

from edgefirst_assets.errors import ConfigError, EdgeFirstError
from edgefirst_assets.orchestration.names import (
    AUTOMATED_TAG,
    PARTITION_TAG,
    SESSION_JOB,
    VALIDATION_JOB,
    Names,
)
from edgefirst_assets.orchestration.reporting import (
    invalidate_verdict,
    observe_sessions,
    out_of_sync_sessions,
    register_sessions,
    shown_version,
)
from edgefirst_assets.orchestration.runs import is_automated, remember_location
from edgefirst_assets.pipeline.due import (
    Due,
    graph_of,
    is_outdated,
    record_loaded_graph,
    reload_advice,
    what_has_arrived,
    what_is_due,
)
from edgefirst_assets.pipeline.failures import MAX_ATTEMPTS
from edgefirst_assets.pipeline.invalidation import invalidate_if_outdated, invalidate_results, published_key
from edgefirst_assets.pipeline.names import VALIDATION_METRICS
from edgefirst_assets.pipeline.notices import announce_failure
from edgefirst_assets.pipeline.planning import get_status, project_plan, session_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import problems
from edgefirst_assets.pipeline.stored import StoredFile
from edgefirst_assets.pipeline.validation.step import steps_before_the_verdict
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import has_live_run
from edgefirst_assets.text.wording import some_of

_TAGS = {AUTOMATED_TAG: "sensor"}
_UNDER_WAY = "A run is under way."
_HASHING_SECONDS = 20  # a tick may take 60 seconds, and the next tick resumes the hashing
_STARTING_SECONDS = 120
_LONGEST_INTERVAL_SECONDS = 30
# Rounds of session runs before `validate_sessions`, so steady arrivals cannot delay the verdict for ever.
_MAX_ROUNDS = 3


class _Cursor(BaseModel):
    """The sensor's state. A run key can be used only once, so it would skip a change that is undone."""

    asked: set[str] = set()  # a hash of each session's name and state when its run was requested
    rounds: int = 0
    situation: str = ""
    roll_ups: int = 0  # the `validate_sessions` runs requested in that situation


def capture_sensor(loaded: Project, names: Names, jobs: Sequence[Any]) -> dg.SensorDefinition:
    loaded_graph = graph_of(loaded)

    @dg.sensor(
        name=names.of("capture_sensor"),
        description="Runs each new or changed session, and then `validate_sessions` once for a burst of "
        "changes. It withdraws the verdict as soon as work is due. It starts cancelled runs again, because "
        "their work is still due; stop the sensor to prevent that.",
        jobs=jobs,
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=_interval_of(loaded),
    )
    def sensor(context: dg.SensorEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        try:
            project = Project(loaded.config_path)
            record_loaded_graph(project, loaded_graph)
            remember_location(project.store, context)
            advice = reload_advice(project, loaded_graph)
            # Until a reload, the session job has the wrong assets. `validate_sessions` plans its own steps.
            requests, reason = _decide(context, names, project, may_run_sessions=advice is None)
        except EdgeFirstError as error:
            if isinstance(error, ConfigError):
                invalidate_results(loaded.config_path, error)
                invalidate_verdict(context.instance, names, str(error))
            raise dg.Failure(str(error)) from None
        message = f"{advice} {reason}" if advice else reason
        if requests:
            context.log.info(message)
        return requests or dg.SkipReason(message)

    return sensor


def failure_sensor(project: Project, names: Names, job: Any) -> dg.SensorDefinition:
    @dg.run_failure_sensor(
        name=names.of("failure_notice_sensor"),
        description="Sends a notice when a run of the sensor or the schedule ends without a verdict.",
        monitored_jobs=[job],
        minimum_interval_seconds=_interval_of(project),
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.RunFailureSensorContext) -> None:
        run = context.dagster_run
        checked = context.instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        keys = (each.dagster_event.asset_check_evaluation_data.asset_key for each in checked)  # type: ignore[union-attr]
        # A verdict other than ship fails its run too, and has a notice of its own.
        if is_automated(run) and names.asset(VALIDATION_METRICS) not in keys:
            errors = [each.step_failure_data.error for each in context.get_step_failure_events()]
            causes = [(each.cause or each).message.strip() for each in errors if each]
            if fault := announce_failure(project, next(iter(causes), context.failure_event.message or "")):
                context.log.warning(fault)

    return sensor


def catch_up_schedule(cron: str, names: Names) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name=names.of("catch_up_schedule"),
        description="Runs whatever is stale, in case the sensor missed it or gave up on it.",
        job_name=names.of(VALIDATION_JOB),
        cron_schedule=cron,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        tags={AUTOMATED_TAG: "schedule"},
    )


def _interval_of(project: Project) -> int:
    return max(1, min(_LONGEST_INTERVAL_SECONDS, int(project.config.settle_seconds / 2)))


def _decide(
    context: dg.SensorEvaluationContext, names: Names, project: Project, *, may_run_sessions: bool
) -> tuple[list[dg.RunRequest], str]:
    """Return the runs to request, and the reason for requesting them or for skipping."""
    instance, store = context.instance, project.store
    verdict_key, is_busy = published_key(store), has_live_run(store) or _has_starting_run(instance, names)
    # While a run is queued or works on one session, the verdict can still fall out of date.
    if is_busy and verdict_key is None:
        return [], _UNDER_WAY

    def invalidate(reason: str) -> None:
        sentence = f"Work is due, because {reason}."
        if (
            invalidate_if_outdated(project.config_path, store, verdict_key, sentence)
            or published_key(store) is None
        ):
            invalidate_verdict(instance, names, sentence)

    try:
        statuses = get_status(project, wait_to_settle=True, deadline=time.monotonic() + _HASHING_SECONDS)
    except TimeoutError:
        if not project.config.has_sessions_in_a_bucket:
            invalidate("many files are new or changed")
            return [], "Still hashing changed files."
        if arrived := what_has_arrived(project, time.monotonic() + _HASHING_SECONDS):
            invalidate(arrived.reason)
            return ([], _UNDER_WAY) if is_busy else _request_validation(context, names, arrived, set())
        return (
            [],
            "Nothing has arrived. The bucket is too large to list in a tick, so edits wait for the schedule.",
        )
    if (due := what_is_due(project, statuses)) and is_outdated(project, statuses):
        invalidate(due.reason)
    if is_busy:
        return [], _UNDER_WAY
    register_sessions(instance, names, project, statuses)
    observe_sessions(instance, names, statuses)
    out_of_sync = [] if instance.is_ephemeral else out_of_sync_sessions(instance, names, project, statuses)
    due = due or _due_to_sync(instance, names, project, out_of_sync)
    if due is None:
        context.update_cursor(None)
        return [], " ".join(["Nothing to do.", *problems(statuses.values())[:5]])

    cursor = _read_cursor(context)
    wanted = {
        hash_value([name, status.digest]): name
        for name, status in statuses.items()
        if status.due_steps(retry_all=False)
    }
    sessions = [name for state, name in wanted.items() if state not in cursor.asked]
    # Only `validate_sessions` can build a project step that session steps depend on.
    may_run_sessions &= all(step.output.stamp() for step in session_plan(project).project_steps.values())
    if sessions and may_run_sessions and cursor.rounds < _MAX_ROUNDS:
        cursor.asked, cursor.rounds = set(wanted), cursor.rounds + 1
        context.update_cursor(cursor.model_dump_json())
        # With the tag, Dagster takes the key as it is. It cannot look one up in a hand-built context.
        requests = [
            dg.RunRequest(
                job_name=names.of(SESSION_JOB), partition_key=name, tags={**_TAGS, PARTITION_TAG: name}
            )
            for name in sessions
        ]
        return requests, f"Running {some_of(sessions)}, because {due.reason}."

    # `validate_sessions` also takes over any session whose own run changed nothing.
    return _request_validation(context, names, due, set(wanted))


def _request_validation(
    context: dg.SensorEvaluationContext, names: Names, due: Due, asked: set[str]
) -> tuple[list[dg.RunRequest], str]:
    cursor = _read_cursor(context)
    roll_ups = cursor.roll_ups if cursor.situation == due.situation else 0
    if roll_ups >= MAX_ATTEMPTS:
        return [], f"{roll_ups} runs changed nothing, though {due.reason}. See their logs."
    context.update_cursor(
        _Cursor(asked=asked, situation=due.situation, roll_ups=roll_ups + 1).model_dump_json()
    )
    return [dg.RunRequest(job_name=names.of(VALIDATION_JOB), tags=_TAGS)], f"Running because {due.reason}."


def _due_to_sync(
    instance: dg.DagsterInstance, names: Names, project: Project, out_of_sync: list[str]
) -> Due | None:
    stamp = StoredFile(project.store, project.store.metrics).stamp()
    if instance.is_ephemeral or stamp is None:
        return None
    # A command that selects only the verdict builds the project's other steps too, unseen by Dagster.
    others = steps_before_the_verdict(project_plan(project))
    versions = {step.name: step.data_version(own.key) for step in others if (own := step.output.stamp())}
    versions[VALIDATION_METRICS] = stamp.key
    if not out_of_sync and all(
        shown_version(instance, names.asset(name)) == versions[name] for name in versions
    ):
        return None
    return Due("Dagster does not show what the store holds", hash_value([stamp.key, out_of_sync]))


def _read_cursor(context: dg.SensorEvaluationContext) -> _Cursor:
    try:
        return _Cursor.model_validate_json(context.cursor or "{}")
    except ValidationError:  # it was edited in the UI
        return _Cursor()


def _has_starting_run(instance: dg.DagsterInstance, names: Names) -> bool:
    """Return whether a run is queued or starting, and so holds no lock yet.

    A killed run stays "started", so that status counts only briefly.
    """
    status, lately = dg.DagsterRunStatus, datetime.fromtimestamp(time.time() - _STARTING_SECONDS, UTC)
    begun = [status.NOT_STARTED, status.STARTING, status.STARTED]
    return any(
        instance.get_runs_count(dg.RunsFilter(job_name=names.of(job), statuses=statuses, updated_after=since))
        for job in (SESSION_JOB, VALIDATION_JOB)
        for statuses, since in (([status.QUEUED], None), (begun, lately))
    )

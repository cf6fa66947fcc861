"""The sensor that reacts to captures, and the schedule that catches up on what it missed."""

import json
import time

import dagster as dg
from filelock import Timeout

from edgefirst_assets.errors import EdgeFirstError
from edgefirst_assets.orchestration.names import AUTOMATED_TAG, VALIDATION_JOB
from edgefirst_assets.orchestration.resources import ProjectResource
from edgefirst_assets.orchestration.syncing import AUTOMATION_LOCK
from edgefirst_assets.pipeline.failures import MAX_ATTEMPTS
from edgefirst_assets.pipeline.planning.due import Due, what_is_due
from edgefirst_assets.pipeline.planning.reload_advice import record_loaded_graph, reload_advice
from edgefirst_assets.pipeline.planning.survey import problems, survey
from edgefirst_assets.pipeline.project import Project

_TAGS = {AUTOMATED_TAG: "sensor"}
_HASHING_SECONDS = 20  # of a tick's 60; the next tick goes on from there
_SILENT_RUN_SECONDS = 120
_LONGEST_INTERVAL_SECONDS = 30


def capture_sensor(loaded_graph: list[str], settle_seconds: float) -> dg.SensorDefinition:
    @dg.sensor(
        name="capture_sensor",
        job_name=VALIDATION_JOB,
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=max(1, min(_LONGEST_INTERVAL_SECONDS, int(settle_seconds / 2))),
    )
    def sensor(
        context: dg.SensorEvaluationContext, edgefirst: ProjectResource
    ) -> dg.RunRequest | dg.SkipReason:
        """Runs the pipeline once for each burst of new, changed or deleted sessions or models."""
        try:
            project = edgefirst.load()
            record_loaded_graph(project, loaded_graph)
            advice = reload_advice(project, loaded_graph)
            decision = _decide(context, project)
        except EdgeFirstError as error:
            raise dg.Failure(str(error)) from None
        if isinstance(decision, str):
            return dg.SkipReason(f"{advice} {decision}" if advice else decision)
        context.log.info(f"{advice or ''} Running because {decision.reason}.".strip())
        # No run key: one is spent for good, which would skip content that goes from A to B and back.
        return dg.RunRequest(tags=_TAGS)

    return sensor


def catch_up_schedule(cron: str) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name="catch_up_schedule",
        description="Runs whatever is stale, in case the sensor missed it or gave up on it.",
        job_name=VALIDATION_JOB,
        cron_schedule=cron,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        tags={AUTOMATED_TAG: "schedule"},
    )


def _decide(context: dg.SensorEvaluationContext, project: Project) -> Due | str:
    """What to run for, or why not to run."""
    if _is_run_under_way(context.instance, project):
        return "A run is under way."
    try:
        statuses = survey(project, wait_to_settle=True, deadline=time.monotonic() + _HASHING_SECONDS)
    except TimeoutError:
        return "Still hashing changed files."
    due = what_is_due(project, statuses)
    if due is None:
        context.update_cursor(None)
        return " ".join(["Nothing to do.", *problems(statuses.values())[:5]])
    situation, attempts = json.loads(context.cursor or '["", 0]')
    attempts = attempts if situation == due.situation else 0
    if attempts >= MAX_ATTEMPTS:
        return f"{attempts} runs changed nothing, though {due.reason}. See their logs."
    context.update_cursor(json.dumps([due.situation, attempts + 1]))
    return due


def _is_run_under_way(instance: dg.DagsterInstance, project: Project) -> bool:
    """A killed run stays "started" for ever, so past a short while only a held lock proves one alive."""
    status = dg.DagsterRunStatus
    unfinished = [status.QUEUED, status.NOT_STARTED, status.STARTING, status.STARTED]
    records = instance.get_run_records(dg.RunsFilter(job_name=VALIDATION_JOB, statuses=unfinished))
    for record in records:
        is_recent = time.time() - record.update_timestamp.timestamp() < _SILENT_RUN_SECONDS
        if is_recent or record.dagster_run.status is status.QUEUED:
            return True
    try:
        syncing, pooling = project.store.named_lock(AUTOMATION_LOCK), project.store.lock(None)
        with syncing.acquire(blocking=False), pooling.acquire(blocking=False):
            return False
    except Timeout:
        return True

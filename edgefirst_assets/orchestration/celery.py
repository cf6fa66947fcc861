"""The executor that gives each session a Dagster run of its own on a Celery worker, and waits for them."""

import sys
import time
from collections.abc import Generator, Sequence
from typing import Any

import dagster as dg

from edgefirst_assets.concurrency.interrupts import repeat_lost_interrupt
from edgefirst_assets.orchestration.metadata import FRAMES_BUILT
from edgefirst_assets.orchestration.names import PARTITION_TAG
from edgefirst_assets.orchestration.runs import (
    Location,
    create_run,
    location_for,
    session_job,
    tags_for_sessions,
)
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.run import RunOptions, SessionRun
from edgefirst_assets.pipeline.step import Built
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.storage.store import Stamp

_POLL_SECONDS = 0.5
_REMINDER_SECONDS = 60


def has_celery_launcher(instance: dg.DagsterInstance) -> bool:
    """Return whether the instance launches runs on Celery.

    Other launchers need a code location from a workspace, which a running step does not have.
    """
    launcher, celery = instance.run_launcher, sys.modules.get("dagster_celery.launcher")
    return celery is not None and isinstance(launcher, celery.CeleryRunLauncher)


def run_on_celery(
    context: dg.AssetExecutionContext, project: Project, sessions: Sequence[str], options: RunOptions
) -> Generator[SessionRun]:
    instance, running = context.instance, dict[str, str]()
    job = session_job(project)
    try:
        for session in sessions:
            running[_launch(context, job, location_for(project.store, context.run), session)] = session
        last_update = time.monotonic()
        while running:
            time.sleep(_POLL_SECONDS)
            repeat_lost_interrupt()
            for run in instance.get_runs(dg.RunsFilter(run_ids=list(running))):
                if run.is_finished:
                    last_update = time.monotonic()
                    yield _result(instance, run, running.pop(run.run_id))
            if time.monotonic() - last_update > _REMINDER_SECONDS:
                context.log.info(f"Waiting for Celery workers to finish {len(running)} of the sessions.")
                last_update = time.monotonic()
    finally:
        for run in instance.get_runs(dg.RunsFilter(run_ids=list(running))) if running else ():
            if not run.is_finished:
                instance.run_launcher.terminate(run.run_id)
                instance.report_run_canceled(run, "The run that started this one was stopped.")


def _launch(context: dg.AssetExecutionContext, job: Any, location: Location, session: str) -> str:
    tags = {PARTITION_TAG: session, **tags_for_sessions(context.run)}
    run = create_run(
        context.instance, job.get_definition(), location, tags, job_code_origin=job.get_python_origin()
    )
    no_workspace: Any = None
    context.instance.launch_run(run.run_id, no_workspace)
    return run.run_id


def _result(instance: dg.DagsterInstance, run: dg.DagsterRun, session: str) -> SessionRun:
    kinds = {dg.DagsterEventType.ASSET_MATERIALIZATION, dg.DagsterEventType.STEP_FAILURE}
    entries = instance.all_logs(run.run_id, of_type=kinds)
    materializations = [entry.asset_materialization for entry in entries if entry.asset_materialization]
    has_failed_step = len(materializations) < len(entries)
    crash = f"Its run {run.run_id} ended early on a Celery worker. See that worker's log."
    frames = {
        made.asset_key.path[-1]: int(str(made.metadata[FRAMES_BUILT].value)) for made in materializations
    }
    built = {name: Built(Stamp({}), None, Work(count)) for name, count in frames.items()}
    return SessionRun(session, built, None if run.is_success or has_failed_step else crash, is_recorded=True)

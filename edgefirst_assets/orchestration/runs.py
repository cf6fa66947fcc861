"""Start runs that the UI can show and re-execute, and tell what kind of run a step is part of.

Dagster's public ways to run a job give the run no code location, and the UI needs one for both. So this is
the one module that imports from `dagster._core`.
"""

import os
from collections.abc import Mapping
from typing import Any

import dagster as dg
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.definitions.reconstruct import ReconstructableJob
from dagster._core.execution.api import execute_run
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteRepositoryOrigin

from edgefirst_assets.orchestration.names import AUTOMATED_TAG, PARENT_TAG, PARTITION_TAG, VALIDATION_JOB
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.storage.store import Store

Location = tuple[str, str]  # the names of a code location and of its repository
_MODULE_LOCATION = "edgefirst_assets.definitions", "__repository__"  # as `dagster dev -m` names them
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def remember_location(store: Store, context: dg.SensorEvaluationContext) -> None:
    """Record the sensor's code location for CLI commands, which cannot see Dagster's workspace."""
    if context.code_location_origin and context.repository_name:
        store.memo.put(
            "loaded", "location", [context.code_location_origin.location_name, context.repository_name]
        )


def location_for(store: Store, parent: dg.DagsterRun | None = None) -> Location:
    if parent is not None and parent.remote_job_origin is not None:
        origin = parent.remote_job_origin
        return origin.location_name, origin.repository_origin.repository_name
    location, repository = store.memo.get("loaded", "location") or _MODULE_LOCATION
    return location, repository


def create_run(
    instance: dg.DagsterInstance,
    job: dg.JobDefinition,
    location: Location,
    tags: Mapping[str, str],
    **options: Any,
) -> dg.DagsterRun:
    origin = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(location[0]), location[1]).get_job_origin(
        job.name
    )
    return instance.create_run_for_job(
        job, tags={**job.run_tags, **tags}, remote_job_origin=origin, **options
    )


def execute_here(
    instance: dg.DagsterInstance, job: dg.JobDefinition, location: Location
) -> dg.JobExecutionResult:
    """Run a job in this process, without a log on the console."""
    return execute_run(InMemoryJob(job), create_run(instance, job, location, {}, run_config=_QUIET), instance)


def record_failed_run(
    instance: dg.DagsterInstance,
    project: Project,
    parent: dg.DagsterRun,
    session: str,
    assets: set[dg.AssetKey],
    message: str,
) -> None:
    """Mark a session's partition of these assets as failed.

    Dagster shows a partition as failed only after a run that planned the asset has failed, so this records
    such a run. It executes nothing, and the UI can re-execute it.
    """
    job = (
        session_job(project).get_definition().get_subset(asset_selection=assets, asset_check_selection=set())
    )
    tags = {PARTITION_TAG: session, **tags_for_sessions(parent)}
    run = create_run(instance, job, location_for(project.store, parent), tags, asset_selection=assets)
    instance.report_run_failed(run, message)


def session_job(project: Project) -> ReconstructableJob:
    """Return `process_session` in a form that another process can load."""
    return dg.build_reconstructable_job(f"{__package__}.graph", "session_job", (str(project.config_path),))


def is_automated(run: dg.DagsterRun) -> bool:
    return AUTOMATED_TAG in run.tags


def tags_for_sessions(run: dg.DagsterRun) -> dict[str, str]:
    """Return the tags for the session runs that `run` starts."""
    return {PARENT_TAG: run.run_id} | ({AUTOMATED_TAG: run.tags[AUTOMATED_TAG]} if is_automated(run) else {})


def has_temporary_instance(context: dg.AssetExecutionContext) -> bool:
    """Return whether the instance lasts for one command only, so that nobody can see its history.

    `dagster asset materialize` makes such an instance when DAGSTER_HOME is not set. Its run has no code
    location, and is not named after our job.
    """
    is_lone_command = context.run.remote_job_origin is None and not context.job_name.endswith(VALIDATION_JOB)
    return context.instance.is_ephemeral or (is_lone_command and not os.environ.get("DAGSTER_HOME"))

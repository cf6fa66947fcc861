"""Assemble the Dagster definitions that a config file calls for."""

import warnings
from pathlib import Path

import dagster as dg

from edgefirst_assets.config import find_config, load_config
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.orchestration.assets import raw_sessions_asset, step_assets
from edgefirst_assets.orchestration.checks import drift_check, findings_checks, verdict_checks
from edgefirst_assets.orchestration.io_managers import ArrowIOManager, LmdbIOManager
from edgefirst_assets.orchestration.names import (
    ARROW_IO_MANAGER,
    LMDB_IO_MANAGER,
    PROJECT_RESOURCE,
    SESSION_JOB,
    VALIDATION_JOB,
    Names,
)
from edgefirst_assets.orchestration.resources import ProjectResource
from edgefirst_assets.orchestration.sensor import capture_sensor, catch_up_schedule, failure_sensor
from edgefirst_assets.pipeline.invalidation import invalidate_results
from edgefirst_assets.pipeline.notices import wants_notices
from edgefirst_assets.pipeline.project import Project


def build_definitions(config_path: Path | str | None = None) -> dg.Definitions:
    """Return the assets, checks, jobs, sensor and schedule, ready for `dagster.Definitions.merge`.

    Without a path, the config is `EDGEFIRST_ASSETS_CONFIG` or `edgefirst-assets.toml`. A mistake in it raises
    ConfigError, which the UI shows on the code location.
    """
    path = find_config() if config_path is None else Path(config_path).absolute()
    try:
        project = Project(path)
    except ConfigError as error:
        invalidate_results(path, error)  # an earlier verdict must not look current after this failure
        raise
    names, resource = Names(project.config.name), ProjectResource(config_path=str(path))
    # Users cannot act on Dagster's beta warnings.
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        raw_sessions, (session_assets, project_assets) = (
            raw_sessions_asset(names),
            step_assets(project, names),
        )
    jobs = [
        # Starting a process per step costs seconds, so we parallelise over sessions and frames instead.
        dg.define_asset_job(
            names.of(name), assets, description=description, executor_def=dg.in_process_executor
        )
        for name, assets, description in (
            (SESSION_JOB, session_assets, "Bring one session's outputs up to date."),
            (VALIDATION_JOB, project_assets, "Run every stale session, pool the results and judge the gate."),
        )
    ]
    return dg.Definitions(
        assets=[raw_sessions, *session_assets, *project_assets],
        asset_checks=[findings_checks(names), *verdict_checks(names), drift_check(names)],
        jobs=jobs,
        sensors=[
            capture_sensor(project, names, jobs),
            *([failure_sensor(project, names, jobs[1])] if wants_notices() else []),
        ],
        schedules=[catch_up_schedule(project.config.schedule, names)],
        resources={
            names.of(PROJECT_RESOURCE): resource,
            names.of(ARROW_IO_MANAGER): ArrowIOManager(project=resource),
            names.of(LMDB_IO_MANAGER): LmdbIOManager(project=resource),
        },
    )


def session_job(config_path: str) -> dg.JobDefinition:
    """Load the session job. A worker calls this, so it needs no config of its own."""
    names = Names(load_config(Path(config_path)).name)
    return build_definitions(config_path).resolve_job_def(names.of(SESSION_JOB))

"""Assemble the Dagster definitions that a config file calls for."""

from pathlib import Path

import dagster as dg

from edgefirst_assets.config import Config, find_config
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.orchestration import checks
from edgefirst_assets.orchestration.automation import capture_sensor, catch_up_schedule
from edgefirst_assets.orchestration.io_managers import ArrowIOManager, LmdbIOManager
from edgefirst_assets.orchestration.names import (
    ARROW_IO_MANAGER,
    LMDB_IO_MANAGER,
    SESSION_JOB,
    VALIDATION_JOB,
)
from edgefirst_assets.orchestration.pooled_assets import synced_sessions, validation_metrics_asset
from edgefirst_assets.orchestration.resources import ProjectResource
from edgefirst_assets.orchestration.session_assets import raw_sessions, session_assets
from edgefirst_assets.pipeline.planning.reload_advice import graph_of
from edgefirst_assets.pipeline.project import Project


def build_definitions(config_path: Path | str | None = None) -> dg.Definitions:
    """The assets, checks, jobs, sensor and schedule, ready for `dagster.Definitions.merge`.

    Without a path, the config is `EDGEFIRST_ASSETS_CONFIG` or `edgefirst-assets.toml`. A config with a
    mistake still loads: its assets and its sensor fail with the reason, and work once it is mended.
    """
    path = find_config() if config_path is None else Path(config_path).absolute()
    try:
        project = Project(path)
    except ConfigError:
        project = None
    config = project.config if project else Config()
    per_session = session_assets(project)
    ends = {asset.key for asset in per_session} - {
        key for asset in per_session for key in asset.dependency_keys
    }
    pooled = [synced_sessions, validation_metrics_asset(sorted(ends))]
    resource = ProjectResource(config_path=str(path))
    return dg.Definitions(
        assets=[raw_sessions, *per_session, *pooled],
        asset_checks=[checks.session_findings, checks.complete, checks.gate],
        jobs=[
            # A step in a process of its own costs seconds, so we spread sessions and frames instead.
            dg.define_asset_job(name, assets, description=description, executor_def=dg.in_process_executor)
            for name, assets, description in (
                (SESSION_JOB, per_session, "Bring one session's outputs up to date."),
                (VALIDATION_JOB, pooled, "Run every stale session, pool the results and judge the gate."),
            )
        ],
        sensors=[capture_sensor(graph_of(project) if project else [], config.settle_seconds)],
        schedules=[catch_up_schedule(config.schedule)],
        resources={
            "edgefirst": resource,
            ARROW_IO_MANAGER: ArrowIOManager(project=resource),
            LMDB_IO_MANAGER: LmdbIOManager(project=resource),
        },
    )

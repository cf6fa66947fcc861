"""The assets that cover all sessions."""

import contextlib
from collections.abc import Sequence
from typing import Any

import dagster as dg

from edgefirst_assets.orchestration.io_managers import LAYOUT, LOCATION
from edgefirst_assets.orchestration.metadata import table
from edgefirst_assets.orchestration.names import ARROW_IO_MANAGER, RAW_SESSIONS, SESSIONS
from edgefirst_assets.orchestration.resources import ProjectResource, as_failures
from edgefirst_assets.orchestration.runs import is_automated
from edgefirst_assets.orchestration.syncing import sync_sessions
from edgefirst_assets.pipeline.pooled_steps import (
    SYNCED_SESSIONS,
    VALIDATION_METRICS,
    SessionsStep,
    ValidationStep,
)
from edgefirst_assets.pipeline.withdrawal import results_withheld


@dg.asset(
    name=SYNCED_SESSIONS,
    deps=[RAW_SESSIONS],
    group_name="captures",
    io_manager_key=ARROW_IO_MANAGER,
    kinds={"arrow"},
    metadata={LOCATION: LAYOUT.synced_sessions.as_posix()},
)
def synced_sessions(context: dg.AssetExecutionContext, edgefirst: ProjectResource) -> Any:
    """One row per session. Materializing it registers the sessions and runs those that are stale."""
    leads_to_verdict = dg.AssetKey(VALIDATION_METRICS) in context.job_def.asset_layer.selected_asset_keys
    with as_failures(), results_withheld(edgefirst.path) if leads_to_verdict else contextlib.nullcontext():
        project = edgefirst.load()
        statuses, work = sync_sessions(context, project)
    context.add_asset_metadata({**work, SESSIONS: table([status.to_line() for status in statuses.values()])})
    return SessionsStep(project, statuses)


def validation_metrics_asset(session_assets: Sequence[dg.AssetKey]) -> dg.AssetsDefinition:
    @dg.asset(
        name=VALIDATION_METRICS,
        deps=[SYNCED_SESSIONS, *session_assets],
        group_name="metrics",
        io_manager_key=ARROW_IO_MANAGER,
        kinds={"arrow"},
        metadata={LOCATION: LAYOUT.metrics.as_posix()},
    )
    def validation_metrics(context: dg.AssetExecutionContext, edgefirst: ProjectResource) -> Any:
        """One row per model, slice and metric, pooled over the current sessions, and the verdict."""
        with as_failures(), results_withheld(edgefirst.path):
            return ValidationStep(edgefirst.load(), wait_to_settle=is_automated(context.run))

    return validation_metrics

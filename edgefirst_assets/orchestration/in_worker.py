"""What a worker process does. It imports Dagster only if it has runs to record."""

import functools
import importlib
from typing import Any

from edgefirst_assets.models.time_limit import has_stuck_thread
from edgefirst_assets.orchestration.disk_faults import explaining_disk_faults
from edgefirst_assets.orchestration.worker_setup import Setup
from edgefirst_assets.pipeline.planning.scheduling import SessionRun, run_session
from edgefirst_assets.pipeline.progress import listening
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.processes import tell_parent


def warm_up(setup: Setup) -> None:
    importlib.import_module("dagster" if setup.instance else "edgefirst_assets.pipeline.builders.annotations")


def run(setup: Setup, session: str, run_id: str) -> tuple[SessionRun, bool]:
    """Also returns whether this process is fit for another session."""
    with explaining_disk_faults(setup.store), listening(tell_parent):
        if setup.instance is None:
            done = run_session(Project(setup.config), session, wait_to_settle=setup.wait_to_settle)
        else:
            done = _recorded(setup, session, run_id)
    return done, not has_stuck_thread.is_set()


def _recorded(setup: Setup, session: str, run_id: str) -> SessionRun:
    from edgefirst_assets.orchestration.names import PARTITION_TAG
    from edgefirst_assets.orchestration.runs import execute_here, frames_built

    instance, job = _instance_and_job(setup)
    result = execute_here(instance, job, setup.location, {PARTITION_TAG: session, **dict(setup.tags)}, run_id)
    events = result.get_asset_materialization_events()
    return SessionRun(session, frames_built(event.materialization for event in events))


@functools.cache
def _instance_and_job(setup: Setup) -> tuple[Any, Any]:
    import dagster as dg

    from edgefirst_assets.orchestration.graph import session_job

    reference: Any = dg.deserialize_value(str(setup.instance))
    return dg.DagsterInstance.from_ref(reference), session_job(str(setup.config))

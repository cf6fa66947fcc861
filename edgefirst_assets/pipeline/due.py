"""Decide whether the sensor has work to start, and whether Dagster must reload its definitions."""

import time
from collections.abc import Collection
from dataclasses import dataclass

from edgefirst_assets.pipeline.names import VALIDATION_METRICS
from edgefirst_assets.pipeline.planning import get_session_status, project_plan, session_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import State, Statuses
from edgefirst_assets.pipeline.step import Plan
from edgefirst_assets.pipeline.steps.annotations import AnnotationsStep
from edgefirst_assets.pipeline.stored import StoredFile
from edgefirst_assets.pipeline.validation.step import validation_of
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.text.wording import counted

_TOPIC = "loaded"


@dataclass(frozen=True)
class Due:
    reason: str
    situation: str  # a hash of the project's state, used to count the runs that changed nothing


def what_is_due(project: Project, statuses: Statuses) -> Due | None:
    """Return why a run is needed, or None. Arriving sessions neither start a run nor delay the others."""
    step = validation_of(project_plan(project, statuses, wait_to_settle=True))
    settled = {name: status.digest for name, status in statuses.items() if status.state is not State.ARRIVING}
    stamp = step.output.stamp()
    situation = hash_value([settled, step.settings_inputs(), stamp and stamp.key])
    if due := [status for status in statuses.values() if status.due_steps(retry_all=False)]:
        reason = due[0].steps[due[0].due_steps(retry_all=False)[0].name].reason
        return Due(f"{counted(len(due), 'session')} to run, first {due[0].name} ({reason})", situation)
    if stamp is None:
        return Due("the validation metrics are missing", situation) if settled else None
    pooled = stamp.summary["sessions"]
    arriving = statuses.keys() - settled.keys()
    if {name: digest for name, digest in pooled.items() if name not in arriving} != settled:
        return Due("sessions have changed or gone since they were pooled", situation)
    ignored = {"sessions"}
    if any(pooled.get(name) != statuses[name].digest for name in arriving):
        ignored |= {"other steps", "picks"}  # they depend on the sessions too
    elif others := [name for name, status in step.shown_steps.items() if status.is_due(retry_all=False)]:
        return Due(f"{others[0]} is not current", situation)
    reason = step.why_stale(step.inputs() | {name: stamp.inputs.get(name, "") for name in ignored})
    return None if reason is None else Due(reason, situation)


def is_outdated(project: Project, statuses: Statuses) -> bool:
    """Return whether the published verdict is stale. Retrying a failed step does not make it stale."""
    step = validation_of(project_plan(project, statuses, wait_to_settle=True))
    return step.why_stale(step.inputs()) is not None


def what_has_arrived(project: Project, deadline: float) -> Due | None:
    """Look only for added and removed sessions, in a bucket too large to check fully in one tick."""
    stamp = StoredFile(project.store, project.store.metrics).stamp()
    pooled = stamp.summary["sessions"] if stamp else {}
    if gone := sorted(pooled.keys() - project.sessions.keys()):
        return Due(f"{gone[0]} has gone", hash_value(gone))
    for name in project.evaluated_sessions:
        is_new = not AnnotationsStep(Plan(project, name)).output.path.exists()
        if (is_new or name not in pooled) and time.monotonic() < deadline:
            status = get_session_status(project, name, wait_to_settle=True)
            if status.state is not State.ARRIVING and pooled.get(name) != status.digest:
                return Due(f"{name} has arrived", hash_value([name, status.digest]))
    return None


def graph_of(project: Project) -> list[str]:
    """Return one line for each thing that is fixed when the definitions load.

    The verdict's dependencies are left out, because they follow from the other steps.
    """
    steps = session_plan(project).steps | project_plan(project).steps
    edges = [
        f"{name} from {sorted(step.upstream)}" for name, step in steps.items() if name != VALIDATION_METRICS
    ]
    return sorted([*edges, f"schedule {project.config.schedule}", f"name {project.config.name}"])


def record_loaded_graph(project: Project, graph: Collection[str]) -> None:
    project.store.memo.put(_TOPIC, "graph", list(graph))


def reload_advice(project: Project, loaded: Collection[str] | None = None) -> str | None:
    """Return advice to reload the code location if the graph has changed, or else None.

    The graph is compared with `loaded`, or by default with what the sensor last recorded.
    """
    if loaded is None:
        loaded = project.store.memo.get(_TOPIC, "graph")
    changed = (
        sorted({line.split()[0] for line in set(loaded) ^ set(graph_of(project))})
        if loaded is not None
        else []
    )
    if not changed:
        return None
    return (
        f"The config or a model has changed {', '.join(changed)}. Reload the code location in the Dagster UI."
    )

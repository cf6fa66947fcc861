"""Notice when the config or a model calls for other assets than a running Dagster has loaded."""

from collections.abc import Collection

from edgefirst_assets.pipeline.names import VALIDATION_METRICS
from edgefirst_assets.pipeline.planning.graph import session_plan
from edgefirst_assets.pipeline.planning.survey import project_plan
from edgefirst_assets.pipeline.project import Project

_TOPIC = "loaded"


def graph_of(project: Project) -> list[str]:
    """One line for each thing that is fixed when the definitions load. The verdict's links are implied."""
    steps = session_plan(project).steps | project_plan(project).steps
    edges = [
        f"{name} from {sorted(step.upstream)}" for name, step in steps.items() if name != VALIDATION_METRICS
    ]
    return sorted([*edges, f"schedule {project.config.schedule}", f"name {project.config.name}"])


def record_loaded_graph(project: Project, graph: Collection[str]) -> None:
    project.store.memo.put(_TOPIC, "graph", list(graph))


def reload_advice(project: Project, loaded: Collection[str] | None = None) -> str | None:
    """Compares with `loaded`, or else with what the sensor last recorded."""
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

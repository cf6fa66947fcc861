"""Notice when the config or a model calls for other assets than a running Dagster has loaded."""

from collections.abc import Collection

from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.session_steps import AnnotationsStep, session_steps

_TOPIC = "loaded"


def graph_of(project: Project) -> list[str]:
    """One line for each thing that is fixed when the definitions load."""
    steps = session_steps(AnnotationsStep(project, "session"))
    names = {step.output.path: step.name for step in steps}
    edges = [f"{step.name} from {[names[output.path] for output in step.upstream]}" for step in steps]
    return sorted([*edges, f"schedule {project.config.schedule}"])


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

"""What is known of each session, whether or not it was scored."""

from typing import Any

import polars as pl

from edgefirst_assets.explorer.watching import Watcher
from edgefirst_assets.pipeline.findings import read_findings
from edgefirst_assets.pipeline.names import ANNOTATIONS
from edgefirst_assets.pipeline.planning.graph import session_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.steps.annotations import AnnotationsStep
from edgefirst_assets.schema import FINDINGS

_UNKNOWN: dict[str, Any] = {
    "state": "not judged",
    "reason": None,
    "frames": None,
    "excluded": None,
    "findings": None,
    "attributes": {},
}


def session_lines(watcher: Watcher) -> dict[str, dict[str, Any]]:
    """From the last survey or, before the first, from the results."""
    catalog, lines = watcher.catalog, {}
    models = catalog.results.document["models"] if catalog else {}
    for name in watcher.project.sessions:
        status = watcher.statuses.get(name)
        known = (
            status.to_line() | {"attributes": status.attributes}
            if status
            else catalog and catalog.sessions.get(name)
        )
        parts = {model: each["slices"].get(f"session={name}") for model, each in models.items()}
        metrics = {model: part["metrics"] for model, part in parts.items() if part}
        lines[name] = _UNKNOWN | dict(known or {}) | {"session": name, "metrics": metrics}
    return lines


def findings_of(project: Project, session: str) -> pl.DataFrame:
    step = session_plan(project, session).steps[ANNOTATIONS]
    assert isinstance(step, AnnotationsStep)
    return read_findings(step.findings.path) if step.findings.stamp() else FINDINGS.to_frame()

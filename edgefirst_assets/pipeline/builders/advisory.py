"""What the advisory steps came to, for the metrics and the report."""

import math
from collections.abc import Mapping

from edgefirst_assets.pipeline.status import State, Statuses, StepStatus, each_step
from edgefirst_assets.report.contents import Advisory, AdvisoryResult


def advisories(statuses: Statuses, project_steps: Mapping[str, StepStatus]) -> dict[str, Advisory]:
    """By step. Its figures are those under `figures` in its stamp's summary."""
    found: dict[str, Advisory] = {}
    for session, status in each_step(statuses, project_steps):
        if not status.step.gates:
            stamp = status.step.output.stamp() if status.state is State.CURRENT else None
            figures = stamp.summary.get("figures", {}) if stamp else {}
            advisory = found.setdefault(status.step.name, Advisory(status.step.description, []))
            advisory.results.append(AdvisoryResult(session, status.state, status.reason, _plain(figures)))
    return found


def _plain(figures: object) -> dict[str, float | str | None]:
    """Whatever a step recorded, metrics.json stays valid JSON: NaN and infinity become null."""
    items = figures.items() if isinstance(figures, dict) else ()
    return {
        name: (value if math.isfinite(value) else None)
        if isinstance(value, int | float)
        else None
        if value is None
        else str(value)
        for name, value in items
    }

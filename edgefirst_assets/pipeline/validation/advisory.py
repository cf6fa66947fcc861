"""Collect the results of the advisory steps, for the metrics and the report."""

import math
from collections.abc import Mapping

from edgefirst_assets.insight.settings import roles_of
from edgefirst_assets.pipeline.names import DRIFT, LABEL_SUSPECTS
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import State, Statuses, StepStatus, each_step
from edgefirst_assets.pipeline.steps.drift_builder import session_entries, stored_profiles
from edgefirst_assets.results.run_result import Advisory, AdvisoryResult, Insight


def advisories(statuses: Statuses, project_steps: Mapping[str, StepStatus]) -> dict[str, Advisory]:
    """Return the advisory results by step name. The figures come from `figures` in each stamp's summary."""
    found: dict[str, Advisory] = {}
    for session, status in each_step(statuses, project_steps):
        if not status.step.gates and (status.state is State.FAILED or not status.step.has_own_section):
            stamp = status.stamp()
            figures = stamp.summary.get("figures", {}) if stamp else {}
            advisory = found.setdefault(status.step.name, Advisory(status.step.description, []))
            advisory.results.append(AdvisoryResult(session, status.state, status.reason, _plain(figures)))
    return found


def insight_of(project: Project, statuses: Statuses, project_steps: Mapping[str, StepStatus]) -> Insight:
    """Return what the built-in advisory steps found. A step that is not current adds nothing."""
    drift, suspects = (
        project_steps[name].stamp() if name in project_steps else None for name in (DRIFT, LABEL_SUSPECTS)
    )
    return Insight(
        model=roles_of(project.config).lead,
        profiles=session_entries(
            statuses, stored_profiles(statuses), drift.summary["drifted"] if drift else None
        ),
        drift=drift.summary["line"] if drift else "",
        suspects=suspects.summary["line"] if suspects else "",
        suspects_key=suspects.key if suspects else None,
    )


def _plain(figures: object) -> dict[str, float | str | None]:
    """Convert a step's figures to valid JSON values. NaN and infinity become null."""
    items = figures.items() if isinstance(figures, dict) else ()
    return {
        name: (value if math.isfinite(value) else None)
        if isinstance(value, int | float)
        else None
        if value is None
        else str(value)
        for name, value in items
    }

"""Collect the results of the advisory steps and of those that make models, for the metrics and the report."""

import math
from collections.abc import Mapping
from typing import Any

from edgefirst_assets.insight.drift import calibration_drift
from edgefirst_assets.insight.profile import Profile
from edgefirst_assets.insight.settings import roles_of
from edgefirst_assets.pipeline.names import DRIFT, LABEL_SUSPECTS, calibration_name, model_name
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import State, Statuses, StepStatus, each_step
from edgefirst_assets.pipeline.steps.calibration_builder import FEWEST_FRAMES
from edgefirst_assets.pipeline.steps.drift_builder import session_entries, stored_profiles
from edgefirst_assets.results.run_result import Advisory, AdvisoryResult, Insight
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.text.wording import counted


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
    profiles = stored_profiles(statuses)
    return Insight(
        model=roles_of(project.config).lead,
        profiles=session_entries(statuses, profiles, drift.summary["drifted"] if drift else None),
        drift=drift.summary["line"] if drift else "",
        suspects=suspects.summary["line"] if suspects else "",
        suspects_key=suspects.key if suspects else None,
        made_models={
            name: _made_model(name, stamp, project_steps.get(calibration_name(name)), profiles)
            for name in project.models
            if (step := project_steps.get(model_name(name))) and (stamp := step.stamp())
        },
    )


def _made_model(
    name: str, stamp: Stamp, calibration: StepStatus | None, sessions: Mapping[str, Profile]
) -> dict[str, Any]:
    """Return how a model was made, and which sessions have drifted from its calibration frames."""
    made = {key: stamp.summary.get(key) for key in ("aim", "trials", "float_nodes")}
    lines, drifted, frames = [stamp.summary["line"]], dict[str, list[str]](), 0
    if calibration and (pinned := calibration.stamp()):
        line, drifted = calibration_drift(
            name, list(map(Profile.from_json, pinned.summary["profiles"])), sessions
        )
        if (frames := pinned.summary["frames"]) < FEWEST_FRAMES or pinned.summary["scored"]:
            line = (
                f"`{name}` is calibrated on {counted(frames, 'frame')}, since few were unscored. Once there "
                f"is more footage without labels, run `edgefirst-assets recalibrate {name}`."
            )
        lines += [line] if line else []
    return made | {"lines": lines, "calibration_frames": frames, "drifted": drifted}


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

"""The step that finds the sessions that have drifted from the labelled ones."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edgefirst_assets.insight.settings import DRIFT_VERSION, roles_of
from edgefirst_assets.pipeline.names import DRIFT, SESSION_PROFILE
from edgefirst_assets.pipeline.project_step import ProjectStep
from edgefirst_assets.pipeline.step import Built, Link
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp

_SHOWN_SESSIONS = 50


class DriftStep(ProjectStep):
    name = DRIFT
    description = "One row per session: its statistics, and how it differs from the labelled sessions."
    gates = False
    has_own_section = True
    upstream = (SESSION_PROFILE,)

    def own_inputs(self) -> dict[str, str]:
        labelled = [name for name, status in self.plan.statuses.items() if status.is_labelled]
        settings = [DRIFT_VERSION, roles_of(self.project.config).lead, self.project.config.groups]
        return super().own_inputs() | {"labels": hash_value(labelled), "settings": hash_value(settings)}

    def build(self, target: Path, inputs: dict[str, str]) -> tuple[Stamp, Work]:
        from edgefirst_assets.pipeline.steps.drift_builder import build_drift

        return build_drift(target, inputs, self.project, self.plan.statuses), Work()

    def column_meanings(self) -> Mapping[str, str]:
        from edgefirst_assets.insight.session_table import PROFILES_COLUMNS
        from edgefirst_assets.schema.columns import meanings_of

        return meanings_of(PROFILES_COLUMNS)

    def preview(self, built: Built) -> dict[str, Any]:
        return {
            "summary": built.stamp.summary["line"] or "There is nothing to compare.",
            "sessions": drifted_rows(built.stamp),
            "explorer": Link(f"{self.project.config.explorer_url}/profiles"),
        }


def drifted_rows(stamp: Stamp) -> list[dict[str, Any]]:
    drifted = list(stamp.summary["drifted"].items())[:_SHOWN_SESSIONS]
    return [{"session": name, "reasons": " ".join(reasons)} for name, reasons in drifted]

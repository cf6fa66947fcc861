"""The step that lists the labels that the models suggest are wrong."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from edgefirst_assets.insight.settings import SUSPECTS_PATH, SUSPECTS_VERSION
from edgefirst_assets.pipeline.facts import classes_in
from edgefirst_assets.pipeline.names import LABEL_SUSPECTS, session_metrics_name
from edgefirst_assets.pipeline.project_step import ProjectPlan, ProjectStep
from edgefirst_assets.pipeline.status import SessionStatus
from edgefirst_assets.pipeline.step import Built, Link, Plan
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp


class SuspectsStep(ProjectStep):
    name = LABEL_SUSPECTS
    description = "One row per label that is likely missing, of the wrong class, misplaced or spurious."
    gates = False
    has_own_section = True
    path = SUSPECTS_PATH

    def __init__(self, plan: ProjectPlan) -> None:
        super().__init__(plan)
        self.upstream = [session_metrics_name(name) for name in plan.project.models]

    @classmethod
    def declare(cls, plan: Plan) -> Iterable[Self]:
        return super().declare(plan) if plan.project.models else []

    @cached_property
    def _sessions(self) -> list[SessionStatus]:
        return [
            status
            for status in self.plan.statuses.values()
            if status.is_scored(self.project.config)
            if all(map(status.current, self.upstream))
        ]

    @cached_property
    def _vocabulary(self) -> list[str] | None:
        return self.project.vocabulary or classes_in(
            [status.facts for status in self._sessions if status.facts]
        )

    def own_inputs(self) -> dict[str, str]:
        keys = {status.name: [status.steps[name].key for name in self.upstream] for status in self._sessions}
        settings = [SUSPECTS_VERSION, self._vocabulary, list(self.project.models)]
        dismissed = repr(self.project.corrections.dismissals())
        return {"sessions": hash_value([keys, dismissed]), "settings": hash_value(settings)}

    def build(self, target: Path, inputs: dict[str, str]) -> tuple[Stamp, Work]:
        from edgefirst_assets.pipeline.steps.label_suspects_builder import build_suspects

        earlier = self.output if self.reusable(inputs, ignoring="sessions") else None
        return build_suspects(target, inputs, self.project, self._sessions, self._vocabulary, earlier)

    def column_meanings(self) -> Mapping[str, str]:
        from edgefirst_assets.insight.suspects.table import SUSPECT_COLUMNS
        from edgefirst_assets.schema.columns import meanings_of

        return meanings_of(SUSPECT_COLUMNS)

    def preview(self, built: Built) -> dict[str, Any]:
        return {
            "summary": built.stamp.summary["line"] or "No label looks wrong.",
            "explorer": Link(f"{self.project.config.explorer_url}/suspects"),
        }

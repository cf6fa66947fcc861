"""The step that matches one model's predictions with a session's ground truth."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from edgefirst_assets.captures.files.settings import naming_the_file
from edgefirst_assets.metrics.settings import SCORING_VERSION
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.names import ANNOTATIONS, predictions_name, session_metrics_name
from edgefirst_assets.pipeline.step import Built, Plan, Step
from edgefirst_assets.pipeline.steps.annotations import zones_of
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.plugins import plugin_inputs
from edgefirst_assets.schema.classes import apply_aliases
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp


class ScoringStep(Step):
    group = "metrics"
    work_count = "frames_scored"
    path = "session_metrics/{model.name}/{session}.arrow"

    def __init__(self, plan: Plan, model: ModelSpec) -> None:
        super().__init__(plan)
        self.model, self.name = model, session_metrics_name(model.name)
        self.upstream = ANNOTATIONS, predictions_name(model.name)
        self.description = (
            f"One row per frame, with the matches between the ground truth and `{model.name}`'s predictions."
        )

    @classmethod
    def declare(cls, plan: Plan) -> Iterable[Self]:
        return [cls(plan, model) for model in plan.project.models.values()]

    def own_inputs(self) -> dict[str, str]:
        config = self.project.config
        annotations, predictions = (self.stored(name).require() for name in self.upstream)
        settings = [
            SCORING_VERSION,
            self.model.label_offset,
            self.model.config.window,
            config.aliases,
            config.skeletons,
        ]
        return {
            "annotations": annotations.key,
            "predictions": predictions.key,
            "groups": SessionFacts.of(annotations).pixels_in_scored_groups(config),
            "scoring settings": hash_value(settings),
            "zones": hash_value(list(zones_of(self.plan).shapes())),
            **plugin_inputs("tasks"),
        }

    def build(self, target: Path, inputs: dict[str, str]) -> tuple[Stamp, Work]:
        from edgefirst_assets.pipeline.steps.session_metrics_builder import build_session_metrics

        with naming_the_file(self.project.source(self.session)):
            return build_session_metrics(
                target,
                inputs,
                self.model,
                self.project.config,
                zones_of(self.plan),
                *map(self.stored, self.upstream),
            )

    def column_meanings(self) -> Mapping[str, str]:
        from edgefirst_assets.metrics.tasks.registry import record_columns
        from edgefirst_assets.schema.columns import meanings_of

        return meanings_of(record_columns())

    def preview(self, built: Built) -> dict[str, Any]:
        from edgefirst_assets.metrics.validation import session_summary

        aliases = self.project.config.aliases
        thresholds = self.model.thresholds.renamed(lambda name: apply_aliases(name, aliases))
        shown = str(thresholds) if thresholds.by_class else thresholds.default
        return {"threshold": shown, **session_summary(self.output.path, thresholds)}

    def data_version(self, key: str) -> str:
        """Include the thresholds. The match records do not depend on them, but the preview does."""
        return f"{key}@{self.model.thresholds}"

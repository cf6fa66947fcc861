"""One model's results on a session: inferred here, or imported."""

from abc import ABC
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from edgefirst_assets.buckets.paths import BucketPath
from edgefirst_assets.errors import ModelError, SessionChangedError
from edgefirst_assets.models.imported.files import NoResultsError, imported_fingerprint, results_listed
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.names import ANNOTATIONS, cache_name, predictions_name
from edgefirst_assets.pipeline.settling import last_change_seen
from edgefirst_assets.pipeline.step import Built, Markdown, Plan, Step
from edgefirst_assets.pipeline.steps.lmdb_cache import pixel_settings
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.plugins import plugin_inputs
from edgefirst_assets.storage.hashing import hash_value, signature
from edgefirst_assets.storage.store import Stamp


class _PredictionsStep(Step, ABC):
    group = "predictions"
    path = "predictions/{model.name}/{session}.arrow"
    imported: ClassVar[bool]

    def __init__(self, plan: Plan, model: ModelSpec) -> None:
        super().__init__(plan)
        self.model, self.name = model, predictions_name(model.name)
        self.upstream = [ANNOTATIONS, *([cache_name(model.recipe.name)] if model.recipe else [])]
        self.description = (
            f"One row per result of `{model.name}`{', imported' if model.imported else ''}, "
            "in the original frame's coordinates."
        )

    @classmethod
    def declare(cls, plan: Plan) -> Iterable[Self]:
        return [cls(plan, model) for model in plan.project.models.values() if model.imported == cls.imported]

    def facts(self) -> SessionFacts:
        return SessionFacts.of(self.stored(ANNOTATIONS).require())

    def own_inputs(self) -> dict[str, str]:
        """The frames and not the annotations, since no label can change a prediction."""
        if self.model.error is not None:
            raise ModelError(self.model.error)
        return {**self.model.inputs, "frames": self.facts().pixels_in_scored_groups(self.project.config)}

    def preview(self, built: Built) -> dict[str, Any]:
        from edgefirst_assets.report.formats.previews import predictions_sheet

        sheet = predictions_sheet(
            self.project.source(self.session),
            self.stored(ANNOTATIONS).path,
            self.output.path,
            built.stamp.summary["classes"],
            self.model.thresholds,
        )
        return {"contact_sheet": Markdown(sheet)}

    def column_meanings(self) -> Mapping[str, str]:
        from edgefirst_assets.schema import PREDICTION_COLUMNS, meanings_of

        return meanings_of(PREDICTION_COLUMNS)


class InferenceStep(_PredictionsStep):
    imported = False
    work_count = "frames_inferred"

    def own_inputs(self) -> dict[str, str]:
        inputs = super().own_inputs()
        assert self.model.recipe is not None
        return inputs | pixel_settings(self.model.recipe)

    def needs_cache(self) -> bool:
        return self.why_stale(self.inputs()) is not None

    def explain_crash(self, cause: str) -> str:
        return self.model.explain(f"{cause} If not, the file may be damaged: export or copy it again.")

    def build(self, target: Path, inputs: dict[str, str]) -> tuple[Stamp, Work]:
        from edgefirst_assets.pipeline.builders.predictions import infer_predictions

        annotations, cache = (self.plan.steps[name] for name in self.upstream)
        # Predictions are keyed by the annotations' frames, so the cache must hold exactly those.
        paths = annotations.output.path, cache.require_current(), self.reusable(inputs, but_for="frames")
        return infer_predictions(
            target, inputs, self.session, self.model, self.project.config, *paths, self.unfinished
        )


class ImportStep(_PredictionsStep):
    imported = True

    def last_change(self) -> float | None:
        try:
            listed = results_listed(self.model, self.session)
        except (ModelError, OSError):
            return None  # `inputs` says what is wrong
        newest = max((each.st_ctime for each in listed.values()), default=0)
        if isinstance(self.model.source, BucketPath):
            digest = hash_value({name: signature(each) for name, each in listed.items()})
            return last_change_seen(self.project, f"{self.session}/{self.name}", digest, newest)
        return newest

    def own_inputs(self) -> dict[str, str]:
        inputs, facts = super().own_inputs(), self.facts()
        try:
            if facts.frames_in_scored_groups(self.project.config):
                memo = self.project.store.memo
                inputs["imported files"] = imported_fingerprint(self.model, self.session, memo)
        except ModelError as error:
            if facts.labelled:
                raise
            if not isinstance(error, NoResultsError):  # the builder meets it again, and warns
                inputs["imported files"] = hash_value(str(error))
        if not facts.labelled and "imported files" in inputs:
            inputs["labels"] = "none"  # with labels, results that cannot be read must fail the session
        inputs["image and category ids"] = hash_value([facts.image_ids, facts.category_ids])
        return inputs | plugin_inputs("tasks")  # the stamp names the tasks that the results are for

    def build(self, target: Path, inputs: dict[str, str]) -> tuple[Stamp, Work]:
        from edgefirst_assets.pipeline.builders.predictions import import_predictions

        config, annotations = self.project.config, self.stored(ANNOTATIONS)
        built = import_predictions(target, inputs, self.session, self.model, config, annotations)
        if self.inputs() != inputs:
            raise SessionChangedError(f"The results in {self.model.source} changed while they were read.")
        return built

"""The steps of one session, and what each one's key is made of. The building is imported on demand."""

from functools import cached_property
from pathlib import Path

from edgefirst_assets.captures.discovery.fingerprint import fingerprint
from edgefirst_assets.captures.files.listing import Listing, list_session
from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.imaging.versions import decoder_version
from edgefirst_assets.metrics.settings import SCORING_VERSION
from edgefirst_assets.models.imported.files import find_results, imported_fingerprint
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.step import Output, Step, Work
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp

ANNOTATIONS = "annotations"


def cache_name(recipe: Recipe) -> str:
    return f"lmdb_cache_{recipe.name}"


def predictions_name(model: str) -> str:
    return f"predictions_{model}"


def session_metrics_name(model: str) -> str:
    return f"session_metrics_{model}"


class AnnotationsStep(Step):
    session: str

    def __init__(self, project: Project, session: str, *, deadline: float | None = None) -> None:
        super().__init__(project, ANNOTATIONS, session, project.store.annotations(session))
        self._deadline = deadline

    @cached_property
    def listing(self) -> Listing:
        return list_session(self.project.source(self.session), self.project.config)

    def last_change(self) -> float | None:
        return self.listing.last_change if self.project.config.ready_marker is None else None

    def inputs(self) -> dict[str, str]:
        source, config, memo = self.project.source(self.session), self.project.config, self.project.store.memo
        return fingerprint(source, self.listing, config, memo, deadline=self._deadline)

    def build(self, target: Path, inputs: dict[str, str], previous: Stamp | None) -> tuple[Stamp, Work]:
        from edgefirst_assets.pipeline.builders.annotations import build_annotations

        return build_annotations(target, inputs, self.project, self.session, self.listing, previous)


class _AnnotatedStep(Step):
    """A step that follows the session's annotations."""

    session: str

    def __init__(self, project: Project, name: str, session: str, path: Path, annotations: Output) -> None:
        super().__init__(project, name, session, path)
        self.annotations = annotations

    @property
    def upstream(self) -> tuple[Output, ...]:
        return (self.annotations,)

    def facts(self) -> SessionFacts:
        return SessionFacts.of(self.annotations.require())


class CacheStep(_AnnotatedStep):
    def __init__(self, project: Project, session: str, recipe: Recipe, annotations: Output) -> None:
        path = project.store.cache(recipe.name, session)
        super().__init__(project, cache_name(recipe), session, path, annotations)
        self.recipe = recipe

    def inputs(self) -> dict[str, str]:
        return {"annotations": self.annotations.require().key, **_pixel_settings(self.recipe)}

    def build(self, target: Path, inputs: dict[str, str], previous: Stamp | None) -> tuple[Stamp, Work]:
        from edgefirst_assets.pipeline.builders.cache import build_cache

        reusable = _same_but_for("annotations", inputs, previous)
        return build_cache(target, inputs, self, self.output.path if reusable else None)


class _PredictionsStep(_AnnotatedStep):
    def __init__(self, project: Project, session: str, model: ModelSpec, annotations: Output) -> None:
        path = project.store.predictions(model.name, session)
        super().__init__(project, predictions_name(model.name), session, path, annotations)
        self.model = model

    def _model_inputs(self) -> dict[str, str]:
        if self.model.error is not None:
            raise ModelError(self.model.error)
        return {**self.model.inputs, "frames": self.facts().pixels_in_scored_groups(self.project.config)}


class InferenceStep(_PredictionsStep):
    """`cache` is None only for a model that cannot be read."""

    def __init__(
        self, project: Project, session: str, model: ModelSpec, annotations: Output, cache: Output | None
    ) -> None:
        super().__init__(project, session, model, annotations)
        self.cache = cache

    @property
    def upstream(self) -> tuple[Output, ...]:
        return (self.annotations,) if self.cache is None else (self.annotations, self.cache)

    def inputs(self) -> dict[str, str]:
        inputs = self._model_inputs()
        if self.cache is None or self.model.recipe is None:
            raise ModelError(
                f"The model {self.model.name!r} has changed its recipe. Reload the code location."
            )
        return inputs | _pixel_settings(self.model.recipe)

    def explain_crash(self, cause: str) -> str:
        return self.model.explain(f"{cause} If not, the file may be damaged: export or copy it again.")

    def build(self, target: Path, inputs: dict[str, str], previous: Stamp | None) -> tuple[Stamp, Work]:
        from edgefirst_assets.pipeline.builders.predictions import build_predictions

        reusable = _same_but_for("frames", inputs, previous)
        return build_predictions(target, inputs, self, self.output.path if reusable else None)


class ImportStep(_PredictionsStep):
    def last_change(self) -> float | None:
        try:
            path, _ = find_results(self.model, self.session)
            return max(each.stat().st_ctime for each in (path, *path.rglob("*")))
        except (ModelError, OSError):
            return None  # `inputs` says what is wrong

    def inputs(self) -> dict[str, str]:
        inputs, facts = self._model_inputs(), self.facts()
        if facts.scored_frames(self.project.config):
            inputs["imported files"] = imported_fingerprint(self.model, self.session, self.project.store.memo)
        return inputs | {"image and category ids": hash_value([facts.image_ids, facts.category_ids])}

    def build(self, target: Path, inputs: dict[str, str], previous: Stamp | None) -> tuple[Stamp, Work]:
        from edgefirst_assets.pipeline.builders.predictions import import_predictions

        return import_predictions(target, inputs, self)


class ScoringStep(_AnnotatedStep):
    def __init__(
        self, project: Project, session: str, model: ModelSpec, annotations: Output, predictions: Output
    ) -> None:
        path = project.store.session_metrics(model.name, session)
        super().__init__(project, session_metrics_name(model.name), session, path, annotations)
        self.model = model
        self.predictions = predictions

    @property
    def upstream(self) -> tuple[Output, ...]:
        return self.annotations, self.predictions

    def inputs(self) -> dict[str, str]:
        config = self.project.config
        settings = [SCORING_VERSION, self.model.label_offset, self.model.config.window, config.aliases]
        return {
            "annotations": self.annotations.require().key,
            "predictions": self.predictions.require().key,
            "groups": self.facts().pixels_in_scored_groups(config),
            "scoring settings": hash_value(settings),
        }

    def build(self, target: Path, inputs: dict[str, str], previous: Stamp | None) -> tuple[Stamp, Work]:
        from edgefirst_assets.pipeline.builders.session_metrics import build_session_metrics

        return build_session_metrics(target, inputs, self)


def predictions_step(
    project: Project, session: str, model: ModelSpec, annotations: Output, cache: Output | None
) -> Step:
    if model.imported:
        return ImportStep(project, session, model, annotations)
    return InferenceStep(project, session, model, annotations, cache)


def session_steps(annotations: AnnotationsStep) -> list[Step]:
    """Every step of the session, each after those that it needs."""
    project, session, table = annotations.project, annotations.session, annotations.output
    caches = {recipe: CacheStep(project, session, recipe, table) for recipe in project.recipes.values()}
    steps: list[Step] = [annotations, *caches.values()]
    for model in project.models.values():
        cache = None if model.recipe is None else caches[model.recipe].output
        predictions = predictions_step(project, session, model, table, cache)
        steps += [predictions, ScoringStep(project, session, model, table, predictions.output)]
    return steps


def _pixel_settings(recipe: Recipe) -> dict[str, str]:
    return {"recipe": recipe.name, "image decoder": decoder_version()}


def _same_but_for(name: str, inputs: dict[str, str], previous: Stamp | None) -> bool:
    return previous is not None and previous.inputs | {name: inputs[name]} == inputs

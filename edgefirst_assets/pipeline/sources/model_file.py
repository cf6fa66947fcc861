"""Predictions from a model's file, which runs on whole frames or on tiles, on this machine or on a board."""

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.models.resolving import resolve_model
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.names import ANNOTATIONS, cache_name, model_name
from edgefirst_assets.pipeline.sources.source import Predictions, PredictionSource
from edgefirst_assets.pipeline.steps.lmdb_cache import pixel_settings
from edgefirst_assets.storage.memo import Memo


class FileSource(PredictionSource):
    work_count = "frames_inferred"

    @classmethod
    def resolve(cls, name: str, config: ModelConfig, memo: Memo, parent: ModelSpec | None) -> ModelSpec:
        return resolve_model(name, config, memo)

    def dependencies(self) -> list[str]:
        return [*self._caches(), *([model_name(self.model.name)] if self.model.is_made else [])]

    def _caches(self) -> list[str]:
        recipe = self.model.frame_recipe
        return [cache_name(recipe.name)] if recipe and recipe.name in self.project.recipes else []

    def data_version(self, key: str) -> str:
        """Include a made model's key, or a rebuild to the same bytes would leave these stale in Dagster."""
        made = self.model.is_made and self.stored(model_name(self.model.name)).stamp()
        return f"{key}@{made.key}" if made else key

    def source_inputs(self) -> dict[str, str]:
        assert self.model.recipe is not None
        return pixel_settings(self.model.recipe)

    def predict(self, inputs: dict[str, str]) -> Predictions:
        from edgefirst_assets.pipeline.pixels import PixelSource
        from edgefirst_assets.pipeline.sources.inference import infer

        # Predictions are keyed by the annotations' frames, so the cache must hold exactly those.
        cache = next((self.plan.steps[name].require_current() for name in self._caches()), None)
        return infer(
            inputs,
            self.session,
            self.model,
            self.project.config,
            self.stored(ANNOTATIONS).path,
            PixelSource(self.project.source(self.session), self.model.frame_recipe, cache),
            self.reusable(inputs, ignoring="frames"),
            self.unfinished,
        )

    def needs_cache(self) -> bool:
        return self.model.awaits_its_file or self.why_stale(self.inputs()) is not None

    def explain_crash(self, cause: str) -> str:
        return self.model.explain(f"{cause} The model file may be damaged: export or copy it again.")


class BoardSource(FileSource):
    """Runs the model through its `runner`. Preprocessing and output decoding stay on this machine."""

    def device(self) -> tuple[str, str]:
        return self.model.audit["board"], self.model.audit["runtime"]

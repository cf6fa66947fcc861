"""Predictions from a second stage: a classifier that names each detection of the model in `from`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.models.resolving import resolve_model
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.names import ANNOTATIONS
from edgefirst_assets.pipeline.progress import tracked
from edgefirst_assets.pipeline.sources.source import Predictions, PredictionSource, check_detects
from edgefirst_assets.pipeline.steps.lmdb_cache import pixel_settings
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.storage.memo import Memo

if TYPE_CHECKING:
    import polars as pl

_DROPPED_TASKS = {"semantic"}  # a class map has the detector's classes, which the second stage replaces


class SecondStageSource(PredictionSource):
    work_count = "frames_inferred"

    @classmethod
    def resolve(cls, name: str, config: ModelConfig, memo: Memo, parent: ModelSpec | None) -> ModelSpec:
        assert parent is not None
        check_detects(parent, parent.tasks)
        # Any other fit would pad the crop or trim the object, so it is not taken from the metadata.
        own = config.model_copy(update={"from_": None, "fit": config.fit or "resize", "threshold": None})
        classifier = resolve_model(name, own, memo)
        if classifier.tasks - {"class"}:
            raise ConfigError(
                f"{classifier.file.name} is not a classifier, so it cannot name the detections of "
                f"`{parent.name}`. Set `path` to one, or remove `from`."
            )
        inherited = parent.config.model_dump(include={"window", "sparse"})
        if config.threshold is None and parent.config.threshold is not None:
            inherited["threshold"] = parent.threshold  # its thresholds by class are for other classes
        sizes = classifier.audit.get("bytes"), parent.audit.get("bytes")
        return replace(
            classifier,
            config=config.model_copy(update=inherited),
            error=classifier.error or parent.error,
            recipe=None,
            tasks=parent.tasks - _DROPPED_TASKS,
            imported=parent.imported,
            audit=classifier.audit
            | {
                "settings": classifier.audit.get("settings", {}) | {"from": parent.name},
                "bytes": sum(filter(None, sizes)) if all(sizes) else None,
            },
        )

    def source_inputs(self) -> dict[str, str]:
        assert self.model.settings is not None
        return super().source_inputs() | pixel_settings(self.model.settings.recipe)

    def predict(self, inputs: dict[str, str]) -> Predictions:
        from edgefirst_assets.models.second_stage import with_classes
        from edgefirst_assets.pipeline.pixels import PixelSource
        from edgefirst_assets.pipeline.sources.inference import loaded_predictor, released, scored_frames

        detected = self.parent.output.require().summary
        check_detects(self.parent.model, detected["tasks"])
        frames = scored_frames(self.stored(ANNOTATIONS).path, self.project.config)
        readers = PixelSource(self.project.source(self.session), None).readers(frames)
        named = zip(readers, (f"{self.session}/{file}" for file in frames["file"]), strict=True)

        def batches() -> Iterator["pl.DataFrame"]:
            remaining = iter(tracked(named, self.session, f"running {self.model.name}", frames.height))
            with released(loaded_predictor(self.model)) as predictor:
                for batch in self.parent_predictions():
                    yield with_classes(batch, remaining, self.model, predictor)

        summary = {
            "classes": list(self.model.classes),
            "tasks": sorted({*detected["tasks"]} - _DROPPED_TASKS),
        }
        return Predictions(batches(), summary, work=Work(detected["frames"]))

    def device(self) -> tuple[str, str] | None:
        """Return the board, if both stages ran on the same processor with the same runtime."""
        own = self.model.audit.get("board"), self.model.audit["runtime"]
        return self.parent.device() if own == self.parent.device() else None

"""Predictions from a tracker, which follows the detections of the model in `from`."""

from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import MissingExtraError
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.names import ANNOTATIONS
from edgefirst_assets.pipeline.sources.source import Predictions, PredictionSource, check_detects
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.memo import Memo

_LIBRARY = "edgefirst-tracker"
_TRACKING_VERSION = 1  # raise it when the same detections would get other tracks


class TrackerSource(PredictionSource):
    @classmethod
    def resolve(cls, name: str, config: ModelConfig, memo: Memo, parent: ModelSpec | None) -> ModelSpec:
        assert parent and config.tracker
        check_detects(parent, parent.tasks)
        spec, settings = super().resolve(name, config, memo, parent), config.tracker.model_dump()
        try:
            library = f"{_LIBRARY} {version(_LIBRARY)}"
        except PackageNotFoundError:
            return replace(spec, error=spec.explain(MissingExtraError("A tracker", "track")))
        return replace(
            spec,
            tasks=parent.tasks and parent.tasks | {"track"},
            inputs={"tracker settings": hash_value([_TRACKING_VERSION, settings]), "tracker": library},
            audit={
                "settings": {"from": parent.name, "tracker": settings},
                "runtime": library,
                "bytes": parent.audit.get("bytes"),
            },
        )

    def predict(self, inputs: dict[str, str]) -> Predictions:
        from edgefirst_assets.models.tracking import with_tracks

        config, detected = self.model.config.tracker, self.parent.output.require().summary
        assert config is not None
        check_detects(self.parent.model, detected["tasks"])
        summary = {"tasks": sorted({*detected["tasks"], "track"}), "warnings": self._warnings()}
        return Predictions(
            with_tracks(self.parent_predictions(), config), summary, work=Work(detected["frames"])
        )

    def device(self) -> tuple[str, str] | None:
        return self.parent.device()

    def _warnings(self) -> list[str]:
        import polars as pl

        from edgefirst_assets.schema.columns import FRAME_KEY
        from edgefirst_assets.storage.tables import read_table

        frames = read_table(self.stored(ANNOTATIONS).path, FRAME_KEY).unique(maintain_order=True).drop_nulls()
        if frames.is_empty():
            return ["The session has no sequence, so its detections are not tracked."]
        if (step := frames.select(pl.col("frame").diff().over("name").median()).item() or 1) > 1:
            return [
                f"The tracker sees only one frame in {step:g}, so it may lose tracks that it would keep on "
                "the device. Lower `frame_stride`, or label every frame."
            ]
        return []

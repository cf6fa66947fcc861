"""The step that pins the frames on which a model is calibrated."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import ConfigError, ModelError
from edgefirst_assets.models.settings import Settings
from edgefirst_assets.pipeline.names import ANNOTATIONS, calibration_name
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.project_step import ProjectStep
from edgefirst_assets.pipeline.step import Built, Plan
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp


def needs_calibration(model: ModelConfig) -> bool:
    return bool(model.quantize or (model.convert and model.convert.uses("calibration")))


class CalibrationStep(ProjectStep):
    """The output holds the frames' pixels, and its key leaves out the sessions, so those may come and go."""

    group = "models"
    path = "calibration/{model}.arrow"
    upstream = (ANNOTATIONS,)

    def __init__(self, plan: Plan, model: str) -> None:
        super().__init__(plan)
        self.model, self.name = model, calibration_name(model)
        self.description = (
            f"One row per frame that `{model}` is calibrated on. They stay until `recalibrate`."
        )

    @classmethod
    def declare(cls, plan: Plan) -> Iterable[Self]:
        return [
            cls(plan, name) for name, model in plan.project.config.models.items() if needs_calibration(model)
        ]

    def own_inputs(self) -> dict[str, str]:
        settings = self._settings()
        tiles = settings.tiling and [settings.tiling.size, settings.tiling.whole_frame]
        return {"frame geometry": hash_value([settings.recipe.to_json(), tiles])}

    def build(self, target: Path, inputs: dict[str, str]) -> tuple[Stamp, Work]:
        from edgefirst_assets.pipeline.steps.calibration_builder import build_calibration

        return build_calibration(target, inputs, self.project, self.plan.statuses, self._settings()), Work()

    def column_meanings(self) -> Mapping[str, str]:
        from edgefirst_assets.pipeline.steps.calibration_builder import CALIBRATION_COLUMNS
        from edgefirst_assets.schema.columns import meanings_of

        return meanings_of(CALIBRATION_COLUMNS)

    def preview(self, built: Built) -> dict[str, Any]:
        summary = built.stamp.summary
        return {"sessions": len(summary["profiles"]), "frames taken from the verdict": summary["scored"]}

    def _settings(self) -> Settings:
        source = self.project.model(str(self.project.config.models[self.model].from_))
        if source.error or source.settings is None:
            raise ModelError(source.error)
        return source.settings


def pinned_contents(project: Project) -> dict[str, set[str]]:
    """Return the content hashes of the frames that each of the project's own models is calibrated on."""
    stamps = {step.model: step.output.stamp() for step in CalibrationStep.declare(Plan(project, None))}
    return {model: set(stamp.summary["contents"]) for model, stamp in stamps.items() if stamp}


def unpin(project: Project, model: str) -> None:
    """Remove a model's calibration frames from the store."""
    project.model(model)
    if not needs_calibration(project.config.models[model]):
        raise ConfigError(f"`{model}` has no calibration frames. Name a model with `quantize` or `convert`.")
    with project.store.lock(None):
        CalibrationStep(Plan(project, None), model).output.path.unlink(missing_ok=True)

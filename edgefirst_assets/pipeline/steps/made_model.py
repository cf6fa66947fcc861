"""The step that makes a model's file from another model, by `quantize` or by `convert`."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.names import calibration_name, model_name
from edgefirst_assets.pipeline.project_step import ProjectStep
from edgefirst_assets.pipeline.step import Built, Plan
from edgefirst_assets.pipeline.steps.calibration import needs_calibration
from edgefirst_assets.pipeline.stored import StoredFile, Work, changed_inputs
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp, publish

_QUANTIZATION_VERSION = 1  # raise it when the same inputs would give another model


class ModelStep(ProjectStep):
    """The output is a table of the search's trials. The model's file is published with it."""

    group = "models"
    path = "made_models/{model}.arrow"

    def __init__(self, plan: Plan, model: str) -> None:
        super().__init__(plan)
        models = plan.project.config.models
        self.model, self.name, self.config = model, model_name(model), models[model]
        self.file = plan.project.store.made_model(model, str(self.config.made_suffix))
        source = str(self.config.from_)
        self.upstream = [calibration_name(model)] * needs_calibration(self.config)
        self.upstream += [model_name(source)] * bool(models[source].made_suffix)
        made = "quantised" if self.config.quantize else "converted"
        self.description = f"The file of `{model}`, {made} from `{source}`."

    @classmethod
    def declare(cls, plan: Plan) -> Iterable[Self]:
        return [cls(plan, name) for name, model in plan.project.config.models.items() if model.made_suffix]

    @property
    def source(self) -> ModelSpec:
        return self.project.model(str(self.config.from_))

    @property
    def calibration(self) -> StoredFile | None:
        return self.stored(calibration_name(self.model)) if needs_calibration(self.config) else None

    @property
    def aim(self) -> float:
        given = self.config.quantize.max_drop if self.config.quantize else None
        return self.project.config.aimed_drop if given is None else given

    def own_inputs(self) -> dict[str, str]:
        """Return the key's inputs. They leave out library versions, so an upgrade keeps a judged model."""
        self.source.check_usable()
        inputs = {"source file": self.source.inputs["model file"]}
        if self.calibration:
            inputs["calibration frames"] = self.calibration.require().summary["pixels"]
            inputs["source settings"] = hash_value(self.source.audit["settings"])
        if self.config.quantize:
            settings = self.config.quantize.model_dump() | {"max_drop": self.aim}
            return inputs | {"quantize": hash_value([_QUANTIZATION_VERSION, settings])}
        return inputs | self._converter_inputs()

    def _converter_inputs(self) -> dict[str, str]:
        """Hash the command, and the content of each file that it names, such as its script."""
        convert, folder = self.config.convert, self.project.config_path.parent
        assert convert is not None
        words = [word.removeprefix(f"{folder}{os.sep}") for word in convert.command]
        files = [folder / name for name in convert.files_in(folder)]
        return {
            "command": hash_value([words, convert.suffix, convert.images]),
            "converter's files": hash_value(list(map(self.project.store.memo.file_hash, files))),
        }

    def build(self, target: Path, inputs: dict[str, str]) -> tuple[Stamp, Work]:
        from edgefirst_assets.pipeline.steps import made_model_builder as builder

        shutil.rmtree(self.unfinished, ignore_errors=True)
        self.unfinished.mkdir()
        draft, frames = self.unfinished / self.file.name, self.calibration.path if self.calibration else None
        try:
            if self.config.quantize and frames:
                summary = builder.quantize_to(draft, self.source, frames, self.config.quantize, self.aim)
            else:
                summary = builder.convert_to(draft, self.source, frames, self.config, self.project)
        except ModelError as error:
            raise ModelError(f"`{self.model}` cannot be made from `{self.source.name}`: {error}") from error
        self.project.forget_models()
        if (now := self.inputs()) != inputs:
            self._attempted = now  # or the converter would be run again and again
            raise ModelError(
                f"While `{self.model}` was being made, its {changed_inputs(now, inputs)}. Run again, and "
                "keep a converter from writing to a file that its command names."
            )
        publish(draft, self.file)
        store = self.project.store
        companions = {self.file.relative_to(store.root).as_posix(): store.memo.file_hash(self.file)}
        stamp = Stamp(inputs, summary | {"companions": companions})
        builder.write_trials(target, stamp)
        return stamp, Work()

    def finish(self, stamp: Stamp) -> Stamp:
        self.project.forget_models()
        return stamp

    def column_meanings(self) -> Mapping[str, str]:
        from edgefirst_assets.pipeline.steps.made_model_builder import TRIAL_COLUMNS
        from edgefirst_assets.schema.columns import meanings_of

        return meanings_of(TRIAL_COLUMNS)

    def preview(self, built: Built) -> dict[str, Any]:
        summary = built.stamp.summary
        return {"summary": summary["line"], "model_file": self.file, "trials": summary["trials"]}

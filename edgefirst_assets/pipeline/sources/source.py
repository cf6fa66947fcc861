"""The interface of a prediction source. Each model in the config has one, which is its predictions step."""

import contextlib
import itertools
import json
from abc import abstractmethod
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.names import ANNOTATIONS, predictions_name
from edgefirst_assets.pipeline.step import Built, Markdown, Plan, Step
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.plugins import load_plugin, plugin_inputs
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.memo import Memo
from edgefirst_assets.storage.store import Stamp

if TYPE_CHECKING:
    import polars as pl

BATCH_FRAMES = 256


@dataclass(frozen=True)
class Predictions:
    """The predictions that a source returns for one session."""

    # Tables with the columns of PREDICTIONS. Each holds whole frames, in order, and each frame has a row.
    batches: Iterable["pl.DataFrame"]
    # For the stamp: `frames`, `classes`, `tasks`, `runtime` and any `warnings`. By default, the parent's.
    summary: Mapping[str, Any] = field(default_factory=dict)
    other_labels: Sequence[str] = ()  # the labels in `batches` that are not among the classes
    work: Work = field(default_factory=Work)


class PredictionSource(Step):
    """The step that produces one model's predictions for one session.

    The defaults suit a source that changes the predictions of the model in `from`, its parent. Such a source
    needs only `predict`.
    """

    group = "predictions"
    path = "predictions/{model.name}/{session}.arrow"

    @classmethod
    def resolve(cls, name: str, config: ModelConfig, memo: Memo, parent: ModelSpec | None) -> ModelSpec:
        """Return what is known of the model before it runs. A problem goes into its `error`."""
        if parent is None:
            return ModelSpec(name, config, f"Model `{name}` is made from another model. Name that in `from`.")
        shared = parent.config.model_dump(include={"threshold", "label_offset", "window", "sparse"})
        config = config.model_copy(update=shared | config.model_dump(exclude_none=True, include=set(shared)))
        settings = {"source": config.source, "from": parent.name, "options": config.options}
        return ModelSpec(
            name,
            config,
            parent.error,
            classes=parent.classes,
            tasks=parent.tasks,
            inputs={"model settings": hash_value(config.options)},
            audit={"settings": settings},
            imported=parent.imported,
        )

    def dependencies(self) -> list[str]:
        """Return the names of the steps that `predict` reads, beside the annotations.

        They may be steps of the session, or of the project.
        """
        return [predictions_name(self.model.config.from_)] if self.model.config.from_ else []

    def source_inputs(self) -> dict[str, str]:
        """Return a hash of each thing that the predictions depend on, beside the model and the frames."""
        return {name: self.stored(name).require().key for name in self.dependencies()}

    @abstractmethod
    def predict(self, inputs: dict[str, str]) -> Predictions:
        """Return the predictions for the session's scored frames. `inputs` will be their key."""

    def device(self) -> tuple[str, str] | None:
        """Return the processor and the runtime of the device that timed the predictions, if one did."""
        return None

    @property
    def parent(self) -> "PredictionSource":
        """The source of the model in `from`."""
        step = self.plan.steps[predictions_name(str(self.model.config.from_))]
        assert isinstance(step, PredictionSource)
        return step

    def parent_predictions(self) -> Iterator["pl.DataFrame"]:
        """Yield the stored predictions of the model in `from`, in batches of whole frames."""
        from edgefirst_assets.storage.tables import read_batches

        return read_batches(self.parent.output.path)

    # The rest is the same for every source.

    def __init__(self, plan: Plan, model: ModelSpec) -> None:
        super().__init__(plan)
        self.model, self.name = model, predictions_name(model.name)
        self.upstream = [ANNOTATIONS, *self.dependencies()]
        self.description = f"One row per prediction of `{model.name}`, in the original frame's coordinates."

    @classmethod
    def declare(cls, plan: Plan) -> Iterable[Self]:
        models = plan.project.models.values()
        return [load_plugin("sources", model.config.source_name)(plan, model) for model in models]

    def facts(self) -> SessionFacts:
        return SessionFacts.of(self.stored(ANNOTATIONS).require())

    def own_inputs(self) -> dict[str, str]:
        """Return the key's inputs.

        They cover the frames but not the labels, which cannot affect predictions.
        """
        self.model.check_usable()
        return {
            **self.model.inputs,
            "frames": self.facts().pixels_in_scored_groups(self.project.config),
            **self.source_inputs(),
            **plugin_inputs("sources", self.model.config.source_name),
        }

    def build(self, target: Path, inputs: dict[str, str]) -> tuple[Stamp, Work]:
        import polars as pl

        from edgefirst_assets.schema.columns import EDGEFIRST_SCHEMA_VERSION, PREDICTIONS
        from edgefirst_assets.storage.tables import write_table

        predictions, (inherited, labels) = self.predict(inputs), self._from_parent()
        stamp = Stamp(inputs, {**inherited, **predictions.summary})
        classes = stamp.summary["classes"]
        label_type = pl.Enum(list(dict.fromkeys([*classes, *labels, *predictions.other_labels])))
        metadata = {"schema_version": EDGEFIRST_SCHEMA_VERSION, "labels": json.dumps(classes)}

        def batches() -> Generator[pl.DataFrame]:
            remaining = iter(predictions.batches)
            try:
                for batch in itertools.chain([next(remaining, PREDICTIONS.to_frame())], remaining):
                    yield batch.cast({"label": label_type})
            finally:
                if isinstance(remaining, Generator):  # it may hold a board's lock
                    remaining.close()

        with contextlib.closing(batches()) as typed:
            write_table(target, typed, stamp, metadata)
        return stamp, predictions.work

    def _from_parent(self) -> tuple[dict[str, Any], list[str]]:
        """Return the summary and the labels of the parent's predictions."""
        from edgefirst_assets.storage.tables import read_shape

        if self.model.config.from_ is None or predictions_name(self.model.config.from_) not in self.upstream:
            return {}, []
        parent = self.parent.output
        label_type: Any = read_shape(parent.path)[1]["label"]
        return parent.require().summary | {"warnings": []}, list(label_type.categories)

    def preview(self, built: Built) -> dict[str, Any]:
        from edgefirst_assets.report.formats.previews import predictions_sheet

        if not self.facts().has_pixels:
            return {}
        sheet = predictions_sheet(
            self.project.source(self.session),
            self.stored(ANNOTATIONS).path,
            self.output.path,
            built.stamp.summary["classes"],
            self.model.thresholds,
        )
        return {"contact_sheet": Markdown(sheet)}

    def column_meanings(self) -> Mapping[str, str]:
        from edgefirst_assets.schema.columns import PREDICTION_COLUMNS, meanings_of

        return meanings_of(PREDICTION_COLUMNS)


def check_detects(parent: ModelSpec, tasks: Collection[str]) -> None:
    """Raise unless `parent` finds objects. Imported predictions have no `tasks` until they are read."""
    if tasks and "box" not in tasks:
        raise ConfigError(
            f"`from` is `{parent.name}`, which predicts `{min(tasks)}` and no boxes. Name a detector."
        )

"""Predictions that another program made, imported from a folder."""

from typing import Any

from edgefirst_assets.buckets.paths import BucketPath
from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import ModelError, SessionChangedError
from edgefirst_assets.models.imported.files import NoResultsError, imported_fingerprint, results_listed
from edgefirst_assets.models.resolving import resolve_imported
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.names import ANNOTATIONS
from edgefirst_assets.pipeline.project import last_change_seen
from edgefirst_assets.pipeline.sources.source import BATCH_FRAMES, Predictions, PredictionSource
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.plugins import plugin_inputs
from edgefirst_assets.storage.hashing import hash_value, signature
from edgefirst_assets.storage.memo import Memo

_FILES = "imported files"
_EMPTY_SUMMARY: dict[str, Any] = {"frames": 0, "runtime": "imported", "classes": [], "tasks": []}


class ImportedSource(PredictionSource):
    """Reads imported predictions.

    An unlabelled session is not scored, so its predictions may be missing or unreadable.
    """

    @classmethod
    def resolve(cls, name: str, config: ModelConfig, memo: Memo, parent: ModelSpec | None) -> ModelSpec:
        return resolve_imported(name, config)

    def source_inputs(self) -> dict[str, str]:
        inputs, facts = dict[str, str](), self.facts()
        try:
            if facts.frames_in_scored_groups(self.project.config):
                inputs[_FILES] = imported_fingerprint(self.model, self.session, self.project.store.memo)
        except ModelError as error:
            if facts.labelled:
                raise
            if not isinstance(error, NoResultsError):  # `predict` hits the same error, and warns
                inputs[_FILES] = hash_value(str(error))
        if not facts.labelled and _FILES in inputs:
            inputs["labels"] = "none"  # once labels arrive, unreadable predictions must fail the session
        if part := facts.labelled_part(self.project.config):
            inputs["labelled frames"] = part
        inputs["image and category ids"] = hash_value([facts.image_ids, facts.category_ids])
        return inputs | plugin_inputs("tasks")  # the stamp names the tasks that the predictions are for

    def predict(self, inputs: dict[str, str]) -> Predictions:
        try:
            predictions = self._read() if _FILES in inputs else Predictions([], _EMPTY_SUMMARY)
        except ModelError as error:
            if self.facts().labelled:
                raise
            predictions = Predictions(
                [], _EMPTY_SUMMARY | {"warnings": [f"Its profile goes without these results. {error}"]}
            )
        if self.inputs() != inputs:
            raise SessionChangedError(f"The results in {self.model.location} changed while they were read.")
        return predictions

    def device(self) -> tuple[str, str]:
        summary = self.output.require().summary
        return summary.get("cpu", ""), summary.get("timed_with", "")

    def last_change(self) -> float | None:
        try:
            listed = results_listed(self.model, self.session)
        except (ModelError, OSError):
            return None  # `source_inputs` says what is wrong
        newest = max((each.st_ctime for each in listed.values()), default=0)
        if isinstance(self.model.location, BucketPath):
            digest = hash_value({name: signature(each) for name, each in listed.items()})
            return last_change_seen(self.project, f"{self.session}/{self.name}", digest, newest)
        return newest

    def _read(self) -> Predictions:
        import polars as pl

        from edgefirst_assets.metrics.scoring.session import has_unclipped_boxes
        from edgefirst_assets.metrics.tasks.registry import result_warnings, tasks_in
        from edgefirst_assets.models.imported.reading import read_imported
        from edgefirst_assets.schema.columns import FRAME_COLUMNS, frames_of, in_groups, only_frames
        from edgefirst_assets.storage.tables import read_table

        facts, frames = self.facts(), frames_of(read_table(self.stored(ANNOTATIONS).path, FRAME_COLUMNS))
        scored = in_groups(frames, self.project.config.scores_group)
        frames = frames.with_columns(is_scored=pl.col("file").is_in(scored["file"].implode()))
        read = read_imported(
            self.model, self.session, frames, facts.category_ids, excluded_ids=facts.excluded_ids
        )
        tasks, read = tasks_in(read.overview), read.only(frames["is_scored"])
        table = read.overview
        summary = {
            "frames": scored.height,
            "runtime": "imported",
            "classes": list(read.classes or self.model.classes),
            "tasks": sorted(tasks),
            "warnings": [*read.warnings, *result_warnings(table)],
            "first_frame": read.first_frame,
            # Results that were made for the labelled frames alone say nothing about the others.
            "only_labelled": bool(scored["labelled"].any())
            and only_frames(table, scored.filter(labelled=False))["kind"].count() == 0,
            "overhangs": has_unclipped_boxes(table),
            **read.machine,
        }
        labels = table["label"].drop_nulls().unique(maintain_order=True).to_list()
        return Predictions(read.batches(BATCH_FRAMES), summary, labels, Work(built=scored.height))

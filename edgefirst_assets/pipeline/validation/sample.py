"""Hold some of a project's frames in memory, in order to try models on them or explain a drop in accuracy."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import polars as pl

from edgefirst_assets.captures.frames.loading import SourceFrame, frame_refs, load_frames
from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.imaging.geometry import Fitted
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.insight.diagnosis.accuracy_drop import AccuracyDrop, explain_drop
from edgefirst_assets.insight.sample import (
    RESULT_COLUMNS,
    Score,
    rows_of,
    score_sample,
    spaced_frames,
)
from edgefirst_assets.metrics.results import Validation
from edgefirst_assets.metrics.state.vocabulary import ClassSettings
from edgefirst_assets.metrics.tasks.registry import all_metrics, all_tasks
from edgefirst_assets.models.prediction import FramePrediction
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.models.table import predictions_table
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.names import ANNOTATIONS, predictions_name
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import Statuses
from edgefirst_assets.pipeline.step import Plan
from edgefirst_assets.pipeline.steps.annotations import zones_of
from edgefirst_assets.pipeline.steps.session_metrics_builder import scoring_settings
from edgefirst_assets.report.focus import deciding_rule
from edgefirst_assets.schema.columns import ANNOTATIONS as ANNOTATION_SCHEMA
from edgefirst_assets.schema.columns import FRAME_KEY, frame_position, frames_of
from edgefirst_assets.storage.store import Stamp

DROP_FRAMES = 300


class Sample:
    """Evenly spaced frames of these sessions. A frame's `position` counts across them."""

    def __init__(self, project: Project, plans: Sequence[Plan], count: int) -> None:
        self._project, self._plans = project, {str(plan.session): plan for plan in plans}
        stored = {name: plan.steps[ANNOTATIONS].output for name, plan in self._plans.items()}
        ids = spaced_frames(
            {name: each.path for name, each in stored.items()}, project.config.scores_group, count
        )
        self._ids = {name: own for name in stored if (own := [each for each in ids if each.session == name])}
        self._facts = {name: SessionFacts.of(stored[name].require()) for name in self._ids}
        self._annotations, start = dict[str, pl.DataFrame](), 0
        for name, own in self._ids.items():
            rows = rows_of(stored[name].path, list(ANNOTATION_SCHEMA), own)
            self._annotations[name] = rows.with_columns(position=frame_position() + start)
            start += len(own)
        self.frames = pl.concat(map(frames_of, self._annotations.values()))
        self.is_labelled = all(each.labelled for each in self._facts.values())

    @property
    def plans(self) -> list[Plan]:
        return [self._plans[name] for name in self._ids]

    def has_labels_for(self, model: ModelSpec) -> bool:
        """Return whether the sample has labels for any oriented boxes or keypoints the model predicts."""
        shapes = [task.shape for name, task in all_tasks().items() if name in model.tasks and task.shape]
        return all(any(rows[name].count() for rows in self._annotations.values()) for name in shapes)

    def fitted(self, recipe: Recipe | None) -> list[Fitted]:
        """Return each frame as a cache would hold it, (height, width, 3) uint8 RGB, with its transform."""
        return list(parallel_map(lambda frame: frame.fitted(recipe), self._sources))

    def stored_predictions(self, model: ModelSpec) -> pl.DataFrame:
        """Return the model's stored predictions for the sample: RESULT_COLUMNS, `size` and `position`.

        `box_pixels` is left, top, width and height in source pixels.
        """
        parts = []
        for name, ids in self._ids.items():
            path = self._plans[name].steps[predictions_name(model.name)].output.path
            places = self._annotations[name].select(*FRAME_KEY, "position").unique()
            rows = rows_of(path, [*FRAME_KEY, *RESULT_COLUMNS, "size"], ids)
            parts.append(rows.join(places, on=FRAME_KEY, nulls_equal=True, maintain_order="left"))
        return pl.concat(parts).drop(FRAME_KEY)

    def score(self, model: ModelSpec, results: pl.DataFrame | Sequence[FramePrediction]) -> Score | None:
        """Score predictions on the sample, or return None if they cannot be scored.

        `results` is a table like that of `stored_predictions`, or one FramePrediction for each frame.
        """
        if not isinstance(results, pl.DataFrame):
            frames = self.frames.with_columns(frame=pl.int_range(pl.len()))
            results = predictions_table("", frames, results, model.classes).with_columns(
                position=frame_position()
            )
        config = self._project.config
        ground_truth = [
            (
                rows,
                scoring_settings(
                    config, model, self._facts[name], self._stamp(name, model), zones_of(self._plans[name])
                ),
            )
            for name, rows in self._annotations.items()
        ]
        declared = [name for facts in self._facts.values() for name in facts.classes]
        classes = ClassSettings(self._project.vocabulary, declared, config.aliases)
        return score_sample(ground_truth, results, classes) if self.is_labelled else None

    def _stamp(self, session: str, model: ModelSpec) -> Stamp:
        if not model.tasks:
            return self._plans[session].steps[predictions_name(model.name)].output.require()
        return Stamp({}, {"tasks": model.tasks, "classes": model.classes})

    @cached_property
    def _sources(self) -> list[SourceFrame]:
        def of_session(name: str) -> Iterator[SourceFrame]:
            return load_frames(self._project.source(name), frame_refs(frames_of(self._annotations[name])))

        return [frame for name in self._ids for frame in of_session(name)]


def drop_on(sample: Sample, *models: ModelSpec) -> AccuracyDrop:
    candidate, baseline = ((model, sample.stored_predictions(model)) for model in models)
    return explain_drop(candidate, baseline, len(sample.frames), sample.score)


def drop_for_report(project: Project, statuses: Statuses, validation: Validation) -> AccuracyDrop | None:
    """Explain the candidate's accuracy drop from stored predictions alone.

    The explanation covers all objects. So return None unless the deciding rule does too, the baseline would
    pass it, and the sample shows a drop or signs of one.
    """
    gate, rule = validation.gate, deciding_rule(validation)
    if gate is None or gate.baseline is None or rule is None or all_metrics()[rule.metric].is_cost:
        return None
    if rule.where or (rule.is_broken_by(rule.baseline_value) and not rule.is_about_a_drop):
        return None
    models = project.model(gate.candidate), project.model(gate.baseline)
    plans = [
        status.steps[ANNOTATIONS].step.plan
        for status in statuses.values()
        if status.is_scored(project.config)
        if all(status.current(predictions_name(model.name)) for model in models)
    ]
    drop = drop_on(Sample(project, plans, DROP_FRAMES), *models) if plans else None
    return drop if drop and (drop.is_real or drop.signs) else None

"""The parts of the report that go back to single frames: the pictures and the kinds of error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from edgefirst_assets.insight.sample import FrameId, spaced_frames
from edgefirst_assets.metrics.matching.records import MAX_DETECTIONS
from edgefirst_assets.metrics.results import FrameErrors, LostObject
from edgefirst_assets.metrics.statistics.tide import ErrorKind, error_kinds
from edgefirst_assets.metrics.tasks.registry import all_tasks
from edgefirst_assets.report.contents import ReportContents
from edgefirst_assets.report.drawing.excerpt import Excerpt, ExcerptReader
from edgefirst_assets.report.drawing.outcomes import DrawnObject, outcomes_on
from edgefirst_assets.report.focus import Focus
from edgefirst_assets.report.lineup import ReportModel
from edgefirst_assets.report.sections.galleries import (
    Figure,
    Pictured,
    choose_drifted,
    choose_lost,
    choose_suspects,
    choose_worst,
    drifted_figure,
    id_of,
    load_views,
    lost_figure,
    region_of,
    suspect_figure,
    worst_figure,
)
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.columns import FRAME_KEY, Kind

_FRAMES = 300

DETAILED_MODELS = 3


@dataclass(frozen=True)
class SampledErrors:
    frames: int
    sessions: int
    kinds: list[ErrorKind]


def sample_frames(contents: ReportContents) -> list[FrameId]:
    """Return evenly spaced frames of evenly spaced sessions, among those that a detector was scored on."""
    signs = [task.soundness for task in all_tasks().values() if task.has_error_kinds]
    scored = {
        part.value
        for model in contents.validation.models.values()
        for part in model.slices
        if part.key == "session" and any(part.metrics.get(name) is not None for name in signs)
    }
    paths = {
        entry.name: path for entry in contents.sessions if entry.name in scored if (path := entry.annotations)
    }
    return spaced_frames(paths, contents.scores_group, _FRAMES)


def sampled_errors(excerpt: Excerpt, sample: list[FrameId]) -> SampledErrors | None:
    """Return TIDE's error breakdown on the sample, or None if it holds no ground-truth box."""
    positions = [excerpt.positions[frame] for frame in sample if frame in excerpt.positions]
    frames = (
        excerpt.truths.frames.with_columns(position=pl.int_range(pl.len(), dtype=pl.Int32))
        .filter(f"labelled_{excerpt.task.name}", pl.col("position").is_in(positions))
        .select("position", "session", *FRAME_KEY)
    )
    objects = excerpt.truths.objects.with_columns(
        kind=pl.lit(Kind.OBJECT.value), ignore="ignored", iscrowd="crowd", exclude=False
    )
    best = excerpt.predictions.filter(pl.int_range(pl.len()).over("position") < MAX_DETECTIONS)
    kinds = error_kinds(
        frames.join(objects, on="position", how="left", maintain_order="left_right"),
        best.join(frames.select("position", "session"), on="position", maintain_order="left"),
        classes=excerpt.model.classes,
    )
    return SampledErrors(len(frames), frames["session"].n_unique(), kinds) if kinds else None


@dataclass(frozen=True)
class FrameDetails:
    lost: list[Figure]
    worst: list[tuple[ReportModel, list[Figure]]]  # of the models that make mistakes
    errors: list[tuple[ReportModel, SampledErrors]]
    unloaded: int  # pictures left out
    suspects: list[Figure]
    drifted: list[Figure]


def frame_details(contents: ReportContents, models: Sequence[ReportModel], focus: Focus) -> FrameDetails:
    """Build the galleries and error breakdowns. `models` starts with the gate's candidate and baseline."""
    models = [model for model in models[:DETAILED_MODELS] if model.result.tasks]
    lost, sample = choose_lost(focus.validation.gate), sample_frames(contents)
    followed = {model.name: focus.validation.models.get(model.name) for model in models}
    worst = {name: choose_worst(result) if result else [] for name, result in followed.items()}
    pictured: list[LostObject | FrameErrors] = [
        *lost,
        *(errors for frames in worst.values() for errors in frames),
    ]
    suspects, drifted = choose_suspects(contents.suspects_path), choose_drifted(contents)
    wanted: list[Pictured] = [*pictured, *map(region_of, suspects), *drifted]
    reader = ExcerptReader(contents, [*sample, *map(id_of, wanted)])
    views = load_views(contents, reader.annotations, wanted)

    galleries, errors, by_role = [], [], {}
    for model in models:
        if (excerpt := reader.read(model.result)) is None:
            continue
        pictured_as = replace(excerpt, model=followed[model.name] or model.result)
        by_role[model.role] = judged = outcomes_on(
            contents.objects, pictured_as, (id_of(each) for each in pictured if each in views)
        )
        if figures := [
            worst_figure(frame, views[frame], pictured_as, _of_classes(judged.get(id_of(frame), []), focus))
            for frame in worst[model.name]
            if frame in views
        ]:
            galleries.append((model, figures))
        if excerpt.task.has_error_kinds and (sampled := sampled_errors(excerpt, sample)):
            errors.append((model, sampled))
    pair = [by_role.get(role, {}) for role in ("baseline", "candidate")]
    lost_figures = [
        lost_figure(found, views[found], *(judged.get(id_of(found), []) for judged in pair))
        for found in lost
        if found in views
    ]
    return FrameDetails(
        lost_figures,
        galleries,
        errors,
        sum(found not in views for found in pictured),
        [suspect_figure(each, views[region_of(each)]) for each in suspects if region_of(each) in views],
        [drifted_figure(spot, views[spot]) for spot in drifted if spot in views],
    )


def _of_classes(objects: Sequence[DrawnObject], focus: Focus) -> list[DrawnObject]:
    wanted = set(map(class_key, focus.where.get("label", ())))
    return [each for each in objects if not wanted or class_key(each.label or "") in wanted]

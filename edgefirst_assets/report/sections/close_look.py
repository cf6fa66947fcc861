"""The parts of the report that go back to single frames: the pictures and the kinds of error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgefirst_assets.classes import class_key
from edgefirst_assets.metrics.results import FrameErrors, LostObject
from edgefirst_assets.report.contents import ReportContents
from edgefirst_assets.report.drawing.excerpt import ExcerptReader
from edgefirst_assets.report.drawing.outcomes import Judged, judge
from edgefirst_assets.report.lineup import Entrant
from edgefirst_assets.report.sections.drift import choose_drifted, drifted_figure
from edgefirst_assets.report.sections.error_sample import SampledErrors, sample_frames, sampled_errors
from edgefirst_assets.report.sections.focus import Focus
from edgefirst_assets.report.sections.galleries import (
    Figure,
    Pictured,
    choose_lost,
    choose_worst,
    id_of,
    load_views,
    lost_figure,
    worst_figure,
)
from edgefirst_assets.report.sections.suspects import choose_suspects, spot_of, suspect_figure

DETAILED_MODELS = 3


@dataclass(frozen=True)
class CloseLook:
    lost: list[Figure]
    worst: list[tuple[Entrant, list[Figure]]]  # of the models that make mistakes
    errors: list[tuple[Entrant, SampledErrors]]
    unloaded: int  # pictures left out
    suspects: list[Figure]
    drifted: list[Figure]


def look_closely(contents: ReportContents, models: Sequence[Entrant], focus: Focus) -> CloseLook:
    """`models` start with the gate's candidate and baseline."""
    models = [model for model in models[:DETAILED_MODELS] if model.result.tasks]
    lost, sample = choose_lost(focus.validation.gate), sample_frames(contents)
    followed = {model.name: focus.validation.models.get(model.name) for model in models}
    worst = {name: choose_worst(result) if result else [] for name, result in followed.items()}
    pictured: list[LostObject | FrameErrors] = [
        *lost,
        *(errors for frames in worst.values() for errors in frames),
    ]
    suspects, drifted = choose_suspects(contents.insight), choose_drifted(contents)
    wanted: list[Pictured] = [*pictured, *map(spot_of, suspects), *drifted]
    reader = ExcerptReader(contents, [*sample, *map(id_of, wanted)])
    views = load_views(contents, reader.annotations, wanted)

    galleries, errors, by_role = [], [], {}
    for model in models:
        if (excerpt := reader.read(model.result)) is None:
            continue
        pictured_as = replace(excerpt, model=followed[model.name] or model.result)
        by_role[model.role] = judged = judge(pictured_as, (id_of(each) for each in pictured if each in views))
        if figures := [
            worst_figure(frame, views[frame], pictured_as, _of_classes(judged.get(id_of(frame), []), focus))
            for frame in worst[model.name]
            if frame in views
        ]:
            galleries.append((model, figures))
        if excerpt.task.has_error_kinds and (sampled := sampled_errors(excerpt, sample)):
            errors.append((model, sampled))
    pair = [by_role.get(role, {}) for role in ("baseline", "candidate")]
    losses = [
        lost_figure(found, views[found], *(judged.get(id_of(found), []) for judged in pair))
        for found in lost
        if found in views
    ]
    return CloseLook(
        losses,
        galleries,
        errors,
        sum(found not in views for found in pictured),
        [suspect_figure(each, views[spot_of(each)]) for each in suspects if spot_of(each) in views],
        [drifted_figure(spot, views[spot]) for spot in drifted if spot in views],
    )


def _of_classes(objects: Sequence[Judged], focus: Focus) -> list[Judged]:
    wanted = set(map(class_key, focus.where.get("label", ())))
    return [each for each in objects if not wanted or class_key(each.label or "") in wanted]

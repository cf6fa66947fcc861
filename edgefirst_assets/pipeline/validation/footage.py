"""Gather the sessions' profiles for the gate rules that need no labels."""

from collections import defaultdict
from collections.abc import Mapping

import polars as pl

from edgefirst_assets.insight.profile import profile_columns
from edgefirst_assets.metrics.pooling.footage import Footage, detections_column
from edgefirst_assets.metrics.pooling.pool import ScoredSession
from edgefirst_assets.metrics.state.loading import records_table
from edgefirst_assets.metrics.statistics.units import Origin
from edgefirst_assets.pipeline.names import ANNOTATIONS, SESSION_PROFILE
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import SessionStatus, Statuses
from edgefirst_assets.schema.columns import ANNOTATIONS as ANNOTATION_SCHEMA
from edgefirst_assets.schema.columns import FRAME_KEY, schema_of
from edgefirst_assets.storage.tables import read_table, stamp_in
from edgefirst_assets.text.wording import some_of

_OF_FRAME = (*FRAME_KEY, "group", "degradation", "content", "labelled")


def footage_of(project: Project, statuses: Statuses, origins: Mapping[str, Origin]) -> Footage:
    gate = project.config.gate
    assert gate is not None
    models = [name for name in (*gate.candidates, gate.baseline) if name]
    columns = [*FRAME_KEY, "moment", *map(detections_column, models)]
    empty = schema_of(profile_columns(project.models)).to_frame().select(columns)
    sessions, parts = list[ScoredSession](), [_with_sources(empty, ANNOTATION_SCHEMA.to_frame(), 0)]
    lacking: dict[tuple[str, str], list[str]] = defaultdict(list)  # by model and sentence
    for name, status in sorted(statuses.items()):
        # A session whose frames could not be read has made the run incomplete already.
        if not (status.facts and status.facts.frames_in_scored_groups(project.config)):
            continue
        if (path := status.current(SESSION_PROFILE)) is None:
            lacking[
                models[0], "There is no current profile of {}. `edgefirst-assets status` says why."
            ].append(name)
            continue
        table = records_table(path)
        stamp = stamp_in(table, path)
        status.steps[SESSION_PROFILE].check_read(stamp)
        for model in models:
            if problem := _problem(project, model, stamp.summary["models"].get(model)):
                lacking[model, problem].append(name)
        parts.append(_with_sources(pl.DataFrame(table.select(columns)), _annotations(status), len(sessions)))
        origin, zones = origins.get(name, Origin()), tuple(status.zones.zones)
        sessions.append(ScoredSession(name, path, status.attributes, origin=origin, zones=zones))
    problems_by_model = defaultdict(list)
    for (model, sentence), names in lacking.items():
        problems_by_model[model].append(sentence.format(some_of(names)))
    return Footage(sessions, pl.concat(parts), problems_by_model)


def _problem(project: Project, model: str, profile: dict[str, object] | None) -> str | None:
    """Return why a model's profile is unusable, with `{}` for the sessions' names, or else None."""
    if profile is None:
        return f"`{model}` has no boxes or classes for {{}}. Add its results, or judge a frozen set."
    if profile["has_odd_scores"] and project.models[model].config.threshold is None:
        return f"The scores of `{model}` in {{}} are not from 0 to 1. Set the `threshold` that it ships with."
    return None


def _annotations(status: SessionStatus) -> pl.DataFrame:
    return read_table(status.steps[ANNOTATIONS].step.output.path, _OF_FRAME)


def _with_sources(profile: pl.DataFrame, annotations: pl.DataFrame, session: int) -> pl.DataFrame:
    """Join each frame's group and content from the annotations.

    Groups can change while the profile stays current.
    """
    frames = annotations.select(_OF_FRAME).unique(FRAME_KEY)
    rows = profile.join(frames, on=FRAME_KEY, how="left", nulls_equal=True, maintain_order="left")
    return rows.rename({"content": "scene"}).with_columns(session=pl.lit(session, pl.Int32))

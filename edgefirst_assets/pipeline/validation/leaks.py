"""Labelled frames that a model has seen before, in training, calibration or the choice of thresholds."""

from collections import ChainMap, Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import polars as pl

from edgefirst_assets.metrics.coverage import Coverage
from edgefirst_assets.pipeline.names import ANNOTATIONS
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import SessionStatus, Statuses
from edgefirst_assets.pipeline.steps.calibration import pinned_contents
from edgefirst_assets.results.tuning import TuningLog
from edgefirst_assets.schema.columns import FRAME_KEY, frame_position, in_groups
from edgefirst_assets.storage.tables import read_table

_TRAINED = "copies_of_training_frames"
_EXPORTED = "calibration_frames"  # an export may never have been used, so its frames are only counted


@dataclass(frozen=True)
class Leaks:
    left_out: Mapping[str, list[int]]  # by session: the rows of training and calibration frames
    scored: Mapping[str, int]  # by session: how many frames remain, if any do
    coverage: Coverage


def find_leaks(project: Project, statuses: Statuses, copied_picks: Mapping[str, Collection[str]]) -> Leaks:
    """`copied_picks` has, by session, the content hashes of images that `pick` wrote for training."""
    config, log = project.config, TuningLog(project.store)
    facts = {name: status.facts for name, status in statuses.items() if status.facts}
    sizes = {name: frames for name, each in facts.items() if (frames := each.scored_frames(config))}
    training = [
        in_groups(_annotations(statuses[name]), config.trains_on)["content"].unique()
        for name, each in facts.items()
        if each.training_frames(config)
    ]
    trained = pl.concat([pl.Series(dtype=pl.String), *training])
    calibrated = log.calibration_contents()
    left_out, kinds = {}, Counter[str]()
    # A frame of several kinds counts as the last.
    seen = dict.fromkeys(calibrated, _EXPORTED)
    seen |= dict.fromkeys(set().union(*pinned_contents(project).values()), "frames_used_to_calibrate")
    seen |= dict.fromkeys(trained, _TRAINED)
    for name in sizes if seen else copied_picks:
        own = ChainMap(dict.fromkeys(copied_picks.get(name, ()), _TRAINED), seen)
        contents = _scored_contents(project, statuses[name], own)
        kinds.update(own[content] for content in contents.values())
        if rows := [row for row, content in contents.items() if own[content] != _EXPORTED]:
            left_out[name] = rows
    scored = {name: rest for name, size in sizes.items() if (rest := size - len(left_out.get(name, ())))}
    judged = config.gate.candidates if config.gate else project.models
    tuned = {name for model in judged for name in log.sessions_behind(project.models[model].thresholds)}
    explained = {**kinds, "threshold_frames": sum(scored.get(name, 0) for name in tuned)}
    return Leaks(
        left_out, scored, Coverage(explained=explained, sessions=len(scored), frames=sum(scored.values()))
    )


def _scored_contents(project: Project, status: SessionStatus, wanted: Collection[str]) -> dict[int, str]:
    """Return the `wanted` content hashes among a session's scored frames, by match record row.

    An image that is used for frames with different labels is a placeholder, so it does not count as a copy.
    """
    rows = in_groups(
        _annotations(status, "label", "box_pixels", "labelled").filter("labelled"),
        project.config.scores_group,
    )
    found = [content for content in rows["content"].unique() if content in wanted]
    rows = rows.with_columns(row=frame_position()).filter(pl.col("content").is_in(found))
    frames = rows.group_by("row", "content").agg(labels=pl.struct("label", "box_pixels").hash().sum())
    frames = frames.filter(pl.col("labels").n_unique().over("content") == 1)
    return dict(frames.sort("row").select("row", "content").iter_rows())


def _annotations(status: SessionStatus, *columns: str) -> pl.DataFrame:
    return read_table(status.steps[ANNOTATIONS].step.output.path, [*FRAME_KEY, "group", "content", *columns])

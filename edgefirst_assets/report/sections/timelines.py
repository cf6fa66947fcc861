"""Each labelled track as a bar over time: where it is found, where it is lost, and where its id switches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.state.objects import ID_SWITCH, MISSED
from edgefirst_assets.metrics.tasks.task import Task
from edgefirst_assets.report import palette
from edgefirst_assets.report.contents import ReportContents
from edgefirst_assets.report.lineup import ReportModel
from edgefirst_assets.results.tables import tracking_task

_TRACK = ("name", "label", "track")
_FINEST = 1000  # steps across a sequence, about one for each pixel
_TRACKS_SHOWN = 12


@dataclass(frozen=True)
class Stretch:
    start: float  # as shares of the sequence
    length: float
    colour: str
    first: Mapping[str, Any]  # its first row


@dataclass(frozen=True)
class Lane:
    name: str
    label: str
    track: str
    frames: int
    missed: int
    switches: int
    stretches: list[Stretch]


@dataclass(frozen=True)
class Timelines:
    model: ReportModel
    session: str
    lanes: list[Lane]
    total: int
    has_ids: bool


def sessions_by_tracks(task: Task, slices: Mapping[str, Metrics]) -> list[str]:
    """Return the sessions that have labelled tracks, worst first. `slices` is keyed by slice name."""
    signs = {name: -1 if metric.lower_is_better else 1 for name, metric in task.metrics.items()}
    values = {
        name.removeprefix("session="): [sign * (metrics[key] or 0) for key, sign in signs.items()]
        for name, metrics in slices.items()
        if name.startswith("session=") and metrics.get(task.soundness) is not None
    }
    return sorted(values, key=values.__getitem__)


def tracks_in(rows: pl.DataFrame) -> pl.DataFrame:
    """Summarise one session's `Results.tracks` as one row per track, with the most errors first."""
    tracks = rows.group_by(_TRACK, maintain_order=True).agg(
        frames=pl.len(),
        missed=(pl.col("outcome") == MISSED).sum(),
        switches=(pl.col("cause") == ID_SWITCH).sum(),
    )
    return tracks.sort("switches", "missed", descending=True, maintain_order=True)


def lanes_of(rows: pl.DataFrame, tracks: Sequence[Mapping[str, Any]]) -> list[Lane]:
    """Return a timeline for each of `tracks`, which are rows of `tracks_in(rows)`."""
    number = pl.col("frame").cast(pl.Int64)
    place = (number.rank("dense").cast(pl.Int64) - 1).over("name")
    steps = pl.min_horizontal(number.n_unique().over("name"), _FINEST)
    rows = rows.with_columns(step=place * steps // number.n_unique().over("name"), steps=steps)
    return [
        Lane(**track, stretches=_stretches(rows.filter(**{key: track[key] for key in _TRACK})))
        for track in tracks
    ]


def _stretches(rows: pl.DataFrame) -> list[Stretch]:
    """Merge a track's frames into runs. Where frames share a step, an id switch wins, then a miss."""
    is_switch, is_missed = pl.col("cause").eq_missing(ID_SWITCH), pl.col("outcome") == MISSED
    rows = rows.with_columns(turn=is_switch.cum_sum()).sort(
        "step", ~is_switch, ~is_missed, maintain_order=True
    )
    rows = rows.unique("step", keep="first", maintain_order=True)
    run = pl.struct("outcome", "turn", gap=pl.col("step") - pl.int_range(pl.len())).rle_id()
    firsts = rows.with_columns(length=pl.len().over(run)).filter(run.is_first_distinct())
    return [
        Stretch(
            row["step"] / row["steps"],
            row["length"] / row["steps"],
            palette.MISSED
            if row["outcome"] == MISSED
            else palette.TRACK_COLOURS[row["turn"] % len(palette.TRACK_COLOURS)],
            row,
        )
        for row in firsts.iter_rows(named=True)
    ]


def worst_timelines(contents: ReportContents, models: Sequence[ReportModel]) -> list[Timelines]:
    """Return each tracking model's worst tracks, in the session where the first model does worst."""
    shown: list[Timelines] = []
    for model in models:
        result = model.result
        if (task := tracking_task(result.tasks)) is None:
            continue
        ranked = sessions_by_tracks(task, {part.name: part.metrics for part in result.slices})
        ranked.sort(key=lambda name: not shown or name != shown[0].session)
        if ranked:
            session = ranked[0]
            rows = contents.objects.tracks(model.name, task, [session])
            tracks = tracks_in(rows)
            lanes = lanes_of(rows, tracks.head(_TRACKS_SHOWN).to_dicts())
            shown.append(Timelines(model, session, lanes, len(tracks), "result_track" in task.object_columns))
    return shown

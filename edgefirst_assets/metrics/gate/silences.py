"""Stretches of frames without any imported result.

A results file names only what was found, so one that stops early looks like a model that went blind.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.metrics.pooling.pool import Pool

# A stretch counts if it is long, and if chance would give one like it to fewer projects than this.
_CHANCE = 0.01
_SHARE_AT_AN_END, _FRAMES_AT_AN_END = 0.1, 25
_SHARE_INSIDE = 0.25
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Silence:
    session: str
    frames: int  # without a result, among those where one was to be expected
    first: str  # the name of the first


def silent_frames(pool: Pool) -> int:
    """The frames that hold a truth and have no result."""
    return int((_has_truth(pool) & pool.frames["shapes_hash"].is_null().to_numpy()).sum())


def find_silences(pool: Pool) -> list[Silence]:
    """At most one for each session."""
    answered = pl.col("shapes_hash").is_not_null()
    frames = pool.frames.select(
        "session", "name", "frame", "image_id", silent=~answered, truth=_has_truth(pool)
    )
    # With a low score floor there is a result on every frame, so a silent background frame is missing too.
    heard = frames.filter(~pl.col("truth"), ~pl.col("silent").all().over("session"))["silent"]
    if len(heard) < _FRAMES_AT_AN_END or heard.sum() > (1 - _NEARLY_ALL) * len(heard):
        frames = frames.filter("truth")
    sessions = frames.filter(pl.col("silent").any().over("session")).partition_by("session")
    # The order in which results were written is not known, so the likely ones are tried in turn.
    orders = [[pl.col("name")], *([pl.col(key).str.len_bytes(), pl.col(key)] for key in ("name", "image_id"))]
    found: dict[str, Silence] = {}
    for order in orders:
        ordered = [rows.sort(*order, maintain_order=True) for rows in sessions]
        flags = [rows["silent"].to_numpy() for rows in ordered]
        answers, misses = len(frames) - int(frames["silent"].sum()), sum(map(_ordinary_misses, flags))
        for rows, silent in zip(ordered, flags, strict=True):
            stretches = _unlikely(silent, misses, answers, len(pool.sessions))
            if stretch := max(stretches, key=len, default=None):
                session = pool.sessions[rows["session"][0]].name
                name, number = rows.select("name", "frame").row(stretch.start)
                first = name if number is None else f"{name}_{number}"
                if session not in found or len(stretch) > found[session].frames:
                    found[session] = Silence(session, len(stretch), first)
    return [found[name] for name in sorted(found)]


def _unlikely(silent: Array, all_misses: int, all_answers: int, sessions: int) -> Iterator[range]:
    """Over all sessions, `all_answers` frames have a result, and `all_misses` are ordinary misses."""
    count, misses, answers = len(silent), _ordinary_misses(silent), int((~silent).sum())
    # Misses count twice, since they cluster, and since the stretches in doubt may hold some too.
    overall, own = (
        (2 * all_misses + 0.5) / (2 * all_misses + all_answers + 1),
        2 * misses / max(2 * misses + answers, 1),
    )
    rate = max(overall, own)
    for stretch in _stretches(silent):
        places = sessions if _is_at_an_end(stretch, count) else all_answers
        if len(stretch) == count or (_is_long(stretch, count) and rate ** len(stretch) * places < _CHANCE):
            yield stretch


def _ordinary_misses(silent: Array) -> int:
    """The silent frames in stretches that are too short to be in doubt."""
    return sum(len(stretch) for stretch in _stretches(silent) if not _is_long(stretch, len(silent)))


def _stretches(silent: Array) -> Iterator[range]:
    edges = np.flatnonzero(np.diff(silent, prepend=False, append=False)).tolist()
    return map(range, edges[::2], edges[1::2])


def _is_at_an_end(stretch: range, count: int) -> bool:
    return stretch.start == 0 or stretch.stop == count


def _is_long(stretch: range, count: int) -> bool:
    at_an_end = min(_SHARE_AT_AN_END * count, _FRAMES_AT_AN_END)
    return len(stretch) >= max(2, at_an_end if _is_at_an_end(stretch, count) else _SHARE_INSIDE * count)


def _has_truth(pool: Pool) -> Array:
    has_truth = np.zeros(len(pool.frames), bool)
    for evidence in pool.evidence.values():
        has_truth[evidence.truth_frames()] = True
    return has_truth

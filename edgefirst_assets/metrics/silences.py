"""Stretches of frames without any imported result.

A results file names only what was found, so one that stops early looks like a model that went blind.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from edgefirst_assets.metrics.pooling import Pool
from edgefirst_assets.metrics.records import Array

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
        answers, between = len(frames) - int(frames["silent"].sum()), sum(map(_silent_between, flags))
        for rows, silent in zip(ordered, flags, strict=True):
            stretches = _unlikely(silent, between, answers, len(pool.sessions))
            if stretch := max(stretches, key=len, default=None):
                session = pool.sessions[rows["session"][0]].name
                name, number = rows.select("name", "frame").row(stretch.start)
                first = name if number is None else f"{name}_{number}"
                if session not in found or len(stretch) > found[session].frames:
                    found[session] = Silence(session, len(stretch), first)
    return [found[name] for name in sorted(found)]


def _unlikely(silent: Array, all_between: int, all_answers: int, sessions: int) -> Iterator[range]:
    """Over all sessions, `all_answers` frames have a result, and `all_between` lack one between two."""
    count, own_between, own_answers = len(silent), _silent_between(silent), int((~silent).sum())
    edges = np.flatnonzero(np.diff(silent, prepend=False, append=False)).tolist()
    for stretch in map(range, edges[::2], edges[1::2]):
        length, is_at_an_end = len(stretch), stretch.start == 0 or stretch.stop == count
        if length == count:
            yield stretch
            continue
        itself = 0 if is_at_an_end else length
        rate = max(
            (all_between - itself + 0.5) / (all_between - itself + all_answers + 1),
            (own_between - itself) / (own_between - itself + own_answers),
        )
        if is_at_an_end:
            is_long, places = length >= min(_SHARE_AT_AN_END * count, _FRAMES_AT_AN_END), sessions
        else:
            is_long, places = length >= _SHARE_INSIDE * count, all_answers
        if length > 1 and is_long and rate**length * places < _CHANCE:
            yield stretch


def _silent_between(silent: Array) -> int:
    """The silent frames between a session's first result and its last."""
    (answered,) = (~silent).nonzero()
    return int(silent[answered[0] : answered[-1]].sum()) if len(answered) else 0


def _has_truth(pool: Pool) -> Array:
    has_truth = np.zeros(len(pool.frames), bool)
    for evidence in pool.evidence.values():
        has_truth[evidence.truth_frames()] = True
    return has_truth

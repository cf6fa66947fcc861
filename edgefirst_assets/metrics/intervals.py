"""A 95% interval for a difference between two models, from leaving out one group of frames at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from edgefirst_assets.metrics.records import Array

MIN_UNITS = 3
MAX_FOLDS = 20
_MOST_UNITS_WORTH_NAMING = 100_000


@dataclass(frozen=True)
class Folds:
    """Frames dealt into the groups that are left out in turn."""

    of_frame: Array  # for every frame of the pool; -1 outside the slice
    count: int
    informative: int  # the folds that hold what the metric is about
    unit: str  # session, sequence or frame
    units: int  # informative ones
    sessions: int


def deal_folds(
    frames: pl.DataFrame, rows: Array, informative_rows: Array, *, independent_frames: bool
) -> Folds:
    """Deal the units among `rows` of the pool's frames round-robin, those with an informative row first."""
    sequence = pl.when(pl.col("frame").is_not_null()).then("name")
    several = sequence.drop_nulls().n_unique().over("session") > 1
    members = frames.select("session", sequence=pl.when(several).then(sequence)).with_row_index("row")[rows]
    if independent_frames:
        unit, keys = "frame", ["row"]
    else:
        unit, keys = "sequence" if members["sequence"].count() else "session", ["session", "sequence"]
    # A unit goes by its first frame, which puts units in canonical order.
    first_rows = members.select(pl.col("row").min().over(keys)).to_series().to_numpy()
    firsts, unit_of_row = np.unique(first_rows, return_inverse=True)
    informs = np.zeros(len(firsts), bool)
    informs[unit_of_row[np.isin(rows, informative_rows)]] = True
    turn = np.argsort(np.argsort(~informs, kind="stable"))
    of_frame = np.full(len(frames), -1, np.int8)
    of_frame[rows] = turn[unit_of_row] % MAX_FOLDS
    units, sessions = int(informs.sum()), members["session"].n_unique()
    return Folds(of_frame, min(len(firsts), MAX_FOLDS), min(units, MAX_FOLDS), unit, units, sessions)


def standard_error(left_out: Sequence[float]) -> float:
    """The jackknife's, from the difference with each fold left out."""
    return math.sqrt((len(left_out) - 1) * float(np.var(left_out)))


def half_width(error: float, folds: int) -> float:
    return float(_t_quantile(np.array(folds)) * error)


def more_sessions_needed(margin: float, error: float, folds: Folds) -> int | None:
    """How many more sessions like these would shrink the half width to `margin`. None if no number would."""
    units = np.arange(folds.units + 1, folds.units + _MOST_UNITS_WORTH_NAMING)
    quantiles = _t_quantile(np.arange(MAX_FOLDS + 1))[np.minimum(units, MAX_FOLDS)]
    enough = units[quantiles * error * np.sqrt(folds.units / units) < margin]
    return sessions_for(int(enough[0]), folds) if len(enough) else None


def sessions_for(units: int, folds: Folds) -> int:
    """The further sessions that it takes to have this many units."""
    return math.ceil((units - folds.units) * folds.sessions / max(folds.units, 1))


def _t_quantile(folds: Array) -> Array:
    from scipy.special import stdtrit  # SciPy is slow to import, and only a comparison needs it.

    return np.asarray(stdtrit(folds - 1, 0.975))

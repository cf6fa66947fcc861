"""The independent units of evidence, and the groups of them that the jackknife leaves out in turn."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from edgefirst_assets.metrics.matching.records import Array

MIN_UNITS = 3
MAX_FOLDS = 20


@dataclass(frozen=True)
class Folds:
    of_frame: Array  # for every frame of the pool; -1 outside the slice
    weights: Array  # each fold's cases
    unit: str  # session, sequence or frame
    units: int  # those that hold a case
    sessions: int

    @property
    def count(self) -> int:
        return len(self.weights)

    @property
    def unit_share(self) -> float:
        """The share of all cases in the unit that a random case is in, on average."""
        shares = self.weights / self.weights.sum()
        return float(shares @ shares * np.count_nonzero(shares) / self.units)

    def sessions_for(self, units: int) -> int:
        """The further sessions that it takes to have this many units."""
        return math.ceil((units - self.units) * self.sessions / max(self.units, 1))


class Units:
    """A unit is a session, a sequence of a session that has several, or a frame. Copies are one unit."""

    def __init__(self, frames: pl.DataFrame, *, independent_frames: bool) -> None:
        sequence = pl.when(pl.col("frame").is_not_null()).then("name")
        several = sequence.drop_nulls().n_unique().over("session") > 1
        members = frames.select("session", "scene", sequence=pl.when(several).then(sequence))
        keys = ["row"] if independent_frames else ["session", "sequence"]
        # A unit goes by its first frame, which puts units in canonical order.
        members = members.with_row_index("row").with_columns(unit=pl.col("row").min().over(keys))
        self._of_frame = _with_copies_joined(members)
        self._session = members["session"].to_numpy()
        self._in_sequence = members["sequence"].is_not_null().to_numpy()
        self._independent_frames = independent_frames
        self.copies = members["unit"].n_unique() - len(np.unique(self._of_frame))

    def deal(self, rows: Array, case_rows: Array) -> Folds:
        """Deal the units among `rows` of the frames round-robin, those with a case first.

        `case_rows` has the frame of each thing that the metric is about, such as each truth.
        """
        firsts, unit_of_row = np.unique(self._of_frame[rows], return_inverse=True)
        informs = np.isin(firsts, self._of_frame[case_rows])
        turn = np.argsort(np.argsort(~informs, kind="stable"))
        of_frame = np.full(len(self._of_frame), -1, np.int8)
        of_frame[rows] = turn[unit_of_row] % MAX_FOLDS
        weights = np.bincount(of_frame[case_rows], minlength=min(len(firsts), MAX_FOLDS))
        if self._independent_frames:
            unit = "frame"
        else:
            unit = "sequence" if self._in_sequence[rows].any() else "session"
        return Folds(of_frame, weights, unit, int(informs.sum()), len(np.unique(self._session[rows])))


def _with_copies_joined(members: pl.DataFrame) -> Array:
    """Each frame's unit. Two are joined if they share more than half of the smaller one's scenes."""
    of_frame = members["unit"].to_numpy()
    held = members.select("unit", "scene").drop_nulls().unique()
    held = held.with_columns(size=pl.len().over("unit")).filter(pl.col("scene").is_duplicated())
    if held.is_empty():
        return of_frame
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # Against the largest holder of each scene, since all pairs of holders could be too many.
    held = held.sort("size", "unit", descending=[True, False])
    pairs = (
        held.with_columns(other=pl.col("unit").first().over("scene")).group_by("unit", "other", "size").len()
    )
    pairs = pairs.filter(2 * pl.col("len") > pl.col("size"))
    ends = (pairs["unit"].to_numpy(), pairs["other"].to_numpy())
    graph = coo_array((np.ones(len(pairs)), ends), shape=(len(members), len(members)))
    _, component = connected_components(graph, directed=False)
    _, firsts = np.unique(component, return_index=True)
    return np.asarray(firsts[component[of_frame]])

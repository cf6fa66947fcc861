"""The statistically independent units of the data, and the folds that the jackknife leaves out in turn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from edgefirst_assets.metrics.matching.records import Array

MIN_UNITS = 3
MAX_FOLDS = 20


@dataclass(frozen=True)
class Origin:
    """Where a session's frames come from. Frames with the same origin number form one unit."""

    session: int | None = None  # the origin number of all its frames
    by_name: dict[str, int] = field(default_factory=dict)  # the number of each sequence or standalone image
    has_photos: bool = True  # whether its standalone images may be unrelated to each other


@dataclass(frozen=True)
class Folds:
    of_frame: Array  # for every frame of the pool; -1 outside the slice
    weights: Array  # the number of cases in each fold
    unit: str  # session, sequence, recording, frame or group
    units: int  # the number of units that have a case
    sessions: int
    has_photos: bool = False  # `independent_frames` would give more units

    @property
    def count(self) -> int:
        return len(self.weights)

    @property
    def unit_share(self) -> float:
        """The expected share of all cases that lie in the same unit as a random case."""
        shares = self.weights / self.weights.sum()
        return float(shares @ shares * np.count_nonzero(shares) / self.units)

    @property
    def advised_unit(self) -> str:
        """The kind of data that a user must add to get more units."""
        return "frame" if self.unit == "frame" else "session"

    def sessions_for(self, units: int) -> int:
        """Return how many further sessions it takes to have this many units."""
        return math.ceil((units - self.units) * self.sessions / max(self.units, 1))


class Units:
    """Groups frames into independent units.

    A unit is a session, a sequence of a session that has several, or a standalone image. Copies are merged
    into one unit, and so are units with the same origin.
    """

    def __init__(self, frames: pl.DataFrame, origins: Sequence[Origin], *, independent_frames: bool) -> None:
        """`origins` has an entry for each session."""
        is_image = pl.col("frame").is_null()
        sequence = pl.when(~is_image).then("name")
        several = sequence.drop_nulls().n_unique().over("session") > 1
        part = pl.col("name") if independent_frames else pl.when(several).then(sequence)
        members = frames.select("session", "name", "scene", is_image=is_image, part=part)
        # A unit is numbered by its first frame, which puts units in canonical order.
        members = members.with_row_index("row").with_columns(unit=pl.col("row").min().over("session", "part"))
        own = members["unit"].to_numpy()
        self._of_frame = _joined(own, pl.concat([_copies(members), _of_one_origin(members, origins)]))
        self._own_unit, self._session = own, members["session"].to_numpy()
        self._is_image, self._is_part = (
            members["is_image"].to_numpy(),
            members["part"].is_not_null().to_numpy(),
        )
        self._has_photos = np.array([each.has_photos for each in origins], bool)
        self._is_grouped = any(each.session is not None for each in origins)
        self._independent_frames = independent_frames
        self.joined = members["unit"].n_unique() - len(np.unique(self._of_frame))

    def of_rows(self, rows: Array) -> Array:
        """Return a number for each of these frames, which is equal within a unit."""
        return np.asarray(self._of_frame[rows])

    def assign_folds(self, rows: Array, case_rows: Array) -> Folds:
        """Assign the units of the frames `rows` to folds round-robin, starting with those that have a case.

        `case_rows` has the frame of each case that the metric counts, such as each labelled object.
        """
        firsts, unit_of_row = np.unique(self._of_frame[rows], return_inverse=True)
        informs = np.isin(firsts, self._of_frame[case_rows])
        turn = np.argsort(np.argsort(~informs, kind="stable"))
        of_frame = np.full(len(self._of_frame), -1, np.int8)
        of_frame[rows] = turn[unit_of_row] % MAX_FOLDS
        weights = np.bincount(of_frame[case_rows], minlength=min(len(firsts), MAX_FOLDS))
        sessions = self._session[rows]
        photos = int((self._is_image[rows] & self._has_photos[sessions]).sum())
        return Folds(
            of_frame,
            weights,
            self._name(rows, len(firsts), photos),
            int(informs.sum()),
            len(np.unique(sessions)),
            has_photos=photos > len(firsts) and not (self._independent_frames or self._is_grouped),
        )

    def _name(self, rows: Array, units: int, photos: int) -> str:
        if self._independent_frames and photos:
            return "frame"
        if units < len(np.unique(self._own_unit[rows])):
            return "group" if self._is_grouped else "recording"
        return "sequence" if self._is_part[rows].any() else "session"


def _copies(members: pl.DataFrame) -> pl.DataFrame:
    """Return the pairs of units that share more than half of the smaller one's scenes."""
    held = members.select("unit", "scene").drop_nulls().unique()
    held = held.with_columns(size=pl.len().over("unit")).filter(pl.col("scene").is_duplicated())
    # Compare only with the largest unit that has each scene, since all pairs could be too many.
    held = held.sort("size", "unit", descending=[True, False])
    pairs = (
        held.with_columns(other=pl.col("unit").first().over("scene")).group_by("unit", "other", "size").len()
    )
    return pairs.filter(2 * pl.col("len") > pl.col("size")).select("unit", "other")


def _of_one_origin(members: pl.DataFrame, origins: Sequence[Origin]) -> pl.DataFrame:
    """Return pairs that link all the units with the same number in `origins`."""
    session, number = members.schema["session"], pl.Int64()
    whole = pl.DataFrame(
        [(index, each.session) for index, each in enumerate(origins)],
        {"session": session, "of_session": number},
        orient="row",
    )
    named = pl.DataFrame(
        [(index, *item) for index, each in enumerate(origins) for item in each.by_name.items()],
        {"session": session, "name": pl.String(), "of_name": number},
        orient="row",
    )
    rows = members.join(whole, on="session").join(named, on=["session", "name"], how="left")
    links = pl.concat(
        rows.select("unit", origin=origin).drop_nulls().unique() for origin in ("of_session", "of_name")
    )
    return links.select("unit", other=pl.col("unit").min().over("origin"))


def _joined(of_frame: Array, pairs: pl.DataFrame) -> Array:
    """Return each frame's unit after merging the two units of each pair."""
    if pairs.is_empty():
        return of_frame
    ends = pairs["unit"].to_numpy(), pairs["other"].to_numpy()
    return np.asarray(first_connected(len(of_frame), *ends)[of_frame])


def first_connected(count: int, ones: Array, others: Array) -> Array:
    """For each of `count` nodes, return the lowest that the edges `ones` to `others` connect it with."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(ones)), (ones, others)), shape=(count, count))
    _, component = connected_components(graph, directed=False)
    return np.asarray(np.unique(component, return_index=True)[1][component])

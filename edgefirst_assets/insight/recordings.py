"""Find footage that is a copy or a continuation of other footage, from the frames' thumbnails.

A fixed camera shows the same background every day, so similarity alone proves nothing. Two frames show the
same moment only if they are closer to each other than either is to the other clip's background.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.insight.timeline import capture_order
from edgefirst_assets.metrics.matching.records import Array

_CODEC_NOISE = 3  # grey levels in a thumbnail's cell; distances ignore this much
_MIN_FOREGROUND = 0.1  # the distance from the background at which a frame shows something of its own
# Distances between two frames, as shares of their distance from the background.
_SAME_FRAME, _SHORTLISTED, _NEXT_FRAME = 0.2, 0.6, 0.95
_MAX_STEP_RATIO = 2  # the change across a cut, over the largest change between the frames beside it
_FRAMES_AT_AN_END, _PROBES, _SAMPLED_FRAMES = 4, 8, 64
_MAX_PAIRS_AT_ONCE = 1 << 22

ClipId = tuple[str, int | None]  # the session, and the shot or None for its photos


class Link(NamedTuple):
    one: ClipId
    other: ClipId
    kind: Literal["copy", "continuation"]


class Outline(NamedTuple):
    """What is slow to find out about a clip, as plain values that can be cached."""

    shot: int | None
    rows: list[int]  # of the session's profile, in the order of capture
    probes: list[int]  # the places of its first frame, its last, and some that show the most foreground
    background: list[float]
    small_background: list[float]
    first_step: float  # the largest change among its first few frames
    last_step: float


@dataclass(frozen=True)
class Clip:
    """The frames of one shot in the order of capture, or a session's standalone photos."""

    session: str
    outline: Outline
    small: Array  # the thumbnails of the session's profile
    large: Array

    @property
    def id(self) -> ClipId:
        return self.session, self.outline.shot

    @cached_property
    def rows(self) -> Array:
        return np.array(self.outline.rows)

    def look(self, places: Array) -> Array:
        return _centred(self.large[self.rows[places]])

    @cached_property
    def summary(self) -> "_Summary":
        own, probes = self.outline, np.array(self.outline.probes)
        background, small_probes = (
            np.array(own.background, np.float32),
            _centred(self.small[self.rows[probes]]),
        )
        return _Summary(self.id, background, self.look(probes), small_probes, own.first_step, own.last_step)


@dataclass(frozen=True)
class _Summary:
    """The few features of a clip that are compared with every other clip. See Outline."""

    id: ClipId
    background: Array
    probes: Array
    small_probes: Array
    first_step: float
    last_step: float

    @property
    def is_shot(self) -> bool:
        return self.id[1] is not None


def outlines_of(profile: pa.Table) -> list[Outline]:
    """Split a session into clips. The profile's thumbnails must not be null."""
    frames = pl.DataFrame(profile.select(["name", "frame", "shot"]))
    ordered = frames.select("shot").with_row_index("row")[capture_order(frames)]
    shots, thumbnails = ordered.group_by("shot", maintain_order=True).agg("row"), _thumbnails(profile)
    return [_outline(shot, np.array(rows), *thumbnails) for shot, rows in shots.iter_rows()]


def clips_of(session: str, profile: pa.Table, outlines: Sequence[Outline]) -> list[Clip]:
    small, large = _thumbnails(profile)
    return [Clip(session, outline, small, large) for outline in outlines]


def _thumbnails(profile: pa.Table) -> tuple[Array, Array]:
    small, large = (pl.Series(profile[name]).to_numpy() for name in ("thumbnail", "large_thumbnail"))
    return small, large


def _outline(shot: int | None, rows: Array, small: Array, large: Array) -> Outline:
    count = len(rows)
    places = np.unique(np.linspace(0, count - 1, _SAMPLED_FRAMES).astype(int))
    sample = _centred(large[rows[places]])
    background = np.median(sample, axis=0)
    # A motion-triggered clip is mostly foreground, but it starts and ends on the empty view.
    if _distance(sample[0], sample[-1]) < _SAME_FRAME * _distance(sample[0], background):
        background = sample[0]
    foreground = _distance(sample, background)
    stretches = np.array_split(np.arange(len(places)), min(_PROBES, len(places)))
    fullest = np.array([each[foreground[each].argmax()] for each in stretches])
    probes = [0, count - 1, *places[fullest[foreground[fullest] > _MIN_FOREGROUND]].tolist()]
    ends = np.arange(min(count, _FRAMES_AT_AN_END))
    steps = [_largest_step(_centred(large[rows[each]])) for each in (ends, count - 1 - ends)]
    small_background = np.median(_centred(small[rows]), axis=0)
    return Outline(shot, rows.tolist(), probes, background.tolist(), small_background.tolist(), *steps)


def find_links(
    sessions: Collection[str], new: Collection[str], clips_in: Callable[[str], Sequence[Clip]]
) -> list[Link]:
    """Return the links in which at least one clip is from a `new` session.

    Only a few sessions are in memory at a time.
    """
    found: dict[tuple[ClipId, ClipId], Array] = {}  # which of the first clip's probes the second holds

    def search(some: Iterable[str], probes: _Probes) -> list[_Summary]:
        """Look for the probes in these sessions' clips, and return the clips' summaries."""

        def in_session(session: str) -> list[tuple[_Summary, list[tuple[ClipId, Array]]]]:
            return [(clip.summary, list(probes.held_by(clip))) for clip in clips_in(session)]

        results = list(itertools.chain.from_iterable(parallel_map(in_session, some)))
        found.update({(owner, own.id): held for own, finds in results for owner, held in finds})
        return [own for own, _ in results]

    added = [session for session in sessions if session in new]
    summaries = search(added, _Probes([]))
    summaries += search((session for session in sessions if session not in new), _Probes(summaries))
    search(added, _Probes(summaries))
    links = [Link(*pair, "copy") for pair, held in found.items() if _is_copy(held)]
    links += [Link(*pair, "continuation") for pair in _overlapping(found)]
    shots = [each for each in summaries if each.is_shot]
    return links + [Link(*pair, "continuation") for pair in _consecutive(shots, new)]


def same_photos(one: Clip, other: Clip) -> tuple[Array, Array]:
    """Return the rows, in their two profiles, of the frames that both clips have."""
    places = np.arange(len(one.rows))
    nearest = _nearest(_centred(one.small[one.rows]), _centred(other.small[other.rows]))[0]
    backgrounds = one.summary.background, other.summary.background
    is_same = _are_close(one.look(places), other.look(nearest), *backgrounds, _SAME_FRAME)
    return one.rows[is_same], other.rows[nearest[is_same]]


class _Probes:
    def __init__(self, summaries: Sequence[_Summary]) -> None:
        self._summaries = summaries
        counts = [len(each.probes) for each in summaries]
        self._owners, self._starts = np.repeat(np.arange(len(counts)), counts), np.cumsum([0, *counts])
        self._small = np.concatenate([each.small_probes for each in summaries] or [np.zeros((0, 1))])

    def held_by(self, clip: Clip) -> Iterator[tuple[ClipId, Array]]:
        """Yield each other clip of which `clip` holds a probe, with a flag for each of its probes."""
        if not self._summaries:
            return
        frames = _centred(clip.small[clip.rows])
        nearest, distances = _nearest(self._small, frames)
        from_background = np.linalg.norm(
            self._small - np.array(clip.outline.small_background, np.float32), axis=1
        )
        for owner in np.unique(self._owners[distances < _SHORTLISTED * from_background]):
            theirs, places = self._summaries[owner], nearest[self._starts[owner] : self._starts[owner + 1]]
            held = _are_close(
                theirs.probes, clip.look(places), theirs.background, clip.summary.background, _SAME_FRAME
            )
            if held.any() and theirs.id != clip.id:
                yield theirs.id, held


def _is_copy(held: Array) -> bool:
    return bool(2 * held[2:].sum() > len(held[2:]))


def _overlapping(found: Mapping[tuple[ClipId, ClipId], Array]) -> Iterator[tuple[ClipId, ClipId]]:
    """Yield the pairs of shots in which each holds an end of the other."""
    for (one, other), held in found.items():
        if None not in (one[1], other[1]) and held[1] and (other, one) in found and found[other, one][0]:
            yield one, other


def _consecutive(shots: Sequence[_Summary], new: Collection[str]) -> Iterator[tuple[ClipId, ClipId]]:
    """Yield the pairs of shots in which the second starts where the first ends."""
    if not shots:
        return
    firsts, first_steps = np.stack([each.probes[0] for each in shots]), [each.first_step for each in shots]
    noise = np.sqrt(firsts.shape[1]) * _CODEC_NOISE / 2
    for one, squares in zip(
        shots, _squared_distances([each.probes[1] for each in shots], firsts), strict=True
    ):
        reach = _MAX_STEP_RATIO * np.maximum(first_steps, one.last_step) + noise
        for other in itertools.compress(shots, squares < reach**2):
            is_due = other is not one and (one.id[0] in new or other.id[0] in new)
            if is_due and _are_close(
                one.probes[1], other.probes[0], one.background, other.background, _NEXT_FRAME
            ):
                yield one.id, other.id


def _are_close(
    ours: Array, theirs: Array, our_background: Array, their_background: Array, share: float
) -> Array:
    foreground = np.minimum(_distance(ours, their_background), _distance(theirs, our_background))
    return np.asarray((foreground > _MIN_FOREGROUND) & (_distance(ours, theirs) < share * foreground))


def _distance(ones: Array, others: Array) -> Array:
    """Return the root mean square of the differences beyond compression noise, in grey levels."""
    excess = np.maximum(np.abs(ones - others) - _CODEC_NOISE, 0)
    return np.asarray(np.sqrt(np.square(excess).mean(axis=-1)))


def _largest_step(frames: Array) -> float:
    return float(np.linalg.norm(np.diff(frames, axis=0), axis=1).max(initial=0))


def _nearest(queries: Array, frames: Array) -> tuple[Array, Array]:
    """Return the place of each query's nearest frame, and its Euclidean distance."""
    places = np.concatenate([each.argmin(axis=1) for each in _distance_blocks(queries, frames)])
    return places, np.linalg.norm(queries - frames[places], axis=1)


def _squared_distances(queries: Sequence[Array], frames: Array) -> Iterator[Array]:
    return itertools.chain.from_iterable(_distance_blocks(np.stack(queries), frames))


def _distance_blocks(queries: Array, frames: Array) -> Iterator[Array]:
    """Yield the squared distances of a few queries at a time from every frame."""
    # Subtracting the mean frame keeps small differences precise in float32.
    centre = frames.mean(axis=0)
    queries, frames, size = queries - centre, frames - centre, max(1, _MAX_PAIRS_AT_ONCE // len(frames))
    for block in np.split(queries, range(size, len(queries), size)):
        yield np.vecdot(block, block)[:, None] - 2 * block @ frames.T + np.vecdot(frames, frames)


def _centred(thumbnails: Array) -> Array:
    """Subtract each thumbnail's mean level, since encoders shift all levels by a step or two."""
    levels = thumbnails.astype(np.float32)
    return np.asarray(levels - levels.mean(axis=-1, keepdims=True))

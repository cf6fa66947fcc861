"""A detector's records, summarised for each shard and merged into one ranking for each class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import numpy as np

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.metrics.matching.records import Array, Records
from edgefirst_assets.metrics.state.columns import Columns, Detections, GrowingColumns, Matches, TrueObjects
from edgefirst_assets.metrics.state.kinds import BLOCK_DETECTIONS, Instances
from edgefirst_assets.metrics.state.loading import load_lists
from edgefirst_assets.metrics.state.shards import Summary
from edgefirst_assets.metrics.state.vocabulary import NO_LABEL, ClassNumbers
from edgefirst_assets.schema.classes import class_key

C = TypeVar("C", bound=Columns)


def summarise_instances(records: Sequence[Records], columns: Sequence[str]) -> Summary:
    """Summarise a shard. `columns` names the task's ground-truth, detection and match columns.

    Labels index the shard's own `names`. Detections are sorted by class key, then by descending score.
    """
    numbers = ClassNumbers()
    truths, rows, bits = load_lists(records, columns, numbers)
    owners = rows["frame"].searchsorted(bits["frame"]) + bits["detection"]
    match = np.zeros(len(rows["frame"]), np.int32)
    match[owners] = np.arange(1, len(owners) + 1)
    by_key = np.argsort(np.array([class_key(name) for name in numbers.names], object))
    places = np.argsort(by_key).astype(np.min_scalar_type(len(by_key)))[rows.pop("label")]
    detections = _ranked(Detections(label=places, match=match, **rows))
    matches = Matches(*(bits[each.name] for each in fields(Matches))).take(_renumber(detections) - 1)
    return {
        "names": np.array(numbers.names, str),
        "by_key": by_key,
        "starts": detections.label.searchsorted(np.arange(len(by_key) + 1)),
        **{f"truths.{each.name}": truths[each.name] for each in fields(TrueObjects)},
        **{f"detections.{name}": values for name, values in vars(detections).items()},
        **{f"matches.{name}": values for name, values in vars(matches).items()},
    }


@dataclass(frozen=True)
class InstanceShard:
    """A summary that has been given its place in a pool."""

    first_frame: int
    truths: TrueObjects  # labels index `numbers`
    detections: Detections  # labels index `ranked`, and `match` counts from 1 in `matches`
    matches: Matches
    numbers: Array  # the pool's number for each of the shard's classes, followed by NO_LABEL
    ranked: Array  # the same numbers, in the order of the detections
    starts: Array  # where the detections of each of `ranked` begin, and where the last end

    @classmethod
    def of(cls, summary: Summary, first_frame: int, numbers: ClassNumbers) -> Self:
        def columns(kind: type[C], part: str) -> C:
            return kind(*(summary[f"{part}.{each.name}"] for each in fields(kind)))

        own = np.array([*map(numbers.add, summary["names"].tolist()), NO_LABEL], np.int32)
        return cls(
            first_frame,
            columns(TrueObjects, "truths"),
            columns(Detections, "detections"),
            columns(Matches, "matches"),
            own,
            own[summary["by_key"]],
            summary["starts"],
        )

    def true_labels(self) -> Array:
        return np.asarray(self.numbers[np.flatnonzero(np.bincount(self.truths.label + 1)[1:])])

    def predicted_labels(self) -> Array:
        return np.asarray(self.ranked[np.diff(self.starts) > 0])


def merge_instances(
    shards: Sequence[InstanceShard],
    spill: Path | None,
    frames: Array,
    renumber: Array,
    classes: Sequence[str],
) -> Instances:
    """Merge the shards' scored classes. Large columns go to temporary files in the folder `spill`.

    The shards are in canonical order and the merge is stable, so equal scores keep that order too.
    """
    truths, detections, matches = GrowingColumns(spill), GrowingColumns(spill), GrowingColumns(spill)
    for shard in shards:
        truths.append(_scored_truths(shard, renumber[shard.numbers]))
    matches.append(Matches(*(np.zeros(1, each.dtype) for each in vars(shards[0].matches).values())))
    for rows, bits in parallel_map(_merged, _blocks(shards, renumber, len(classes))):
        np.add(rows.match, len(matches) - 1, out=rows.match, where=rows.match > 0)
        detections.append(rows)
        matches.append(bits)
    return Instances(
        frames, truths.whole(TrueObjects), detections.whole(Detections), matches.whole(Matches), len(classes)
    )


def _scored_truths(shard: InstanceShard, labels: Array) -> TrueObjects:
    truths, confused = shard.truths, labels[shard.truths.validator_confused_label]
    truths = replace(
        truths,
        frame=truths.frame + shard.first_frame,
        label=labels[truths.label],
        validator_confused=np.where(confused == NO_LABEL, -np.inf, truths.validator_confused),
        validator_confused_label=confused,
    )
    return truths.where(truths.label != NO_LABEL)


def _blocks(shards: Sequence[InstanceShard], renumber: Array, count: int) -> Iterator[list["_Part"]]:
    """Yield each shard's part of a few consecutive classes at a time."""
    labels, sizes = [renumber[shard.ranked] for shard in shards], np.zeros(count + 1)
    for shard, own in zip(shards, labels, strict=True):
        sizes[own] += np.diff(shard.starts)
    firsts = np.unique(np.cumsum(sizes[:-1]) // BLOCK_DETECTIONS, return_index=True)[1]
    edges = [0, *firsts[1:].tolist(), count]
    # The vocabulary is sorted by class key too, so a block is one stretch of each shard.
    stretches = (
        pairwise(shard.starts[np.maximum.accumulate(own).searchsorted(edges)].tolist())
        for shard, own in zip(shards, labels, strict=True)
    )
    compact = [np.where(own == NO_LABEL, count, own).astype(np.min_scalar_type(count)) for own in labels]
    for block in zip(*stretches, strict=True):
        yield [
            _Part(shard, own, shard.detections.between(*rows), count)
            for shard, own, rows in zip(shards, compact, block, strict=True)
        ]


class _Part(NamedTuple):
    shard: InstanceShard
    labels: Array  # the index in the vocabulary of each of the shard's classes, or `unscored`
    detections: Detections
    unscored: int


def _merged(parts: Sequence[_Part]) -> tuple[Detections, Matches]:
    """Return a block's detections and matches. `match` counts from 1 in these matches."""
    joined = Detections.joined(
        replace(rows, frame=rows.frame + shard.first_frame, label=labels.take(rows.label))
        for shard, labels, rows, _ in parts
    )
    matches = Matches.joined(
        shard.matches.take(rows.match[rows.match > 0] - 1) for shard, _, rows, _ in parts
    )
    _renumber(joined)
    detections = _ranked(joined.where(joined.label != parts[0].unscored))
    return detections, matches.take(_renumber(detections) - 1)


def _ranked(detections: Detections) -> Detections:
    """Sort by label and descending score. The sort is stable, and quick on runs that are sorted already."""
    return detections.take(np.lexsort((-detections.score, detections.label)))


def _renumber(detections: Detections) -> Array:
    """Number the matches from 1, in the order of the detections and in place. Return their old numbers."""
    touching = np.flatnonzero(detections.match)
    before = detections.match.take(touching)
    detections.match[touching] = np.arange(1, len(touching) + 1)
    return before

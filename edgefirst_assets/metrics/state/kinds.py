"""What one task's metrics are computed from, for all frames or for a slice."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from edgefirst_assets.metrics.matching.records import ANY_SIZE, Array, Threshold
from edgefirst_assets.metrics.state.columns import (
    Amounts,
    Cases,
    Cells,
    Detections,
    Matches,
    TrueObjects,
    split_rows,
)


class MetricState(Protocol):
    """Frames are given as rows of the pool's frames, and classes as numbers in the vocabulary."""

    @property
    def frames(self) -> Array:
        """The frames that are labelled for the task, ascending."""

    def truth_frames(self) -> Array:
        """The frame of each scored truth."""

    def object_count(self) -> int: ...

    def of_frames(self, keep: Array) -> Self:
        """`keep` has a flag for every frame of the pool."""

    def of_classes(self, labels: Array) -> Self:
        """`labels` ascend."""

    def split_by_class(self, count: int) -> Iterator[Self]: ...

    def split(self, part_of_frame: Array, count: int) -> Iterator[Self]:
        """`count` parts. `part_of_frame` has an entry for every frame of the pool, `count` for no part."""


@dataclass(frozen=True)
class Instances:
    """True objects, detections and their matches."""

    frames: Array
    truths: TrueObjects
    detections: Detections
    matches: Matches
    class_count: int
    size: int = ANY_SIZE  # the range of object sizes that counts
    # Each class is ranked by itself, so a slice by class or by size shares the rankings of its origin.
    origin: "Instances | None" = None
    label: int | None = None  # the one class of the origin's that this holds
    rankings: dict[int, Any] = field(default_factory=dict)  # by size range; see statistics/coco.py

    def with_changes(self, **changes: Any) -> "Instances":
        """A copy that shares no ranking."""
        return replace(self, **{"origin": None, "label": None, "rankings": {}, **changes})

    def scored_truths(self) -> Array:
        """A flag for each truth: whether it counts in this range of sizes."""
        return np.asarray(self.truths.sizes & (1 << self.size) > 0)

    def truth_frames(self) -> Array:
        return np.asarray(self.truths.frame[self.scored_truths()])

    def object_count(self) -> int:
        return int(self.scored_truths().sum())

    def class_starts(self) -> Array:
        """Where each class's detections begin, and where the last one's end."""
        labels = self.detections.label
        return labels.searchsorted(np.arange(self.class_count + 1, dtype=labels.dtype))

    def are_shipped(self, threshold: Threshold) -> Array:
        """A flag for each detection: whether it scores at least its class's threshold."""
        scores = np.split(self.detections.score, self.class_starts()[1:-1])
        return np.concatenate([np.empty(0, bool), *map(np.greater_equal, scores, threshold)])

    def of_size(self, size: int) -> "Instances":
        return self.with_changes(size=size, origin=self.origin or self, label=self.label)

    def of_frames(self, keep: Array) -> "Instances":
        return self.with_changes(
            frames=self.frames[keep[self.frames]],
            truths=self.truths.where(keep.take(self.truths.frame)),
            detections=self.detections.where(keep.take(self.detections.frame)),
        )

    def of_classes(self, labels: Array) -> "Instances":
        starts = self.class_starts()
        rows = np.concatenate([np.empty(0, int), *(np.arange(*starts[at : at + 2]) for at in labels)])
        truths = self.truths.where(np.isin(self.truths.label, labels))
        return self.with_changes(truths=truths, detections=self.detections.take(rows))

    def split_by_class(self, count: int) -> Iterator["Instances"]:
        starts = self.class_starts()
        for label, truths in enumerate(split_rows(self.truths.label, count)):
            detections = self.detections.between(starts[label], starts[label + 1])
            yield self.with_changes(
                truths=self.truths.take(truths),
                detections=detections,
                origin=self.origin or self,
                label=label,
            )

    def split(self, part_of_frame: Array, count: int) -> Iterator["Instances"]:
        columns = (self.frames, self.truths.frame, self.detections.frame)
        parts = (split_rows(part_of_frame.take(frames), count) for frames in columns)
        for frames, truths, detections in zip(*parts, strict=True):
            yield self.with_changes(
                frames=self.frames[frames],
                truths=self.truths.take(truths),
                detections=self.detections.take(detections),
            )


@dataclass(frozen=True)
class Tally:
    """A confusion matrix for each frame."""

    frames: Array
    cells: Cells
    labels: Array  # the classes that count. Other classes' cells stay, as false positives of these

    def scored_cells(self) -> Cells:
        return self.cells.where(np.isin(self.cells.label, self.labels))

    def truth_frames(self) -> Array:
        return np.unique(self.scored_cells().frame)

    def object_count(self) -> int:
        """Each true class of each frame is one, however many pixels it has."""
        cells = self.scored_cells()
        return len(np.unique(cells.frame.astype(np.int64) << 32 | cells.label))

    def of_frames(self, keep: Array) -> "Tally":
        return Tally(
            self.frames[keep[self.frames]], self.cells.where(keep.take(self.cells.frame)), self.labels
        )

    def of_classes(self, labels: Array) -> "Tally":
        involved = np.isin(self.cells.label, labels) | np.isin(self.cells.predicted, labels)
        return Tally(self.frames, self.cells.where(involved), labels)

    def split_by_class(self, count: int) -> Iterator["Tally"]:
        return (self.of_classes(np.array([label])) for label in range(count))

    def split(self, part_of_frame: Array, count: int) -> Iterator["Tally"]:
        parts = (split_rows(part_of_frame.take(frames), count) for frames in (self.frames, self.cells.frame))
        for frames, cells in zip(*parts, strict=True):
            yield Tally(self.frames[frames], self.cells.take(cells), self.labels)


@dataclass(frozen=True)
class Shares:
    """The evidence of the metrics that need no labels. Detections stand in for truths."""

    frames: Array
    cases: Cases

    def truth_frames(self) -> Array:
        return self.cases.frame

    def object_count(self) -> int:
        return math.ceil(float(self.cases.whole.sum()))

    def of_frames(self, keep: Array) -> "Shares":
        return Shares(self.frames[keep[self.frames]], self.cases.where(keep.take(self.cases.frame)))

    def of_classes(self, labels: Array) -> "Shares":
        return Shares(self.frames, self.cases.where(np.isin(self.cases.label, labels)))

    def split_by_class(self, count: int) -> Iterator["Shares"]:
        return (self.of_classes(np.array([label])) for label in range(count))

    def split(self, part_of_frame: Array, count: int) -> Iterator["Shares"]:
        return (self.of_frames(part_of_frame == part) for part in range(count))


@dataclass(frozen=True)
class Sums:
    """Of a task whose metrics follow from sums."""

    frames: Array
    amounts: Amounts
    keypoints: tuple[str, ...] = ()

    def truth_frames(self) -> Array:
        return np.repeat(self.amounts.frame, self.amounts.truths)

    def object_count(self) -> int:
        return int(self.amounts.truths.sum())

    def of_frames(self, keep: Array) -> "Sums":
        amounts = self.amounts.where(keep.take(self.amounts.frame))
        return replace(self, frames=self.frames[keep[self.frames]], amounts=amounts)

    def of_classes(self, labels: Array) -> "Sums":
        return replace(self, amounts=self.amounts.where(np.isin(self.amounts.label, labels)))

    def of_keypoints(self, names: Collection[str]) -> "Sums":
        is_named = np.array([name in names for name in self.keypoints], bool)
        return replace(self, amounts=self.amounts.where(is_named.take(self.amounts.keypoint)))

    def split_by_class(self, count: int) -> Iterator["Sums"]:
        return (
            replace(self, amounts=self.amounts.take(rows)) for rows in split_rows(self.amounts.label, count)
        )

    def split(self, part_of_frame: Array, count: int) -> Iterator["Sums"]:
        parts = (
            split_rows(part_of_frame.take(frames), count) for frames in (self.frames, self.amounts.frame)
        )
        for frames, rows in zip(*parts, strict=True):
            yield replace(self, frames=self.frames[frames], amounts=self.amounts.take(rows))

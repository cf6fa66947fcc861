"""The kinds of metric state: the data that a task's metrics are computed from, for all frames or a slice."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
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

BLOCK_DETECTIONS = 1 << 18  # few enough to stay in the processor's cache


class MetricState(Protocol):
    """The data behind a task's metrics. Frames are rows of the pool, and classes are vocabulary numbers."""

    @property
    def frames(self) -> Array:
        """The frames that are labelled for the task, ascending."""

    def truth_frames(self) -> Array:
        """Return the frame of each scored ground-truth item."""

    def object_count(self) -> int: ...

    def of_frames(self, keep: Array) -> Self:
        """Select frames. `keep` has a flag for every frame of the pool."""

    def of_classes(self, labels: Array) -> Self:
        """Select classes. `labels` must be in ascending order."""

    def split_by_class(self, count: int) -> Iterator[Self]: ...

    def split(self, part_of_frame: Array, count: int) -> Iterator[Self]:
        """Yield `count` parts. `part_of_frame` has each pool frame's part, or `count` for none."""


@dataclass(frozen=True)
class Instances:
    """The metric state of a detector: ground-truth objects, detections and their matches."""

    frames: Array
    truths: TrueObjects
    detections: Detections
    matches: Matches
    class_count: int
    size: int = ANY_SIZE  # the index in SIZE_RANGES of the sizes that are scored
    # Classes are ranked separately, so a slice by class or size reuses the rankings of the state it came
    # from.
    origin: "Instances | None" = None
    label: int | None = None  # set if this holds only one class of `origin`
    rankings: dict[int, Any] = field(default_factory=dict)  # by size range; see statistics/coco.py

    def with_changes(self, **changes: Any) -> "Instances":
        """Return a copy with `changes` that shares no cached rankings."""
        return replace(self, **{"origin": None, "label": None, "rankings": {}, **changes})

    def scored_truths(self) -> Array:
        """Return a flag for each ground-truth object: whether it is scored in this size range."""
        return np.asarray(self.truths.sizes & (1 << self.size) > 0)

    def truth_frames(self) -> Array:
        return np.asarray(self.truths.frame[self.scored_truths()])

    def object_count(self) -> int:
        return int(self.scored_truths().sum())

    def class_starts(self) -> Array:
        """Return `class_count + 1` offsets: where each class's detections begin, and where the last end."""
        labels = self.detections.label
        return labels.searchsorted(np.arange(self.class_count + 1, dtype=labels.dtype))

    def class_blocks(self) -> Iterator[tuple[slice, Detections, Array]]:
        """Yield a few consecutive classes at a time, with their detections and their `class_starts`.

        Working on all classes at once would take several times the pool's memory.
        """
        starts = self.class_starts()
        _, firsts = np.unique(starts[:-1] // BLOCK_DETECTIONS, return_index=True)
        for first, last in pairwise([*firsts.tolist(), self.class_count]):
            detections = self.detections.between(starts[first], starts[last])
            yield slice(first, last), detections, starts[first : last + 1] - starts[first]

    def above_threshold(self, threshold: Threshold) -> Array:
        """Return a flag for each detection: whether its score reaches its class's threshold."""
        if len(np.unique(threshold)) == 1:
            return np.asarray(self.detections.score >= threshold[0])
        scores = np.split(self.detections.score, self.class_starts()[1:-1])
        return np.concatenate([np.empty(0, bool), *map(np.greater_equal, scores, threshold)])

    def of_size(self, size: int) -> "Instances":
        return self.with_changes(size=size, origin=self.origin or self, label=self.label)

    def of_frames(self, keep: Array) -> "Instances":
        # Unlike `take`, indexing makes no 64-bit copy of the indices.
        return self.with_changes(
            frames=self.frames[keep[self.frames]],
            truths=self.truths.where(keep[self.truths.frame]),
            detections=self.detections.where(keep[self.detections.frame]),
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
        parts = (split_rows(part_of_frame[frames], count) for frames in columns)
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
    labels: Array  # the scored classes. Other classes' cells are kept, as false positives of these

    def scored_cells(self) -> Cells:
        return self.cells.where(np.isin(self.cells.label, self.labels))

    def truth_frames(self) -> Array:
        return np.unique(self.scored_cells().frame)

    def object_count(self) -> int:
        """Count each true class of each frame once, however many pixels it has."""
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
    """The state of the metrics that need no labels. Detections take the place of ground truth."""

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
    """The state of a task whose metrics are computed from sums."""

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

"""Pooled records as NumPy columns. Slicing these is far faster than sorting the records again.

`frame` is a row of the pool's frames. `label` is a class's number in the vocabulary, or NO_LABEL.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from edgefirst_assets.metrics.matching.records import Array


@dataclass(frozen=True)
class Rows:
    frame: Array
    label: Array

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: Array) -> Self:
        return type(self)(**{name: column.take(rows, axis=0) for name, column in vars(self).items()})

    def between(self, start: int, end: int) -> Self:
        return type(self)(**{name: column[start:end] for name, column in vars(self).items()})

    def where(self, keep: Array) -> Self:
        return self if keep.all() else self.take(np.flatnonzero(keep))


@dataclass(frozen=True)
class TrueObjects(Rows):
    """The columns of records.TRUTH. A score is -inf where there is no such detection."""

    index: Array
    sizes: Array
    left: Array
    top: Array
    width: Array
    height: Array
    found: Array
    confused: Array
    confused_label: Array
    validator_found: Array
    validator_confused: Array
    validator_confused_label: Array


@dataclass(frozen=True)
class Detections(Rows):
    """Detections, which pooling sorts by class, then descending score, then canonical order."""

    score: Array
    sizes: Array
    rank: Array
    match: Array  # a row of Matches; 0 if it matches nothing


@dataclass(frozen=True)
class Matches:
    """The bits of records.MATCH. Row 0 has none set."""

    matched: Array
    ignored: Array
    validator: Array


@dataclass(frozen=True)
class Cells(Rows):
    """Counts of pixels, or of frames, by true class (`label`) and predicted class."""

    predicted: Array
    count: Array
    rank: Array  # the rank of the true class among a classifier's predictions


@dataclass(frozen=True)
class Cases(Rows):
    """Detections, each with what it adds to a share's numerator (`part`) and denominator (`whole`)."""

    part: Array
    whole: Array


@dataclass(frozen=True)
class Amounts(Rows):
    """Values that can be summed over any frames and classes."""

    truths: Array  # how many ground-truth items the row stands for
    keypoint: Array  # an index into `Sums.keypoints`; unused by a task without keypoints
    values: Array  # N x V, where the task defines the V columns


def split_rows(keys: Array, count: int) -> Iterator[Array]:
    """Yield, for each key below `count`, the indices of the rows that have it, in ascending order."""
    # NumPy sorts integers of up to 16 bits in linear time.
    keys = keys.astype(np.min_scalar_type(count), copy=False)
    wanted = keys < count
    if wanted.all():
        order = np.argsort(keys, kind="stable")
    else:
        (rows,) = wanted.nonzero()
        order = rows.take(np.argsort(keys.take(rows), kind="stable"))
    bounds = np.searchsorted(keys.take(order), np.arange(count + 1, dtype=keys.dtype))
    return (order[bounds[key] : bounds[key + 1]] for key in range(count))

"""Pooled records as NumPy columns. Slicing these is far faster than sorting the records again.

`frame` is a row of the pool's frames. `label` is a class's number in the vocabulary, or NO_LABEL.
"""

import mmap
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Self, TypeVar

import numpy as np

from edgefirst_assets.metrics.matching.records import Array

SPILL_BYTES = 16 << 20  # a larger column is kept in a file, if there is a folder for it

C = TypeVar("C", bound="Columns")


@dataclass(frozen=True)
class Columns:
    """A table whose fields are arrays of one length."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(each).values() for each in parts), strict=True)))

    def take(self, rows: Array) -> Self:
        return type(self)(**{name: column.take(rows, axis=0) for name, column in vars(self).items()})

    def between(self, start: int, end: int) -> Self:
        return type(self)(**{name: column[start:end] for name, column in vars(self).items()})

    def where(self, keep: Array) -> Self:
        return self if keep.all() else self.take(np.flatnonzero(keep))


@dataclass(frozen=True)
class Rows(Columns):
    frame: Array
    label: Array


@dataclass(frozen=True)
class TrueObjects(Rows):
    """The columns of records.TRUTH that metrics need. A score is -inf where there is no such detection."""

    sizes: Array
    found: Array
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
class Matches(Columns):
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


class GrowingArray:
    """An array that grows in one block. Concatenating its parts at the end would take twice the memory.

    Given a folder, a large one moves to a temporary file there, which the system pages in and out as needed.
    """

    def __init__(self, spill: Path | None = None) -> None:
        self._bytes, self._like, self._spill = bytearray(), np.empty(0), spill
        self._file: IO[bytes] | None = None

    def append(self, values: Array) -> None:
        if self._bytes and values.dtype != self._like.dtype:  # whole numbers with a null come as floats
            values, self._bytes = np.concatenate([self.whole(), values]), bytearray()
        content = np.ascontiguousarray(values).reshape(-1).view(np.uint8).data
        if self._file is None and self._spill and len(self._bytes) + len(content) > SPILL_BYTES:
            self._file = tempfile.TemporaryFile(dir=self._spill)  # noqa: SIM115 - `whole` closes it
            self._file.write(self._bytes)
            self._bytes = bytearray()
        (self._file.write if self._file else self._bytes.extend)(content)
        self._like = values

    def whole(self) -> Array:
        content: bytearray | mmap.mmap = self._bytes
        if self._file:
            with self._file as file:
                file.flush()
                content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.frombuffer(content, self._like.dtype).reshape(-1, *self._like.shape[1:])


class GrowingColumns:
    def __init__(self, spill: Path | None) -> None:
        self._columns: dict[str, GrowingArray] = defaultdict(partial(GrowingArray, spill))
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def append(self, rows: Columns) -> None:
        for name, values in vars(rows).items():
            self._columns[name].append(values)
        self._length += len(rows)

    def whole(self, kind: type[C]) -> C:
        return kind(**{name: column.whole() for name, column in self._columns.items()})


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

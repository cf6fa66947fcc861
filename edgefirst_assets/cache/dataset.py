"""Cached frames as a sequence of samples."""

import bisect
import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, SupportsIndex

from edgefirst_assets.cache.chain import Chain, SampleTransform
from edgefirst_assets.cache.class_ids import ClassIds
from edgefirst_assets.cache.layout import CacheFile, FrameEntry
from edgefirst_assets.cache.opening import Opener
from edgefirst_assets.cache.sample import Sample
from edgefirst_assets.errors import StoreError


@dataclass
class Part:
    """The selected frames of one cache file.

    If the file is not held open and gets rebuilt, the frames are looked up by name in the new file.
    """

    path: Path
    opener: Opener
    version: str
    session: str
    frames: list[FrameEntry]
    stays_open: bool
    held: CacheFile | None
    newer: tuple[str, dict[str, FrameEntry]] | None = None  # the rebuilt file's version and frames by name

    def read(self, index: int, class_ids: ClassIds) -> Sample:
        trusted = self.newer[0] if self.newer else self.version
        file = self.held or self.opener.open(self.path, trusted_version=trusted)
        if self.stays_open:
            self.held = file
        frame = self.frames[index]
        return file.read(frame if file.version == self.version else self._find(frame, file), class_ids)

    def _find(self, frame: FrameEntry, file: CacheFile) -> FrameEntry:
        newer = self.newer
        if newer is None or newer[0] != file.version:
            newer = self.newer = file.version, {entry.name: entry for entry in file.frames()}
        if frame.name not in newer[1]:
            raise StoreError(f"{self.path} was rebuilt without the frame {frame.name}. Open the cache again.")
        return newer[1][frame.name]

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, held=None))


class Cache:
    """Samples in canonical order. Threads and forked processes can share it, and it can be pickled."""

    def __init__(self, parts: Sequence[Part], class_ids: ClassIds, unlisted_classes: Sequence[str]) -> None:
        self._parts = list(parts)
        self._starts = [0, *itertools.accumulate(len(part.frames) for part in parts)]
        self._class_ids = class_ids
        self.classes = class_ids.names  # by id
        self.unlisted_classes = tuple(unlisted_classes)  # the sessions' classes that `classes` omitted
        self.sessions = tuple(part.session for part in parts)

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, key: SupportsIndex | str) -> Sample:
        """Return a sample by position, by `session/name`, or by a name that only one session has."""
        position = self._position_of(key) if isinstance(key, str) else operator.index(key)
        if not -len(self) <= position < len(self):
            raise IndexError(f"there is no sample {position} among {len(self)}")
        position %= len(self)
        number = bisect.bisect_right(self._starts, position) - 1
        return self._parts[number].read(position - self._starts[number], self._class_ids)

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __repr__(self) -> str:
        return f"<Cache: {len(self)} samples, {len(self.sessions)} sessions, {len(self.classes)} classes>"

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """Each sample's `session/name`."""
        return tuple(f"{part.session}/{frame.name}" for part in self._parts for frame in part.frames)

    def transformed(self, *steps: SampleTransform) -> "TransformedCache":
        """Return a view that applies `steps` to each sample. An invalid chain raises ConfigError here."""
        return TransformedCache(self, Chain(*steps))

    @functools.cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        frames = (frame for part in self._parts for frame in part.frames)
        for position, (full_name, frame) in enumerate(zip(self.names, frames, strict=True)):
            positions.setdefault(frame.name, []).append(position)
            positions.setdefault(full_name, []).append(position)
        return positions

    def _position_of(self, name: str) -> int:
        first, *others = self._positions[name]
        if others:
            raise KeyError(
                f"{name} could be {self.names[first]} or {self.names[others[0]]}: name the session"
            )
        return first


@dataclass(frozen=True)
class TransformedCache:
    cache: Cache
    chain: Chain

    def __len__(self) -> int:
        return len(self.cache)

    def __getitem__(self, key: SupportsIndex | str) -> dict[str, Any]:
        return self.chain(self.cache[key])

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.chain, self.cache)

"""Recognise copies of a frame, also in another encoding."""

import numpy as np
from numpy.typing import NDArray

Thumbnail = NDArray[np.uint8]  # grey levels, flattened

_NOISE = 4  # the grey levels by which encoding again can move a thumbnail's cell


class KnownFrames:
    """A set of frames. It has a frame with the same content hash, or the same thumbnail but for noise."""

    def __init__(self) -> None:
        self._contents: set[str] = set()
        self._by_level: dict[int, list[Thumbnail]] = {}  # by their mean, which saves most comparisons

    def add(self, content: str, thumbnail: Thumbnail | None) -> None:
        self._contents.add(content)
        if thumbnail is not None:
            self._by_level.setdefault(int(thumbnail.mean()), []).append(thumbnail)

    def has(self, content: str, thumbnail: Thumbnail | None) -> bool:
        if content in self._contents or thumbnail is None:
            return content in self._contents
        level, own = int(thumbnail.mean()), thumbnail.astype(np.int16)
        near = (self._by_level.get(each) for each in range(level - _NOISE, level + _NOISE + 1))
        return any((np.abs(np.array(some) - own).max(axis=1) <= _NOISE).any() for some in near if some)

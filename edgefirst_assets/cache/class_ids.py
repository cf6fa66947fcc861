"""One numbering of classes for all the sessions of a dataset."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.schema.classes import class_key

# The id for "no class". It is also the default `ignore_index` of PyTorch's losses.
NO_CLASS = -100

_MAX_NUMBERED_CLASSES = 1 << 16

_key_of = functools.lru_cache(maxsize=_MAX_NUMBERED_CLASSES)(class_key)


@dataclass(frozen=True)
class ClassIds:
    names: tuple[str, ...]  # by id
    label_offset: int | None = None  # a numeric label n has the id n + label_offset; if None, n is a name
    added: int = 0  # how many trailing names are matched only by name, never by a numeric label

    def followed_by(self, names: Sequence[str]) -> "ClassIds":
        return replace(self, names=(*self.names, *names), added=self.added + len(names))

    @functools.cached_property
    def _by_key(self) -> dict[str, int]:
        return {class_key(name): index for index, name in reversed(list(enumerate(self.names)))}

    def of(self, labels: Iterable[str | None], *, bare_numbers: bool) -> NDArray[np.int64]:
        return np.array([self._id_of(label, bare_numbers) for label in labels], np.int64)

    def _id_of(self, label: str | None, bare_numbers: bool) -> int:
        if label is None:
            return NO_CLASS
        if bare_numbers and self.label_offset is not None:
            index = int(label) + self.label_offset
            if 0 <= index < len(self.names) - self.added:
                return index
            if not self.added:
                return NO_CLASS
        return self._by_key.get(_key_of(label), NO_CLASS)


def joined_classes(labels: Sequence[str], *, bare_numbers: bool) -> ClassIds:
    """Assign class ids to the labels of many sessions, independently of their order.

    Ids follow the sorted names, except that numeric labels are their own ids.
    """
    if bare_numbers and all(0 <= int(label) < _MAX_NUMBERED_CLASSES for label in labels):
        return ClassIds(tuple(map(str, range(max(map(int, labels), default=-1) + 1))))
    by_key = {_key_of(label): label for label in reversed(labels)}
    return ClassIds(tuple(by_key[key] for key in sorted(by_key)))

"""The score threshold that a model ships with: one for all classes, or one per class."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from edgefirst_assets.schema.classes import class_key

DEFAULT_THRESHOLD = 0.25
DEFAULT_KEY = "default"


@dataclass(frozen=True)
class Thresholds:
    default: float = DEFAULT_THRESHOLD
    by_class: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, setting: float | Mapping[str, float] | None) -> Self:
        if not isinstance(setting, Mapping):
            return cls(DEFAULT_THRESHOLD if setting is None else setting)
        others = {name: value for name, value in setting.items() if name != DEFAULT_KEY}
        return cls(setting.get(DEFAULT_KEY, DEFAULT_THRESHOLD), others)

    @property
    def lowest(self) -> float:
        return min([self.default, *self.by_class.values()])

    def renamed(self, new_name: Callable[[str], str]) -> Self:
        return type(self)(self.default, {new_name(name): value for name, value in self.by_class.items()})

    def for_classes(self, names: Iterable[str]) -> list[float]:
        by_key = {class_key(name): value for name, value in self.by_class.items()}
        return [by_key.get(class_key(name), self.default) for name in names]

    def __str__(self) -> str:
        return ", ".join([str(self.default), *(f"{name} {value}" for name, value in self.by_class.items())])

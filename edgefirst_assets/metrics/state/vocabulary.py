"""Which classes are scored, and how well a model's class names fit them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.schema.classes import BACKGROUND, apply_aliases, class_key, is_placeholder
from edgefirst_assets.text.wording import near_miss, nearest, some_of

NO_LABEL = -1
_NAMES_SHOWN = 8


class ClassNumbers:
    """Numbers classes in order of first appearance. A class keeps its first spelling."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._by_key: dict[str, int] = {}
        self._by_spelling: dict[str, int] = {}

    def add(self, name: str) -> int:
        if name not in self._by_spelling:
            number = self._by_spelling[name] = self._by_key.setdefault(class_key(name), len(self.names))
            if number == len(self.names):
                self.names.append(name)
        return self._by_spelling[name]

    def add_all(self, names: Iterable[str]) -> set[int]:
        return {self.add(name) for name in names}

    def add_column(self, labels: pl.Series) -> Array:
        """Add any new labels, and return the number of each label, or NO_LABEL for a null."""
        if (numbers := self.known_column(labels)) is None:
            self.add_all(labels.drop_nulls().unique(maintain_order=True))
            return self.add_column(labels)
        return numbers

    def known_column(self, labels: pl.Series) -> Array | None:
        """Return what `add_column` would, or None if a spelling is new. Safe while another thread adds."""
        by_spelling = self._by_spelling.copy()
        known = labels.cast(pl.Enum(list(by_spelling)), strict=False)
        if known.null_count() > labels.null_count():
            return None
        numbers = np.array([*by_spelling.values(), NO_LABEL], np.int32)
        places = known.to_physical()
        return numbers.take(
            (places.cast(pl.Int32).fill_null(-1) if places.has_nulls() else places).to_numpy()
        )


@dataclass(frozen=True)
class ClassSettings:
    vocabulary: Sequence[str] | None  # the `classes` setting
    declared: Sequence[str]  # by the sessions, aliased
    aliases: Mapping[str, str]

    def resolve(self, name: str) -> str:
        """Resolve a class name from the config, where users may write either side of an alias."""
        is_target = any(class_key(name) == class_key(target) for target in self.aliases.values())
        return name if is_target else apply_aliases(name, self.aliases)


def unmatched_names(
    scored: Sequence[str], true: Sequence[str], predicted: Sequence[str], *, complete: bool
) -> tuple[list[str], list[str]]:
    """Return errors and warnings about class names that the model and the labels do not share.

    `complete` means that `predicted` lists all of the model's classes, not only those that it detected.
    """
    scored, true, predicted = (
        [name for name in names if class_key(name) != BACKGROUND and not is_placeholder(name)]
        for names in (scored, true, predicted)
    )
    lacking, unscored = _without(scored, predicted), _without(predicted, scored)
    remedy = "If two names mean one class, join them under `aliases`."
    if true and len(_without(true, scored)) == len(true):
        return [f"`classes` names none of the labelled classes: {_listing(true, scored)}. {remedy}"], []
    if scored and predicted and len(lacking) == len(scored):
        return [
            f"None of the model's classes is among the scored ones: {_listing(lacking, unscored)}. "
            f"The model has: {_listing(predicted, [])}. Check the model's `labels`. {remedy}"
        ], []
    warnings = []
    missed = _without(true, _without(true, lacking))
    if missed and (complete or unscored):
        verb = "has no class for" if complete else "never predicts"
        listing = _listing(missed, unscored or predicted)
        warnings.append(f"The model {verb} these, so they count as missed: {listing}. {remedy}")
    # A model may have far more classes than the data. That matters only if one could be a missing class.
    if unscored and lacking:
        warnings.append(f"These classes of the model are not scored: {_listing(unscored, lacking)}. {remedy}")
    return [], warnings


def misspelt_names(
    scored: Sequence[str], true: Sequence[str], predicted: Sequence[str], aliases: Mapping[str, str]
) -> dict[str, str]:
    """Map each scored, labelled class that the model lacks, probably through a typo, to the other spelling.

    The model's name may be close to the label's, or either may be close to a name that an alias replaces.
    """
    missed = _without(true, [*_without(true, scored), *predicted, BACKGROUND])
    unmatched = _without(predicted, true)
    twins = {}
    for name in missed:
        sources = [source for source, target in aliases.items() if class_key(target) == class_key(name)]
        near = [
            near_miss(name, [*unmatched, *_without(list(aliases), sources)]),
            *(near_miss(source, unmatched) for source in sources),
        ]
        if twin := next(filter(None, near), None):
            twins[name] = twin
    return twins


def _without(names: Sequence[str], others: Sequence[str]) -> list[str]:
    keys = set(map(class_key, others))
    return [name for name in names if class_key(name) not in keys]


def _listing(names: Sequence[str], candidates: Sequence[str]) -> str:
    def show(name: str) -> str:
        guess = nearest(name, candidates)
        return f"`{name}` (nearest: `{guess}`)" if guess else f"`{name}`"

    return some_of(names, _NAMES_SHOWN, show)

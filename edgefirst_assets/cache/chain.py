"""Chains of sample transforms, whose keys are checked when the chain is built."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from edgefirst_assets.cache.sample import SAMPLE_KEYS
from edgefirst_assets.errors import ConfigError


class Slot(NamedTuple):
    """A description of the value under one key, at some point in a chain."""

    origin: str  # the key under which it was made, before any renaming
    is_torch: bool = False


class SampleTransform(ABC):
    """A sample transform. A subclass declares `needs` and `gives`, and leaves its argument unchanged."""

    needs: tuple[str, ...] = ()
    gives: tuple[str, ...] = ()

    @abstractmethod
    def __call__(self, sample: Mapping[str, Any]) -> dict[str, Any]: ...

    def slots_after(self, slots: Mapping[str, Slot]) -> dict[str, Slot]:
        """Return the slots after this transform. `slots` includes every key that it needs."""
        return {**slots, **{key: Slot(key) for key in self.gives}}


# The released name of SampleTransform. Elsewhere in the package, "step" means a pipeline step.
Step = SampleTransform


class Chain:
    """Applies transforms in order to samples that have `keys`."""

    def __init__(self, *steps: SampleTransform, keys: Iterable[str] = SAMPLE_KEYS) -> None:
        slots = {key: Slot(key) for key in keys}
        for number, step in enumerate(steps, start=1):
            try:
                if missing := [key for key in step.needs if key not in slots]:
                    raise ConfigError(
                        f"needs `{missing[0]}`, but by then a sample has only: {', '.join(slots)}."
                    )
                slots = step.slots_after(slots)
            except ConfigError as error:
                raise ConfigError(f"Step {number}, {type(step).__name__}, {error}") from None
        self.steps = steps
        self.gives = tuple(slots)

    def __call__(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        for step in self.steps:
            sample = step(sample)
        return dict(sample)

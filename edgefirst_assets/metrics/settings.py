"""What scoring and pooling depend on. Planning reads this, so it imports no array library."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version

from edgefirst_assets.captures.files.zones import Zones
from edgefirst_assets.plugins import plugin_inputs
from edgefirst_assets.schema.classes import SessionClasses
from edgefirst_assets.schema.skeletons import Skeletons

# Increase these whenever the same inputs would give different records or pooled results.
SCORING_VERSION = 8
POOLING_VERSION = 11

SIZES = ("small", "medium", "large")


@dataclass(frozen=True)
class ScoringSettings:
    """Everything that a session's match records depend on, besides its annotations and predictions."""

    tasks: frozenset[str]  # the names of the tasks that the model predicts
    model_classes: tuple[str, ...]  # by output index, not aliased
    label_offset: int  # a source's bare number n means model_classes[n + label_offset]
    aliases: Mapping[str, str]
    window: tuple[int, int, int, int] | None  # x, y, width, height
    session: SessionClasses
    imported: bool = False  # imported predictions may lie outside the window
    overhangs: bool = False  # some predictions extend past the frame, so ground truth is not clipped either
    skeletons: Skeletons = field(default_factory=Skeletons)
    zones: Zones = field(default_factory=Zones)
    zone: str | None = None  # the named zone that is scored; None for the whole frame


def pooling_release() -> list[object]:
    """Return the code and plugin versions that go into the cache key of every pooled result."""
    return [POOLING_VERSION, version("edgefirst-assets"), plugin_inputs("tasks")]

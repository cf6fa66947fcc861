"""What scoring and pooling depend on. Planning reads this, so it imports no array library."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version

from edgefirst_assets.plugins import plugin_inputs
from edgefirst_assets.schema.classes import SessionClasses
from edgefirst_assets.schema.skeletons import Skeletons

# Raise these when the same inputs would give other records, or other pooled results.
SCORING_VERSION = 7
POOLING_VERSION = 10

SIZES = ("small", "medium", "large")


@dataclass(frozen=True)
class ScoringSettings:
    """All that a session's records depend on, beside its annotations and predictions."""

    tasks: frozenset[str]  # the names of those that the model predicts
    model_classes: tuple[str, ...]  # by output index, not aliased
    label_offset: int  # a source's bare number n means model_classes[n + label_offset]
    aliases: Mapping[str, str]
    window: tuple[int, int, int, int] | None  # x, y, width, height
    session: SessionClasses
    imported: bool = False  # the results may then lie outside the window
    overhangs: bool = False  # some results leave the frame, so they are compared with truths that do
    skeletons: Skeletons = field(default_factory=Skeletons)


def pooling_release() -> list[object]:
    """The code's part in the key of anything pooled."""
    return [POOLING_VERSION, version("edgefirst-assets"), plugin_inputs("tasks")]

"""What an annotation table's stamp says about its session, so that planning need not open the table."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

from edgefirst_assets.captures.annotations.coverage import LabelCoverage
from edgefirst_assets.config import Config
from edgefirst_assets.schema.classes import SessionClasses, class_key, is_placeholder
from edgefirst_assets.schema.skeletons import Skeletons, skeletons_from_json
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp


@dataclass(frozen=True)
class SessionFacts:
    format: str
    frames: int
    excluded: int
    labelled: bool
    has_pixels: bool
    groups: list[tuple[str | None, int, int]]  # group, frames, sum of the frames' hashes
    labelled_groups: list[tuple[str | None, int, int]]  # the same, of the labelled frames alone
    # For each group and pre-labelling model: the corrected frames, and their model-labelled labels.
    corrected: list[tuple[str | None, str | None, int, int]]
    image_ids: str  # a hash
    excluded_ids: list[str]
    classes: list[str]
    category_ids: dict[str, str]
    bare_numbers: bool
    semantic_labels: list[str]
    ignore_index: int | None
    findings: dict[str, int]  # by severity
    coverage: LabelCoverage
    used_classes: list[str]  # the classes that at least one label uses
    skeletons: dict[str, Any]  # as `skeletons_from_json` takes them

    @classmethod
    def of(cls, stamp: Stamp) -> Self:
        given = {each.name: stamp.summary[each.name] for each in fields(cls)}
        given["coverage"] = LabelCoverage.from_json(given["coverage"])
        return cls(**given)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def session_classes(self) -> SessionClasses:
        return SessionClasses(self.classes, self.semantic_labels, self.ignore_index, self.bare_numbers)

    def skeletons_under(self, config: Config) -> Skeletons:
        return Skeletons(config.skeletons, skeletons_from_json(self.skeletons))

    def frames_in_scored_groups(self, config: Config) -> int:
        return sum(frames for group, frames, _ in self.groups if config.scores_group(group))

    def training_frames(self, config: Config) -> int:
        return sum(frames for group, frames, _ in self.groups if config.trains_on(group))

    def scored_frames(self, config: Config) -> int:
        return sum(frames for group, frames, _ in self.labelled_groups if config.scores_group(group))

    def unlabelled_frames(self, config: Config) -> int:
        """Count the frames that the models run on, and that have no ground truth."""
        return self.frames_in_scored_groups(config) - self.scored_frames(config)

    def labelled_part(self, config: Config) -> str | None:
        """Hash the scored frames of a partly labelled session. Return None for any other session."""
        if not (self.scored_frames(config) and self.unlabelled_frames(config)):
            return None
        return hash_value(
            sum(hashes for group, _, hashes in self.labelled_groups if config.scores_group(group))
        )

    def pixels_in_scored_groups(self, config: Config) -> str:
        """Hash the names and pixels of the frames in scored groups, regardless of which group each is in."""
        return hash_value(sum(hashes for group, _, hashes in self.groups if config.scores_group(group)))


def classes_in(sessions: Sequence[SessionFacts]) -> list[str] | None:
    """Return the classes that the labels declare or use, or None if any session has only class numbers."""
    if any(each.bare_numbers for each in sessions):
        return None
    names = sorted({name for each in sessions for name in (*each.classes, *each.used_classes)})
    return list({class_key(name): name for name in names if not is_placeholder(name)}.values())

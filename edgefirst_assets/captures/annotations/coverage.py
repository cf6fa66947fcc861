"""Measure how much of a session is labelled, and detect labels that were lost since the last read."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from edgefirst_assets.text.wording import counted, some_of


@dataclass(frozen=True)
class Extent:
    """A session's frame counts, by label status."""

    mentioned: int = 0
    unmentioned: int = 0
    annotated: int = 0  # with an object, a class or a class map
    blank: int = 0  # scored as background


@dataclass(frozen=True)
class LabelCoverage:
    extent: Extent = Extent()  # counted as if no labels were lost, so that every later read sees the loss
    background: list[tuple[str | None, int]] = field(default_factory=list)  # unmentioned frames, by group
    left_out: int = 0  # unmentioned frames of a labelled session that are not scored
    skipped: int = 0  # by `frame_stride`, or because they precede the first keyframe
    is_guessed: bool = False  # whether folder names were assumed to be classes
    stale_corrections: int = 0
    gap: str | None = None  # a message about missing labels, with its remedy, that follows "Session x"

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return replace(cls(**fields), extent=Extent(**fields["extent"]))


@dataclass(frozen=True)
class LabelExpectation:
    """What a session's files and settings say about its labels."""

    settings_file: str
    format: str | None  # the setting
    label_files: tuple[str, ...]  # the setting
    unlabelled_images: str | None  # the setting
    unread: list[str]  # files that may hold labels and were not read
    omits_empty_files: bool  # whether the format marks a background frame by having no label file for it
    unlisted: int = 0  # frames that are left out because no split lists them
    validates_on_training: bool = False  # whether the training and validation lists hold the same frames


def check_coverage(now: LabelCoverage, before: LabelCoverage, expected: LabelExpectation) -> LabelCoverage:
    """Return `now`, with `gap` set if the session lacks labels that it had `before` or should have."""
    if expected.format == "images":
        return now
    old, new = before.extent, now.extent
    has_none = not new.mentioned or now.is_guessed
    choices = '"images" or "folders"' if now.is_guessed else '"images"'
    accept = f"set format = {choices} in its {expected.settings_file}"
    if has_none and old.mentioned and not (now.is_guessed and before.is_guessed):
        unread = f" ({some_of(expected.unread)} cannot be read)" if expected.unread else ""
        gap = f"has lost its labels{unread}. Restore them, or {accept} to go on without them."
        return replace(now, extent=old, is_guessed=before.is_guessed, gap=gap)
    if has_none and expected.unread:
        cause = f"may have labels in {some_of(expected.unread)}, which no format reads"
        return replace(
            now,
            gap=f"{cause}. Convert them, list other files under `ignore_files`, or {accept} if it has none. "
            'If its folders are its classes, set format = "folders".',
        )
    if has_none and (expected.format or expected.label_files):
        return replace(now, gap=f"has none of the labels that its settings specify. Add them, or {accept}.")

    # New frames, and frames that were removed together with their labels, do not count as lost labels.
    dropped = max(0, min(old.mentioned - new.mentioned, new.unmentioned - old.unmentioned))
    emptied = max(0, min(old.annotated - new.annotated, new.blank - old.blank))
    if expected.unlabelled_images:
        dropped = 0
    if expected.unlabelled_images == "background":
        emptied = 0
    extent = Extent(
        new.mentioned + dropped, new.unmentioned - dropped, new.annotated + emptied, new.blank - emptied
    )
    setting = "skip" if now.left_out else "background"
    if dropped and not expected.omits_empty_files:
        cause = f"has lost the labels of {counted(dropped, 'frame')}"
    elif emptied > new.annotated:
        cause, setting = (
            f"has lost every label on {emptied:,} of {counted(extent.annotated, 'frame')}",
            "background",
        )
    elif new.unmentioned and expected.unread and not expected.unlabelled_images:
        cause = (
            f"has {counted(new.unmentioned, 'frame')} without labels, "
            f"and {some_of(expected.unread)} could not be read"
        )
    elif expected.unlisted:
        cause = f"has {counted(expected.unlisted, 'frame')} in no split's list"
        remedy = f'List them, or set group = "train" or "val" in its {expected.settings_file}.'
        return replace(now, extent=extent, gap=f"{cause}. {remedy}")
    elif expected.validates_on_training:
        remedy = f'Hold some out. If no model has seen them, set group = "val" in {expected.settings_file}.'
        return replace(now, extent=extent, gap=f"lists the same frames for training and validation. {remedy}")
    else:
        return replace(now, extent=extent)
    remedy = f'Restore the labels, or set unlabelled_images = "{setting}" in its {expected.settings_file}.'
    return replace(now, extent=extent, gap=f"{cause}. {remedy}")

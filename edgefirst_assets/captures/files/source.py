"""Where a session's files are."""

from dataclasses import dataclass, field
from posixpath import basename, dirname
from typing import Any

from edgefirst_assets.buckets.paths import Place
from edgefirst_assets.captures.filenames import (
    SETTINGS_NAME,
    is_recording,
    sequence_of,
    stem_of,
    to_nfc,
    without_suffix,
)

STANDALONE = ""  # in place of a sequence's name


@dataclass(frozen=True)
class Dataset:
    """An EdgeFirst dataset whose sequences are the sessions."""

    table: str
    sequences: frozenset[str] = field(repr=False)
    standalone: frozenset[str] = field(repr=False)  # standalone images named like a sequence's frames

    def sequence_holding(self, file: str) -> str:
        """Return the sequence that an image or recording belongs to, or STANDALONE."""
        if is_recording(file):
            return stem_of(without_suffix(file))
        stem = stem_of(file)
        numbered = sequence_of(stem)
        if numbered is None or stem in self.standalone:
            return STANDALONE
        known = numbered[0] in self.sequences or numbered[0] == to_nfc(basename(dirname(file)))
        return numbered[0] if known else STANDALONE


@dataclass(frozen=True)
class Share:
    """One sequence's part of a dataset."""

    dataset: Dataset
    sequence: str
    own_folders: tuple[str, ...] = ()  # named after the sequence
    mixed_folders: tuple[str, ...] = ()  # folders in which its frames may be mixed with other sequences'
    archives: tuple[str, ...] = ()


@dataclass(frozen=True)
class SessionSource:
    name: str  # the partition key, and the stem of the session's files in the store
    path: Place  # a folder, a recording or archive, or the folder of the dataset that `share` is part of
    is_file: bool = False
    share: Share | None = None
    preset: dict[str, Any] = field(default_factory=dict, hash=False)  # from the config's [session."..."]
    is_named_train: bool = False  # named like `train` or `train_aug`, while some other session is not

    @property
    def root(self) -> Place:
        """The folder that the session's file paths are relative to."""
        return self.path.parent if self.is_file else self.path

    @property
    def settings_files(self) -> list[Place]:
        """The possible paths of the session's settings. A later file overrides an earlier one."""
        if self.is_file:
            return [self.path.with_suffix(".toml")]
        folders = ("", *self.share.own_folders) if self.share else ("",)
        # It may have been written on a file system that ignores case.
        names = ("session.TOML", "Session.toml", SETTINGS_NAME)
        return [self.path / folder / name for folder in folders for name in names]

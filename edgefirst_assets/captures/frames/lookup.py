"""Find the frame that a label refers to.

References are only looked up and never opened, so none can reach a file outside the session.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from posixpath import basename, dirname
from typing import Any, NamedTuple, Self

from edgefirst_assets.captures.filenames import (
    is_recording,
    sequence_of,
    stem_of,
    to_nfc,
    unnamed_frame,
    without_suffix,
    without_tool_prefix,
)
from edgefirst_assets.captures.findings import UnreadableFileError
from edgefirst_assets.captures.frames.inventory import Frame
from edgefirst_assets.text.wording import some_of

_LAST_NUMBER = re.compile(r"([0-9]{1,9})\D*$")

_LABEL_FOLDERS = {"labels", "annotations"}


@dataclass(frozen=True)
class FrameSequence:
    name: str
    frames: dict[int, Frame]  # by zero-based index
    recording: str | None = None  # the path of the recording, if it is one
    first: int = 0  # the number that its first frame has in the table

    def counted_from_one(self) -> Self:
        """Index images by the numbers in their names, so that a missing image does not shift the others."""
        numbers = [
            int(match[1]) for frame in self.frames.values() if (match := _LAST_NUMBER.search(frame.stem))
        ]
        if self.recording or not numbers or len(set(numbers)) < len(self.frames):
            return self
        first = min(1, *numbers)
        pairs = zip(numbers, self.frames.values(), strict=True)
        return replace(self, frames={number - first: frame for number, frame in pairs}, first=first)

    def reference(self, index: int) -> dict[str, Any]:
        """Return the label row fields that refer to the frame at the zero-based `index`."""
        if self.recording or index not in self.frames:
            return {
                "image": without_suffix(self.recording) if self.recording else self.name,
                "frame": index + self.first,
            }
        return {"image": self.frames[index].file, "sequence": self.name, "sequence_frame": index + self.first}


def nearest_sequence(
    frames: Sequence[Frame], source: str, hints: Collection[str], name: str
) -> FrameSequence:
    """Return the recording or folder nearest to the label file `source`. A name in `hints` breaks ties."""
    places = defaultdict(list)
    for frame in frames:
        places[_recording_of(frame) or dirname(frame.file)].append(frame)
    wanted = {hint.casefold() for hint in hints if hint}

    def fit(place: str) -> tuple[int, bool, bool]:
        shared = set(PurePosixPath(place, "frame").parents) & set(PurePosixPath(source).parents)
        own = without_suffix(basename(place)) if is_recording(place) else basename(place)
        return len(shared), own.casefold() in wanted and not is_recording(place), own.casefold() in wanted

    best = max(map(fit, places), default=None)
    found = [place for place in places if fit(place) == best]
    if len(found) > 1:
        raise UnreadableFileError(
            source,
            f"Its frame numbers could refer to any of {some_of([place or '.' for place in found])}",
            "Name it after its video, or list the others under `ignore_files` in session.toml.",
        )
    chosen = places[found[0]] if found else []
    if chosen and chosen[0].recorded:
        return FrameSequence(
            chosen[0].recorded[0], {each.recorded[1]: each for each in chosen if each.recorded}, found[0]
        )
    numbers = [unnamed_frame(frame.stem) for frame in chosen]
    pairs = zip(range(len(chosen)) if None in numbers else numbers, chosen, strict=True)
    return FrameSequence(name, {number or 0: frame for number, frame in pairs})


def _recording_of(frame: Frame) -> str | None:
    path = frame.file
    while frame.recorded and path and not (is_recording(path) and path != frame.file):
        path = dirname(path)
    return path if frame.recorded else None


class Match(NamedTuple):
    frames: list[int]  # positions; several if the reference is ambiguous
    fit: tuple[int, ...]  # higher is a closer match

    @property
    def name_fit(self) -> tuple[int, ...]:
        """The part of `fit` that compares the stem and the folders, without the tie-breakers."""
        return self.fit[:3]


class FrameLookup:
    def __init__(self, frames: Sequence[Frame]) -> None:
        self.all = frames
        self._by_stem: dict[str, list[int]] = defaultdict(list)
        self._by_number: dict[tuple[str, int], list[int]] = defaultdict(list)
        self._folders = [_folders_of(frame.file) for frame in frames]
        self._folder_names = {name for folders in self._folders for name in folders} - _LABEL_FOLDERS
        for position, frame in enumerate(frames):
            self._by_stem[frame.stem.casefold()].append(position)
            if numbered := frame.recorded or _numbered(frame.stem):
                self._by_number[numbered].append(position)
        recordings = {frame.recorded[0] for frame in frames if frame.recorded}
        self._only_recording = recordings.pop() if len(recordings) == 1 else None

    def has(self, reference: str) -> bool:
        return bool(self._candidates(stem_of(_tidy(reference)), None))

    def find(self, reference: str, number: int | None, source: str) -> Match:
        """Return the frames that best match a reference in the label file `source`.

        `reference` names an image, or a sequence if `number` is given.
        """
        reference = _tidy(reference)
        stem, folders = stem_of(reference), _folders_of(reference)
        # `cat/1.png` does not mean `dog/1.png` in a session that has both folders.
        required = self._folder_names.intersection(folders)
        fits = {
            position: self._fit(position, reference, stem, folders, source)
            for position in self._candidates(stem if number is None else basename(reference), number)
            if required.issubset(self._folders[position])
        }
        best = max(fits.values(), default=())
        return Match([position for position, fit in fits.items() if fit == best], best)

    def sequence_near(self, source: str, hints: Collection[str], name: str) -> FrameSequence:
        """Return the recording or folder that the frame numbers in the label file `source` refer to.

        `name` becomes the sequence name if it is a folder.
        """
        return nearest_sequence(self.all, source, hints, name)

    def _candidates(self, stem: str, number: int | None) -> list[int]:
        if number is not None:
            return self._by_number.get((stem, number), [])
        # Zero padding differs between tools, and a spreadsheet drops it.
        found = self._by_stem.get(stem.casefold()) or self._by_number.get(_numbered(stem) or ("", -1), [])
        found = found or self._by_stem.get(without_tool_prefix(stem).casefold(), [])
        if not found and self._only_recording and (index := unnamed_frame(stem)) is not None:
            return self._by_number.get((self._only_recording, index), [])
        return found

    def _fit(
        self, position: int, reference: str, stem: str, folders: list[str], source: str
    ) -> tuple[int, ...]:
        frame, own = self.all[position], self._folders[position]
        beside = _folders_of(source)
        source_stem = without_suffix(basename(source)).casefold()
        return (
            frame.stem.casefold() == stem.casefold(),
            sum(folder in folders for folder in own),
            frame.stem == stem,
            to_nfc(basename(frame.file)) == basename(reference),
            (own == folders and reference != stem) or own == beside,
            sum(folder in beside or folder in source_stem for folder in own),
        )


def _tidy(reference: str) -> str:
    return to_nfc(reference.replace("\\", "/"))


def _folders_of(path: str) -> list[str]:
    return to_nfc(path).casefold().split("/")[:-1]


def _numbered(stem: str) -> tuple[str, int] | None:
    return ("", int(stem)) if stem.isascii() and stem.isdigit() and len(stem) < 20 else sequence_of(stem)

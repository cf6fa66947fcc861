"""A recording or a folder of images, for labels that only count its frames."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from posixpath import basename, dirname
from typing import Any, Self

from edgefirst_assets.captures.filenames import is_recording, unnamed_frame, without_suffix
from edgefirst_assets.captures.findings import UnreadableFileError
from edgefirst_assets.captures.frames.inventory import Frame
from edgefirst_assets.text import some_of

_LAST_NUMBER = re.compile(r"([0-9]{1,9})\D*$")


@dataclass(frozen=True)
class FrameSequence:
    name: str
    frames: dict[int, Frame]  # by their place, from 0
    recording: str | None = None  # its path
    first: int = 0  # the number that its first frame has in the table

    def counted_from_one(self) -> Self:
        """Images go by the numbers in their names, so that a missing one shifts no other."""
        numbers = [
            int(match[1]) for frame in self.frames.values() if (match := _LAST_NUMBER.search(frame.stem))
        ]
        if self.recording or not numbers or len(set(numbers)) < len(self.frames):
            return self
        first = min(1, *numbers)
        pairs = zip(numbers, self.frames.values(), strict=True)
        return replace(self, frames={number - first: frame for number, frame in pairs}, first=first)

    def reference(self, index: int) -> dict[str, Any]:
        """The fields that put a label row on the frame at `index`, counted from 0."""
        if self.recording or index not in self.frames:
            return {
                "image": without_suffix(self.recording) if self.recording else self.name,
                "frame": index + self.first,
            }
        return {"image": self.frames[index].file, "sequence": self.name, "sequence_frame": index + self.first}


def nearest_sequence(
    frames: Sequence[Frame], source: str, hints: Collection[str], name: str
) -> FrameSequence:
    """The recording or folder nearest to the label file `source`. `hints` at its name break a tie."""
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
            f"Its frame numbers could be those of {some_of([place or '.' for place in found])}",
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

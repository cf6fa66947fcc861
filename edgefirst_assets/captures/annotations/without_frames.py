"""Read labels without their images. Each frame's name and size come from the labels."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from edgefirst_assets.captures.annotations.capture import Capture
from edgefirst_assets.captures.annotations.coverage import LabelCoverage
from edgefirst_assets.captures.annotations.reading import capture_of, frames_in_labels
from edgefirst_assets.captures.files.session_files import SessionFiles, unpacked
from edgefirst_assets.captures.files.settings import ReaderSettings
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.captures.findings import Code, Findings
from edgefirst_assets.captures.formats.labels import SessionView, with_all_columns
from edgefirst_assets.captures.formats.registry import UNLABELLED, read_labels
from edgefirst_assets.captures.frames.lookup import FrameLookup
from edgefirst_assets.config import Config
from edgefirst_assets.errors import SessionError

_ANY_SIDE = 8192  # large enough to clip no box


class _InMemoryFiles(SessionFiles):
    """Session files that are held in memory."""

    def __init__(self, source: SessionSource, contents: Mapping[str, bytes]) -> None:
        self.source, self.names, self.unknown = source, sorted(contents), []
        self._contents = contents
        self._stats, self._members, self._documents, self._last_text = {}, {}, {}, {}

    def read(self, file: str) -> bytes:
        return unpacked(file, self._contents[file])


def read_without_frames(name: str, contents: Mapping[str, bytes], config: Config) -> Capture:
    """Read label files, given their names and contents. Raises SessionError."""
    files, findings = _InMemoryFiles(SessionSource(name, Path(name)), contents), Findings(name)
    first = SessionView(files, ReaderSettings(), FrameLookup([]), findings)
    format_name, labels = read_labels(first)
    if format_name == UNLABELLED:
        raise SessionError(
            "The ground truth is not in a format that can be read without images. Pass COCO JSON or a table."
        )
    if with_all_columns(labels.rows).filter("normalised")["declared_width"].has_nulls():
        cause = "Its boxes are fractions of frames of unknown size, so metrics by object size are not valid"
        findings.add(Code.DOUBTFUL, files.names[0], cause, remedy="Add a `size` column.")
    frames = frames_in_labels(labels, "", _ANY_SIDE)
    session = replace(first, frames=FrameLookup(frames))
    capture = capture_of(session, config, LabelCoverage(), lambda _: (format_name, labels))
    if capture.failure:
        raise SessionError(capture.failure)
    return capture

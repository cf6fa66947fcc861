"""Findings: the errors, warnings and notes that reading a session produces."""

from enum import Enum

import polars as pl

from edgefirst_assets.captures.filenames import printable
from edgefirst_assets.errors import SessionError
from edgefirst_assets.schema.columns import FINDINGS, SEVERITY_ORDER


class Code(Enum):
    """A kind of finding, with its severity and default remedy.

    An error excludes a frame or the whole session. A warning or an info finding is not a failure.
    """

    UNUSABLE_SESSION = ("error", "Fix the problem, then run again.")
    UNREADABLE_FILE = ("error", "Copy or export the file again, or remove it.")
    BAD_IMAGE = ("error", "Copy or export the image again, or remove it and its labels.")
    MISSING_IMAGE = ("error", "Add the image, or remove its labels.")
    AMBIGUOUS_IMAGE = ("error", "Remove or rename one of the images.")
    CONFLICTING_LABELS = ("error", "Keep one, or choose with `label_files` in session.toml.")
    BAD_LABEL = ("error", "Correct or remove that label.")
    WRONG_UNITS = ("error", "Export the labels again in the units that the format uses.")
    UNKNOWN_CLASS = ("error", "Correct the label, or add the class to the session's class names.")
    SIZE_MISMATCH = ("error", "Use the images that were labelled, or export the labels again.")
    RESIZED_IMAGE = ("warning", "Check that the image was only scaled after it was labelled.")
    STORED_ORIENTATION = ("warning", "Check the overlay. To use the upright image, label it upright.")
    CLIPPED_BOX = ("warning", "Keep coordinates inside the image.")
    EMPTY_BOX = ("warning", "Correct or remove the box.")
    EMPTY_OUTLINE = ("warning", "Give each outline three points or more.")
    DUPLICATE_ROW = ("warning", "Remove the repeats.")
    UNLABELLED_IMAGE = ("warning", "Label them, or set `unlabelled_images` in session.toml.")
    IDENTICAL_IMAGES = ("warning", "Keep each image in one group and one session.")
    UNREAD_FILE = ("warning", "If it holds labels, convert it, or set `format` or `columns` in session.toml.")
    UNREAD_FIELD = (
        "warning",
        "If it does not affect the labels, list it under `ignore_fields` in session.toml.",
    )
    UNREAD_SHAPE = (
        "warning",
        "Draw objects as boxes, outlines or masks, or list the shape under `ignore_fields`.",
    )
    UNREAD_FRAMES = (
        "warning",
        "Save each page or stream as a file of its own, or list the file under `ignore_files`.",
    )
    DOUBTFUL = ("warning", "Set `format` in session.toml.")
    UNLISTED_IMAGE = ("warning", "Add them to a split's list, or give them a `group` in session.toml.")
    SEVERAL_CLASSES = ("warning", "Give each image one class, unless any of its classes counts as correct.")
    FLAT_FRAME = ("warning", "Set `pixel_range` in session.toml.")
    CUT_RECORDING = ("warning", "Copy the recording again if it should be longer.")
    VOID_MASKS = ("warning", "Name both classes in classes.txt, background first, or store class indices.")
    CROWD_MASKS = ("warning", "Set `iscrowd` to 0 on single objects, or export them as polygons.")
    STALE_CORRECTION = ("warning", "Undo that change, or delete the correction.")
    LEFT_OUT = ("info", "No action is needed if this is intended.")
    ASSUMED = ("info", "If that is wrong, set `format` in session.toml.")

    @property
    def text(self) -> str:
        return self.name.lower()


class UnreadableFileError(SessionError):
    """A whole file cannot be used."""

    def __init__(self, file: str, cause: str, remedy: str | None = None, line: int | None = None) -> None:
        self.file, self.cause, self.line = printable(file), printable(cause), line
        self.remedy = remedy or Code.UNREADABLE_FILE.value[1]
        super().__init__(f"{located(self.file, line)}: {self.cause}. {self.remedy}")


def located(file: str | None, line: int | None) -> str:
    return f"{file}, line {line}" if line else str(file)


class Findings:
    """Collects one session's findings."""

    def __init__(self, session: str) -> None:
        self._session = session
        self._rows: list[tuple[object, ...]] = []
        self._counts: dict[tuple[Code, str, str], tuple[int | None, str, int]] = {}

    def add(
        self, code: Code, file: str | None, cause: str, line: int | None = None, remedy: str | None = None
    ) -> None:
        self._rows.append(self._row(code, file, cause, line, remedy))

    def _row(
        self, code: Code, file: str | None, cause: str, line: int | None, remedy: str | None
    ) -> tuple[object, ...]:
        severity, usual_remedy = code.value
        place, sentence = file and printable(file), f"{printable(cause)}."
        return self._session, place, line, severity, code.text, sentence, remedy or usual_remedy

    def add_counts(self, code: Code, rows: pl.DataFrame, cause: str) -> None:
        """Add one finding for each label file in `rows`, with its number of rows and its first such line."""
        firsts = rows.group_by("source", maintain_order=True).agg(pl.first("line", "image"), pl.len())
        for source, line, image, count in firsts.iter_rows():
            # A large session is checked in parts, whose counts add up.
            line, image, before = self._counts.get((code, cause, source), (line, image, 0))
            self._counts[code, cause, source] = line, image, before + count

    def table(self) -> pl.DataFrame:
        """Return the findings, the most severe first."""
        counted = [
            self._row(code, source, f"{cause}: {count:,} in this file, the first on {image}", line, None)
            for (code, cause, source), (line, image, count) in self._counts.items()
        ]
        table = pl.DataFrame([*self._rows, *counted], FINDINGS, orient="row")
        return table.sort(SEVERITY_ORDER, "file", "line", "code", "cause")

"""Which of the files that no reader took may hold labels."""

import re
from posixpath import basename

from edgefirst_assets.captures.filenames import LABEL_SUFFIXES, names_labels, without_suffix
from edgefirst_assets.captures.findings import UnreadableFileError
from edgefirst_assets.captures.formats.classnames import is_names_file
from edgefirst_assets.captures.formats.labels import SessionView

_NOTES = ("readme", "license", "licence")
# What a capture rig leaves beside its frames.
_ABOUT_THE_CAPTURE = re.compile(
    r"note|calib|cam|trinsic|meta|info|config|setting|param|gps|gnss|imu|odom|pose|time|log|sensor|telemetry"
    r"|weather|manifest|capture|device|session|checksum|exif|frames|^data\.ya?ml|^(train|val|valid|test)\.txt",
    re.IGNORECASE,
)
_LABEL_WORDS = re.compile(r"bbox|bndbox|box2d|\bxmin|annotations\W|\"shapes\"|category_id|polygon", re.I)
_HEAD_CHARACTERS = 1 << 16


def unread_files(session: SessionView) -> list[str]:
    """In a session where no format was found, the files of a kind that labels come in."""
    files = [
        file
        for file in session.files.with_suffix(LABEL_SUFFIXES)
        if not (is_names_file(session, file) or basename(file).lower().startswith(_NOTES))
    ]
    return sorted({*files, *session.files.strays})


def may_hold_labels(session: SessionView, file: str) -> bool:
    """True unless the file is known to be about something else."""
    is_known = _ABOUT_THE_CAPTURE.search(basename(file)) or session.frames.has(without_suffix(file))
    return names_labels(file) or not is_known or shows_boxes(session, file)


def shows_boxes(session: SessionView, file: str) -> bool:
    if file in session.files.strays:
        return False  # not hashed, so its content must not matter
    try:
        return bool(_LABEL_WORDS.search(session.files.rough_text(file), 0, _HEAD_CHARACTERS))
    except UnreadableFileError:
        return True


def unread_labels(session: SessionView, *, is_labelled: bool, is_guessed: bool) -> list[str]:
    """The files that may hold labels that are missing from the table."""
    strays = [file for file in session.files.strays if may_hold_labels(session, file)]
    # Beside labels that were read, lists of files and of classes are usual.
    if session.files.source.share or (is_labelled and not is_guessed):
        return strays
    is_suspect = shows_boxes if is_guessed else may_hold_labels
    return sorted({*strays, *(file for file in unread_files(session) if is_suspect(session, file))})

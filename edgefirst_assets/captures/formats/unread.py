"""Which of the files that no reader took may hold labels."""

import re
from posixpath import basename

from edgefirst_assets.captures.filenames import LABEL_SUFFIXES, names_labels, suffix_of, without_suffix
from edgefirst_assets.captures.findings import UnreadableFileError
from edgefirst_assets.captures.formats.labels import SessionView
from edgefirst_assets.captures.formats.names_files import is_names_file

_NOTES = ("readme", "license", "licence")
# What a capture rig leaves beside its frames.
_ABOUT_THE_CAPTURE = re.compile(
    r"note|calib|cam|trinsic|meta|info|config|setting|param|gps|gnss|imu|odom|pose|time|log|sensor|telemetry"
    r"|weather|manifest|capture|device|session|checksum|exif|frames|^data\.ya?ml|^(train|val|valid|test)\.txt",
    re.IGNORECASE,
)
_LABEL_WORDS = re.compile(r"bbox|bndbox|box2d|\bxmin|annotations\W|\"shapes\"|category_id|polygon", re.I)
# Beside a MOTChallenge sequence and in a trainer's folder.
_OF_OTHER_TOOLS = re.compile(r"(^|/)(det/det\.txt|ImageSets/.*|requirements\.txt|args\.yaml)", re.IGNORECASE)


def unread_files(session: SessionView) -> list[str]:
    """In a session where no format was found, the files of a kind that labels come in."""
    files = [
        file
        for file in session.files.with_suffix(LABEL_SUFFIXES)
        if not (is_names_file(session, file) or basename(file).lower().startswith(_NOTES))
    ]
    return sorted({*files, *session.files.strays})


def left_over(session: SessionView) -> list[str]:
    """In a labelled session, the files of a kind that labels come in and that nothing has accounted for."""
    files = [
        file
        for file in unread_files(session)
        if file not in session.used and not _OF_OTHER_TOOLS.search(file)
    ]
    chosen = [file for file in files if session.may_read(file) or file in session.files.strays]
    return [
        file for file in chosen if not _is_project_config(session, file) and may_hold_labels(session, file)
    ]


def _is_project_config(session: SessionView, file: str) -> bool:
    """Label Studio's description of its editor."""
    return suffix_of(file) == ".xml" and file not in session.files.strays and "<View" in session.head(file)


def may_hold_labels(session: SessionView, file: str) -> bool:
    """True unless the file is known to be about something else."""
    is_known = _ABOUT_THE_CAPTURE.search(basename(file)) or session.frames.has(without_suffix(file))
    return names_labels(file) or not is_known or shows_boxes(session, file)


def shows_boxes(session: SessionView, file: str) -> bool:
    if file in session.files.strays:
        return False  # not hashed, so its content must not matter
    try:
        return bool(_LABEL_WORDS.search(session.files.rough_text(file), 0, 1 << 16))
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

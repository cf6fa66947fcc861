"""The files of a session that nothing has read. Any of them may hold labels, unless it is known not to."""

import re

from edgefirst_assets.captures.filenames import holds_frames, is_harmless, suffix_of, without_suffix
from edgefirst_assets.captures.formats.labels import SessionView
from edgefirst_assets.captures.formats.names_files import is_names_file

_SHAPE_WORDS = re.compile(r"box|xmin|annotations|shapes|category_id|polygon", re.IGNORECASE)


def unread_files(session: SessionView) -> list[str]:
    """Return them in order. Those that `label_files` chose against are accounted for."""
    if session.files.source.share:  # its one table is the labels
        return []
    readable = [
        file
        for file in session.files.names
        if not (holds_frames(file) or is_harmless(file) or file in session.used)
        if session.may_read(file) and not (is_names_file(session, file) or _is_project_config(session, file))
    ]
    return sorted([*readable, *session.files.unknown])


def is_side_file(session: SessionView, file: str) -> bool:
    """Return whether the file goes with one frame and names no shapes. That spares it a warning, no more."""
    stem = without_suffix(file).removesuffix(".mask")
    return session.frames.has(stem) and not _SHAPE_WORDS.search(session.head(file))


def _is_project_config(session: SessionView, file: str) -> bool:
    """Return whether the file is Label Studio's description of its editor."""
    return suffix_of(file) == ".xml" and "<View" in session.head(file)

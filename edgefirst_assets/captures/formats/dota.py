"""DOTA: a file for each image, with four corners in pixels, a class and a difficulty on each line."""

import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from posixpath import dirname

from edgefirst_assets.captures.filenames import without_suffix
from edgefirst_assets.captures.findings import UnreadableFileError
from edgefirst_assets.captures.formats import regions
from edgefirst_assets.captures.formats.labels import LabelFormat, Labels, SessionView, label_rows
from edgefirst_assets.captures.formats.names_files import declared_names, is_names_file
from edgefirst_assets.captures.formats.regions import Record
from edgefirst_assets.captures.formats.text_lines import fields_of

_FILES_TO_LOOK_AT = _LINES_TO_LOOK_AT = 5
_HEADER = re.compile(r"(imagesource|gsd|acquisition dates?)\s*:", re.IGNORECASE)


def find(session: SessionView) -> list[str]:
    """Return all the label files of each folder whose first few files include one in DOTA format."""
    folders = defaultdict[str, list[str]](list)
    for file in session.files.with_suffix([".txt"]):
        if "labeltxt" in file.lower().split("/") or session.frames.has(without_suffix(file)):
            folders[dirname(file)] += [] if is_names_file(session, file) else [file]

    def is_dota(files: list[str]) -> bool:
        heads = itertools.islice(
            filter(None, (session.head(file).strip() for file in files)), _FILES_TO_LOOK_AT
        )
        return any(_is_of_dota(line) for head in heads for line in head.splitlines()[:_LINES_TO_LOOK_AT])

    is_named = (session.settings.format or "").lower() == "dota" and len(folders) == 1
    return [file for files in folders.values() if is_named or is_dota(files) for file in files]


def _is_of_dota(line: str) -> bool:
    with contextlib.suppress(ValueError):
        return bool(_HEADER.match(line) or _object(fields_of(line))["label"].lower() not in ("nan", "inf"))
    return False


def read(session: SessionView, files: list[str]) -> Labels:
    rows = label_rows(
        {"source": file, "image": without_suffix(file)} | record
        for file in files
        for record in _records(session, file)
    )
    return Labels(rows, declared_names(session), absent_is_background=True, omits_empty_files=True)


def _records(session: SessionView, file: str) -> Iterator[Record]:
    try:
        lines = session.files.text(file).splitlines()
    except UnreadableFileError as error:
        yield {"fault": error.cause}
        return
    yield {}
    for number, line in enumerate(lines, 1):
        if (fields := fields_of(line)) and not _HEADER.match(" ".join(fields)):
            try:
                yield {"line": number} | _object(fields)
            except ValueError:
                yield {"line": number, "fault": f"`{line.strip()[:80]}` is not four corners and a class"}


def _object(fields: list[str]) -> Record:
    values, words = [*map(float, fields[:8])], fields[8:]
    difficulty = float(words.pop()) if words[1:] and words[-1][0].isdecimal() else 0
    if not words or not words[0][0].isalpha():
        raise ValueError(words)
    corners = regions.quadrilateral([*zip(values[::2], values[1::2], strict=True)])
    # Difficulty 1 marks a difficult object, and 2 an object that was cut when a large image was tiled.
    return corners | {"label": " ".join(words), "ignore": difficulty > 0, "difficult": difficulty > 0}


FORMAT = LabelFormat(find, read)

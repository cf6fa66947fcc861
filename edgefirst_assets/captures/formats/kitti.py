"""KITTI's object labels: a file for each image, with a class, a box in pixels and 3D fields on each line."""

import re
from collections.abc import Iterator
from posixpath import dirname

from edgefirst_assets.captures.filenames import without_suffix
from edgefirst_assets.captures.findings import UnreadableFileError
from edgefirst_assets.captures.formats import regions
from edgefirst_assets.captures.formats.labels import LabelFormat, Labels, SessionView, label_rows
from edgefirst_assets.captures.formats.regions import SCORE, Record

# A class, 14 numbers and, in results, a score.
_LINE = re.compile(r"\s*[^\W\d][\w-]*(\s+[-+]?[0-9.]+([eE][-+]?[0-9]+)?){14,15}\s*")
_FILES_TO_LOOK_AT = 20
_IGNORED = "DontCare"


def find(session: SessionView) -> list[str]:
    """Return all the text files of each folder whose first few include one in KITTI's format."""
    folders: dict[str, list[str]] = {}
    for file in session.files.with_suffix([".txt"]):
        if session.frames.has(without_suffix(file)) or "label_2" in file.split("/"):
            folders.setdefault(dirname(file), []).append(file)
    return [
        file
        for files in folders.values()
        if any(
            _LINE.fullmatch(line)
            for each in files[:_FILES_TO_LOOK_AT]
            for line in session.head(each).strip().splitlines()[:1]
        )
        for file in files
    ]


def read(session: SessionView, files: list[str]) -> Labels:
    return Labels(label_rows(record for file in files for record in _records(session, file)))


def _records(session: SessionView, file: str) -> Iterator[Record]:
    # The right camera's images, in image_3, have the same names.
    frame: Record = {"source": file, "image": without_suffix(file).replace("label_2/", "image_2/")}
    try:
        lines = session.files.text(file).splitlines()
    except UnreadableFileError as error:
        yield frame | {"fault": error.cause}
        return
    yield frame
    for line, text in ((line, text) for line, text in enumerate(lines, 1) if text.strip()):
        name, *fields = text.split()
        try:
            if not _LINE.fullmatch(text):
                raise ValueError
            left, top, right, bottom = map(float, fields[3:7])
            if fields[14:] and float(fields[14]) != 1:
                session.fields.add(file, SCORE)
        except ValueError:
            yield frame | {"line": line, "fault": f"`{text[:80]}` is not a class and 14 numbers"}
            continue
        label = {"ignore": True} if name.casefold() == _IGNORED.casefold() else {"label": name}
        yield frame | {"line": line} | regions.rectangle(left, top, right - left, bottom - top) | label


FORMAT = LabelFormat(find, read)

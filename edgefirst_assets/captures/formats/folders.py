"""Folders named by class."""

import re
from posixpath import basename, dirname

from edgefirst_assets.captures.filenames import is_archive, is_image
from edgefirst_assets.captures.findings import Code
from edgefirst_assets.captures.formats.classnames import declared_names
from edgefirst_assets.captures.formats.labels import LabelFormat, Labels, SessionView, label_rows
from edgefirst_assets.captures.frames.inventory import is_in_sequence_folder
from edgefirst_assets.schema import Kind
from edgefirst_assets.text import some_of

# How captures are usually filed: by split, camera, batch or date.
_NOT_A_CLASS = re.compile(
    r"(train|val|valid|test)(ing|ation)?[0-9]*|images?|imgs?|frames|rgb|left|right|front|rear"
    r"|(cam|camera|image|seq|sequence|run|batch|part|take|clip|day)[ _-]?[0-9]+|cam(era)?[ _-].+"
    r"|[0-9]{4}[-_]?[0-9]{2}[-_]?[0-9]{2}.*|[0-9]{3}[A-Z_]{5}|.*\.mdb",
    re.IGNORECASE,
)


def find(session: SessionView) -> list[str]:
    frames = [frame for frame in session.frames.all if is_image(frame.file) and _class_of(frame.file)]
    classes = {_class_of(frame.file) for frame in frames}
    if session.settings.format is None:
        is_filed = all(map(_NOT_A_CLASS.fullmatch, classes)) or any(map(is_in_sequence_folder, frames))
        if len(classes) < 2 or is_filed or 2 * len(frames) <= len(session.frames.all):
            return []
    return [frame.file for frame in frames]


def read(session: SessionView, files: list[str]) -> Labels:
    classes = sorted(set(map(_class_of, files)))
    if session.settings.format is None:
        cause = f"The folder names are taken for classes: {some_of(classes)}"
        session.findings.add(
            Code.ASSUMED, None, cause, remedy='If they are not, set format = "images" in session.toml.'
        )
    names = declared_names(session)
    are_ids = all(re.fullmatch("[0-9]{1,9}", name) for name in classes) and not set(classes) <= set(
        names.values()
    )
    rows = label_rows(
        {"source": file, "image": file, "kind": Kind.CLASS.value}
        | ({"label_index": int(_class_of(file))} if are_ids else {"label": _class_of(file)})
        for file in files
    )
    return Labels(rows, names, only_declared=True)


def _class_of(file: str) -> str:
    folder = basename(dirname(file))
    return "" if is_archive(folder) else folder


FORMAT = LabelFormat(find, read, is_fallback=True)

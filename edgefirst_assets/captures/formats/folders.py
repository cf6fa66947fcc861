"""Folders named by class."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from edgefirst_assets.captures.filenames import is_archive, is_image, is_split_name
from edgefirst_assets.captures.findings import Code
from edgefirst_assets.captures.formats.labels import LabelFormat, Labels, SessionView, label_rows
from edgefirst_assets.captures.formats.names_files import declared_names
from edgefirst_assets.captures.frames.inventory import is_in_sequence_folder
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.columns import Kind
from edgefirst_assets.text.wording import some_of

# Folder names that organise captures by split, camera, batch or date.
_NOT_A_CLASS = re.compile(
    r"(train|val|valid|test)(ing|ation)?[0-9]*|images?|imgs?|frames|rgb|left|right|front|rear"
    r"|(cam|camera|image|img|seq|sequence|run|batch|part|take|clip|day|week|split|fold|set|session|video|shard)"
    r"[ _-]?[0-9]+|cam(era)?[ _-].+|(mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|[0-9]{4}[-_]?[0-9]{2}[-_]?[0-9]{2}.*|[0-9]{3}[A-Z_]{5}|.*\.mdb",
    re.IGNORECASE,
)
_UNLABELLED = re.compile(r"un(labell?ed|sorted)|todo", re.IGNORECASE)


def find(session: SessionView) -> list[str]:
    classes = _classes(session)[0]
    if session.settings.format is None and not session.settings.class_level:
        names = set(classes.values())
        is_filed = all(map(_NOT_A_CLASS.fullmatch, names)) or any(
            map(is_in_sequence_folder, session.frames.all)
        )
        if len(names) < 2 or is_filed or 2 * len(classes) <= len(session.frames.all):
            return []
    return list(classes)


def read(session: SessionView, files: list[str]) -> Labels:
    names = declared_names(session)
    by_file, alternatives = _classes(session)
    classes = sorted({by_file[file] for file in files})
    cause = f"The folder names are read as classes: {some_of(classes)}"
    odd = [name for name in classes if not is_split_name(name) and _is_odd(name)]
    if alternatives:
        remedy = "Set `class_level` in session.toml: 1 for the outer folders, 2 for those inside them."
        session.findings.add(
            Code.DOUBTFUL, files[0], f"{cause}, and not {some_of(alternatives)}", remedy=remedy
        )
    elif session.settings.format is None and odd and not names:
        remedy = (
            'Set format = "folders" or "images" in session.toml, or list that folder under `ignore_files`.'
        )
        session.findings.add(
            Code.DOUBTFUL, files[0], f"{cause}. `{odd[0]}` does not look like a class", remedy=remedy
        )
    elif session.settings.format is None:
        remedy = 'If they are not, set format = "images" in session.toml.'
        session.findings.add(Code.ASSUMED, None, cause, remedy=remedy)
    are_ids = all(re.fullmatch("[0-9]{1,9}", name) for name in classes) and not set(classes) <= set(
        names.values()
    )
    rows = label_rows(
        {"source": file, "image": file, "kind": Kind.CLASS.value}
        | ({"label_index": int(by_file[file])} if are_ids else {"label": by_file[file]})
        for file in files
    )
    return Labels(rows, names, only_declared=True)


def _is_odd(name: str) -> bool:
    return bool(
        _UNLABELLED.fullmatch(name)
        or (_NOT_A_CLASS.fullmatch(name) and name.lower() not in ("left", "right"))
    )


def _classes(session: SessionView) -> tuple[dict[str, str], list[str]]:
    """Return each image's class, and the folder names of another level that could also be the classes."""
    paths = {frame.file: _folders(frame.file) for frame in session.frames.all if is_image(frame.file)}
    level, alternatives = session.settings.class_level, list[str]()
    if level is None:
        paths = _without_splits(paths)
        level, alternatives = _likeliest_level(session, paths.values())
    return {
        file: folders[level - 1] for file, folders in paths.items() if len(folders) >= level
    }, alternatives


def _folders(file: str) -> list[str]:
    return [folder for folder in file.split("/")[:-1] if not is_archive(folder)]


def _without_splits(paths: dict[str, list[str]]) -> dict[str, list[str]]:
    """Keep only the folders below the split's, so that `train/images/cat` and `val/cat` are one class."""

    def below(folders: list[str]) -> list[str]:
        start = next((at + 1 for at, folder in enumerate(folders[:-1]) if is_split_name(folder)), 0)
        inner = folders[start:]
        return [folder for folder in inner if folder.lower() != "images"] or inner

    return {file: below(folders) for file, folders in paths.items()}


def _likeliest_level(session: SessionView, paths: Collection[Sequence[str]]) -> tuple[int, list[str]]:
    """Return the folder level of the classes, and the names of another level that would also fit.

    As in torchvision's ImageFolder, the outermost level wins. Its names must differ, and must not all be
    splits, cameras, batches or dates.
    """
    levels = defaultdict(set)
    for folders in paths:
        for level, folder in enumerate(folders, 1):
            levels[level].add(folder)
    fitting = [
        level
        for level, names in levels.items()
        if len(names) > 1 and not all(map(_NOT_A_CLASS.fullmatch, names))
    ]
    if len(fitting) > 1 and (declared := set(map(class_key, declared_names(session).values()))):
        fitting = [
            level for level in fitting if declared.issuperset(map(class_key, levels[level]))
        ] or fitting
    if not fitting:
        named = [level for level, names in levels.items() if not all(map(_NOT_A_CLASS.fullmatch, names))]
        return max(named or levels, default=1), []
    return fitting[0], sorted(levels[fitting[-1]]) if len(fitting) > 1 else []


FORMAT = LabelFormat(find, read, is_fallback=True)

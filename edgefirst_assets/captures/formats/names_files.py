"""The files that list a session's class names."""

import re
from collections.abc import Collection, Mapping
from posixpath import basename
from typing import Any

import yaml

from edgefirst_assets.captures.filenames import NAMES_SUFFIXES, is_image, suffix_of, without_suffix
from edgefirst_assets.captures.findings import Code, UnreadableFileError
from edgefirst_assets.captures.formats.labels import SessionView
from edgefirst_assets.captures.formats.values import MALFORMED, explain, text, whole_number
from edgefirst_assets.schema.classes import class_key, distinct_names, numbered_names, parse_names

_NAMES_FILES = (
    *("classes.txt", "labels.txt", "class_names.txt", "_classes.txt"),
    *("labelmap.txt", "label_map.txt", "label_colors.txt"),
)
_PIXEL_VALUES = re.compile(r"\W*pixel value\W+class\W*$", re.IGNORECASE | re.MULTILINE)
_RGB = r"(?P<r>\d{1,3})[ ,\t]+(?P<g>\d{1,3})[ ,\t]+(?P<b>\d{1,3})"
# CVAT's `car:250,50,83::`, and CamVid's `64 0 128 Car`.
_COLOURED = (re.compile(rf"(?P<name>[^:]+):\s*{_RGB}\s*(:.*)?"), re.compile(rf"{_RGB}\s+(?P<name>\D.*)"))
_YAML = (".yaml", ".yml")
_DATASET_KEYS = re.compile(r"\b(names|classes|kpt_shape|task|train|val)\W*:")
_LABEL_STUDIO_NOTES = "notes.json"
_CHOOSE = "Keep one, or name it as `names_file` in session.toml."


def is_names_file(session: SessionView, file: str) -> bool:
    if file == session.settings.names_file:
        return True
    if basename(file) == "_classes.csv":  # Roboflow's list of mask values, or its one-hot labels
        return bool(_PIXEL_VALUES.match(session.files.lenient_text(file)))
    if basename(file).lower() not in _NAMES_FILES and suffix_of(file) not in NAMES_SUFFIXES:
        return False
    # A labels.txt may instead list images with their classes, and Edge Impulse's .labels is JSON.
    start = session.files.lenient_text(file)[:1000]
    return not (start.lstrip().startswith("{") or any(map(is_image, re.split(r"[\s,;]+", start))))


def dataset_yamls(session: SessionView) -> dict[str, dict[str, Any]]:
    """Return the YAML files that describe a dataset, with every scalar as text so that `no` stays a name."""
    documents = {}
    for file in session.files.with_suffix(_YAML):
        if session.frames.has(without_suffix(file)):
            continue
        is_usual = re.fullmatch(r"data(set)?\.ya?ml", basename(file))
        content = session.files.text(file).replace("\t", "  ").replace("\u00a0", " ")
        if basename(file) == "data.yaml" and not content.strip():
            raise UnreadableFileError(file, "It is empty", "List the classes under `names`, or remove it.")
        if not _DATASET_KEYS.search(content):
            continue
        try:
            document = yaml.load(content, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            raise UnreadableFileError(
                file, "It is not valid YAML", "Correct it.", mark and mark.line + 1
            ) from None
        if isinstance(document, dict) and (is_usual or _names_in(document) is not None or "val" in document):
            documents[file] = document
    session.used.update(documents)
    return documents


def declared_names(session: SessionView, used_ids: Collection[int] = ()) -> dict[int, str]:
    """Return the class names by id from the session's names file, or an empty dict if it has none."""
    chosen = session.settings.names_file
    found = {
        file: _yaml_names(session, file, document)
        for file, document in dataset_yamls(session).items()
        if _names_in(document) is not None
    }
    for file in session.files.names:
        if (
            is_names_file(session, file)
            and suffix_of(file) not in (*_YAML, ".json")
            and chosen in (None, file)
        ):
            found[file] = _listed_names(session, file, used_ids)
            if not found[file]:
                raise UnreadableFileError(file, "It lists no classes", "List one on each line, or remove it.")
        elif basename(file) == _LABEL_STUDIO_NOTES and (noted := _noted_names(session, file)):
            # Label Studio sorts classes.txt by name, and writes the real ids only to notes.json.
            found = {
                other: names
                for other, names in found.items()
                if other == chosen or _keys(names) != _keys(noted)
            }
            found[file] = noted
    if chosen is not None:
        if chosen not in found:
            raise UnreadableFileError(
                chosen, "The session has no such list of names", "Correct `names_file`."
            )
        return found[chosen]
    keys = {file: {index: class_key(name) for index, name in names.items()} for file, names in found.items()}
    first = next(iter(found), None)
    for file in found:
        if first and keys[file] != keys[first]:
            raise UnreadableFileError(file, f"Its classes differ from those in {first}", _CHOOSE)
    return found[first] if first else {}


def declared_colours(session: SessionView) -> dict[tuple[int, ...], int]:
    """Return class ids by (red, green, blue), if a names file gives each class a colour."""
    files = [file for file in session.files.with_suffix([".txt"]) if is_names_file(session, file)]
    chosen = [file for file in files if session.settings.names_file in (None, file)]
    listed = next(filter(None, (_coloured(session.files.text(file)) for file in chosen)), [])
    return {colour: index for index, (_, colour) in reversed(list(enumerate(listed)))}


def distinct_by_id(names: Mapping[int, str]) -> dict[int, str]:
    ids = sorted(names)
    return dict(zip(ids, distinct_names(names[index].strip() for index in ids), strict=True))


def _keys(names: Mapping[int, str]) -> set[str]:
    return set(map(class_key, names.values()))


def _coloured(content: str) -> list[tuple[str, tuple[int, ...]]]:
    lines = [line.strip() for line in content.splitlines() if line.strip() and not line.startswith("#")]
    for pattern in _COLOURED:
        found = [match for line in lines if (match := pattern.fullmatch(line))]
        if len(found) == len(lines):
            return [(match["name"], tuple(map(int, match.group("r", "g", "b")))) for match in found]
    return []


def _listed_names(session: SessionView, file: str, used_ids: Collection[int]) -> dict[int, str]:
    content = session.files.text(file)
    if _PIXEL_VALUES.match(content):
        rows = re.findall(r'^([0-9]{1,5}) *[,;] *"?([^"\r\n]+)', content, re.MULTILINE)
        return distinct_by_id({int(value): name for value, name in rows})
    if coloured := _coloured(content):
        return distinct_by_id({index: name for index, (name, _) in enumerate(coloured)})
    if not (numbered := numbered_names(content)):
        # labelme starts its list with a name for the id -1.
        return dict(enumerate(name for name in parse_names(content) if name != "__ignore__"))
    by_number, by_line = distinct_by_id(numbered), dict(enumerate(distinct_names(numbered.values())))
    fitting = [names for names in (by_number, by_line) if names.keys() >= set(used_ids)]
    if by_number != by_line and len(fitting) != 1:
        cause = "Each line's leading number is read as its class id, but the id could also be its position"
        remedy = "List the names by id under `names` in data.yaml, in place of this file."
        session.findings.add(Code.DOUBTFUL, file, cause, remedy=remedy)
    return fitting[0] if fitting else by_number


def _noted_names(session: SessionView, file: str) -> dict[int, str]:
    if '"categories"' not in session.head(file):
        return {}
    session.used.add(file)
    try:
        entries = session.files.json(file)["categories"]
        return distinct_by_id({whole_number(entry["id"]): text(entry["name"]) or "" for entry in entries})
    except MALFORMED as error:
        raise UnreadableFileError(file, f"An entry of `categories` {explain(error)}") from error


def _names_in(document: Mapping[str, Any]) -> list[Any] | dict[str, Any] | None:
    return next(
        (names for key in ("names", "classes") if isinstance(names := document.get(key), list | dict)), None
    )


def _yaml_names(session: SessionView, file: str, document: Mapping[str, Any]) -> dict[int, str]:
    names = _names_in(document) or []
    by_id = {str(index): name for index, name in enumerate(names)} if isinstance(names, list) else names
    if not any(map(str.isdecimal, by_id)) and all(isinstance(each, str) for each in by_id.values()):
        by_id = (
            {number: name for name, number in by_id.items()}
            if len({*by_id.values()}) == len(by_id)
            else by_id
        )
    if not all(
        key.isdecimal() and len(key) < 10 and isinstance(name, str) and name for key, name in by_id.items()
    ):
        raise UnreadableFileError(file, "`names` is neither a list of names nor names by id", "Correct it.")
    if document.get("nc") not in (None, "", str(len(by_id))):
        cause = f"`nc` is {document['nc']}, but it names {len(by_id):,} classes"
        session.findings.add(
            Code.DOUBTFUL, file, cause, remedy="Check that no name is missing, and correct `nc`."
        )
    return distinct_by_id({int(key): name for key, name in by_id.items()})

"""A session's class names: where they are declared, and which one each label means."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from posixpath import basename
from typing import Any

import polars as pl
import yaml

from edgefirst_assets.captures.filenames import NAMES_SUFFIXES, composed, is_image, suffix_of, without_suffix
from edgefirst_assets.captures.findings import Code, UnreadableFileError
from edgefirst_assets.captures.formats.labels import Labels, SessionView, with_fault
from edgefirst_assets.classes import apply_aliases, class_key, distinct_names, parse_names
from edgefirst_assets.schema import Kind
from edgefirst_assets.text import nearest

_NAMES_FILES = ("classes.txt", "labels.txt", "class_names.txt", "_classes.txt")
_PIXEL_VALUES = re.compile(r"\W*pixel value\W+class\W*$", re.IGNORECASE | re.MULTILINE)
_YAML = (".yaml", ".yml")
_CHOOSE = "Keep one, or name it as `names_file` in session.toml."


@dataclass(frozen=True)
class Classes:
    names: list[str]
    semantic_labels: list[str]
    category_ids: dict[str, str]
    bare_numbers: bool


def is_names_file(session: SessionView, file: str) -> bool:
    if file == session.settings.names_file or suffix_of(file) in NAMES_SUFFIXES:
        return True
    if basename(file) == "_classes.csv":  # Roboflow's list of mask values, or its one-hot labels
        return bool(_PIXEL_VALUES.match(session.files.rough_text(file)))
    if basename(file).lower() not in _NAMES_FILES:
        return False
    # A labels.txt may as well list images with their classes.
    return not any(map(is_image, re.split(r"[\s,;]+", session.files.rough_text(file)[:1000])))


def dataset_yamls(session: SessionView) -> dict[str, dict[str, Any]]:
    """The YAML files that list class names, with every scalar as text so that `no` stays a name."""
    documents = {}
    for file in session.files.with_suffix(_YAML):
        if session.frames.has(without_suffix(file)):
            continue
        text = session.files.text(file).replace("\t", "  ").replace("\u00a0", " ")
        if basename(file) == "data.yaml" and not text.strip():
            raise UnreadableFileError(file, "It is empty", "List the classes under `names`, or remove it.")
        if not re.search(r"\bnames\W*:", text):
            continue
        try:
            document = yaml.load(text, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            raise UnreadableFileError(
                file, "It is not valid YAML", "Correct it.", mark and mark.line + 1
            ) from None
        if isinstance(document, dict) and isinstance(document.get("names"), list | dict):
            documents[file] = document
    return documents


def declared_names(session: SessionView) -> dict[int, str]:
    """The names by class id, from the session's names file. Empty without one."""
    chosen = session.settings.names_file
    found = {file: _yaml_names(file, document["names"]) for file, document in dataset_yamls(session).items()}
    for file in session.files.names:
        if is_names_file(session, file) and suffix_of(file) not in _YAML and chosen in (None, file):
            found[file] = _listed_names(session.files.text(file))
            if not found[file]:
                raise UnreadableFileError(file, "It lists no classes", "List one on each line, or remove it.")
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
            raise UnreadableFileError(file, f"It lists other classes than {first} does", _CHOOSE)
    return found[first] if first else {}


def _listed_names(text: str) -> dict[int, str]:
    if _PIXEL_VALUES.match(text):
        rows = re.findall(r'^([0-9]{1,5}) *[,;] *"?([^"\r\n]+)', text, re.MULTILINE)
        return distinct_by_id({int(value): name for value, name in rows})
    # labelme starts its list with a name for the id -1.
    return dict(enumerate(name for name in parse_names(text) if name != "__ignore__"))


def _yaml_names(file: str, names: list[Any] | dict[str, Any]) -> dict[int, str]:
    by_id = {str(index): name for index, name in enumerate(names)} if isinstance(names, list) else names
    if not all(
        key.isdecimal() and len(key) < 10 and isinstance(name, str) and name for key, name in by_id.items()
    ):
        raise UnreadableFileError(file, "`names` is neither a list of names nor names by id", "Correct it.")
    return distinct_by_id({int(key): name for key, name in by_id.items()})


def distinct_by_id(names: Mapping[int, str]) -> dict[int, str]:
    ids = sorted(names)
    return dict(zip(ids, distinct_names(names[index].strip() for index in ids), strict=True))


def name_classes(
    rows: pl.DataFrame, labels: Labels, aliases: Mapping[str, str]
) -> tuple[pl.DataFrame, Classes]:
    """Give every row its class's one spelling, with aliases applied."""
    label, index = pl.col("label"), pl.col("label_index")
    rows = rows.with_columns(
        label.replace({name: _tidy(name) for name in rows["label"].drop_nulls().unique()}).replace("", None)
    )
    rows = with_fault(rows, index < 0, Code.UNKNOWN_CLASS, pl.format("The class id {} is negative", index))
    rows = rows.with_columns(pl.when(index >= 0).then(index))
    needs_class = pl.col("kind").is_in([Kind.OBJECT, Kind.CLASS]) & ~pl.col("ignore") & ~pl.col("exclude")
    rows = with_fault(
        rows, needs_class & label.is_null() & index.is_null(), Code.BAD_LABEL, "It has no class"
    )
    declared = [*labels.names.values(), *labels.more_classes]
    if not declared and not labels.semantic_labels and rows["label"].is_null().all():
        bare = rows["label_index"].is_not_null().any() or (rows["kind"] == Kind.SEMANTIC).any()
        return rows.with_columns(label=index.cast(pl.String)), Classes([], [], {}, bare)

    rows = rows.with_columns(
        label.fill_null(index.replace_strict(dict(labels.names), default=None, return_dtype=pl.String))
    )
    beyond = pl.format("The class id {} is not among the {} declared", index, pl.lit(len(labels.names)))
    rows = with_fault(rows, needs_class & label.is_null() & index.is_not_null(), Code.UNKNOWN_CLASS, beyond)
    used = sorted(rows["label"].drop_nulls().unique())
    spelling = _spellings([*declared, *used, *labels.semantic_labels], aliases)
    classes = dict.fromkeys(spelling[name] for name in declared)
    unknown = {name: _unknown(name, classes) for name in used if spelling[name] not in classes and classes}
    if labels.only_declared and unknown:
        cause = label.replace_strict(unknown, default=None)
        rows = with_fault(rows, label.is_in(list(unknown)), Code.UNKNOWN_CLASS, cause)
    else:
        classes |= dict.fromkeys(spelling[name] for name in used)
    ids = labels.names or dict(rows.select(index, label).drop_nulls().unique().sort(index, label).iter_rows())
    return rows.with_columns(label.replace(spelling)), Classes(
        names=list(classes),
        semantic_labels=[spelling[name] for name in labels.semantic_labels],
        category_ids={str(number): spelling[name] for number, name in ids.items()},
        bare_numbers=False,
    )


def _spellings(names: Iterable[str], aliases: Mapping[str, str]) -> dict[str, str]:
    """Each name as its class is first spelt."""
    first: dict[str, str] = {}
    aliased = {name: apply_aliases(_tidy(name), aliases) for name in names}
    return {name: first.setdefault(class_key(target), target) for name, target in aliased.items()}


def _tidy(name: str) -> str:
    """Without the invisible differences that editors and exports leave."""
    return " ".join(composed(name).replace("\0", " ").split())


def _unknown(name: str, classes: Iterable[str]) -> str:
    guess = nearest(name, classes)
    return f"`{name}` is not among the declared classes" + (f". The nearest is `{guess}`" if guess else "")

"""The registered label formats, and the detection of a session's format."""

import contextlib
import re
from dataclasses import replace
from posixpath import basename

import polars as pl

from edgefirst_assets.captures.filenames import (
    TRAIN,
    holds_frames,
    is_harmless,
    split_in,
    stem_of,
    suffix_of,
    without_suffix,
)
from edgefirst_assets.captures.files.session_files import SessionFiles
from edgefirst_assets.captures.files.settings import ReaderSettings
from edgefirst_assets.captures.findings import Code, Findings
from edgefirst_assets.captures.formats import masks
from edgefirst_assets.captures.formats.fields import UnreadFields
from edgefirst_assets.captures.formats.labels import (
    BOX,
    LABEL_ROWS,
    LabelFormat,
    Labels,
    SessionView,
    with_all_columns,
)
from edgefirst_assets.captures.formats.names_files import is_names_file
from edgefirst_assets.captures.formats.ring_store import RingStore
from edgefirst_assets.errors import SessionError
from edgefirst_assets.plugins import load_plugins
from edgefirst_assets.text.wording import nearest, some_of

FORMATS: dict[str, LabelFormat] = load_plugins("formats")
UNLABELLED = "images"

_OTHER_NAMES = {
    "yolo": "darknet",
    "labelstudio": "label_studio",
    "label-studio": "label_studio",
    "motchallenge": "mot",
}

_SHAPE_WORDS = re.compile(r"box|xmin|annotations|shapes|category_id|polygon", re.IGNORECASE)


def mask_files(files: SessionFiles, settings: ReaderSettings) -> set[str]:
    """Return the images that are masks and not frames. There are none if `format` is `folders`."""
    return set() if settings.format == "folders" else masks.label_images(files.names)


def read_labels(session: SessionView) -> tuple[str, Labels]:
    found = _detect(session)
    if len(found) > 1:
        return _one_of_several(session, found)
    for name, files in found.items():
        labels = FORMATS[name].read(session, files)
        session.used.update(files)
        session.files.forget_documents()
        # In a shared table, a sequence without rows is one that is not labelled yet.
        if labels.rows.height or not session.files.source.share:
            return name, labels
    return UNLABELLED, Labels(pl.DataFrame(schema=LABEL_ROWS))


def _one_of_several(session: SessionView, found: dict[str, list[str]]) -> tuple[str, Labels]:
    """Read the format of which the others are only copies, such as CSV files that were made from VOC's."""
    # A table is more likely made from another format than the reverse.
    names = sorted(found, key=lambda name: name == "csv")
    with contextlib.suppress(SessionError):
        trial = replace(session, findings=Findings(""), fields=UnreadFields(), rings=RingStore())
        first, *others = (
            _boxes(with_all_columns(FORMATS[name].read(trial, found[name]).rows)) for name in names
        )
        copies = pl.concat(others)
        if (
            first.height
            and copies.height
            and set(copies.drop("source").rows()) <= set(first.drop("source").rows())
        ):
            labels = FORMATS[names[0]].read(session, found[names[0]])
            session.used.update(file for files in found.values() for file in files)
            return names[0], _with_splits_of(copies, labels)
    settings_file = session.files.source.settings_files[-1]
    described = " and ".join(f"{name} ({files[0]})" for name, files in found.items())
    raise SessionError(
        f"{session.files.source.path} holds labels in several formats, which differ: {described}. "
        f'Name one as `format` in {settings_file.name}, such as format = "{names[0]}".'
    )


def _boxes(rows: pl.DataFrame) -> pl.DataFrame:
    stems = pl.Series([stem_of(image or "") for image in rows["image"]], dtype=pl.String)
    return (
        rows.with_columns(image=stems)
        .drop_nulls("kind")
        .select("source", "image", "frame", "label", pl.col(BOX).round(2))
    )


def _with_splits_of(copies: pl.DataFrame, labels: Labels) -> Labels:
    """Give the labels the splits that the names of their copies' files declare, like `train_labels.csv`."""
    splits = {source: split_in(without_suffix(basename(source))) for source in copies["source"].unique()}
    # Training comes last, so that it wins.
    pairs = sorted(
        (
            (splits[source], image)
            for source, image in copies.select("source", "image").rows()
            if splits[source]
        ),
        key=lambda pair: pair[0] == TRAIN,
    )
    of_image, rows = {image: split for split, image in pairs}, with_all_columns(labels.rows)
    subsets = pl.Series([of_image.get(stem_of(image or "")) for image in rows["image"]], dtype=pl.String)
    return replace(labels, rows=rows.with_columns(subset=pl.coalesce("subset", subsets)))


def report_unread(session: SessionView, format_name: str) -> list[str]:
    """Add findings for the fields and files that nothing has used, and return those files.

    Call it after all reading.
    """
    findings, settings = session.findings, session.settings
    session.fields.report(findings, settings.ignore_fields)
    is_guess = format_name == UNLABELLED or FORMATS[format_name].is_fallback
    if settings.format is None and is_guess:
        masks.warn_if_masks(session)
    files = [] if settings.format == UNLABELLED else unread_files(session)
    for other in (
        FORMATS.keys() - {format_name} if files and settings.format and format_name != UNLABELLED else ()
    ):
        with contextlib.suppress(SessionError):  # files of a format that `format` rules out need no finding
            claimed = set(FORMATS[other].find(replace(session, findings=Findings(""))))
            files = [file for file in files if file not in claimed]
    remedy = "Convert any that hold frames or labels. List the rest under `ignore_files` in session.toml."
    if unknown := session.files.unknown * (session.files.source.share is None):
        findings.add(Code.UNREAD_FILE, unknown[0], f"No reader opens {some_of(unknown)}", remedy=remedy)
    opened = sorted(set(files).difference(unknown))
    if is_guess and opened:
        findings.add(Code.UNREAD_FILE, opened[0], f"No label format fits {some_of(opened)}")
    elif others := [file for file in opened if not is_side_file(session, file)]:
        cause = f"The labels are read as {format_name}, which leaves {some_of(others)} unread"
        findings.add(Code.UNREAD_FILE, others[0], cause, remedy=remedy)
    return files


def _detect(session: SessionView) -> dict[str, list[str]]:
    source, named = session.files.source, session.settings.format
    if named is not None:
        named = _OTHER_NAMES.get(named.lower(), named.lower())
    if named == UNLABELLED:
        return {}
    if source.share:
        return {"edgefirst": [source.share.dataset.table]}
    if named is not None and named not in FORMATS:
        guess = nearest(named, [*FORMATS, UNLABELLED])
        remedy = f"Did you mean `{guess}`?" if guess else f"Use one of: {', '.join(FORMATS)}, {UNLABELLED}."
        raise SessionError(f"{source.settings_files[-1]}: `format` is `{named}`, which is unknown. {remedy}")
    if named is not None:
        if not (found := _find(session, [named])):
            _check_json(session)
        return found
    found = _find(session, [name for name in FORMATS if not FORMATS[name].is_fallback])
    if not found:
        _check_json(session)
    found = found or _find(session, [name for name in FORMATS if FORMATS[name].is_fallback])
    # Folders are taken for classes only if no other file could hold the labels.
    if (
        "folders" in found
        and not session.settings.class_level
        and any(not is_side_file(session, file) for file in unread_files(session))
    ):
        del found["folders"]
    return found


def _find(session: SessionView, formats: list[str]) -> dict[str, list[str]]:
    found = {
        name: [file for file in FORMATS[name].find(session) if session.may_read(file)] for name in formats
    }
    return {name: files for name, files in found.items() if files}


def _check_json(session: SessionView) -> None:
    """Raise for a damaged JSON file, which no format would recognise as its own."""
    for file in session.files.with_suffix([".json"]):
        if not session.frames.has(without_suffix(file)):
            session.files.json(file)


def unread_files(session: SessionView) -> list[str]:
    """Return the sorted files that may hold labels but were not read, except those `label_files` omits."""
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
    """Return whether the file belongs to one frame and names no shapes. This only suppresses a warning."""
    stem = without_suffix(file).removesuffix(".mask")
    return session.frames.has(stem) and not _SHAPE_WORDS.search(session.head(file))


def _is_project_config(session: SessionView, file: str) -> bool:
    """Return whether the file is Label Studio's labelling interface config."""
    return suffix_of(file) == ".xml" and "<View" in session.head(file)

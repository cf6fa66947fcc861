"""The registered label formats, and the detection of a session's format."""

import contextlib
import re
from dataclasses import replace

import polars as pl

from edgefirst_assets.captures.filenames import holds_frames, is_harmless, suffix_of, without_suffix
from edgefirst_assets.captures.files.session_files import SessionFiles
from edgefirst_assets.captures.files.settings import ReaderSettings
from edgefirst_assets.captures.findings import Code, Findings
from edgefirst_assets.captures.formats import masks
from edgefirst_assets.captures.formats.labels import LABEL_ROWS, LabelFormat, Labels, SessionView
from edgefirst_assets.captures.formats.names_files import is_names_file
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
        settings_file = session.files.source.settings_files[-1]
        described = " and ".join(f"{name} ({files[0]})" for name, files in found.items())
        raise SessionError(
            f"{session.files.source.path} holds labels in several formats: {described}. "
            f'Name one as `format` in {settings_file.name}, such as format = "{next(iter(found))}".'
        )
    for name, files in found.items():
        labels = FORMATS[name].read(session, files)
        session.used.update(files)
        session.files.forget_documents()
        # In a shared table, a sequence without rows is one that is not labelled yet.
        if labels.rows.height or not session.files.source.share:
            return name, labels
    return UNLABELLED, Labels(pl.DataFrame(schema=LABEL_ROWS))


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
    return found or _find(session, [name for name in FORMATS if FORMATS[name].is_fallback])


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

"""Darknet and YOLO text: a file for each image, a class id and a normalised box or outline on each line."""

import re
from posixpath import dirname

import polars as pl

from edgefirst_assets.captures.filenames import without_suffix
from edgefirst_assets.captures.findings import Code, UnreadableFileError
from edgefirst_assets.captures.formats.classnames import dataset_yamls, declared_names, is_names_file
from edgefirst_assets.captures.formats.labels import (
    LabelFormat,
    Labels,
    SessionView,
    box_columns,
    with_all_columns,
    with_fault,
)
from edgefirst_assets.schema import Kind

_LIKE_A_LABEL = re.compile(r"\s*[0-9][0-9.]*([ \t,;]+[-+0-9.eE]+){4}")


def find(session: SessionView) -> list[str]:
    texts = [file for file in session.files.with_suffix([".txt"]) if not is_names_file(session, file)]
    matched = {file for file in texts if session.frames.has(without_suffix(file))}
    label_folders = set(map(dirname, matched)) - {dirname(frame.file) for frame in session.frames.all}

    def is_orphan(file: str) -> bool:
        """Labels whose image is missing, as against a list of files or a note."""
        try:
            text = session.files.text(file)
        except UnreadableFileError:
            return False
        if not text.strip():
            return dirname(file) in label_folders
        return bool(_LIKE_A_LABEL.match(text)) and (bool(matched) or "labels" in file.lower().split("/"))

    return [file for file in texts if file in matched or is_orphan(file)]


def read(session: SessionView, files: list[str]) -> Labels:
    texts, faults = zip(*(_text(session, file) for file in files), strict=True)
    table = pl.DataFrame(
        {"source": files, "image": [*map(without_suffix, files)], "text": texts, "fault": faults},
        dict.fromkeys(("source", "image", "text", "fault"), pl.String),
    )
    text = pl.col("text")
    table = table.with_columns(text.str.replace_all("\r\n?", "\n").str.split("\n"))
    table = table.with_columns(line=pl.int_ranges(1, text.list.len() + 1)).explode("text", "line")
    table = table.with_columns(text.str.replace(r"#.*", "").str.strip_chars(" \t\u00a0\ufeff\x1a"))
    table = table.filter((text != "") | (pl.col("line") == 1))
    # Commas are decimal marks only where something else parts the fields and no number has a point.
    has_decimal_commas = ~text.str.contains(".", literal=True) & text.str.contains(r"[0-9][\s;]+[-0-9]")
    spelt = (
        pl.when(has_decimal_commas).then(text.str.replace_all(r"([0-9]),([0-9])", "$1.$2")).otherwise(text)
    )
    fields = spelt.str.extract_all(r"[^\s,;]+").cast(pl.List(pl.Float64), strict=False)
    table = table.with_columns(fields=fields)

    fields, count = pl.col("fields"), pl.col("fields").list.len()
    class_id, *box = (fields.list.get(index, null_on_oob=True) for index in range(5))
    is_box = count >= 5 if _has_keypoints(session, table["fields"]) else count == 5
    is_outline = ~is_box & (count >= 7) & (count % 2 == 1)
    rows = with_all_columns(
        table.with_columns(
            *box_columns("cxcywh", *(pl.when(is_box).then(value) for value in box)),
            rings=pl.when(is_outline).then(pl.list(fields.list.slice(1))),
            label_index=class_id.cast(pl.Int64, strict=False),
            kind=pl.when(text != "").then(pl.lit(Kind.OBJECT.value)),
            normalised=True,
        )
    )
    is_sound = (is_box | is_outline) & (fields.list.drop_nulls().list.len() == count)
    is_sound &= class_id == pl.col("label_index")
    cause = pl.format("`{}` is not a class id and a box or an outline", text.str.slice(0, 80))
    rows = with_fault(rows, (text != "") & ~is_sound.fill_null(False), Code.BAD_LABEL, cause)
    rows = rows.drop("text", "fields")
    return Labels(rows, declared_names(session), absent_is_background=True, omits_empty_files=True)


def _has_keypoints(session: SessionView, lines: pl.Series) -> bool:
    """Pose labels follow the box with x, y and a visibility of 0, 1 or 2, and no outline reaches 2."""
    if any("kpt_shape" in document for document in dataset_yamls(session).values()):
        return True
    longer = lines.filter(lines.list.len() > 5)
    if longer.is_empty() or (longer.list.len() % 3 != 2).any():
        return False
    visibility = set(longer.list.gather_every(3, offset=7).explode().unique())
    return 2 in visibility and visibility <= {0, 1, 2}


def _text(session: SessionView, file: str) -> tuple[str, str | None]:
    try:
        return session.files.text(file), None
    except UnreadableFileError as error:
        return "", error.cause


FORMAT = LabelFormat(find, read)

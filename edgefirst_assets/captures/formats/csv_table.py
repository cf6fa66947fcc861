"""CSV labels, with or without a header, as any spreadsheet saves them."""

import csv
import io
import itertools
import re
from dataclasses import dataclass, replace
from posixpath import basename

import polars as pl

from edgefirst_assets.captures.filenames import is_image, without_suffix
from edgefirst_assets.captures.findings import Code, UnreadableFileError
from edgefirst_assets.captures.formats.flat_table import flat_labels, new_headings, renamed, roles
from edgefirst_assets.captures.formats.labels import LabelFormat, Labels, SessionView, with_all_columns

_DELIMITERS = ",;\t|"
_ROWS_TO_LOOK_AT = 50
_LABEL_FILE_NAME = re.compile(r"label|annot|truth|box", re.IGNORECASE)
_KAGGLE_EXAMPLE = re.compile(r"sample[ _-]?submission", re.IGNORECASE)
_HEADERLESS = {2: ["file", "label"], 6: ["file", "xmin", "ymin", "xmax", "ymax", "label"]}


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    headings: list[str]
    first_row: int  # of the data


def find(session: SessionView) -> list[str]:
    found = []
    for file in filter(session.may_read, session.files.with_suffix([".csv", ".tsv"])):
        if _KAGGLE_EXAMPLE.search(basename(file)) and not session.settings.label_files:
            session.findings.add(Code.LEFT_OUT, file, "A sample submission holds no ground truth")
        elif _is_marked_as_labels(session, file) or _looks_like_labels(session, file):
            found.append(file)
    return found


def _looks_like_labels(session: SessionView, file: str) -> bool:
    is_side_file = session.frames.has(without_suffix(file))
    return not is_side_file and _layout(session, file, session.files.lenient_text(file)) is not None


def read(session: SessionView, files: list[str]) -> Labels:
    parts = [_read_file(session, file) for file in files]
    return replace(parts[0], rows=pl.concat([with_all_columns(part.rows) for part in parts], how="diagonal"))


def _is_marked_as_labels(session: SessionView, file: str) -> bool:
    """Return whether the file's name or `label_files` marks it as labels, and not as some other log."""
    return bool(_LABEL_FILE_NAME.search(basename(file)) or session.settings.label_files)


def _read_file(session: SessionView, file: str) -> Labels:
    text = session.files.text(file)
    layout = _layout(session, file, text)
    if layout is None:
        remedy = (
            "Give it a header such as `file,label` or `file,label,xmin,ymin,xmax,ymax`, or set `columns`."
        )
        raise UnreadableFileError(file, "Its columns are not recognised", remedy)
    width = len(layout.headings)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=layout.delimiter, skipinitialspace=True)
    records, lines, overlong = [], [], []
    try:
        for cells in itertools.islice(reader, layout.first_row, None):
            if "".join(cells).strip() and cells != layout.headings:
                records.append(cells if len(cells) == width else (cells + [""] * width)[:width])
                lines.append(reader.line_num)
                overlong.append(len(cells) > width and bool("".join(cells[width:]).strip()))
    except csv.Error as error:
        raise UnreadableFileError(file, f"It is not valid CSV: {error}", line=reader.line_num) from error
    headings = [heading.strip() or f"column {index + 1}" for index, heading in enumerate(layout.headings)]
    if len(set(headings)) < width:
        raise UnreadableFileError(
            file, "Two of its columns have the same heading", "Rename one.", layout.first_row
        )
    table = pl.DataFrame(records, dict.fromkeys(headings, pl.String), orient="row")
    unnamed = [name for name, given in zip(headings, layout.headings, strict=True) if not given.strip()]
    table = table.drop(name for name in unnamed if name not in session.settings.columns)
    labels = flat_labels(
        session, renamed(table, session.settings.columns, file), pl.Series(lines, dtype=pl.UInt32), file
    )
    spans_lines = table.select(
        pl.any_horizontal(pl.all().str.contains(f"[\r\n].*[{layout.delimiter}]"))
    ).to_series()
    fault = (
        pl.when(pl.col("line").is_in(list(itertools.compress(lines, overlong))))
        .then(pl.lit(f"The row has more than {width} cells"))
        .otherwise("fault")
    )
    if spans_lines.any() and text.count('"') % 2:
        raise UnreadableFileError(
            file, "A quotation mark is never closed", "Close it.", lines[spans_lines.arg_true()[0]]
        )
    return replace(labels, rows=labels.rows.with_columns(fault=fault))


def _layout(session: SessionView, file: str, text: str) -> _Layout | None:
    """Find the first row that is a header or names an image, using the delimiter that gives most cells."""
    layouts = [_layout_with(session, file, text[: 1 << 16], delimiter) for delimiter in _DELIMITERS]
    return min(
        filter(None, layouts), key=lambda layout: (layout.first_row, -len(layout.headings)), default=None
    )


def _layout_with(session: SessionView, file: str, head: str, delimiter: str) -> _Layout | None:
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = list(itertools.islice(reader, _ROWS_TO_LOOK_AT))
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    for index, (row, cells) in enumerate(zip(rows, filled, strict=True)):
        found = roles(new_headings(cells, session.settings.columns))
        if "image" in found and found.keys() & {"label", "label_index", "xmin", "cx"}:
            return _Layout(delimiter, row, index + 1)
        if len(cells) < 2 or not any(is_image(cell) or session.frames.has(cell) for cell in cells[:2]):
            continue
        # Rows above may be data too, whose images are missing.
        while index and len(filled[index - 1]) == len(cells) and filled[index - 1][0].isdecimal():
            index -= 1
        has_header = any(len(above) >= len(cells) for above in filled[:index])
        width = max(len(each) for each in filled[index : index + 5])
        if width not in _HEADERLESS or (
            has_header and not (width == 2 and _is_marked_as_labels(session, file))
        ):
            return None
        if width == 6 and not all(
            any(map(str.isalpha, each[-1])) for each in filled[index:] if len(each) == width
        ):
            return None  # The class could also be in the second column.
        names = iter(_HEADERLESS[width][:: -1 if is_image(cells[1]) and width == 2 else 1])
        margin = next(place for place, cell in enumerate(row) if cell.strip())
        return _Layout(delimiter, [""] * margin + list(names), index)
    return None


FORMAT = LabelFormat(find, read)

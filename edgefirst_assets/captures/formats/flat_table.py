"""Tables with one plain value in each cell: a class for each image, or a box on each row."""

import re
from collections.abc import Iterable, Mapping, Set

import polars as pl

from edgefirst_assets.captures.filenames import is_image, is_split_name
from edgefirst_assets.captures.findings import Code, UnreadableFileError
from edgefirst_assets.captures.formats.labels import (
    BOX,
    FLAGS,
    LARGEST_FRACTION,
    PASSED,
    Labels,
    SessionView,
    box_columns,
    with_all_columns,
    with_fault,
)
from edgefirst_assets.captures.formats.names_files import declared_names
from edgefirst_assets.captures.formats.values import flag_column
from edgefirst_assets.schema.columns import ANNOTATIONS, Kind

# The headings for each role, without case or punctuation, in order of preference.
_HEADINGS = {
    "image": "filename file imagename imagepath imagefile filepath path image img imageid name id",
    "label": "label labelname class classname category categoryname labels target",
    "label_index": "labelindex classindex classid labelid categoryid",
    "frame": "frame framenumber",
    "group": "group split subset",
    "degradation": "degradation",
    "object_id": "objectid trackid",
    "xmin": "xmin x1 left",
    "ymin": "ymin y1 top",
    "xmax": "xmax x2 right",
    "ymax": "ymax y2 bottom",
    "x": "x bboxx",
    "y": "y bboxy",
    "cx": "cx xcenter centerx xcentre centrex",
    "cy": "cy ycenter centery ycentre centrey",
    "w": "w bboxwidth boxwidth bboxw width",
    "h": "h bboxheight boxheight bboxh height",
    "declared_width": "imagewidth imgwidth",
    "declared_height": "imageheight imgheight",
    "ignore": "ignore",
    "iscrowd": "iscrowd isgroupof",
    "exclude": "exclude",
    "difficult": "difficult",
}
_BOX_FORMS = {
    ("xmin", "ymin", "xmax", "ymax"): "xyxy",
    ("cx", "cy", "w", "h"): "cxcywh",
    ("x", "y", "w", "h"): "ltwh",
    ("xmin", "ymin", "w", "h"): "ltwh",
}
_COORDINATES = {"xmin", "ymin", "xmax", "ymax", "x", "y", "cx", "cy"}
_EDGEFIRST_ONLY = ("box2d", "polygon", "mask")
_MISSING = ["", "NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null", "-"]
_ROWS_TO_LOOK_AT = 20
_LIST_MARKS = re.compile(r"[;|,\[\]'\"]")
_WHOLE = r"^[+-]?[0-9]{1,18}([.,]0*)?$"


def heading_key(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def new_headings(headings: Iterable[str], columns: Mapping[str, str]) -> list[str]:
    """Return the headings as the `columns` setting renames them. A dropped column gets an empty string."""
    by_key = {heading_key(old): new for old, new in columns.items()}
    return [columns.get(heading, by_key.get(heading_key(heading), heading)) for heading in headings]


def renamed(table: pl.DataFrame, columns: Mapping[str, str], file: str) -> pl.DataFrame:
    headings = new_headings(table.columns, columns)
    if repeated := [name for name in headings if name and headings.count(name) > 1]:
        raise UnreadableFileError(
            file, f"It has two columns `{repeated[0]}`", "Rename or drop one with `columns`."
        )
    return pl.DataFrame([column.alias(name) for column, name in zip(table, headings, strict=True) if name])


def roles(headings: Iterable[str]) -> dict[str, str]:
    """Map each role, such as `image` or `xmin`, to the heading that provides it."""
    by_key = {heading_key(heading): heading for heading in reversed(list(headings))}
    found = {role: [by_key[key] for key in keys.split() if key in by_key] for role, keys in _HEADINGS.items()}
    return {role: headings[0] for role, headings in found.items() if headings}


def is_flat(table: pl.DataFrame) -> bool:
    """Return whether an Arrow or Parquet table is laid out like a CSV file, and not as EdgeFirst's."""
    found = roles(table.columns)
    is_foreign = "name" not in table or bool(_COORDINATES & found.keys())
    return "image" in found and is_foreign and not any(name in table for name in _EDGEFIRST_ONLY)


def flat_labels(session: SessionView, table: pl.DataFrame, lines: pl.Series | None, file: str) -> Labels:
    found = roles(table.columns)
    corners = next((corners for corners in _BOX_FORMS if found.keys() >= set(corners)), None)
    has_shapes = _COORDINATES & found.keys() or any("box" in name.lower() for name in table.columns)
    if "image" not in found or not {"label", "label_index"} & found.keys() or (has_shapes and not corners):
        raise UnreadableFileError(
            file,
            f"Its columns ({', '.join(table.columns)}) lack an image, a class or part of a box",
            "Rename them with `columns` to file, label, and xmin, ymin, xmax, ymax or x, y, w, h.",
        )
    found["image"] = _image_column(session, table, found)
    if "group" not in found and (splits := _split_column(table, found)):
        found["group"] = splits
    check_columns(session, file, table, {*found.values(), "name", "file", "filename"})
    if corners and "w" not in corners:  # Beside two corners, `width` and `height` are the image's.
        sides = {"declared_width": found.get("w", ""), "declared_height": found.get("h", "")}
        found = {
            role: name for role, name in sides.items() if heading_key(name) in ("width", "height")
        } | found
    if not corners or "w" not in corners:
        found = {role: name for role, name in found.items() if role not in ("w", "h")}
    cells = pl.DataFrame(
        {role: table[name].cast(pl.String).str.strip_chars() for role, name in found.items()}
    )
    cells = cells.with_columns(pl.all().replace("", None))
    texts = [role for role in ("image", "group", "degradation", "object_id") if role in found]
    passed = [name for name in table.columns if name not in found.values() and name not in ANNOTATIONS]
    rows = cells.select(texts).with_columns(table[name].alias(PASSED + name) for name in passed)
    rows = with_all_columns(rows.with_columns(source=pl.lit(file), line=pl.lit(lines, pl.UInt32)))

    numeric = [
        *(corners or ()),
        *(role for role in ("declared_width", "declared_height", "frame") if role in found),
    ]
    values = _numbers(cells.select(numeric))
    values |= {role: cells.select(flag_column(pl.col(role))).to_series() for role in FLAGS if role in found}
    for role, column in values.items():
        cause = pl.format("`{}` is invalid or ambiguous as {}", pl.lit(cells[role]), pl.lit(found[role]))
        is_unread = column.is_null() & ~cells[role].is_in(_MISSING).fill_null(True)
        rows = with_fault(rows, pl.lit(is_unread), Code.BAD_LABEL, cause)
    rows = rows.with_columns(column.alias(role) for role, column in values.items() if role in rows)
    rows = rows.with_columns(pl.col("frame").cast(pl.UInt32, strict=False))
    rows = rows.with_columns(
        ignore=pl.any_horizontal(pl.col("ignore", "iscrowd", "difficult").fill_null(False))
    )
    names = declared_names(session)
    rows = _with_class(rows, cells, names)
    rows = _with_cells_split(session, rows, names, has_boxes=bool(corners))
    if not corners:
        return Labels(rows.with_columns(kind=pl.lit(Kind.CLASS.value)), names, only_declared=True)
    typical = pl.select(pl.max_horizontal(values[role].abs() for role in corners).median()).item()
    if corners[0] == "x" and _are_centres(*(values[role] for role in corners)):
        problem = "Its boxes fit their images if x and y are centres, but those headings mean the top left"
        raise UnreadableFileError(
            file, problem, "Rename them with `columns` to cx and cy, or to xmin and ymin."
        )
    rows = rows.with_columns(box_columns(_BOX_FORMS[corners], *(pl.lit(values[role]) for role in corners)))
    is_object = pl.any_horizontal(pl.col(*BOX, "label", "label_index").is_not_null())
    rows = rows.with_columns(
        kind=pl.when(is_object).then(pl.lit(Kind.OBJECT.value)), normalised=(typical or 0) <= LARGEST_FRACTION
    )
    return Labels(rows, names, only_declared=True, absent_is_background=True)


def check_columns(session: SessionView, file: str, table: pl.DataFrame, known: Set[str]) -> None:
    for column in (table[name] for name in table.columns if name not in known):
        values = column.drop_nulls()
        plain = values.unique() if not column.dtype.is_nested() else values.head(1)
        for value in plain.head(_ROWS_TO_LOOK_AT).to_list():
            session.fields.check(file, {column.name: None if value in _MISSING else value}, known)


def _split_column(table: pl.DataFrame, found: Mapping[str, str]) -> str | None:
    """Return a column that holds only split names, whatever its heading, or None."""
    for column in table.select(pl.col(pl.String)):
        values = [value for value in column.drop_nulls().unique().head(_ROWS_TO_LOOK_AT) if value.strip()]
        if column.name not in found.values() and values and all(map(is_split_name, values)):
            return column.name
    return None


def _with_cells_split(
    session: SessionView, rows: pl.DataFrame, names: Mapping[int, str], *, has_boxes: bool
) -> pl.DataFrame:
    """Split cells that list several classes into rows. On a box, such a cell is a fault.

    A cell such as `mould crack` lists two classes if each of its words is also a class by itself.
    """
    labels = set(rows["label"].drop_nulls().unique())
    parts = {label: [each for each in map(str.strip, _LIST_MARKS.split(label)) if each] for label in labels}
    words = {label: [word for part in parts[label] for word in part.split()] for label in labels}
    alone, declared = labels | set(names.values()), set(names.values())
    lists = {}
    for label in labels - declared:
        if parts[label] != [label] and (re.search(r"[;|]|^\[", label) or alone.issuperset(parts[label])):
            lists[label] = parts[label]
        elif len(words[label]) > 1 and alone.issuperset(words[label]):
            lists[label] = words[label]
    if lists and has_boxes:
        cause = pl.format("`{}` names several classes for one box", "label")
        return with_fault(rows, pl.col("label").is_in(list(lists)), Code.BAD_LABEL, cause)
    if lists:
        each = pl.Series([lists.get(label, [label]) for label in rows["label"]], dtype=pl.List(pl.String))
        rows = rows.with_columns(label=each).explode("label", empty_as_null=True)
    several = pl.struct("label", "label_index").n_unique().over("image", "frame") > 1
    if not has_boxes:
        cause_text = "Images with several classes, any of which counts as correct"
        session.findings.add_counts(
            Code.SEVERAL_CLASSES, rows.filter(several).unique("image", maintain_order=True), cause_text
        )
    return rows


def _image_column(session: SessionView, table: pl.DataFrame, found: Mapping[str, str]) -> str:
    """Return the image column. An `id` may be just a row number, so a column of file names is preferred."""
    if heading_key(found["image"]) in ("id", "imageid", "name") and "frame" not in found:
        for column in table.head(_ROWS_TO_LOOK_AT).select(pl.col(pl.String)):
            cells = column.str.strip_chars().drop_nulls()
            if any(is_image(cell) and session.frames.has(cell) for cell in cells):
                return column.name
    return found["image"]


def _are_centres(x: pl.Series, y: pl.Series, width: pl.Series, height: pl.Series) -> bool:
    """Return whether x and y look like the centres of normalised boxes.

    They do if all boxes fit the image when read as centres, and over a tenth leave it when read as corners.
    """
    fits = ((x - 0.5).abs() + width / 2 <= 0.51) & ((y - 0.5).abs() + height / 2 <= 0.51)
    leaves = (x + width > 1.05) | (y + height > 1.05)
    return fits.all() and 10 * leaves.sum() > leaves.count()


def _numbers(cells: pl.DataFrame) -> dict[str, pl.Series]:
    """Parse each column as numbers, with either a decimal point or a decimal comma.

    A cell becomes null if it is not a number, or if it is like `1,024` and no other cell shows whether the
    comma marks decimals or thousands.
    """

    def is_grouped(mark: str) -> pl.Expr:
        return pl.all().str.contains(rf"^-?[1-9][0-9]{{0,2}}([{mark}][0-9]{{3}})+([^0-9{mark}][0-9]*)?$")

    def marks_decimals(mark: str) -> bool:
        has_decimals = pl.all().str.contains(rf"[{mark}][0-9]+$") & ~is_grouped(mark)
        return any(column.any() for column in cells.select(has_decimals))

    cells = cells.select(pl.all().str.replace_all(r"([0-9])[\s']([0-9]{3})", "$1$2"))
    comma, point = marks_decimals(","), marks_decimals(".")
    if comma != point:
        grouping = "." if comma else ","
        ungrouped = pl.all().str.replace_all(grouping, "", literal=True)
        cells = cells.select(pl.when(is_grouped(grouping)).then(ungrouped).otherwise(pl.all()))
    else:
        cells = cells.select(pl.when(~is_grouped(",") & ~(is_grouped(".") & comma)).then(pl.all()))
    numbers = pl.all().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).fill_nan(None)
    return cells.select(numbers).to_dict()


def _with_class(rows: pl.DataFrame, cells: pl.DataFrame, names: Mapping[int, str]) -> pl.DataFrame:
    """Set `label` or `label_index` from the class columns.

    A column of integers holds class ids, whatever its heading, unless the class names are those integers.
    """
    for role in (role for role in ("label_index", "label") if role in cells):
        column = cells[role].replace(_MISSING, None)
        is_whole = column.str.contains(_WHOLE)
        is_ids = 2 * is_whole.sum() > column.count() and not column.is_in(list(names.values())).all()
        if is_ids or (role == "label_index" and is_whole.all()):
            ids = column.str.replace(r"[.,]0*$", "").cast(pl.Int64, strict=False)
            cause = pl.format("`{}` is not a class id, unlike the other rows", pl.lit(column))
            rows = with_fault(
                rows.with_columns(label_index=ids), pl.lit(~is_whole), Code.UNKNOWN_CLASS, cause
            )
        else:
            rows = rows.with_columns(label=column)
    return rows

"""EdgeFirst annotation tables of every schema version, told apart by their column types."""

import json
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from edgefirst_assets.captures.filenames import TABLE_SUFFIXES, suffix_of, without_suffix
from edgefirst_assets.captures.findings import Code, UnreadableFileError
from edgefirst_assets.captures.formats.edgefirst_files import json_entries, load_table, require_name
from edgefirst_assets.captures.formats.edgefirst_sequences import load_sequence
from edgefirst_assets.captures.formats.flat_table import check_columns, flat_labels, is_flat, renamed
from edgefirst_assets.captures.formats.labels import (
    BOX,
    FLAGS,
    LABEL_ROWS,
    PASSED,
    LabelFormat,
    Labels,
    SessionView,
    box_columns,
    with_all_columns,
    with_fault,
)
from edgefirst_assets.captures.formats.names_files import distinct_by_id
from edgefirst_assets.captures.formats.values import MALFORMED, explain, flag, text, whole_number
from edgefirst_assets.imaging.masks import split_rings
from edgefirst_assets.schema.columns import ANNOTATIONS, Kind
from edgefirst_assets.schema.skeletons import skeletons_from_json

_SAME_NAME = ("frame", "object_id", "label", "label_index", "group", "degradation", "image_id")
_EXPORTED = {"box_pixels": "exported_box", "rle": "exported_rle", "area": "exported_area"}
_AS_EXPORTED = ("keypoint_names", "checked_classes", "track_boxes")
_OURS_IN_PIXELS = ("corners", "keypoints", "keypoint_area")
_USED = {*_SAME_NAME, *FLAGS, "name", "object_reference", "box2d", "polygon", "mask", "size"}
_OTHER_SCHEMA_COLUMNS = {
    "box3d",
    "location",
    "pose",
    "truncation",
    "occlusion",
    "timing",
    "category_frequency",
    "visibility",
}
_OTHER_SENSOR = r"\.(mask|depth|radar|lidar)$"


def find(session: SessionView) -> list[str]:
    documents = session.json_files(["samples", "image_name", "label_name", "sequence_name", "box2d"])
    tables = sorted(session.files.with_suffix(TABLE_SUFFIXES))
    tables += [file for file in documents if json_entries(session.files.json(file)) is not None]
    # D.arrow, D.parquet and D.json are one table in three forms.
    session.used.update(tables)
    forms = {without_suffix(file): file for file in reversed(tables) if session.may_read(file)}
    return sorted(forms.values())


def read(session: SessionView, files: list[str]) -> Labels:
    parts = [_read_file(session, file) for file in files]
    first = parts[0]
    if len({(part.semantic_labels, part.ignore_index) for part in parts}) > 1:
        raise UnreadableFileError(
            files[0], "The tables number their mask classes differently", "Split the session."
        )
    try:
        rows = pl.concat([with_all_columns(part.rows) for part in parts], how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise UnreadableFileError(files[0], f"The tables' columns do not fit together ({error})") from error
    more = [name for part in parts for name in (*part.names.values(), *part.more_classes)]
    return replace(first, rows=rows, more_classes=tuple(more))


def _read_file(session: SessionView, file: str) -> Labels:
    source, columns = session.files.source, session.settings.columns
    if source.share:
        table, metadata = load_sequence(source.root / file, source.share.sequence, columns)
        session.files.check_unchanged(file)
    else:
        table, metadata = load_table(file, session.files.read(file), session.fields)
        table = renamed(table, columns, file)
    # Row numbers of a shared table would move with every edit of another sequence.
    has_lines = not source.share and suffix_of(file) != ".json"
    lines = pl.int_range(1, pl.len() + 1, dtype=pl.UInt32) if has_lines else pl.lit(None, pl.UInt32)
    try:
        if "box_pixels" in table and table.schema.get("labelled") == pl.Boolean:  # one of our own tables
            table, lines = table.filter(pl.col("labelled").fill_null(True)), pl.lit(None, pl.UInt32)
        if is_flat(table):
            return flat_labels(session, table, table.select(lines).to_series() if has_lines else None, file)
        is_ours = "box_pixels" in table
        check_columns(
            session, file, table, _USED | _OTHER_SCHEMA_COLUMNS | (set(ANNOTATIONS) if is_ours else {"kind"})
        )
        rows = _label_rows(table, metadata, file).with_columns(source=pl.lit(file), line=lines)
        rows = rows.filter(~pl.col("image").str.contains(_OTHER_SENSOR).fill_null(False))
        skeletons = skeletons_from_json(json.loads(metadata.get("skeletons", "{}")))
        return replace(_with_classes(rows, metadata), skeletons=skeletons)
    except pl.exceptions.PolarsError as error:
        cause = f"A column has the wrong type ({str(error).splitlines()[0]})"
        raise UnreadableFileError(file, cause, "Correct it, or drop it with `columns`.") from error
    except (*MALFORMED, RecursionError) as error:
        raise UnreadableFileError(file, f"Its metadata {explain(error)}") from error


def _label_rows(table: pl.DataFrame, metadata: Mapping[str, str], file: str) -> pl.DataFrame:
    require_name(table, file)
    if "object_id" not in table:
        table = table.rename({"object_reference": "object_id"}, strict=False)
    given = {name for name in table.columns if table[name].null_count() < table.height}
    rows = with_all_columns(table.select(_columns(table, given, metadata)))
    normalised = flag(metadata.get("box2d_normalized", True))
    if not normalised:
        rows = _with_outlined_boxes_as_fractions(rows)
    ignore = pl.col("ignore").fill_null(False) | pl.col("iscrowd").fill_null(False)
    has_class = pl.col("label").is_not_null() | pl.col("label_index").is_not_null()
    has_shape = pl.any_horizontal(pl.col("left", "width", "rings").is_not_null())
    has_mask = pl.col("mask").is_not_null()
    is_region = ignore | pl.col("exclude").fill_null(False)
    only_3d = pl.col(f"{PASSED}box3d").is_not_null() if "box3d" in given else pl.lit(False)
    kind = (
        pl.when(has_mask & ~has_shape & ~has_class & ~is_region)
        .then(pl.lit(Kind.SEMANTIC.value))
        .when(has_shape | has_mask)
        .then(pl.lit(Kind.OBJECT.value))
        .when(has_class & ~only_3d)
        .then(pl.lit(Kind.CLASS.value))
    )
    return rows.with_columns(
        kind=kind,
        ignore=ignore,
        difficult=pl.col("difficult") & ignore,
        normalised=normalised | pl.col("rings").is_not_null(),
    )


def _columns(table: pl.DataFrame, given: set[str], metadata: Mapping[str, str]) -> list[pl.Expr]:
    """Map the table's columns to those of LABEL_ROWS. `given` names the columns that are not all null."""
    columns = [
        pl.col("name").alias("image"),
        *(pl.col(name) for name in (*_SAME_NAME, *FLAGS) if name in given),
    ]
    columns += [
        pl.col(name).alias(_EXPORTED[name]) for name in _EXPORTED if name in given and "box_pixels" in given
    ]
    if "box_pixels" in given:
        columns += [pl.col(name) for name in _AS_EXPORTED if name in given]
        columns += [
            pl.col(name).alias(f"exported_{name}")
            for name in (*_OURS_IN_PIXELS, "whole_box")
            if name in given
        ]
    columns += [pl.col(name).alias(PASSED + name) for name in table.columns if name not in ANNOTATIONS]
    if "box2d" in given:
        columns += box_columns(metadata.get("box2d_format", "cxcywh"), *_items(table["box2d"], 4))
    if "size" in given:
        width, height = _items(table["size"], 2)
        columns += [width.alias("declared_width"), height.alias("declared_height")]
    rings = [pl.col("polygon").cast(LABEL_ROWS["rings"])] if "polygon" in given else []
    if "mask" in given and table["mask"].dtype == pl.Binary:
        columns.append(pl.col("mask"))
    elif "mask" in given:
        rings.append(pl.lit(_as_rings(table["mask"])))
    if rings:
        columns.append(pl.coalesce(pl.when(each.list.len() > 0).then(each) for each in rings).alias("rings"))
    return columns


def _with_outlined_boxes_as_fractions(rows: pl.DataFrame) -> pl.DataFrame:
    """Normalise the pixel boxes of rows with a polygon: polygons are normalised, and a row has one unit."""
    sides = (pl.col("declared_width"), pl.col("declared_height")) * 2
    scaled = [pl.col(name) / side for name, side in zip(BOX, sides, strict=True)]
    mixed = pl.col("rings").is_not_null()
    rows = with_fault(
        rows, mixed & sides[0].is_null(), Code.BAD_LABEL, "A pixel box with a polygon needs `size`"
    )
    return rows.with_columns(
        pl.when(mixed).then(value).otherwise(name).alias(name)
        for name, value in zip(BOX, scaled, strict=True)
    )


def _items(column: pl.Series, count: int) -> list[pl.Expr]:
    values = pl.lit(column.cast(pl.List(pl.Float64)).cast(pl.Array(pl.Float64, count)))
    return [values.arr.get(index) for index in range(count)]


def _as_rings(column: pl.Series) -> pl.Series:
    outlines = column.cast(pl.List(pl.Float64))
    return pl.Series(
        [None if values is None else split_rings(values.to_numpy()) for values in outlines],
        dtype=LABEL_ROWS["rings"],
    )


def _with_classes(rows: pl.DataFrame, metadata: Mapping[str, str]) -> Labels:
    listed = [text(name) or "" for name in list(json.loads(metadata.get("labels", "[]")))]
    categories = {
        text(name) or "": entry for name, entry in json.loads(metadata.get("category_metadata", "{}")).items()
    }
    ids = {
        whole_number(entry["id"]): name
        for name, entry in sorted(categories.items())
        if entry.get("id") is not None
    }
    void = whole_number(metadata["ignore_index"]) if "ignore_index" in metadata else None
    is_semantic = (
        metadata.get("mask_interpretation") == "class_index" or (rows["kind"] == Kind.SEMANTIC).any()
    )
    scored = [name for index, name in enumerate(listed) if not (is_semantic and index == void)]
    return Labels(
        rows,
        names=distinct_by_id(ids),
        more_classes=(*scored, *sorted(categories.keys() - ids.values())),
        semantic_labels=tuple(listed) if is_semantic else (),
        ignore_index=void,
        names_frames=True,
    )


FORMAT = LabelFormat(find, read)

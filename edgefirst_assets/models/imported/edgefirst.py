"""Read an EdgeFirst table with score columns, from edgefirst-profiler or from another store's predictions."""

import json
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from edgefirst_assets.captures.findings import UnreadableFileError
from edgefirst_assets.captures.formats.edgefirst_files import load_table
from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.geometry import cxcywh_to_xyxy, resize_labels, xyxy_to_xywh
from edgefirst_assets.imaging.masks import (
    binarise_mask,
    decode_class_map,
    encode_class_map,
    encode_rle,
    polygons_to_rle,
    split_rings,
)
from edgefirst_assets.models.imported.files import HeldFile
from edgefirst_assets.models.imported.join import Results, Target
from edgefirst_assets.models.imported.shapes import box_of_mask, checked
from edgefirst_assets.models.runtimes.portable.engine import first_line
from edgefirst_assets.models.table import POSITION
from edgefirst_assets.schema.columns import (
    ANNOTATIONS,
    OPTIONAL_COLUMNS,
    PREDICTIONS,
    SHAPE_COLUMNS,
    UNSEEN_PIXEL,
    Kind,
    conformed,
)
from edgefirst_assets.storage.tables import STAMP_KEY

_SCORES = ("score", "box2d_score", "mask_score", "polygon_score")
_COLUMNS = {
    **{
        name: PREDICTIONS[name]
        for name in ("name", "frame", "label", "label_index", "kind", "mask", "rle", *OPTIONAL_COLUMNS)
    },
    **{name: pl.Array(pl.Float64, 4) for name in ("box2d", "box_pixels")},
    **{name: ANNOTATIONS[name] for name in ("polygon", "size")},
    **dict.fromkeys(_SCORES, pl.Float64()),
}
_TO_XYWH: dict[str, Callable[[Any], Any]] = {
    "cxcywh": lambda boxes: xyxy_to_xywh(cxcywh_to_xyxy(boxes)),
    "xyxy": xyxy_to_xywh,
    "ltwh": np.asarray,
}
_STAGES = ("preprocess", "inference", "decode")


def read_edgefirst(path: Path | HeldFile, target: Target) -> Results:
    try:
        table, metadata = load_table(path.name, path.read_bytes())
        rows = _with_positions(_standard_columns(table), target)
        sizes = np.array(target.frames.sizes).reshape(-1, 2)[rows[POSITION].to_numpy()]
        rows = _with_masks(_with_boxes(_with_kinds(rows, metadata), sizes, metadata), sizes, metadata)
        for column in SHAPE_COLUMNS:
            for points in rows[column].drop_nulls().to_list():
                checked(column, points)
        labels = [str(name) for name in json.loads(metadata.get("labels", "[]"))]
        machine = _machine(metadata)
    except (
        UnreadableFileError,
        pl.exceptions.PolarsError,
        ValueError,
        TypeError,
        KeyError,
        RecursionError,
    ) as error:
        cause = error.cause if isinstance(error, UnreadableFileError) else first_line(error)
        raise ModelError(f"this is not a valid EdgeFirst table: {cause}. Write it again.") from error
    if not (rows["kind"] == Kind.SEMANTIC).any():
        labels = []
    elif not (labels or target.labels):
        raise ModelError("its class-index masks come without class names. Set `labels`.")
    scored = pl.col("kind").is_in([Kind.OBJECT.value, Kind.CLASS.value])
    for fault, remedy in (
        (
            ~pl.col("score").is_finite().fill_null(False),
            "score. Fill `box2d_score`, `mask_score` or `polygon_score`",
        ),
        (pl.col("label").is_null() & pl.col("label_index").is_null(), "class. Fill `label`"),
    ):
        if len(faulty := rows.filter(scored & fault)):
            raise ModelError(f"a prediction on `{faulty['name'][0]}` has no {remedy}.")
    unnamed = rows.select(pl.when(pl.col("label").is_null()).then("label_index"))
    rows = rows.with_columns(label=rows["label"].fill_null(target.with_labels(unnamed)["label"]))
    kept = (
        POSITION,
        "kind",
        "label",
        "label_index",
        "score",
        "box_pixels",
        "rle",
        "mask",
        *OPTIONAL_COLUMNS,
        "timing",
    )
    # A frame without predictions may still have its timing.
    is_only_row = pl.col("timing").is_not_null() & (pl.len().over(POSITION) == 1)
    return Results(
        rows.filter(pl.col("kind").is_not_null() | is_only_row).select(kept), labels, machine=machine
    )


def _machine(metadata: Mapping[str, str]) -> dict[str, str]:
    """Return the CPU and runtime that another store's predictions were timed on, if recorded."""
    summary = dict(json.loads(metadata.get(STAMP_KEY, '{"summary": {}}'))["summary"])
    if not summary.get("cpu"):
        return {}
    return {"cpu": str(summary["cpu"]), "timed_with": str(summary.get("timed_with", summary["runtime"]))}


def _standard_columns(table: pl.DataFrame) -> pl.DataFrame:
    if "name" not in table.columns:
        raise ValueError("it has no `name` column")
    if table.schema.get("mask") == pl.List and "polygon" not in table.columns:
        rings = [flat and split_rings(np.array(flat, float)) for flat in table["mask"].to_list()]
        table = table.drop("mask").with_columns(polygon=pl.Series(rings, dtype=ANNOTATIONS["polygon"]))
    timed = table["timing"].struct.fields if table.schema.get("timing") == pl.Struct else []
    stages = [
        pl.col("timing").struct[name] if name in timed else pl.lit(None).alias(name) for name in _STAGES
    ]
    timing = pl.when(pl.col("timing").is_not_null()).then(pl.struct(stages)) if timed else pl.lit(None)
    return table.select(
        *conformed(table, _COLUMNS),
        timing=timing.cast(PREDICTIONS["timing"]),
    ).with_columns(score=pl.coalesce(_SCORES))


def _with_positions(rows: pl.DataFrame, target: Target) -> pl.DataFrame:
    stems = rows.select(pl.concat_str("name", "frame", separator="_", ignore_nulls=True)).to_series()
    positions = pl.Series(POSITION, list(map(cache(target.frames.by_name), stems)), pl.Int64)
    return rows.with_columns(positions).drop_nulls(POSITION)


def _with_kinds(rows: pl.DataFrame, metadata: Mapping[str, str]) -> pl.DataFrame:
    has = {name: pl.col(name).is_not_null() for name in rows.columns}
    is_class_map = has["mask"] & ~has["box2d"] & pl.lit(metadata.get("mask_interpretation") == "class_index")
    kind = (
        pl.when(is_class_map)
        .then(pl.lit(Kind.SEMANTIC.value))
        .when(has["box2d"] | has["box_pixels"] | has["mask"] | has["polygon"])
        .then(pl.lit(Kind.OBJECT.value))
        .when(has["label"] | has["label_index"])
        .then(pl.lit(Kind.CLASS.value))
    )
    return rows.with_columns(kind=pl.coalesce("kind", kind))


def _with_boxes(rows: pl.DataFrame, sizes: Any, metadata: Mapping[str, str]) -> pl.DataFrame:
    if (
        rows["size"].is_not_null()
        & rows["box_pixels"].is_not_null()
        & (rows["size"] != pl.Series(sizes).cast(ANNOTATIONS["size"]))
    ).any():
        raise ModelError(
            "its frames differ in size from this session's. Import results made from these frames."
        )
    xywh = _TO_XYWH[metadata.get("box2d_format", "cxcywh")](rows["box2d"].to_numpy())
    given = xywh[rows["box2d"].is_not_null().to_numpy()]
    is_normalized = metadata.get("box2d_normalized", "true").lower() == "true"
    if not np.isfinite(given).all() or (given[:, 2:] < 0).any() or (is_normalized and (given > 4).any()):
        raise ModelError("`box2d` holds pixels, NaN or a negative size. Write normalised cx, cy, w, h.")
    pixels = pl.Series(xywh * np.tile(sizes, 2) if is_normalized else xywh)
    return rows.with_columns(
        box_pixels=pl.coalesce("box_pixels", pl.when(pl.col("box2d").is_not_null()).then(pixels))
    )


def _with_masks(rows: pl.DataFrame, sizes: Any, metadata: Mapping[str, str]) -> pl.DataFrame:
    if rows["mask"].is_null().all() and rows["polygon"].is_null().all():
        return rows
    meaning = metadata.get("mask_interpretation")
    columns = ("kind", "polygon", "mask", "rle", "box_pixels")
    done: list[tuple[bytes | None, str | None, list[float] | None]] = []
    for (kind, rings, png, rle, box), size in zip(
        rows.select(columns).iter_rows(), sizes.tolist(), strict=True
    ):
        pixels = resize_labels(_decode(png), size) if png else None
        if kind == Kind.SEMANTIC and pixels is not None:
            pixels[pixels == int(metadata.get("ignore_index", UNSEEN_PIXEL))] = UNSEEN_PIXEL
            done.append((encode_class_map(pixels), None, None))
            continue
        if rle is None and pixels is not None:
            rle = encode_rle(binarise_mask(pixels, png, meaning))
        elif rle is None and rings:
            rle = polygons_to_rle(
                [(np.reshape(ring, (-1, 2)) * size).ravel().tolist() for ring in rings], size
            )
        if box is None and rle is not None:
            box = box_of_mask(rle, size)
        done.append((None, rle, box))
    schema = {name: PREDICTIONS[name] for name in ("mask", "rle", "box_pixels")}
    return rows.with_columns(*pl.DataFrame(done, schema, orient="row"))


def _decode(png: bytes) -> Any:
    try:
        pixels = decode_class_map(png)
    except OSError as error:
        raise ValueError("a `mask` is not a PNG") from error
    if pixels.ndim != 2:
        raise ValueError("a `mask` is in colour, not grey")
    return pixels

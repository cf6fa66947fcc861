"""The columns of the tables that pass between steps.

Annotations and predictions follow EdgeFirst's schema 2026.10 and add columns of our own. A frame's values
repeat on each of its rows, a frame with nothing on it is one row whose `kind` is null, and rows are in
canonical order: name, then frame number, then the order of the source.
"""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

import polars as pl

EDGEFIRST_SCHEMA_VERSION = "2026.10"

FRAME_KEY = ("name", "frame")

# Stored as Categorical, as EdgeFirst's tools expect, and always String in memory.
CATEGORICAL_COLUMNS = ("label", "group")


class Kind(StrEnum):
    """The kind of label or prediction that a row holds."""

    OBJECT = "object"  # a box, perhaps with an outline or a mask
    CLASS = "class"  # a label for the whole frame
    SEMANTIC = "semantic"  # `mask` is a PNG of class indices


class Column(NamedTuple):
    dtype: Any  # a polars type
    meaning: str


def schema_of(columns: Mapping[str, Column]) -> pl.Schema:
    return pl.Schema({name: column.dtype for name, column in columns.items()})


def meanings_of(columns: Mapping[str, Column]) -> dict[str, str]:
    return {name: column.meaning for name, column in columns.items()}


# In a predicted class map, this value marks a pixel that the model did not see.
UNSEEN_PIXEL = 65535

TRACK_BOX = pl.Schema(
    {
        "object_id": pl.String(),
        "label": pl.String(),
        "box_pixels": pl.Array(pl.Float64, 4),
        "ignore": pl.Boolean(),
        "exclude": pl.Boolean(),
    }
)

ANNOTATION_COLUMNS = {
    "name": Column(pl.String(), "The image's name without its suffix, or the sequence's"),
    "frame": Column(pl.UInt32(), "The frame's number in its sequence; null for a single image"),
    "object_id": Column(pl.String(), "The source's id of the object or, in a sequence, of its track"),
    "label": Column(pl.String(), "The class's name"),
    "label_index": Column(pl.UInt64(), "The source's number of the class"),
    "group": Column(pl.String(), "The split, such as train or val"),
    "box2d": Column(
        pl.Array(pl.Float32, 4), "Centre x, centre y, width and height, as fractions of the frame"
    ),
    "polygon": Column(pl.List(pl.List(pl.Float32)), "Rings of x, y, x, y, as fractions of the frame"),
    "mask": Column(pl.Binary(), "A PNG of the object's mask or, in a semantic row, of class indices"),
    "size": Column(pl.Array(pl.UInt32, 2), "The upright frame's width and height in pixels"),
    "ignore": Column(pl.Boolean(), "Not scored: for its label, or for every class if it has none"),
    "iscrowd": Column(pl.Boolean(), "A region of many objects, which is not scored"),
    "exclude": Column(pl.Boolean(), "An object outside the class list"),
    "degradation": Column(pl.String(), "How poor the frame's conditions are, in the source's words"),
    "session": Column(pl.String(), "The session's name"),
    "kind": Column(pl.String(), "object, class or semantic; null for a frame with nothing on it"),
    "file": Column(pl.String(), "Where the frame is, relative to the session"),
    "content": Column(pl.String(), "A hash of the frame's source bytes"),
    "orientation": Column(pl.UInt8(), "The EXIF orientation that makes the frame upright"),
    "image_id": Column(pl.String(), "The source's id of the frame, which COCO results refer to"),
    "difficult": Column(pl.Boolean(), "With `ignore`: one object, matched by IoU, rather than a region"),
    # Float32 fractions would move IoUs across thresholds.
    "box_pixels": Column(pl.Array(pl.Float64, 4), "Left, top, width and height in source pixels"),
    "area": Column(pl.Float64(), "In square pixels: the source's, or else the mask's, or else the box's"),
    "rle": Column(pl.String(), "The object's mask as COCO's compressed counts, at `size`"),
    "whole_box": Column(
        pl.Array(pl.Float64, 4), "`box_pixels` before clipping, if it extends past the frame"
    ),
    "corners": Column(pl.Array(pl.Float64, 8), "An oriented box's four corners, as x, y in source pixels"),
    "rotation": Column(pl.Float64(), "Degrees clockwise from the x axis to that box's first side"),
    "keypoints": Column(
        pl.List(pl.Float64), "x and y in source pixels, then 0 (unlabelled), 1 (hidden) or 2 (visible)"
    ),
    "keypoint_names": Column(pl.List(pl.String), "The name of each keypoint, where the source has names"),
    "keypoint_area": Column(pl.Float64(), "The area for OKS: `area`, times 0.53 if that is the box's"),
    "track_boxes": Column(
        pl.List(pl.Struct(TRACK_BOX)),
        "On a frame's first row: boxes that only tracking counts, such as those wholly outside the frame",
    ),
    "checked_classes": Column(pl.List(pl.String), "If not null, only these classes are scored on the frame"),
    "pixel_range": Column(
        pl.Array(pl.Float64, 2), "The black and white levels of a frame of over 8 bits, if they are set"
    ),
    "labelled": Column(pl.Boolean(), "Whether the frame has ground truth. If not, it is no background frame"),
    "label_file": Column(pl.String(), "The session's file that labels the frame"),
    "label_line": Column(pl.UInt32(), "The label's line in that file, if the format has one label to a line"),
    "corrected": Column(pl.Boolean(), "Whether the label comes from the corrections"),
}
ANNOTATIONS = schema_of(ANNOTATION_COLUMNS)


def annotation_columns(*names: str) -> dict[str, Column]:
    return {name: ANNOTATION_COLUMNS[name] for name in names}


PREDICTION_COLUMNS = {
    **annotation_columns("name", "frame", "label", "label_index", "box2d"),
    "box2d_score": Column(pl.Float32(), "The box's score, as EdgeFirst's tools read it"),
    "mask": Column(pl.Binary(), "In a semantic row: a PNG of the model's class indices, at `size`"),
    "mask_score": Column(pl.Float32(), "The mask's score, as EdgeFirst's tools read it"),
    **annotation_columns("size"),
    "timing": Column(
        pl.Struct({"preprocess": pl.Int64, "inference": pl.Int64, "decode": pl.Int64}),
        "The nanoseconds that the frame took in each stage",
    ),
    **annotation_columns("session", "kind"),
    "pixels": Column(pl.String(), "The id of the cached image that the model saw; null if imported"),
    # Float32 would tie imported scores that differ.
    "score": Column(pl.Float64(), "The model's confidence"),
    **annotation_columns("box_pixels", "rle", "object_id"),
    # These are lists, since a null array would take as much space as a full one.
    "corners": Column(pl.List(pl.Float64), ANNOTATION_COLUMNS["corners"].meaning),
    "keypoints": Column(pl.List(pl.Float64), "x and y in source pixels, then a score, for each keypoint"),
}
PREDICTIONS = schema_of(PREDICTION_COLUMNS)
SHAPE_COLUMNS = ("corners", "keypoints")
OPTIONAL_COLUMNS = ("object_id", *SHAPE_COLUMNS)  # only some tasks' predictions fill these

SEVERITY_ORDER = pl.col("severity").cast(pl.Enum(["error", "warning", "info"]))  # a sort key for FINDINGS

FINDINGS = pl.Schema(
    {
        "session": pl.String(),
        "file": pl.String(),
        "line": pl.UInt32(),
        "severity": pl.String(),  # error, warning or info
        "code": pl.String(),
        "cause": pl.String(),
        "remedy": pl.String(),
    }
)

SESSION_COLUMNS = {
    **annotation_columns("session"),
    "state": Column(pl.String(), "current, unlabelled, stale, failed or arriving"),
    "frames": Column(pl.UInt32(), "How many frames are usable"),
    "excluded": Column(pl.UInt32(), "How many frames were excluded"),
    "reason": Column(pl.String(), "Why it is stale, failed or arriving"),
}
SESSIONS = schema_of(SESSION_COLUMNS)

FRAME_COLUMNS = (
    *FRAME_KEY,
    *("session", "group", "degradation", "size", "file", "content", "orientation", "image_id", "pixel_range"),
    "labelled",
)


def frame_position() -> pl.Expr:
    """Return each row's frame index, from 0. The rows of each frame must be consecutive."""
    return pl.struct(FRAME_KEY).rle_id().cast(pl.Int32)


def conformed(table: pl.DataFrame, schema: Mapping[str, pl.DataType]) -> list[pl.Expr]:
    """Return expressions that cast the table to `schema`, with nulls for the columns that it lacks."""
    return [
        pl.col(name).cast(dtype) if name in table else pl.lit(None, dtype).alias(name)
        for name, dtype in schema.items()
    ]


def in_groups(table: pl.DataFrame, is_chosen: Callable[[str | None], bool]) -> pl.DataFrame:
    chosen = pl.Series([group for group in table["group"].unique() if is_chosen(group)], dtype=pl.String)
    return table.filter(pl.col("group").is_in(chosen.implode(), nulls_equal=True))


def only_frames(rows: pl.DataFrame, frames: pl.DataFrame) -> pl.DataFrame:
    """Return the rows that are on one of `frames`."""
    return rows.join(
        frames.select(FRAME_KEY), on=FRAME_KEY, how="semi", nulls_equal=True, maintain_order="left"
    )


def frames_of(annotations: pl.DataFrame) -> pl.DataFrame:
    """Return one row per frame, in canonical order. The column `pixels` identifies the upright image."""
    ends = (pl.col("pixel_range").arr.get(end) for end in (0, 1))
    return (
        annotations.select(FRAME_COLUMNS)
        .unique(FRAME_KEY, keep="first", maintain_order=True)
        .with_columns(pixels=pl.concat_str("content", "orientation", *ends, separator="-", ignore_nulls=True))
    )

"""The columns of the tables that pass between steps.

Both tables follow EdgeFirst's schema 2026.10 and add columns of our own. A frame's values repeat on each
of its rows, a frame with nothing on it is one row whose `kind` is null, and rows are in canonical order:
name, then frame number, then the order of the source.
"""

from collections.abc import Callable
from enum import StrEnum

import polars as pl

EDGEFIRST_SCHEMA_VERSION = "2026.10"

FRAME_KEY = ("name", "frame")

# Stored as Categorical, as EdgeFirst's tools expect, and always String in memory.
CATEGORICAL_COLUMNS = ("label", "group")


class Kind(StrEnum):
    """What a row says about its frame."""

    OBJECT = "object"  # a box, perhaps with an outline or a mask
    CLASS = "class"  # a label for the whole frame
    SEMANTIC = "semantic"  # `mask` is a PNG of class indices


ANNOTATIONS = pl.Schema(
    {
        "name": pl.String(),
        "frame": pl.UInt32(),
        "object_id": pl.String(),
        "label": pl.String(),
        "label_index": pl.UInt64(),  # the source's own id
        "group": pl.String(),
        "box2d": pl.Array(pl.Float32, 4),  # normalised centre x, centre y, width, height
        "polygon": pl.List(pl.List(pl.Float32)),  # rings of normalised x, y, x, y
        "mask": pl.Binary(),  # PNG
        "size": pl.Array(pl.UInt32, 2),  # width, height, once `orientation` is applied
        "ignore": pl.Boolean(),  # not scored: for its label, or for every class if it has none
        "iscrowd": pl.Boolean(),
        "exclude": pl.Boolean(),  # an object outside the class list
        "degradation": pl.String(),
        "session": pl.String(),
        "kind": pl.String(),
        "file": pl.String(),  # where the frame is, relative to the session
        "content": pl.String(),  # hash of the frame's source bytes
        "orientation": pl.UInt8(),  # the EXIF orientation to apply
        "image_id": pl.String(),  # the source's own id, which COCO results refer to
        "difficult": pl.Boolean(),  # with `ignore`: one object, matched by IoU, rather than a region
        # Left, top, width, height in source pixels. Float32 fractions would move IoUs across thresholds.
        "box_pixels": pl.Array(pl.Float64, 4),
        "area": pl.Float64(),  # the source's, or else the mask's, or else the box's
        "rle": pl.String(),  # the instance's mask as COCO's compressed counts, at `size`
    }
)

PREDICTIONS = pl.Schema(
    {
        "name": pl.String(),
        "frame": pl.UInt32(),
        "label": pl.String(),
        "label_index": pl.UInt64(),
        "box2d": ANNOTATIONS["box2d"],
        "box2d_score": pl.Float32(),
        "mask": pl.Binary(),  # semantic rows: PNG of the model's class indices, at `size`
        "mask_score": pl.Float32(),
        "size": ANNOTATIONS["size"],
        "timing": pl.Struct({"preprocess": pl.Int64, "inference": pl.Int64, "decode": pl.Int64}),  # ns
        "session": pl.String(),
        "kind": pl.String(),
        "pixels": pl.String(),  # the id of the cached pixels that the model saw; null if imported
        "score": pl.Float64(),  # Float32 would tie imported scores that differ
        "box_pixels": ANNOTATIONS["box_pixels"],
        "rle": pl.String(),
    }
)

# In a predicted class-index mask: a pixel that the model did not see.
UNSEEN_PIXEL = 65535

GRAVEST_FIRST = pl.col("severity").cast(pl.Enum(["error", "warning", "info"]))  # a sort key for FINDINGS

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

SESSIONS = pl.Schema(
    {
        "session": pl.String(),
        "state": pl.String(),
        "frames": pl.UInt32(),
        "excluded": pl.UInt32(),
        "reason": pl.String(),
    }
)

_FRAME_COLUMNS = (
    *FRAME_KEY,
    *("session", "group", "degradation", "size", "file", "content", "orientation", "image_id"),
)


def frame_position() -> pl.Expr:
    """Each row's frame, counted from 0, in a table whose frames are not interleaved."""
    return pl.struct(FRAME_KEY).rle_id().cast(pl.Int32)


def in_groups(table: pl.DataFrame, is_chosen: Callable[[str | None], bool]) -> pl.DataFrame:
    chosen = pl.Series([group for group in table["group"].unique() if is_chosen(group)], dtype=pl.String)
    return table.filter(pl.col("group").is_in(chosen.implode(), nulls_equal=True))


def frames_of(annotations: pl.DataFrame) -> pl.DataFrame:
    """One row per frame, in canonical order, with the id of its upright `pixels`."""
    return (
        annotations.select(_FRAME_COLUMNS)
        .unique(FRAME_KEY, keep="first", maintain_order=True)
        .with_columns(pixels=pl.format("{}-{}", "content", "orientation"))
    )

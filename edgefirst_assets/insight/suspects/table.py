"""The table of suspects."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from edgefirst_assets.schema.columns import FRAME_KEY, Column, annotation_columns, schema_of

KINDS = MISSING, WRONG_CLASS, BAD_BOX, SPURIOUS = "missing", "wrong_class", "bad_box", "spurious"
LISTED, LIKELY = 0.2, 0.75  # scores

SUSPECT_COLUMNS = {
    **annotation_columns("session", *FRAME_KEY),
    "kind": Column(pl.String(), ", ".join(KINDS)),
    "label": Column(pl.String(), "The class that it is labelled with; null if the label is missing"),
    "suggested": Column(pl.String(), "The class that the models give it; null if they see nothing"),
    "score": Column(pl.Float64(), "From 0 to 1: how strongly the models contradict the label"),
    "box": Column(
        pl.Array(pl.Float64, 4), "The label's left, top, width and height, or the missing object's"
    ),
    "suggested_box": Column(pl.Array(pl.Float64, 4), "Where the models put it"),
}
SUSPECT_COLUMNS |= {
    "id": Column(pl.String(), "Stays the same while the frame and the label do"),
    "file": Column(pl.String(), "The label file, relative to the session; null if the frame has none"),
    "line": Column(pl.UInt32(), "The label's line in that file"),
    "annotation_id": Column(pl.String(), "The label's id in that file"),
    "change": Column(pl.String(), "What to change, in that file's own units"),
}
SUSPECTS = schema_of(SUSPECT_COLUMNS)


def likeliest_first(suspects: pl.DataFrame) -> pl.DataFrame:
    """Sort by descending score. Ties go by session and frame, so the order of the parts does not matter."""
    return suspects.sort(-pl.col("score"), "session", *FRAME_KEY, maintain_order=True)


def suspects_line(suspects: pl.DataFrame) -> str:
    likely = int((suspects["score"] >= LIKELY).sum())
    verb = "label looks" if likely == 1 else "labels look"
    return f"{likely:,} {verb} wrong or missing. `edgefirst-assets suspects` lists them." if likely else ""


def label_place(row: Mapping[str, Any]) -> str:
    """Return where a suspect's label is written, or would be."""
    if row["line"]:
        return f"{row['file']}, line {row['line']}"
    return (row["file"] or "No label file yet") + (
        f", id {row['annotation_id']}" if row["annotation_id"] else ""
    )

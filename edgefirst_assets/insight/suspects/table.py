"""The table of suspects."""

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
SUSPECTS = schema_of(SUSPECT_COLUMNS)


def likeliest_first(suspects: pl.DataFrame) -> pl.DataFrame:
    """Sort by descending score. Ties go by session and frame, so the order of the parts does not matter."""
    return suspects.sort(-pl.col("score"), "session", *FRAME_KEY, maintain_order=True)


def suspects_line(suspects: pl.DataFrame) -> str:
    likely = int((suspects["score"] >= LIKELY).sum())
    verb = "label looks" if likely == 1 else "labels look"
    return f"{likely:,} {verb} wrong or missing. `edgefirst-assets suspects` lists them." if likely else ""

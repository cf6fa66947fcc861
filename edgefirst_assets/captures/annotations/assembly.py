"""From labels that have found their frames to the annotation table."""

import polars as pl

from edgefirst_assets.captures.findings import Code, Findings
from edgefirst_assets.captures.formats.labels import BOX, FLAGS, PASSED, SessionView
from edgefirst_assets.schema import ANNOTATIONS, FRAME_KEY

_OBJECT_COLUMNS = (
    "object_id",
    "label",
    "label_index",
    "polygon",
    "mask",
    "rle",
    "whole_box",
    "corners",
    "rotation",
    "keypoints",
    "keypoint_names",
    "keypoint_area",
)


def assemble(rows: pl.DataFrame, session: SessionView) -> pl.DataFrame:
    """ANNOTATIONS and the passed-through columns, in canonical order."""
    is_blank = pl.col("kind").is_null()
    rows = _without_repeats(rows, session.findings)
    rows = rows.with_columns(pl.col("degradation", "image_id").drop_nulls().first().over("position"))
    of_frames = rows.drop_nulls("track_boxes").group_by("position").agg(pl.col("track_boxes").list.explode())
    is_first = pl.col("position").is_first_distinct()
    rows = rows.filter(~is_blank | (is_blank.all().over("position") & is_first))
    if of_frames.height:
        rows = rows.drop("track_boxes").join(of_frames, on="position", how="left", maintain_order="left")
        rows = rows.with_columns(pl.when(is_first).then("track_boxes"))
    rows = rows.with_columns(
        pl.when(~is_blank).then(pl.col(_OBJECT_COLUMNS)),
        pl.col(FLAGS) & ~is_blank,
        frame="number",
        size=pl.concat_arr("image_width", "image_height"),
        session=pl.lit(session.files.source.name),
    )
    passed = [pl.col(name).alias(name[1:]) for name in rows.columns if name.startswith(PASSED)]
    return rows.select(*ANNOTATIONS, *passed).cast(ANNOTATIONS).sort(FRAME_KEY, maintain_order=True)


def _without_repeats(rows: pl.DataFrame, findings: Findings) -> pl.DataFrame:
    """Rows with ids of their own are kept, because the source counts them as different objects."""
    same = ["position", "kind", "label", *BOX, "rle", "corners", *FLAGS]
    is_repeat = pl.col("kind").is_not_null() & ~pl.struct(same).is_first_distinct()
    rows = rows.with_columns(is_repeat=is_repeat)
    if not rows["is_repeat"].any():
        return rows
    is_dropped = pl.col("is_repeat") & ~pl.struct(*same, "object_id").is_first_distinct()
    kept = rows.filter(~is_dropped)
    findings.add_counts(Code.DUPLICATE_ROW, rows.filter(is_dropped), "Repeated labels, dropped")
    findings.add_counts(
        Code.DUPLICATE_ROW, kept.filter("is_repeat"), "Labels that differ only in their id, kept"
    )
    return kept

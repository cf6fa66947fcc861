"""Identical images, which leak training data into a score or count one scene twice."""

import polars as pl

from edgefirst_assets.captures.findings import Code
from edgefirst_assets.schema.columns import FINDINGS


def identical_frames(frames: pl.DataFrame) -> pl.DataFrame:
    """Return a FINDINGS row for each image that also appears in a session that sorts earlier.

    `frames` needs the columns `session`, `file`, `group` and `content`.
    """
    return _repeats(frames, across="session")


def identical_across_groups(frames: pl.DataFrame) -> pl.DataFrame:
    """Return a FINDINGS row for each image that also appears in another group of the same session."""
    return _repeats(frames, across="group")


def _repeats(frames: pl.DataFrame, *, across: str) -> pl.DataFrame:
    def first(column: str) -> pl.Expr:
        return pl.col(column).first().over("content")

    severity, remedy = Code.IDENTICAL_IMAGES.value
    group = pl.format(", group {}", first("group")).fill_null("")
    cause = pl.format("It is identical to {} (session {}{}).", first("file"), first("session"), group)
    return (
        frames.filter(pl.col("content").is_duplicated())
        .sort("session", "file")
        .with_columns(cause=cause)
        .filter(pl.col(across).ne_missing(first(across)))
        .with_columns(
            line=None,
            severity=pl.lit(severity),
            code=pl.lit(Code.IDENTICAL_IMAGES.text),
            remedy=pl.lit(remedy),
        )
        .select(FINDINGS.names())
        .cast(FINDINGS)
    )

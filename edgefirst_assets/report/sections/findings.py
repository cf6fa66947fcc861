"""Data findings, grouped so that a mistake made a million times is one entry."""

from typing import Any

import polars as pl

from edgefirst_assets.schema import GRAVEST_FIRST

_EXAMPLES = 5


def finding_groups(findings: pl.DataFrame) -> list[dict[str, Any]]:
    """Gravest first: severity, code, count, sessions, and a few examples with their cause and remedy."""
    return (
        findings.group_by("severity", "code")
        .agg(
            count=pl.len(),
            sessions=pl.col("session").n_unique(),
            examples=pl.struct("session", "file", "line", "cause", "remedy").head(_EXAMPLES),
        )
        .sort(
            GRAVEST_FIRST,
            "count",
            "code",
            descending=[False, True, False],
        )
        .to_dicts()
    )

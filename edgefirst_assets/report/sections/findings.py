"""Data findings, grouped so that a mistake made a million times is one entry."""

from typing import Any

import polars as pl

from edgefirst_assets.schema.columns import SEVERITY_ORDER

_EXAMPLES = 5
_NAMED_FILES = 200


def finding_groups(findings: pl.DataFrame) -> list[dict[str, Any]]:
    """Group findings by severity and code, most severe first, with counts, examples and further files."""
    return (
        findings.group_by("severity", "code")
        .agg(
            count=pl.len(),
            sessions=pl.col("session").n_unique(),
            examples=pl.struct("session", "file", "line", "cause", "remedy").head(_EXAMPLES),
            files=pl.concat_str("session", "file", separator="/")
            .slice(_EXAMPLES)
            .drop_nulls()
            .unique(maintain_order=True)
            .head(_NAMED_FILES),
        )
        .sort(
            SEVERITY_ORDER,
            "count",
            "code",
            descending=[False, True, False],
        )
        .to_dicts()
    )

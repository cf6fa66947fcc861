"""A session's stored findings, gravest first."""

from pathlib import Path

import polars as pl

from edgefirst_assets.schema import GRAVEST_FIRST
from edgefirst_assets.storage.tables import read_table


def read_findings(path: Path) -> pl.DataFrame:
    return read_table(path).sort(GRAVEST_FIRST, maintain_order=True)

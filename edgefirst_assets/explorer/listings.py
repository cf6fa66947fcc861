"""Data for the explorer's long tables: pagination, session states, profiles, frame orders and findings."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from edgefirst_assets.errors import ConfigError
from edgefirst_assets.explorer.watching import Watcher
from edgefirst_assets.insight.picking import disagreements
from edgefirst_assets.insight.profile import doubt_column
from edgefirst_assets.insight.settings import roles_of
from edgefirst_assets.metrics.pooling.footage import detections_column
from edgefirst_assets.metrics.tasks.footage import AGREEMENT, FLICKER
from edgefirst_assets.pipeline.names import ANNOTATIONS, SESSION_PROFILE
from edgefirst_assets.pipeline.planning import session_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.steps.annotations import AnnotationsStep
from edgefirst_assets.pipeline.steps.annotations_builder import read_findings
from edgefirst_assets.schema.columns import FINDINGS, FRAME_KEY
from edgefirst_assets.storage.tables import read_table

# When sessions are sorted by one of these measures, each session's link sorts its frames by this order.
ORDER_OF_MEASURE = {
    AGREEMENT: "disagreement",
    FLICKER: "flicker",
    "brightness": "darkness",
    "sharpness": "blur",
}

_UNKNOWN: dict[str, Any] = {
    "state": "not judged",
    "reason": None,
    "frames": None,
    "excluded": None,
    "findings": None,
    "attributes": {},
}


@dataclass(frozen=True)
class Page:
    number: int  # from 1
    size: int
    total: int  # rows

    @classmethod
    def of(cls, asked: str | None, size: int, total: int) -> "Page":
        """Return the requested page, or the last one if the view has shrunk since the link was made."""
        number = int(asked) if asked and asked.isdecimal() and len(asked) < 10 else 1
        return cls(max(1, min(number, math.ceil(total / size))), size, total)

    @property
    def last(self) -> int:
        return max(1, math.ceil(self.total / self.size))

    def cut(self, rows: pl.DataFrame) -> list[dict[str, Any]]:
        return rows.slice((self.number - 1) * self.size, self.size).to_dicts()


@dataclass(frozen=True)
class ObjectListing:
    """One page of a table of objects, and the totals of the whole table."""

    page: Page
    rows: list[dict[str, Any]]
    outcomes: dict[str, int]
    causes: dict[str, int]
    truths: int  # objects, or for a class map the pairs of a frame and a class

    @classmethod
    def of(cls, parts: Iterable[pl.DataFrame], asked: str | None, size: int, *, is_of_pixels: bool) -> Self:
        """Go through the parts once, and keep only the last `size` rows up to the end of the page."""
        end, total, truths = Page.of(asked, size, sys.maxsize).number * size, 0, 0
        kept, counts = list[pl.DataFrame](), list[pl.DataFrame]()
        for rows in parts:
            kept = [pl.concat([*kept, rows.head(max(end - total, 0)).tail(size)]).tail(size)]
            total += rows.height
            truths += rows.select("session", *FRAME_KEY, "label").n_unique() if is_of_pixels else rows.height
            counts.append(rows.group_by("outcome", "cause").agg(pl.col("count").sum()))
        outcomes, causes = (
            dict(
                pl.concat(counts).group_by(column).agg(pl.col("count").sum()).drop_nulls().sort(column).rows()
            )
            for column in ("outcome", "cause")
        )
        page = Page.of(asked, size, total)
        shown = kept[0].tail(min(end, total) - (page.number - 1) * size)
        return cls(page, shown.to_dicts(), outcomes, causes, truths)


def sessions_by(profiles: pl.DataFrame, measure: str | None) -> pl.DataFrame:
    """Sort sessions by a measure, worst first. Without a measure, drifted sessions come first."""
    if measure is None:
        return profiles.sort("drifted", descending=True, nulls_last=True, maintain_order=True)
    if measure not in profiles or not profiles[measure].dtype.is_float():
        raise ConfigError(f"`{measure}` is not a measure of a session. Click a column's title instead.")
    return profiles.sort(measure, descending=measure == FLICKER, nulls_last=True, maintain_order=True)


def frame_measures(project: Project, session: str, model: str | None) -> pl.DataFrame:
    """Return FRAME_KEY and a column for each sort order that the stored profile allows. Higher is worse."""
    stored = session_plan(project, session).steps[SESSION_PROFILE].output
    if stored.stamp() is None:
        return pl.DataFrame()
    table, roles = read_table(stored.path), roles_of(project.config)
    model, baseline = model or roles.lead or "", roles.baseline or ""
    orders = {}
    if detections_column(model) in table:
        if model != baseline and detections_column(baseline) in table:
            orders["disagreement"] = disagreements(model, baseline)
        flickers = pl.col(detections_column(model)).list.eval(pl.element().struct["flickers"]).list.sum()
        orders |= {"doubt": pl.col(doubt_column(model)), "flicker": flickers}
    orders |= {"darkness": 1 - pl.col("brightness"), "blur": 1 - pl.col("sharpness")}
    rows = table.select(*FRAME_KEY, **orders)
    return rows.select(*FRAME_KEY, *(name for name in orders if rows[name].fill_null(0).ne(0).any()))


def session_lines(watcher: Watcher) -> dict[str, dict[str, Any]]:
    """Return each session's row, from the last status check or, before the first, from the results."""
    catalog, lines = watcher.catalog, {}
    models = catalog.models if catalog else {}
    for name in watcher.project.sessions:
        status = watcher.statuses.get(name)
        known = (
            status.to_line() | {"attributes": status.attributes}
            if status
            else catalog and name in catalog.sessions and catalog.sessions[name].to_json()
        )
        parts = {model: each.by_slice.get(f"session={name}") for model, each in models.items()}
        metrics = {model: part.metrics for model, part in parts.items() if part}
        lines[name] = _UNKNOWN | dict(known or {}) | {"session": name, "metrics": metrics}
    return lines


def findings_of(project: Project, session: str) -> pl.DataFrame:
    step = session_plan(project, session).steps[ANNOTATIONS]
    assert isinstance(step, AnnotationsStep)
    return read_findings(step.findings.path) if step.findings.stamp() else FINDINGS.to_frame()

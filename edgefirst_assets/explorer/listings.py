"""Data for the explorer's long tables: pagination, session states, profiles, frame orders and findings."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from edgefirst_assets.errors import ConfigError, StoreError
from edgefirst_assets.explorer.catalog import Catalog
from edgefirst_assets.explorer.filters import View
from edgefirst_assets.explorer.watching import Watcher
from edgefirst_assets.insight.picking import disagreements
from edgefirst_assets.insight.profile import doubt_column
from edgefirst_assets.insight.settings import roles_of
from edgefirst_assets.metrics.pooling.footage import detections_column
from edgefirst_assets.metrics.state.objects import FALSE_POSITIVE, MISSED
from edgefirst_assets.metrics.tasks.footage import AGREEMENT, FLICKER
from edgefirst_assets.metrics.tasks.registry import all_metrics
from edgefirst_assets.pipeline.names import ANNOTATIONS, SESSION_PROFILE
from edgefirst_assets.pipeline.planning import session_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.steps.annotations import AnnotationsStep
from edgefirst_assets.pipeline.steps.annotations_builder import read_findings
from edgefirst_assets.report.focus import rules_by_urgency
from edgefirst_assets.report.lineup import metric_row
from edgefirst_assets.schema.columns import FINDINGS, FRAME_KEY
from edgefirst_assets.storage.tables import read_table

# When sessions are sorted by one of these measures, each session's link sorts its frames by this order.
ORDER_OF_MEASURE = {
    AGREEMENT: "disagreement",
    FLICKER: "flicker",
    "brightness": "darkness",
    "sharpness": "blur",
}

_METRICS = 3  # in the table of sessions
_TALLIED = ("outcome", "cause", "session", "size")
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
    tallies: dict[str, dict[str, int]]  # for each column of _TALLIED, the count of each value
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
            counts.append(
                rows.group_by(_TALLIED).agg(pl.col("count").sum()).cast(dict.fromkeys(_TALLIED, pl.String))
            )
        totals = (pl.concat(counts).group_by(key).agg(pl.col("count").sum()).drop_nulls() for key in _TALLIED)
        tallies = {
            key: dict(each.sort("count", key, descending=[True, False]).rows())
            for key, each in zip(_TALLIED, totals, strict=True)
        }
        page = Page.of(asked, size, total)
        shown = kept[0].tail(min(end, total) - (page.number - 1) * size)
        return cls(page, shown.to_dicts(), tallies, truths)


def sessions_by(profiles: pl.DataFrame, measure: str | None) -> pl.DataFrame:
    """Sort sessions by a measure, worst first. Without a measure, drifted sessions come first."""
    if measure is None:
        return profiles.sort("drifted", descending=True, nulls_last=True, maintain_order=True)
    if measure not in profiles or not profiles[measure].dtype.is_float():
        raise ConfigError(f"`{measure}` is not a measure of a session. Click a column's title instead.")
    return profiles.sort(measure, descending=measure == FLICKER, nulls_last=True, maintain_order=True)


def session_objects(catalog: Catalog | None, session: str, model: str | None) -> pl.DataFrame | None:
    """Return a model's objects in a session, or None if it was not scored on it."""
    if catalog is None or not catalog.scored or model not in (None, *catalog.scored):
        return None
    view = View.of(catalog, [("model", catalog.model(model)), ("session", session)])
    try:
        rows = pl.concat(view).cast({"name": pl.String})
    except StoreError:
        return None
    return rows if rows.height else None


def frame_orders(
    project: Project, session: str, model: str | None, frames: pl.DataFrame, objects: pl.DataFrame | None
) -> pl.DataFrame:
    """Return FRAME_KEY and a column for each order that `frames` can be sorted in. Higher is worse."""
    rows = frames.select(FRAME_KEY)
    others = [measures] if (measures := _frame_measures(project, session, model)).width else []
    if objects is not None:
        errors = pl.col("count").filter(pl.col("outcome").is_in([MISSED, FALSE_POSITIVE])).sum()
        others.insert(0, objects.group_by(FRAME_KEY).agg(errors=errors).cast(rows.schema))
    for each in others:
        rows = rows.join(each, on=FRAME_KEY, how="left", nulls_equal=True, maintain_order="left")
    return rows


def in_order(orders: pl.DataFrame, order: str | None) -> pl.DataFrame:
    """Return FRAME_KEY, worst first by one of `frame_orders`, which becomes the column `figure`."""
    if order not in orders.columns[len(FRAME_KEY) :]:
        return orders.select(FRAME_KEY)
    rows = orders.select(*FRAME_KEY, figure=order)
    return rows.sort("figure", descending=True, nulls_last=True, maintain_order=True)


def _frame_measures(project: Project, session: str, model: str | None) -> pl.DataFrame:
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


def session_table(watcher: Watcher, by: str | None) -> dict[str, Any]:
    """Return the sessions with the candidate's metrics: the failed first, then the worst by a metric."""
    catalog, lines = watcher.catalog, list(session_lines(watcher).values())
    model = catalog.model(None) if catalog and catalog.scored else None
    metrics, drifted = list[str](), set[str]()
    if catalog and model:
        gated = (rule.metric for rule in rules_by_urgency(catalog.result.validation))
        known = (
            each for each in (*gated, *catalog.results.headlines()[model]) if all_metrics()[each].is_sliced
        )
        metrics = [each for each in dict.fromkeys(known) if each in catalog.models[model].metrics][:_METRICS]
    if catalog:
        drifted = set(catalog.results.profiles().filter("drifted")["session"])
    by = by if by in (*metrics, "name") else next(iter(metrics), "name")

    def rank(line: dict[str, Any]) -> tuple[bool, float]:
        goodness = (
            metric_row(by, [line["metrics"].get(model, {})], paired=False).goodness if by in metrics else 0
        )
        return line["state"] != "failed", goodness

    return {
        "lines": sorted(lines, key=rank),
        "model": model,
        "metrics": metrics,
        "by": by,
        "drifted": drifted,
    }


def findings_of(project: Project, session: str) -> pl.DataFrame:
    step = session_plan(project, session).steps[ANNOTATIONS]
    assert isinstance(step, AnnotationsStep)
    return read_findings(step.findings.path) if step.findings.stamp() else FINDINGS.to_frame()

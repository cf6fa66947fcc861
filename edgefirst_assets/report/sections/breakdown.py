"""One metric across the slices: tables from worst to best, and the trend over sessions."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from edgefirst_assets.captures.files.zones import ZONE
from edgefirst_assets.metrics.results import SliceResult, Validation
from edgefirst_assets.metrics.tasks.registry import all_metrics, main_metric
from edgefirst_assets.report.focus import deciding_rule, rules_by_urgency
from edgefirst_assets.report.lineup import MetricRow, ReportModel, has_pair, metric_row

_MAX_METRICS = 3
_MAX_KEYS = 10
_MAX_ROWS = 50
_TREND_SESSIONS = 200
_KEY_ORDER = ("keypoint", ZONE, "label", "size", "degradation", "session")


@dataclass(frozen=True)
class SliceRow:
    name: str
    frames: int
    truths: int
    metrics: MetricRow
    lost: int | None = None  # for a class: the objects that the baseline finds and the candidate misses


@dataclass(frozen=True)
class SliceTable:
    key: str
    rows: list[SliceRow]
    total: int


@dataclass(frozen=True)
class Breakdown:
    metric: str
    models: list[ReportModel]
    paired: bool
    tables: list[SliceTable]  # worst first, by the first model
    keys: int
    trend: SliceTable  # the last sessions, in order of name
    by_change: bool = False  # slices are in order of their drop, since that is what the rule is about

    @property
    def full_scale(self) -> float:
        """The value of a whole bar."""
        rows = [row for table in (*self.tables, self.trend) for row in table.rows]
        return max(
            1,
            math.ceil(
                max((self.bar_length(value) for row in rows for value in row.metrics.values), default=0)
            ),
        )

    def bar_length(self, value: float | None) -> float:
        return abs(value or 0) if all_metrics()[self.metric].is_signed else value or 0

    @property
    def trend_range(self) -> tuple[float, float]:
        """A round range that spans the sessions' values in four equal steps."""
        values = [value for row in self.trend.rows for value in row.metrics.values if value is not None] or [
            0
        ]
        steps = (digit * 10.0**power for power in range(-2, 9) for digit in (1, 2, 2.5, 5))
        step = next(each for each in steps if (min(values) // each + 4) * each >= max(values))
        low = min(values) // step * step
        if all_metrics()[self.metric].is_fraction:
            low = max(0, min(low, 1 - 4 * step))
        return low, low + 4 * step


def breakdowns(validation: Validation, models: Sequence[ReportModel]) -> list[Breakdown]:
    """Break down the most urgent rule's metric, and further metrics until every model has appeared."""
    gated = [rule.metric for rule in rules_by_urgency(validation) if all_metrics()[rule.metric].is_sliced]
    metrics: list[str] = []
    for model in models:
        own = [name for name in (*metrics, *gated) if model.result.metrics.get(name) is not None]
        if (metric := next(iter(own), main_metric(model.result.metrics))) and metric not in metrics:
            metrics.append(metric)
    dropped = rule.metric if (rule := deciding_rule(validation)) and rule.is_about_a_drop else None
    lost = validation.gate.lost_by_class if validation.gate else {}
    return [
        _breakdown(
            metric,
            [model for model in models if model.result.metrics.get(metric) is not None],
            lost,
            by_change=metric == dropped,
        )
        for metric in metrics[:_MAX_METRICS]
    ]


def keypoint_breakdowns(models: Sequence[ReportModel]) -> list[Breakdown]:
    """Return a breakdown for each key metric that has per-keypoint values."""
    shown = []
    for name, metric in all_metrics().items():
        scored = [model for model in models if model.result.metrics.get(name) is not None]
        if metric.by_keypoint and metric.prominence != "other" and scored:
            whole = _breakdown(name, scored, {}, by_change=False)
            tables = [table for table in whole.tables if table.key == "keypoint"]
            shown.append(replace(whole, tables=tables, trend=SliceTable("session", [], 0)))
    return shown


def _breakdown(
    metric: str, models: list[ReportModel], lost: Mapping[str, int], *, by_change: bool
) -> Breakdown:
    paired = has_pair(models)
    parts: defaultdict[tuple[str, str], dict[str, SliceResult]] = defaultdict(dict)
    for model in models:
        for part in model.result.slices:
            parts[part.key, part.value][model.name] = part
    by_key: defaultdict[str, list[SliceRow]] = defaultdict(list)
    for (key, name), by_model in parts.items():
        first = next(iter(by_model.values()))
        metrics = [by_model[model.name].metrics if model.name in by_model else {} for model in models]
        row = SliceRow(name, first.frames, first.truths, metric_row(metric, metrics, paired=paired))
        row = replace(row, lost=lost.get(name, 0)) if key == "label" and lost and paired else row
        if any(value is not None for value in row.metrics.values):
            by_key[key].append(row)

    def goodness(row: SliceRow) -> tuple[float, ...]:
        return row.metrics.rank(by_change=by_change)

    def harm(row: SliceRow) -> tuple[float, ...]:
        """Rank classes by the number of objects affected, since a rare class can have the worst value."""
        value, change = row.metrics.values[0], row.metrics.change
        if not all_metrics()[metric].is_fraction:
            return goodness(row)
        if value is None:
            return (math.inf,)
        return -(row.lost or 0), row.truths * min(change or 0, 0), row.truths * (value - 1), value

    # A key with one value for all frames only repeats the whole.
    whole = models[0].result.frames
    keys = [key for key, rows in by_key.items() if len(rows) > 1 or rows[0].frames < whole or key == ZONE]
    keys.sort(key=lambda key: _KEY_ORDER.index(key) if key in _KEY_ORDER else len(_KEY_ORDER))
    tables = [
        SliceTable(
            key,
            sorted(by_key[key], key=harm if key == "label" else goodness)[:_MAX_ROWS],
            len(by_key[key]),
        )
        for key in keys[:_MAX_KEYS]
    ]
    sessions = sorted(by_key["session"], key=lambda row: row.name)
    trend = SliceTable("session", sessions[-_TREND_SESSIONS:], len(sessions))
    return Breakdown(metric, models, paired, tables, len(keys), trend, by_change and paired)

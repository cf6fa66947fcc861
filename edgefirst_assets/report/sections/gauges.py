"""A rule drawn on a number line: what it allows, the measured value, and its interval."""

import math
from dataclasses import dataclass

from edgefirst_assets.metrics.results import RuleResult
from edgefirst_assets.metrics.tasks.registry import all_metrics
from edgefirst_assets.report.formatting import metric_change, metric_value

_PADDING = 0.16


@dataclass(frozen=True)
class Gauge:
    """One number line. Positions are fractions of its length."""

    caption: str
    allowed: tuple[float, float]
    limits: list[tuple[float, str]]
    point: tuple[float, str]
    interval: tuple[float, float] | None = None
    zero: float | None = None


def gauges_of(rule: RuleResult) -> list[Gauge]:
    return [gauge for gauge in (_change_gauge(rule), _value_gauge(rule)) if gauge]


def _change_gauge(rule: RuleResult) -> Gauge | None:
    paired = rule.comparison
    if paired is None or rule.max_drop is None:
        return None
    rises = all_metrics()[rule.metric].lower_is_better
    limit = rule.max_drop if rises else -rule.max_drop
    ends = [end for end in (paired.low, paired.high) if end is not None and math.isfinite(end)]
    values = [0, limit, paired.difference, *ends]
    span = max(values) - min(values) or 1

    def place(value: float) -> float:
        return _PADDING + (1 - 2 * _PADDING) * (value - min(values)) / span

    has_interval = len(ends) == 2
    return Gauge(
        caption="Change from the baseline, "
        + ("with its 95% interval" if has_interval else "with no interval"),
        allowed=(0, place(limit)) if rises else (place(limit), 1),
        limits=[(place(limit), f"limit {_signed(limit)}")],
        point=(place(paired.difference), metric_change(paired.difference, rule.metric)),
        interval=(place(ends[0]), place(ends[1])) if has_interval else None,
        zero=place(0),
    )


def _value_gauge(rule: RuleResult) -> Gauge | None:
    limits = {name: limit for name, limit in (("min", rule.min), ("max", rule.max)) if limit is not None}
    if rule.value is None or not limits:
        return None
    metric = all_metrics()[rule.metric]
    is_share = (metric.is_fraction or metric.is_complement) and rule.value <= 1
    shown = [rule.value, rule.high or 0, *limits.values()]
    if metric.is_signed:
        shown = [abs(each) for each in (*shown, rule.low or 0)]
    end = 1 if is_share else 1.25 * max(shown) or 1
    start = -end if metric.is_signed else 0

    def place(value: float) -> float:
        return (max(value, start) - start) / (end - start)

    interval = None if rule.low is None or rule.high is None else (place(rule.low), place(rule.high))
    judged = "" if rule.with_interval else " (not judged)"
    places = {name: place(limit) for name, limit in limits.items()}
    return Gauge(
        caption="The candidate's value, "
        + (f"with its 95% interval{judged}" if interval else "with no interval"),
        allowed=(places.get("min", 0), places.get("max", 1)),
        limits=[(places[name], f"{name} {limit:g}") for name, limit in limits.items()],
        point=(place(rule.value), metric_value(rule.value, rule.metric)),
        interval=interval,
    )


def _signed(limit: float) -> str:
    return f"{limit:+g}".replace("-", "\N{MINUS SIGN}") if limit else "0"

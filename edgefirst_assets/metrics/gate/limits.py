"""Judging a measured value and its interval against a rule's limits."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

from edgefirst_assets.config import Gate, Rule
from edgefirst_assets.metrics.gate.measurements import Resampled
from edgefirst_assets.metrics.results import Comparison, RuleOutcome
from edgefirst_assets.metrics.statistics.intervals import (
    Confidence,
    Estimate,
    Interval,
    change_interval,
    effective_freedom,
    standard_error,
    units_needed,
    value_interval,
)
from edgefirst_assets.metrics.statistics.units import MIN_UNITS, Folds
from edgefirst_assets.metrics.tasks.registry import all_metrics
from edgefirst_assets.text.wording import counted

WITHOUT_INTERVAL = "Only the measured value is judged, without its interval."

# A value that equals its limit must meet it, despite floating-point rounding.
_ROUNDING = 1e-9
_LIMIT_DIGITS = 3


@dataclass(frozen=True)
class Judgement:
    outcome: RuleOutcome
    reason: str  # whole sentences
    interval: Interval | None = None  # of the value
    comparison: Comparison | None = None
    supported: Mapping[str, float] = field(default_factory=dict)  # limits that the interval would meet
    # Upper estimate of the further sessions needed, or frames if they are units.
    more_needed: int | None = None
    lacks_data: bool = False  # it is inconclusive only because its interval is too wide or missing


@dataclass(frozen=True)
class Limits:
    """The range that a rule allows. All rules are decided here."""

    least: float = -math.inf
    most: float = math.inf

    @classmethod
    def on_value(cls, rule: Rule) -> "Limits":
        return cls(-math.inf if rule.min is None else rule.min, math.inf if rule.max is None else rule.max)

    @classmethod
    def on_change(cls, rule: Rule) -> "Limits":
        assert rule.max_drop is not None
        return cls(most=rule.max_drop) if all_metrics()[rule.metric].lower_is_better else cls(-rule.max_drop)

    def allow(self, *values: float) -> bool:
        return all(self.least - _ROUNDING <= value <= self.most + _ROUNDING for value in values)

    def outcome(self, value: float, interval: Interval | None) -> RuleOutcome:
        """Fail if the value breaks a limit, on any amount of data. Pass only if the whole interval fits."""
        if not self.allow(value):
            return "fail"
        return "pass" if interval and self.allow(*interval) else "inconclusive"

    def breach(self, value: float) -> str:
        if value < self.least:
            return f"below the minimum of {self.least:g}"
        return f"above the maximum of {self.most:g}"

    def chance(self, interval: Interval | None) -> str:
        """Say whether a value that breaks a limit could do so by chance."""
        if interval is None:
            return "There is too little data for an interval, so this could be chance."
        if interval[1] < self.least or interval[0] > self.most:
            return "The whole interval is beyond the limit, so this is unlikely to be chance."
        return "The interval crosses the limit, so this could be chance."


def confidence_of(gate: Gate) -> Confidence:
    return Confidence(gate.sequential, len(gate.candidates))


def judges_interval(gate: Gate, rule: Rule) -> bool:
    """Return whether `min` and `max` need the whole interval to pass."""
    return gate.uses_intervals and rule.with_interval and not all_metrics()[rule.metric].is_score


def too_few(folds: Folds) -> str:
    """Return the end of a sentence such as "It comes from ...", followed by the remedy."""
    photos = ", or set `independent_frames` if the frames are unrelated photos" if folds.has_photos else ""
    return (
        f"only {counted(folds.units, folds.unit)}. Shipping requires at least {MIN_UNITS}, and often many "
        f"more. Label more {folds.advised_unit}s{photos}."
    )


def judge_value(gate: Gate, rule: Rule, own: Resampled, objects: int) -> Judgement:
    """Judge `min` and `max`."""
    assert own.value is not None
    value, folds, limits, metric = own.value, own.folds, Limits.on_value(rule), all_metrics()[rule.metric]
    estimate = None if metric.is_score else _estimate(gate, rule, value, own.left_out, folds, own.cases)
    interval = value_interval(estimate) if estimate else None
    basis = _basis(gate, interval, "{:.4f}", objects, folds)
    shown = f"{value:,}" if isinstance(value, int) else f"{value:.4f}"
    outcome = limits.outcome(value, interval if judges_interval(gate, rule) else (value, value))
    if outcome == "fail":
        chance = f" {limits.chance(interval)}" if gate.uses_intervals and not metric.is_score else ""
        return Judgement(outcome, f"{shown} is {limits.breach(value)} {basis}.{chance}", interval)
    if outcome == "pass":
        note = f" {WITHOUT_INTERVAL}" if gate.uses_intervals and not judges_interval(gate, rule) else ""
        return Judgement(outcome, f"{shown} meets the limit {basis}.{note}", interval)
    if estimate is None or interval is None:
        return Judgement(outcome, f"{shown} meets the limit, but {_no_interval(folds)}", lacks_data=True)
    low, high = interval
    ends = {"min": (low, limits.least, ROUND_FLOOR), "max": (high, limits.most, ROUND_CEILING)}
    crossed = {key: each for key, each in ends.items() if not limits.allow(each[0])}
    supported = {key: _rounded(end, rounding) for key, (end, _, rounding) in crossed.items()}
    needed = [units_needed(estimate, value_interval, limit) for _, limit, _ in crossed.values()]
    units = max(filter(None, needed)) if all(needed) else None
    reason = f"{shown} meets the limit, but its interval does not {basis}."
    return _unsettled(reason, supported, units, folds, rule, interval=interval)


def judge_change(
    gate: Gate, rule: Rule, ours: Resampled, theirs: Resampled, objects: int, *, are_alike: bool
) -> Judgement:
    """Judge `max_drop`. `are_alike` means that the models' predictions cannot differ in this metric."""
    assert ours.value is not None and theirs.value is not None
    # Models with different windows may see ground truth in different units.
    folds = min(ours.folds, theirs.folds, key=lambda folds: folds.units)
    difference, limits = ours.value - theirs.value, Limits.on_change(rule)
    pairs = zip(ours.left_out, theirs.left_out, strict=False)
    left_out = [None if mine is None or other is None else mine - other for mine, other in pairs]
    cases = math.inf if are_alike and not any([difference, *left_out]) else min(ours.cases, theirs.cases)
    estimate = _estimate(gate, rule, difference, left_out, folds, cases)
    interval_of = _within_reach(rule, theirs.value)
    interval = interval_of(estimate) if estimate else None
    low, high = interval or (None, None)
    comparison = Comparison(ours.value, theirs.value, difference, low, high, folds.unit, folds.units)
    change = f"{ours.value:.4f} against the baseline's {theirs.value:.4f}, a change of {difference:+z.4f}"
    measured = f"{change} {_basis(gate, interval, '{:+z.4f}', objects, folds)}."
    rises = all_metrics()[rule.metric].lower_is_better
    loss, tolerated = "rise" if rises else "drop", f"{rule.max_drop:g}"
    outcome = limits.outcome(difference, interval if gate.uses_intervals else (difference, difference))
    if outcome == "fail":
        chance = f" {limits.chance(interval)}" if gate.uses_intervals else ""
        reason = f"{measured} The {loss} is more than {tolerated}.{chance}"
        return Judgement(outcome, reason, comparison=comparison)
    if outcome == "pass":
        return Judgement(outcome, f"{measured} Any {loss} is within {tolerated}.", comparison=comparison)
    if estimate is None or interval is None:
        reason = f"{change}. That meets the limit, but {_no_interval(folds)}"
        return Judgement(outcome, reason, comparison=comparison, lacks_data=True)
    supported = {"max_drop": _rounded(interval[1] if rises else -interval[0], ROUND_CEILING)}
    # A limit that allows losing the baseline's whole value is not worth suggesting.
    is_useful = rises or supported["max_drop"] < theirs.value
    units = units_needed(estimate, interval_of, limits.most if rises else limits.least)
    comparison = replace(comparison, more_sessions=folds.sessions_for(units[1]) if units else None)
    reason = f"{measured} That meets the limit, but the interval allows a {loss} of more than {tolerated}."
    return _unsettled(reason, supported if is_useful else {}, units, folds, rule, comparison=comparison)


def _estimate(
    gate: Gate, rule: Rule, value: float, left_out: Sequence[float | None], folds: Folds, cases: float
) -> Estimate | None:
    defined, metric = [each for each in left_out if each is not None], all_metrics()[rule.metric]
    if folds.units < MIN_UNITS or len(defined) < folds.count:
        return None
    return Estimate(
        value=value,
        error=standard_error(defined),
        freedom=effective_freedom(folds.weights),
        units=folds.units,
        sessions=folds.sessions,
        unit_share=folds.unit_share,
        cases=cases,
        is_share=metric.is_fraction,
        confidence=confidence_of(gate),
        is_complement=metric.is_complement,
        is_signed=metric.is_signed,
    )


def _within_reach(rule: Rule, baseline: float) -> Callable[[Estimate], Interval]:
    """Return `change_interval`, clipped to the changes that are possible from the baseline's value."""
    metric = all_metrics()[rule.metric]
    # The baseline's value is uncertain too, so clipping must never be what makes a rule pass.
    has_floor = (
        not (metric.is_complement or Limits.on_change(rule).allow(-baseline)) or metric.lower_is_better
    )
    least = -baseline if has_floor else -math.inf
    most = 1 - baseline if metric.is_fraction or metric.is_complement else math.inf

    def interval_of(estimate: Estimate) -> Interval:
        low, high = change_interval(estimate)
        return max(low, least), min(high, most)

    return interval_of


def _unsettled(
    reason: str,
    supported: Mapping[str, float],
    units: tuple[int, int] | None,
    folds: Folds,
    rule: Rule,
    *,
    interval: Interval | None = None,
    comparison: Comparison | None = None,
) -> Judgement:
    """Return an inconclusive judgement that names the limits the data supports and the data still needed."""
    if all_metrics()[rule.metric].is_fraction:
        supported = {key: limit for key, limit in supported.items() if 0 < limit < 1}
    listed = " and ".join(f"`{key} = {limit:g}`" for key, limit in supported.items())
    support = f"The data supports {listed}." if supported else "The data supports no useful limit yet."
    most, noun = None, folds.advised_unit
    outlook = f"More labelled {noun}s would settle it, but the data cannot tell how many."
    if units:
        least, most = (each - folds.units if noun == "frame" else folds.sessions_for(each) for each in units)
        amount = counted(most, f"more {noun}") if least == most else f"{least:,} to {most:,} more {noun}s"
        outlook = f"About {amount} like these would probably settle it."
    reason = f"{reason} {support} {outlook}"
    return Judgement("inconclusive", reason, interval, comparison, supported, most, lacks_data=True)


def _rounded(limit: float, rounding: str) -> float:
    return float(Context(prec=_LIMIT_DIGITS, rounding=rounding).plus(Decimal(limit)))


def _no_interval(folds: Folds) -> str:
    if folds.units < MIN_UNITS:
        return f"it comes from {too_few(folds)}"
    return (
        f"it is undefined when one {folds.unit} is left out, so it has no interval. "
        f"Label more {folds.advised_unit}s."
    )


def _basis(gate: Gate, interval: Interval | None, number: str, objects: int, folds: Folds) -> str:
    if not gate.uses_intervals:
        return f"(from {counted(objects, 'object')} in {counted(folds.sessions, 'session')})"
    data = f"from {counted(objects, 'object')} in {counted(folds.units, folds.unit)}"
    if interval is None:
        return f"({data})"
    low, high = map(number.format, interval)
    return f"(95% {'sequential ' if gate.sequential else ''}interval {low} to {high}, {data})"

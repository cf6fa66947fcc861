"""Judging one slice against a rule's limits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from edgefirst_assets.config import Rule
from edgefirst_assets.metrics.gate.measurements import Resampled
from edgefirst_assets.metrics.results import Comparison, RuleOutcome
from edgefirst_assets.metrics.statistics.intervals import (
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
from edgefirst_assets.text import counted

# A value that sits on its limit meets it, whatever rounding did to the last bits.
_ROUNDING = 1e-12
# A limit within this share of the interval's half width could lie on either side of the truth.
_TOO_NEAR = 0.25


@dataclass(frozen=True)
class Judgement:
    outcome: RuleOutcome
    reason: str  # whole sentences
    interval: Interval | None = None  # of the value
    comparison: Comparison | None = None


def too_few(folds: Folds) -> str:
    return (
        f"only {counted(folds.units, folds.unit)}, and it takes {MIN_UNITS} to ship. Add at least "
        f"{counted(folds.sessions_for(MIN_UNITS), 'session')}, or set `independent_frames` if the frames "
        "are unrelated photos."
    )


def judge_value(rule: Rule, own: Resampled, objects: int, *, sequential: bool) -> Judgement:
    """`min` and `max`, by the value or, `with_interval`, by its interval."""
    assert own.value is not None
    value, folds = own.value, own.folds
    least = -math.inf if rule.min is None else rule.min - _ROUNDING
    most = math.inf if rule.max is None else rule.max + _ROUNDING
    estimate = _estimate(rule, value, own.left_out, folds, own.cases, sequential)
    interval = value_interval(estimate) if estimate and not all_metrics()[rule.metric].is_score else None
    basis = _basis(interval, "{:.4f}", objects, folds, sequential)
    shown = f"{value:,}" if isinstance(value, int) else f"{value:.4f}"
    if rule.with_interval and not (estimate and interval):
        return Judgement("inconclusive", f"{shown}, but {_no_interval(folds)}")
    low, high = interval if rule.with_interval and interval else (value, value)
    if high < least:
        return Judgement("fail", f"{shown} is below the minimum of {rule.min:g} {basis}.", interval)
    if low > most:
        return Judgement("fail", f"{shown} is above the maximum of {rule.max:g} {basis}.", interval)
    if least <= low and high <= most:
        return Judgement("pass", f"{shown} meets the limit {basis}.", interval)
    assert estimate is not None
    limit = least if low < least else most
    outlook, _ = _outlook(estimate, value_interval, limit, folds)
    return Judgement("inconclusive", f"{shown} may or may not meet the limit {basis}. {outlook}", interval)


def judge_change(
    rule: Rule, ours: Resampled, theirs: Resampled, objects: int, *, sequential: bool, are_alike: bool
) -> Judgement:
    """`max_drop`. `are_alike`: the two models' results cannot differ in this metric."""
    assert ours.value is not None and theirs.value is not None and rule.max_drop is not None
    # Models with different windows may see truths in different units.
    folds = min(ours.folds, theirs.folds, key=lambda folds: folds.units)
    difference, tolerated = ours.value - theirs.value, rule.max_drop
    comparison = Comparison(ours.value, theirs.value, difference, None, None, folds.unit, folds.units)
    change = f"{ours.value:.4f} against the baseline's {theirs.value:.4f}, a change of {difference:+.4f}"
    pairs = zip(ours.left_out, theirs.left_out, strict=False)
    left_out = [None if mine is None or other is None else mine - other for mine, other in pairs]
    cases = math.inf if are_alike and not any([difference, *left_out]) else min(ours.cases, theirs.cases)
    estimate = _estimate(rule, difference, left_out, folds, cases, sequential)
    if estimate is None:
        more = folds.sessions_for(MIN_UNITS) if folds.units < MIN_UNITS else None
        reason = f"{change}, but {_no_interval(folds)}"
        return Judgement("inconclusive", reason, comparison=replace(comparison, more_sessions=more))

    low, high = change_interval(estimate)
    comparison = replace(comparison, low=low, high=high)
    change += f" {_basis((low, high), '{:+.4f}', objects, folds, sequential)}."
    rises = all_metrics()[rule.metric].lower_is_better
    loss, (least_loss, most_loss) = ("rise", (low, high)) if rises else ("drop", (-high, -low))
    if most_loss <= tolerated + _ROUNDING:
        return Judgement("pass", f"{change} Any {loss} is within {tolerated:g}.", comparison=comparison)
    if least_loss > tolerated + _ROUNDING:
        return Judgement("fail", f"{change} The {loss} is more than {tolerated:g}.", comparison=comparison)
    outlook, more = _outlook(estimate, change_interval, tolerated if rises else -tolerated, folds)
    reason = f"{change} The {loss} may or may not be more than {tolerated:g}. {outlook}"
    return Judgement("inconclusive", reason, comparison=replace(comparison, more_sessions=more))


def _estimate(
    rule: Rule, value: float, left_out: Sequence[float | None], folds: Folds, cases: float, sequential: bool
) -> Estimate | None:
    defined = [each for each in left_out if each is not None]
    if folds.units < MIN_UNITS or len(defined) < folds.count:
        return None
    error, freedom = standard_error(defined), effective_freedom(folds.weights)
    return Estimate(
        value,
        error,
        freedom,
        folds.units,
        folds.unit_share,
        cases,
        all_metrics()[rule.metric].is_fraction,
        sequential,
        all_metrics()[rule.metric].is_complement,
    )


def _no_interval(folds: Folds) -> str:
    if folds.units < MIN_UNITS:
        return f"from {too_few(folds)}"
    return f"it rests on one {folds.unit}: without it, it is undefined."


def _basis(interval: Interval | None, number: str, objects: int, folds: Folds, sequential: bool) -> str:
    data = f"from {counted(objects, 'object')} in {counted(folds.units, folds.unit)}"
    if interval is None:
        return f"(no interval, {data})"
    low, high = map(number.format, interval)
    return f"(95% {'sequential ' if sequential else ''}interval {low} to {high}, {data})"


def _outlook(
    estimate: Estimate, interval_of: Callable[[Estimate], Interval], limit: float, folds: Folds
) -> tuple[str, int | None]:
    """What more sessions would do, and about how many it takes."""

    def reach(grown: Estimate) -> float:
        low, high = interval_of(grown)
        return estimate.value - low if limit <= estimate.value else high - estimate.value

    margin, now = abs(estimate.value - limit), reach(estimate)
    is_near = margin < _TOO_NEAR * now
    wanted = now / 2 if is_near else margin
    units = units_needed(estimate, lambda grown: reach(grown) < wanted)
    if units is None:
        return "It would take far more sessions to settle it.", None
    more = folds.sessions_for(units)
    sessions = f"About {counted(more, 'more session')} would"
    if not is_near:
        return f"{sessions} settle it, if they are like these.", more
    return (
        f"The interval is too wide to tell on which side it lies. {sessions} halve the interval, which "
        f"is likely to settle it unless the truth is within {wanted:.2g} of the limit.",
        more,
    )

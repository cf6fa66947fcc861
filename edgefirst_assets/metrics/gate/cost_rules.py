"""Judging the rules on latency and size. These depend on frames and files, not on the number of sessions."""

import math
from dataclasses import dataclass

import numpy as np

from edgefirst_assets.config import Gate, Rule
from edgefirst_assets.metrics.gate.limits import (
    WITHOUT_INTERVAL,
    Judgement,
    Limits,
    confidence_of,
    judges_interval,
)
from edgefirst_assets.metrics.pooling.diagnostics import device_name
from edgefirst_assets.metrics.results import Comparison
from edgefirst_assets.metrics.statistics.intervals import Interval, quantile_interval
from edgefirst_assets.metrics.tasks.cost import MEGABYTES, QUANTILES, Costs, cost_value
from edgefirst_assets.text.wording import counted

_MORE_FRAMES = "More timed frames would settle it."


@dataclass(frozen=True)
class _Figure:
    value: float
    bounds: Interval  # the range on these frames, whatever time the untimed ones took
    interval: Interval  # the range on future frames. Both ranges may have an infinite upper end
    unit: str
    basis: str = ""

    def __str__(self) -> str:
        return f"{self.value:,.3f} {self.unit}"


def judge_cost(
    gate: Gate, rule: Rule, candidate: tuple[str, Costs], baseline: tuple[str, Costs] | None
) -> list[Judgement]:
    """Judge a rule on latency or size. Each model is given as its name and its costs."""
    ours = _figure(gate, rule, *candidate)
    if isinstance(ours, str):
        return [Judgement("inconclusive", ours)]
    judgements = [] if rule.min is None and rule.max is None else [_judge_value(gate, rule, ours)]
    if rule.max_drop is None or baseline is None:
        return judgements
    theirs = _figure(gate, rule, *baseline)
    if isinstance(theirs, str):
        return [*judgements, Judgement("inconclusive", theirs)]
    if rule.metric in QUANTILES and candidate[1].processor != baseline[1].processor:
        places = " and ".join(
            f"`{name}` on {device_name(costs.processor, costs.runtime)}"
            for name, costs in (candidate, baseline)
        )
        reason = f"The two were timed on different machines: {places}. Time both on one, or use `max`."
        return [*judgements, Judgement("inconclusive", reason)]
    return [*judgements, _judge_rise(gate, rule, ours, theirs, frames_of(rule, candidate[1]))]


def frames_of(rule: Rule, costs: Costs) -> int:
    return len(costs.milliseconds) if rule.metric in QUANTILES else 0


def thin_tail(rule: Rule, costs: Costs) -> str | None:
    """Return a warning if too few frames were timed for even one to lie beyond the quantile."""
    frames, needed = frames_of(rule, costs), round(1 / (1 - QUANTILES.get(rule.metric, 0)))
    if not 0 < frames < needed:
        return None
    return f"`{rule.metric}` rests on {counted(frames, 'frame')}, and is unreliable with under {needed}."


def _figure(gate: Gate, rule: Rule, name: str, costs: Costs) -> _Figure | str:
    """Return the model's figure, or a sentence on why it has none."""
    value = cost_value(costs, rule.metric)
    if rule.metric == MEGABYTES:
        no_file = f"`{name}` has no file to measure. Give it a `path`, or remove the rule."
        return no_file if value is None else _Figure(value, (value, value), (value, value), "MB")
    if value is None:
        return costs.problem or f"`{name}` has no scored session."
    # An untimed frame may have taken any time, so it counts as 0 for a lower bound and infinite for an upper.
    share, timed = QUANTILES[rule.metric], costs.milliseconds
    quickest = np.append(np.zeros(costs.untimed), timed)
    slowest = np.append(timed, np.full(costs.untimed, math.inf))
    bounds = value, value
    if costs.untimed:
        bounds = np.quantile(quickest, share, method="lower"), np.quantile(slowest, share, method="higher")
    frames = (
        f"{len(timed):,} timed of {len(slowest):,} frames" if costs.untimed else counted(len(timed), "frame")
    )
    basis = f"from {frames} on {device_name(costs.processor, costs.runtime)}"
    if not gate.uses_intervals:
        return _Figure(value, bounds, bounds, "ms", f" ({basis})")
    low = quantile_interval(quickest, share, confidence_of(gate))[0]
    high = quantile_interval(slowest, share, confidence_of(gate))[1]
    interval = f"95% interval {low:,.3f} to {high:,.3f}" if math.isfinite(high) else "no interval"
    return _Figure(value, bounds, (low, high), "ms", f" ({interval}, {basis})")


def _judge_value(gate: Gate, rule: Rule, own: _Figure) -> Judgement:
    limits, is_sampled = Limits.on_value(rule), gate.uses_intervals and rule.metric in QUANTILES
    outcome = limits.outcome(own.value, own.interval if judges_interval(gate, rule) else own.bounds)
    interval = _shown(gate, own.interval)
    if outcome == "fail":
        chance = f" {limits.chance(interval)}" if is_sampled else ""
        return Judgement(outcome, f"{own} is {limits.breach(own.value)}{own.basis}.{chance}", interval)
    if outcome == "pass":
        note = f" {WITHOUT_INTERVAL}" if is_sampled and not rule.with_interval else ""
        return Judgement(outcome, f"{own} meets the limit{own.basis}.{note}", interval)
    doubt = "further frames" if limits.allow(*own.bounds) else "the frames without a timing"
    reason = f"{own} meets the limit, but {doubt} may not{own.basis}. {_MORE_FRAMES}"
    return Judgement(outcome, reason, interval, lacks_data=limits.allow(*own.bounds))


def _judge_rise(gate: Gate, rule: Rule, ours: _Figure, theirs: _Figure, frames: int) -> Judgement:
    """Judge `max_drop`. The models were timed separately, so the change spans both intervals' far ends."""
    limits, rise = Limits.on_change(rule), ours.value - theirs.value
    span = ours.interval[0] - theirs.interval[1], ours.interval[1] - theirs.interval[0]
    interval, outcome = _shown(gate, span), limits.outcome(rise, span)
    low, high = interval or (None, None)
    comparison = Comparison(ours.value, theirs.value, rise, low, high, "frame", frames)
    chance = f" {limits.chance(interval)}" if gate.uses_intervals and rule.metric in QUANTILES else ""
    conclusion = {
        "pass": f"Any rise is within {limits.most:g}.",
        "fail": f"The rise is more than {limits.most:g}.{chance}",
        "inconclusive": f"That meets the limit, but the interval does not. {_MORE_FRAMES}",
    }
    change = f"{ours}{ours.basis} against the baseline's {theirs}, a change of {rise:+z,.3f}."
    return Judgement(outcome, f"{change} {conclusion[outcome]}", comparison=comparison)


def _shown(gate: Gate, interval: Interval) -> Interval | None:
    return interval if gate.uses_intervals and math.isfinite(interval[1] - interval[0]) else None

"""Judging the rules on latency and size. They rest on frames and files, however few the sessions."""

import math
from dataclasses import dataclass

from edgefirst_assets.config import Gate, Rule
from edgefirst_assets.metrics.gate.limits import Judgement
from edgefirst_assets.metrics.pooling.costs import device_name
from edgefirst_assets.metrics.results import Comparison
from edgefirst_assets.metrics.statistics.quantiles import quantile_interval
from edgefirst_assets.metrics.tasks.cost import MEGABYTES, QUANTILES, Costs, cost_value
from edgefirst_assets.text import counted

_ROUNDING = 1e-9
_MORE_FRAMES = "More frames would narrow the interval."


@dataclass(frozen=True)
class _Figure:
    value: float
    low: float
    high: float  # infinite with too few frames
    unit: str
    basis: str

    def __str__(self) -> str:
        return f"{self.value:,.3f} {self.unit}"


def judge_cost(
    gate: Gate, rule: Rule, candidate: tuple[str, Costs], baseline: tuple[str, Costs] | None
) -> list[Judgement]:
    """Each model is its name and its costs."""
    ours = _figure(gate, rule, *candidate)
    if isinstance(ours, str):
        return [Judgement("inconclusive", ours)]
    judgements = [] if rule.min is None and rule.max is None else [_judge_value(rule, ours)]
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
        reason = f"The two were timed on unlike machines: {places}. Time both on one, or use `max`."
        return [*judgements, Judgement("inconclusive", reason)]
    return [*judgements, _judge_rise(rule.max_drop, ours, theirs, frames_of(rule, candidate[1]))]


def frames_of(rule: Rule, costs: Costs) -> int:
    return len(costs.milliseconds) if rule.metric in QUANTILES else 0


def thin_tail(rule: Rule, costs: Costs) -> str | None:
    """A warning where too few frames were timed for even one to lie beyond the quantile."""
    frames, needed = frames_of(rule, costs), round(1 / (1 - QUANTILES.get(rule.metric, 0)))
    if not 0 < frames < needed:
        return None
    return f"`{rule.metric}` rests on {counted(frames, 'frame')}, and says little with under {needed}."


def _figure(gate: Gate, rule: Rule, name: str, costs: Costs) -> _Figure | str:
    """Or why there is none."""
    value = cost_value(costs, rule.metric)
    if rule.metric == MEGABYTES:
        no_file = f"`{name}` has no file to measure. Give it a `path`, or remove the rule."
        return no_file if value is None else _Figure(value, value, value, "MB", "")
    if value is None:
        return costs.problem or f"`{name}` has no scored session."
    low, high = quantile_interval(costs.milliseconds, QUANTILES[rule.metric], sequential=gate.sequential)
    interval = f"95% interval {low:,.3f} to {high:,.3f}" if math.isfinite(high) else "no interval"
    frames, device = counted(len(costs.milliseconds), "frame"), device_name(costs.processor, costs.runtime)
    return _Figure(value, low, high, "ms", f" ({interval}, from {frames} on {device})")


def _judge_value(rule: Rule, own: _Figure) -> Judgement:
    least = -math.inf if rule.min is None else rule.min - _ROUNDING
    most = math.inf if rule.max is None else rule.max + _ROUNDING
    low, high = (own.low, own.high) if rule.with_interval else (own.value, own.value)
    interval = (own.low, own.high) if math.isfinite(own.high) else None
    if low > most:
        return Judgement("fail", f"{own} is above the maximum of {rule.max:g}{own.basis}.", interval)
    if high < least:
        return Judgement("fail", f"{own} is below the minimum of {rule.min:g}{own.basis}.", interval)
    if least <= low and high <= most:
        return Judgement("pass", f"{own} meets the limit{own.basis}.", interval)
    return Judgement(
        "inconclusive", f"{own} may or may not meet the limit{own.basis}. {_MORE_FRAMES}", interval
    )


def _judge_rise(tolerated: float, ours: _Figure, theirs: _Figure, frames: int) -> Judgement:
    """The two were timed apart, so the change spans the far ends of both intervals."""
    rise, low, high = ours.value - theirs.value, ours.low - theirs.high, ours.high - theirs.low
    least, most = (low, high) if math.isfinite(high - low) else (None, None)
    comparison = Comparison(ours.value, theirs.value, rise, least, most, "frame", frames)
    change = f"{ours}{ours.basis} against the baseline's {theirs}, a change of {rise:+,.3f}."
    if high <= tolerated + _ROUNDING:
        return Judgement("pass", f"{change} Any rise is within {tolerated:g}.", comparison=comparison)
    if low > tolerated + _ROUNDING:
        return Judgement("fail", f"{change} The rise is more than {tolerated:g}.", comparison=comparison)
    reason = f"{change} The rise may or may not be more than {tolerated:g}. {_MORE_FRAMES}"
    return Judgement("inconclusive", reason, comparison=comparison)

"""Judging each rule, and the verdict that follows from them."""

from collections.abc import Sequence
from dataclasses import replace

from edgefirst_assets.config import Gate, Rule
from edgefirst_assets.metrics.intervals import (
    MIN_UNITS,
    Folds,
    half_width,
    more_sessions_needed,
    sessions_for,
    standard_error,
)
from edgefirst_assets.metrics.measurements import Measurement, where_of
from edgefirst_assets.metrics.results import WORST_FIRST, Comparison, GateResult, Outcome, RuleResult, Verdict
from edgefirst_assets.metrics.settings import lower_is_better
from edgefirst_assets.text import counted

# A value that sits on its limit meets it, whatever rounding did to the last bits.
_ROUNDING = 1e-12


def judge_gate(
    gate: Gate, candidate: Sequence[Measurement], baseline: Sequence[Measurement], incomplete: Sequence[str]
) -> GateResult:
    """The measurements are one per rule. A failed rule blocks even if the data is incomplete."""
    rules = [_judge_rule(*parts) for parts in zip(gate.rules, candidate, baseline, strict=True)]
    failed, unsettled, passed = (
        [f"{rule.name}: {rule.reason}" for rule in rules if rule.outcome == outcome]
        for outcome in WORST_FIRST
    )
    verdict: Verdict = "block" if failed else "inconclusive" if unsettled or incomplete else "ship"
    return GateResult(
        verdict, [*failed, *incomplete, *unsettled] or passed, rules, gate.candidate, gate.baseline
    )


def _judge_rule(rule: Rule, candidate: Measurement, baseline: Measurement) -> RuleResult:
    comparison = None
    judgements: list[tuple[Outcome, str]] = []
    if candidate.value is None:
        judgements.append(("inconclusive", str(candidate.problem)))
    else:
        judgements += _judge_value(rule, candidate.value)
        if rule.max_drop is not None:
            outcome, reason, comparison = _judge_drop(rule.metric, rule.max_drop, candidate, baseline)
            judgements.append((outcome, reason))
        elif candidate.whole is not None and candidate.whole.units < MIN_UNITS:
            judgements.append(("inconclusive", f"The data has {_too_few(candidate.whole)}"))
    judgements.sort(key=lambda judgement: WORST_FIRST.index(judgement[0]))
    part = ", ".join(f"{key}={'|'.join(values)}" for key, values in where_of(rule).items())
    return RuleResult(
        name=f"{rule.metric} {_limits(rule)}" + (f" where {part}" if part else ""),
        metric=rule.metric,
        slice=part or "all",
        min=rule.min,
        max=rule.max,
        max_drop=rule.max_drop,
        outcome=judgements[0][0],
        reason=" ".join([*(reason for _, reason in judgements), *candidate.notes]),
        value=candidate.value,
        frames=candidate.frames,
        comparison=comparison,
    )


def _limits(rule: Rule) -> str:
    change = "rises by at most" if lower_is_better(rule.metric) else "drops by at most"
    limits = ((">=", rule.min), ("<=", rule.max), (change, rule.max_drop))
    return " and ".join(f"{words} {limit:g}" for words, limit in limits if limit is not None)


def _judge_value(rule: Rule, value: float) -> list[tuple[Outcome, str]]:
    shown = f"{value:,}" if isinstance(value, int) else f"{value:.4f}"
    if rule.min is not None and value < rule.min - _ROUNDING:
        return [("fail", f"{shown} is below the minimum of {rule.min:g}.")]
    if rule.max is not None and value > rule.max + _ROUNDING:
        return [("fail", f"{shown} is above the maximum of {rule.max:g}.")]
    return [] if rule.min is None and rule.max is None else [("pass", f"{shown} meets the limit.")]


def _too_few(folds: Folds) -> str:
    return (
        f"only {counted(folds.units, folds.unit)}, and it takes {MIN_UNITS} to ship. Add at least "
        f"{counted(sessions_for(MIN_UNITS, folds), 'session')}, or set `independent_frames` if the frames "
        "are unrelated photos."
    )


def _judge_drop(
    metric: str, tolerated: float, candidate: Measurement, baseline: Measurement
) -> tuple[Outcome, str, Comparison | None]:
    ours, theirs = candidate.paired, baseline.paired
    if ours is None or theirs is None or ours.value is None or theirs.value is None:
        return (
            "inconclusive",
            baseline.problem or "The metric is undefined on the frames that both have.",
            None,
        )
    if ours.frames != theirs.frames:
        return "inconclusive", "The two models were not scored on the same frames.", None
    # Models with different windows may see truths in different units.
    folds = min(ours.folds, theirs.folds, key=lambda folds: folds.units)
    difference = ours.value - theirs.value
    comparison = Comparison(ours.value, theirs.value, difference, None, None, folds.unit, folds.units)
    change = f"{ours.value:.4f} against the baseline's {theirs.value:.4f}, a change of {difference:+.4f}"
    units = counted(folds.units, folds.unit)
    if folds.units < MIN_UNITS:
        more = sessions_for(MIN_UNITS, folds)
        reason = f"{change}, but from {_too_few(folds)}"
        return "inconclusive", reason, replace(comparison, more_sessions=more)
    pairs = zip(ours.left_out, theirs.left_out, strict=True)
    left_out = [mine - other for mine, other in pairs if mine is not None and other is not None]
    if len(left_out) < folds.count:
        return (
            "inconclusive",
            f"{change}, but it rests on one {folds.unit}: without it, it is undefined.",
            comparison,
        )

    error = standard_error(left_out)
    reach = half_width(error, folds.informative)
    comparison = replace(comparison, low=difference - reach, high=difference + reach)
    change += f" (95% interval {comparison.low:+.4f} to {comparison.high:+.4f}, from {units})."
    loss = "rise" if lower_is_better(metric) else "drop"
    margin = tolerated + (-difference if lower_is_better(metric) else difference)
    if margin - reach >= -_ROUNDING:
        return "pass", f"{change} Any {loss} is within {tolerated:g}.", comparison
    if margin + reach < -_ROUNDING:
        return "fail", f"{change} The {loss} is more than {tolerated:g}.", comparison
    needed = more_sessions_needed(abs(margin), error, folds)
    outlook = (
        f"About {counted(needed, 'more session')} would settle it."
        if needed
        else "It is so near that limit that more sessions are unlikely to settle it."
    )
    reason = f"{change} The {loss} may or may not be more than {tolerated:g}. {outlook}"
    return "inconclusive", reason, replace(comparison, more_sessions=needed)

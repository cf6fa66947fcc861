"""Ranking several candidates, and combining their verdicts."""

from collections.abc import Sequence
from dataclasses import replace

from edgefirst_assets.config import Gate
from edgefirst_assets.metrics.gate.limits import judge_value
from edgefirst_assets.metrics.gate.model_summary import ModelSummary
from edgefirst_assets.metrics.gate.rule_slices import slice_name
from edgefirst_assets.metrics.results import CandidateRank, GateResult
from edgefirst_assets.metrics.tasks.registry import all_metrics

_WORST_FIRST = ("block", "inconclusive", "ship")


def ranked(
    gate: Gate, summaries: Sequence[ModelSummary], results: Sequence[GateResult]
) -> list[CandidateRank]:
    goodness = all_metrics()[gate.rules[0].metric].goodness
    entries = [_rank_entry(gate, *pair) for pair in zip(summaries, results, strict=True)]
    return sorted(entries, key=lambda each: (each.value is None, -goodness(each.value or 0)))


def joint_verdict(results: Sequence[GateResult]) -> GateResult:
    """Combine the verdicts. The run ships only if every candidate does. Shared reasons are listed once."""
    ordered = sorted(results, key=lambda result: _WORST_FIRST.index(result.verdict))
    shared = [reason for reason in ordered[0].reasons if all(reason in each.reasons for each in ordered)]
    own = [
        f"`{each.candidate}` ({each.verdict}): {reason}"
        for each in ordered
        for reason in each.reasons
        if reason not in shared
    ]
    return replace(ordered[0], reasons=[*own, *shared])


def _rank_entry(gate: Gate, summary: ModelSummary, result: GateResult) -> CandidateRank:
    rule, measured = gate.rules[0], summary.standing
    part = slice_name(measured.where if measured else {}) or "all"
    if all_metrics()[rule.metric].is_cost:
        first = result.rules[0]
        return CandidateRank(result, rule.metric, part, first.value, first.low, first.high, first.comparison)
    low = high = None
    if measured and measured.own and measured.value is not None:
        interval = judge_value(gate, rule, measured.own, measured.objects).interval
        low, high = interval or (None, None)
    alike = (each.comparison for each in result.rules if (each.metric, each.slice) == (rule.metric, part))
    return CandidateRank(
        result,
        rule.metric,
        part,
        measured.value if measured else None,
        low,
        high,
        next(filter(None, alike), None),
    )

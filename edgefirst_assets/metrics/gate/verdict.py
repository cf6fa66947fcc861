"""Each rule's outcome, and the verdict that follows from the outcomes and the coverage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from edgefirst_assets.config import Gate, Rule
from edgefirst_assets.metrics.coverage import Coverage, warning
from edgefirst_assets.metrics.gate.cost_rules import frames_of, judge_cost, thin_tail
from edgefirst_assets.metrics.gate.limits import (
    WITHOUT_INTERVAL,
    Judgement,
    judge_change,
    judge_value,
    judges_interval,
    too_few,
)
from edgefirst_assets.metrics.gate.measurements import Measurement, RuleMeasurements
from edgefirst_assets.metrics.gate.model_summary import ModelSummary
from edgefirst_assets.metrics.gate.rule_slices import slice_name, where_of, wildcard_keys
from edgefirst_assets.metrics.gate.unlabelled import Check, UnlabelledCheck, can_check
from edgefirst_assets.metrics.pooling.slices import Where
from edgefirst_assets.metrics.results import WORST_FIRST, GateResult, RuleResult, Verdict
from edgefirst_assets.metrics.statistics.units import MIN_UNITS
from edgefirst_assets.metrics.tasks.cost import cost_value
from edgefirst_assets.metrics.tasks.registry import all_metrics
from edgefirst_assets.text.wording import counted, some_of

_NOTHING = 0.005  # the floor for a slice, where a working model may well score low
_NEXT_TO_NOTHING = 0.05
_FAR_BELOW = 0.1  # as a share of the candidate's value
_FEW_OBJECTS = 20
_VALUES_SHOWN = 10
_UNSEEN_CHANCE = 0.05
_RARE_VALUES = "Add some, or set `min_objects` to leave rare values out."
_ONE_SESSION = "For `min` or `max` on single sessions, set with_interval = false in the rule."


def judge_gate(
    gate: Gate,
    candidate: ModelSummary,
    baseline: ModelSummary | None,
    coverage: Coverage,
    incomplete: Sequence[str],
    unlabelled: Callable[[], UnlabelledCheck] | None,
) -> tuple[GateResult, Coverage]:
    """Return the gate's result, and `coverage` with what the rules add to it.

    A failed rule blocks even if data is missing. `unlabelled` is None without unlabelled sessions, and is
    called only for a `max_drop` that passes.
    """
    rules: list[RuleResult] = []
    reasons: dict[str, list[str]] = {outcome: [] for outcome in WORST_FIRST}
    for index, rule in enumerate(gate.rules):
        judge = _RuleJudge(gate, rule, index, candidate, baseline, unlabelled)
        results, added = judge.judge()
        rules += results
        coverage += added
        for outcome in WORST_FIRST:
            reasons[outcome] += judge.reasons([result for result in results if result.outcome == outcome])
    failed, unsettled, passed = reasons.values()
    missing = [*dict.fromkeys([*incomplete, *(gap.reason for gap in coverage.gaps)]), *unsettled]
    verdict: Verdict = "block" if failed else "inconclusive" if missing else "ship"
    result = GateResult(
        verdict,
        [*failed, *missing] or passed,
        rules,
        candidate.name,
        gate.baseline,
        gate.sequential,
        gate.scope,
    )
    return _with_closing_line(result, candidate), coverage


def _with_closing_line(gate: GateResult, candidate: ModelSummary) -> GateResult:
    """Add a last reason: what a ship verdict cannot rule out, or what to do after any other verdict."""
    rules = [rule for rule in gate.rules if not all_metrics()[rule.metric].is_cost]
    if gate.verdict == "block" and gate.baseline and any(rule.outcome == "fail" for rule in rules):
        line = f"`edgefirst-assets diagnose {gate.candidate} {gate.baseline}` shows what causes any drop."
    elif gate.verdict == "inconclusive" and any(rule.lacks_data for rule in gate.rules):
        line = 'To judge these frames only, as a regression test does, set scope = "recorded" under [gate].'
    elif gate.verdict == "ship" and gate.scope == "field":
        return _with_unseen_share(gate, candidate)
    else:
        return gate
    return replace(gate, reasons=[*gate.reasons, line])


def _with_unseen_share(gate: GateResult, candidate: ModelSummary) -> GateResult:
    """Add how common a condition could be and still be absent from the data. No interval covers that."""

    def unseen(units: int) -> tuple[float, str]:
        share = 1 - _UNSEEN_CHANCE ** (1 / units)
        return share, f"{100 * share:.2g}%"

    wholes = [each.whole for rule in candidate.rules for each in rule.slices.values() if each.whole]
    folds = min(wholes, key=lambda each: each.units, default=candidate.overall)
    if folds is None or not folds.units:
        return gate
    share, shown = unseen(folds.units)
    line = (
        f"A condition that occurs in under {shown} of {folds.unit}s may be missing from the "
        f"{counted(folds.units, folds.unit)} judged."
    )
    if others := min((rule.unlabelled_units for rule in gate.rules if rule.max_drop is not None), default=0):
        lowered = unseen(folds.units + others)[1]
        line += f" For `max_drop`, that falls to {lowered}, since it also covers {others:,} without labels."
    return replace(gate, reasons=[*gate.reasons, line], unseen_share=share)


@dataclass(frozen=True)
class _RuleJudge:
    gate: Gate
    rule: Rule
    index: int
    candidate: ModelSummary
    baseline: ModelSummary | None
    unlabelled: Callable[[], UnlabelledCheck] | None

    @property
    def _measured(self) -> RuleMeasurements:
        return self.candidate.rules[self.index]

    def judge(self) -> tuple[list[RuleResult], Coverage]:
        if all_metrics()[self.rule.metric].is_cost:
            return self._judge_cost()
        slices, least = list(self._measured.slices.values()), self.rule.min_objects or 0
        small = [each for each in slices if each.own and each.objects < least]
        judged = [each for each in slices if not (each.own and each.objects < least)]
        if not judged:
            judged = [
                Measurement(where_of(self.rule), f"No value has {least:,} objects. Lower `min_objects`.")
            ]
        results = [self._judge_slice(each) for each in judged]
        coverage, name = Coverage(explained={"unjudged_values": len(small)}), self._name(where_of(self.rule))
        if small:
            listed = self._listing([slice_name(each.where) for each in small])
            coverage += warning(f"{name}: not judged, with fewer than {least:,} objects: {listed}.")
        if thin := [each.slice for each in results if each.outcome == "pass" and self._is_thin(each)]:
            coverage += warning(f"{name}: passed on too little data for an interval: {self._listing(thin)}.")
        return results, coverage

    def reasons(self, results: Sequence[RuleResult]) -> list[str]:
        """Return the reasons for results that have the same outcome.

        A wildcard's passing values share one sentence, and so do its values with too little data.
        """
        name = self._name(where_of(self.rule))
        if len(results) > 1 and results[0].outcome == "pass":
            note = f" {WITHOUT_INTERVAL}" if WITHOUT_INTERVAL in results[0].reason else ""
            return [f"{name}: each of {len(results):,} values meets the limit.{note}"]
        thin = [each for each in results if each.outcome == "inconclusive" and self._is_thin(each)]
        reasons = [f"{each.name}: {each.reason}" for each in results if each not in thin]
        if thin:
            listed = self._listing([f"{each.slice} ({counted(each.objects, 'object')})" for each in thin])
            remedy = _ONE_SESSION if "session" in self.rule.where else _RARE_VALUES
            reasons.append(
                f"{name}: too little data to judge {listed}. Each needs {MIN_UNITS} {thin[0].unit}s. {remedy}"
            )
        return reasons

    def _is_thin(self, result: RuleResult) -> bool:
        return self.gate.uses_intervals and bool(wildcard_keys(self.rule)) and 0 < result.units < MIN_UNITS

    def _judge_slice(self, ours: Measurement) -> RuleResult:
        rule, own = self.rule, ours.own
        judgements = [Judgement("inconclusive", doubt) for doubt in self._measured.doubts]
        if own is None or own.value is None:
            judgements.insert(0, Judgement("inconclusive", str(ours.problem)))
        elif problem := self._unset_threshold(self.candidate):
            judgements.insert(0, Judgement("inconclusive", problem))
        else:
            if rule.min is not None or rule.max is not None:
                judgements.append(judge_value(self.gate, rule, own, ours.objects))
            if rule.max_drop is not None:
                judgements += self._judge_drop(ours)
            elif self._is_plain and ours.whole is not None and ours.whole.units < MIN_UNITS:
                cases = "labelled objects" if all_metrics()[rule.metric].needs_labels else "detections"
                judgements.append(
                    Judgement("inconclusive", f"The {cases} are in {too_few(ours.whole)}", lacks_data=True)
                )
        check = self._check_unlabelled(ours.where, judgements)
        judgements += [check.judgement] if check.judgement else []
        theirs = self.baseline.rules[self.index].slices.get(slice_name(ours.where)) if self.baseline else None
        return self._result(
            ours.where,
            judgements,
            value=ours.value,
            frames=ours.frames,
            objects=ours.objects,
            unit=own.folds.unit if own else "session",
            units=own.folds.units if own else 0,
            where={key: list(values) for key, values in (ours.spelt or ours.where).items()},
            baseline_value=theirs.value if theirs else None,
            unlabelled_units=check.units,
        )

    @property
    def _is_plain(self) -> bool:
        """Whether the gate uses intervals, but this rule is judged on the measured value alone."""
        return self.gate.uses_intervals and not judges_interval(self.gate, self.rule)

    def _check_unlabelled(self, where: Where, judgements: Sequence[Judgement]) -> Check:
        comparison = next((each.comparison for each in judgements if each.comparison), None)
        is_due = self.gate.uses_intervals and all(each.outcome == "pass" for each in judgements)
        if self.unlabelled is None or comparison is None or not (is_due and can_check(self.rule)):
            return Check()
        return self.unlabelled().check(self.rule, where, comparison)

    def _judge_cost(self) -> tuple[list[RuleResult], Coverage]:
        rule, ours, theirs = self.rule, self.candidate, self.baseline
        result = self._result(
            {},
            judge_cost(
                self.gate, rule, (ours.name, ours.costs), (theirs.name, theirs.costs) if theirs else None
            ),
            value=cost_value(ours.costs, rule.metric),
            frames=frames_of(rule, ours.costs),
            unit="frame",
            units=frames_of(rule, ours.costs),
            baseline_value=cost_value(theirs.costs, rule.metric) if theirs else None,
        )
        thin = thin_tail(rule, ours.costs)
        return [result], warning(thin) if thin else Coverage()

    def _result(self, part: Where, judgements: Sequence[Judgement], **figures: Any) -> RuleResult:
        """Combine the judgements into a RuleResult. `figures` are further fields of it."""
        rule, judgements = self.rule, sorted(judgements, key=lambda each: WORST_FIRST.index(each.outcome))
        low, high = next((each.interval for each in judgements if each.interval), (None, None))
        return RuleResult(
            name=self._name(part),
            metric=rule.metric,
            slice=slice_name(part) or "all",
            min=rule.min,
            max=rule.max,
            max_drop=rule.max_drop,
            outcome=judgements[0].outcome,
            reason=" ".join(judgement.reason for judgement in judgements),
            comparison=next((each.comparison for each in judgements if each.comparison), None),
            low=low,
            high=high,
            with_interval=judges_interval(self.gate, rule),
            supported={key: limit for each in judgements for key, limit in each.supported.items()},
            more_needed=max((each.more_needed or 0 for each in judgements), default=0) or None,
            lacks_data=any(each.lacks_data for each in judgements),
            **figures,
        )

    def _judge_drop(self, measurement: Measurement) -> list[Judgement]:
        assert self.baseline is not None
        measured = self.baseline.rules[self.index]
        other = measured.slices.get(slice_name(measurement.where))
        ours, theirs = measurement.paired, other.paired if other else None
        if ours is None or theirs is None or ours.value is None or theirs.value is None:
            problem = (other or next(iter(measured.slices.values()))).problem
            return [
                Judgement("inconclusive", problem or "The metric is undefined on the frames that both have.")
            ]
        if measured.shared_frames != self._measured.shared_frames:
            return [Judgement("inconclusive", "The two models were not scored on the same frames.")]
        if problem := self._unset_threshold(self.baseline):
            return [Judgement("inconclusive", problem)]
        are_alike = self._are_alike(self.baseline, measurement.objects)
        judgements = [
            judge_change(self.gate, self.rule, ours, theirs, measurement.objects, are_alike=are_alike)
        ]
        if figure := self._poor_baseline(self.baseline, ours.value, theirs.value):
            reason = (
                f"The baseline gets next to nothing right ({figure}), so any candidate would pass. Check "
                "its `labels`, `threshold` and preprocessing, or use `min` in place of `max_drop`."
            )
            judgements.append(Judgement("inconclusive", reason))
        return judgements

    def _poor_baseline(self, baseline: ModelSummary, ours: float, theirs: float) -> str | None:
        """Return a phrase with the metric that shows the baseline is too poor to compare with, or None."""
        metric = self.rule.metric
        # One value of a wildcard may well be a class that neither model has learnt.
        if not (all_metrics()[metric].lower_is_better or wildcard_keys(self.rule)) and theirs < max(
            _NOTHING, _FAR_BELOW * ours
        ):
            return f"`{metric}` is {theirs:.4f}"
        for name, value in baseline.soundness(metric).items():
            if value < max(_NEXT_TO_NOTHING, _FAR_BELOW * self.candidate.soundness(metric).get(name, 0)):
                return f"`{name}` is {value:.4f} on all frames"
        return None

    def _are_alike(self, baseline: ModelSummary, objects: int) -> bool:
        ours, theirs = self.candidate, baseline
        # The hashes cover only the labelled frames.
        if ours.shapes_hash != theirs.shapes_hash or not all_metrics()[self.rule.metric].needs_labels:
            return False
        if all_metrics()[self.rule.metric].at_threshold:
            return ours.has_same_results(theirs) and ours.threshold == theirs.threshold
        # The other metrics see only the order of the scores, on which a few objects may agree by chance.
        return ours.has_same_results(theirs) or objects >= _FEW_OBJECTS

    def _unset_threshold(self, model: ModelSummary) -> str | None:
        if model.odd_scores is None or not all_metrics()[self.rule.metric].at_threshold:
            return None
        return f"`{model.name}`: {model.odd_scores}"

    def _name(self, where: Where) -> str:
        rule, part = self.rule, slice_name(where)
        change = "rises by at most" if all_metrics()[rule.metric].lower_is_better else "drops by at most"
        limits = ((">=", rule.min), ("<=", rule.max), (change, rule.max_drop))
        words = " and ".join(f"{words} {limit:g}" for words, limit in limits if limit is not None)
        return f"{rule.metric} {words}" + (f" where {part}" if part else "")

    @staticmethod
    def _listing(names: Sequence[str]) -> str:
        return some_of(names, _VALUES_SHOWN)

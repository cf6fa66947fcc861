"""Computes each model's metrics and the gate's verdict from the sessions' match records."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.config import Gate
from edgefirst_assets.metrics.coverage import Coverage, gap, warning
from edgefirst_assets.metrics.gate.footage_rules import uses_footage, with_footage
from edgefirst_assets.metrics.gate.model_checks import (
    floor_warnings,
    model_warnings,
    results_coverage,
    score_profile,
    threshold_gap,
)
from edgefirst_assets.metrics.gate.model_summary import ModelSummary, empty_summary, summarize_model
from edgefirst_assets.metrics.gate.narrowing import narrowed
from edgefirst_assets.metrics.gate.ranking import joint_verdict, ranked
from edgefirst_assets.metrics.gate.rule_checks import check_gate
from edgefirst_assets.metrics.gate.unlabelled import UnlabelledCheck
from edgefirst_assets.metrics.gate.verdict import judge_gate
from edgefirst_assets.metrics.pooling import diagnostics
from edgefirst_assets.metrics.pooling.diagnostics import costs_of, device_name
from edgefirst_assets.metrics.pooling.footage import Footage
from edgefirst_assets.metrics.pooling.pool import Pool, ScoredModel, ScoredSession, pool_model
from edgefirst_assets.metrics.pooling.slices import SliceMemo, all_slices, hidden_attributes
from edgefirst_assets.metrics.results import GateResult, Metrics, ModelResult, Validation
from edgefirst_assets.metrics.state.vocabulary import ClassSettings
from edgefirst_assets.metrics.tasks.cost import COST_METRICS, Costs, cost_value
from edgefirst_assets.metrics.tasks.task import Task
from edgefirst_assets.schema.thresholds import Thresholds
from edgefirst_assets.storage.memo import Memo
from edgefirst_assets.text.wording import counted


def validate(
    models: Sequence[ScoredModel],
    *,
    vocabulary: Sequence[str] | None,
    declared: Sequence[str],
    aliases: Mapping[str, str],
    gate: Gate | None,
    incomplete: Sequence[str],
    coverage: Coverage | None = None,
    memo: Memo | None = None,
    voided_by: Sequence[str] = (),
    footage: Callable[[], Footage] | None = None,
    has_unlabelled: bool = False,
) -> Validation:
    """Pool each model in turn, and judge the gate.

    `vocabulary` is the `classes` setting, and `declared` lists the classes that the sessions declare.
    `incomplete` has sentences about failed or missing sessions, and `coverage` is what is known about the
    data before pooling. `voided_by` has sentences on why the data is not the intended data; with any, even a
    block becomes inconclusive. `footage` is called only for a rule that needs no labels, or to check a
    `max_drop` if `has_unlabelled` is true.
    """
    settings, coverage = ClassSettings(vocabulary, declared, aliases), coverage or Coverage()
    footage = footage and cache(footage)
    roles = [name for name in (*gate.candidates, gate.baseline) if name] if gate else []
    scored = {model.name: {session.name for session in model.sessions} for model in models}
    sessions = {name: scored.get(name, set()) for name in roles}
    results, summaries, profiles, unscorable = {}, {}, {}, []
    # A model's own gaps affect only the verdicts that involve it.
    own: dict[str, Coverage] = defaultdict(Coverage)
    if gate:
        check_gate(gate)
        own |= _unequal_sessions(sessions)
    for model in models:
        if not model.sessions:
            results[model.name] = ModelResult(
                model.name, model.threshold, frames=0, megabytes=model.megabytes
            )
            continue
        pool = pool_model(model, settings)
        costs, shortfall = costs_of(model, pool), results_coverage(model, pool)
        result = _with_costs(_model_result(model, pool, memo), costs, gate)
        unscorable += [f"`{model.name}`: {error}" for error in pool.errors]
        if gate and model.name in roles:
            shared = set.intersection(*sessions.values())
            summary = summarize_model(model, pool, result.metrics, gate, shared, settings)
            summaries[model.name] = replace(summary, costs=costs)
            own[model.name] += shortfall
            if model.name in gate.candidates:
                own[model.name] += threshold_gap(model, pool, result.metrics, gate)
        else:
            result = replace(result, warnings=[*result.warnings, *(each.reason for each in shortfall.gaps)])
        results[model.name] = result
        # A tracker drops low scores by design.
        if not model.is_a_tracker and (profile := score_profile(pool)) is not None:
            profiles[model.name] = profile
        del pool  # otherwise two pools would be in memory while the next one loads
    coverage = sum(map(warning, floor_warnings(profiles)), coverage)
    if gate is None:
        return Validation(results, None, coverage)
    sizes = {name: result.megabytes for name, result in results.items()}
    seen = {name: summaries.get(name) or empty_summary(name, gate, sizes.get(name)) for name in roles}
    if footage and uses_footage(gate):
        seen = with_footage(seen, gate, footage(), settings)
        results |= {name: replace(results[name], metrics=each.metrics) for name, each in seen.items()}
    baseline = seen[gate.baseline] if gate.baseline else None
    coverage += own[gate.baseline or ""]
    judged = [
        _judged(
            gate,
            seen[name],
            baseline,
            coverage=coverage + own[name],
            incomplete=[*incomplete, *unscorable],
            unlabelled=_unlabelled_check(gate, seen[name], footage, settings)
            if footage and has_unlabelled
            else None,
        )
        for name in gate.candidates
    ]
    verdicts = [
        replace(result, verdict="inconclusive", reasons=list(voided_by)) if voided_by else result
        for result, _ in judged
    ]
    # Counts are not added up, since the candidates see the same frames.
    coverage = sum(
        (replace(each, explained={}, sessions=0, frames=0) for _, each in judged[1:]), judged[0][1]
    )
    ranking = ranked(gate, [seen[name] for name in gate.candidates], verdicts) if verdicts[1:] else []
    validation = Validation(results, joint_verdict(verdicts) if ranking else verdicts[0], coverage, ranking)
    return replace(validation, narrowed_to=partial(narrowed, validation, models, settings))


def session_summary(path: Path, threshold: Thresholds | float) -> dict[str, float]:
    """Return one session's headline and key metrics, over every class that is labelled or predicted."""
    thresholds = threshold if isinstance(threshold, Thresholds) else Thresholds(threshold, {})
    model = ScoredModel(
        "", thresholds.default, (), [ScoredSession("", path, {})], class_thresholds=thresholds.by_class
    )
    pool = pool_model(model, ClassSettings(None, (), {}), every_class=True)
    return {
        name: value
        for task, state in pool.states.items()
        for name, value in task.evaluate(state, pool.threshold, _prominent(task)).items()
        if value is not None
    }


def _prominent(task: Task) -> list[str]:
    return [name for name, metric in task.metrics.items() if metric.prominence != "other"]


def _overall(pool: Pool) -> Metrics:
    """Compute every metric on all frames.

    Metrics that differ in size range or in `is_sliced` share no work, so they are computed in parallel.
    """
    parts: dict[tuple[Task, object], list[str]] = defaultdict(list)
    for task in pool.states:
        for name, metric in task.metrics.items():
            parts[task, (metric.is_sliced, metric.sizes)].append(name)

    def evaluate(part: tuple[Task, object]) -> Metrics:
        return part[0].evaluate(pool.states[part[0]], pool.threshold, parts[part])

    values = {name: value for found in parallel_map(evaluate, parts) for name, value in found.items()}
    in_order = (item for task in pool.states for item in task.metrics.items())
    return {name: values[name] for name, _ in sorted(in_order, key=lambda item: not item[1].is_sliced)}


def _model_result(model: ScoredModel, pool: Pool, memo: Memo | None) -> ModelResult:
    result = ModelResult(
        model.name,
        model.threshold,
        len(pool.frames),
        class_thresholds=dict(pool.thresholds.by_class),
        tasks=[task.name for task in pool.states],
        classes=pool.classes,
        errors=pool.errors,
        warnings=pool.warnings + hidden_attributes(pool),
        latency=diagnostics.latency(pool),
    )
    if not pool.states:
        return result
    metrics = _overall(pool)
    return replace(
        result,
        metrics=metrics,
        warnings=[*result.warnings, *model_warnings(model, pool, metrics)],
        slices=all_slices(pool, metrics, SliceMemo(memo, model.name, pool) if memo else None),
        curves=diagnostics.curves(pool),
        worst_frames=diagnostics.worst_frames(pool),
    )


def _with_costs(result: ModelResult, costs: Costs, gate: Gate | None) -> ModelResult:
    """Add the model's costs. They become metrics only if a rule uses them, since timings vary by run."""
    asked = [rule.metric for rule in (gate.rules if gate else ()) if rule.metric in COST_METRICS]
    return replace(
        result,
        metrics=result.metrics | {name: cost_value(costs, name) for name in asked},
        megabytes=costs.megabytes,
        device=None if costs.problem else device_name(costs.processor, costs.runtime),
    )


def _unequal_sessions(sessions: Mapping[str, set[str]]) -> dict[str, Coverage]:
    coverages = {}
    for name, own in sessions.items():
        if missing := sorted(set[str]().union(*sessions.values()) - own):
            some = f"{counted(len(missing), 'session')}, such as `{missing[0]}`"
            coverages[name] = gap("results", f"`{name}` has no results for {some}.")
    return coverages


def _unlabelled_check(
    gate: Gate, candidate: ModelSummary, footage: Callable[[], Footage], settings: ClassSettings
) -> Callable[[], UnlabelledCheck]:
    return cache(lambda: UnlabelledCheck(footage(), gate, candidate.name, candidate.classes, settings))


def _judged(
    gate: Gate,
    candidate: ModelSummary,
    baseline: ModelSummary | None = None,
    *,
    coverage: Coverage,
    incomplete: Sequence[str],
    unlabelled: Callable[[], UnlabelledCheck] | None,
) -> tuple[GateResult, Coverage]:
    coverage += candidate.coverage
    if baseline and candidate.shapes_hash and candidate.has_same_results(baseline) and not coverage.gaps:
        coverage += warning(
            f"`{candidate.name}` and `{baseline.name}` give identical results. If they are meant to differ, "
            "check that the right files are in place."
        )
    return judge_gate(gate, candidate, baseline, coverage, incomplete, unlabelled)

"""Restricting the candidate and the baseline to one rule's objects, so that the report can focus on them."""

from collections.abc import Sequence
from dataclasses import replace

from edgefirst_assets.metrics.gate.rule_slices import objects_of
from edgefirst_assets.metrics.pooling.diagnostics import worst_frames
from edgefirst_assets.metrics.pooling.pool import ScoredModel, pool_model
from edgefirst_assets.metrics.pooling.slices import OBJECT_KEYS, Slicer, all_slices
from edgefirst_assets.metrics.results import Metrics, RuleResult, Validation
from edgefirst_assets.metrics.state.vocabulary import ClassSettings
from edgefirst_assets.metrics.tasks.registry import all_metrics, all_tasks, task_of
from edgefirst_assets.metrics.tasks.sum_task import SumTask


def narrowed(
    validation: Validation, models: Sequence[ScoredModel], settings: ClassSettings, rule: RuleResult
) -> Validation:
    """Return both models' slices and worst frames for the rule, or `validation` if nothing narrows."""
    if not all_metrics()[rule.metric].needs_labels:
        return validation
    gate, where, task = validation.gate, objects_of(rule.metric, rule.where), task_of(rule.metric)
    if gate is None or gate.candidate not in validation.models or not validation.models[gate.candidate].tasks:
        return validation
    main = all_tasks()[validation.models[gate.candidate].tasks[0]]
    # Sums and secondary tasks have no pictures of their own.
    pictured = main if isinstance(task, SumTask) or task.is_secondary else task
    if pictured is main and not where:
        return validation
    results = {}
    for model in models:
        result = validation.models[model.name]
        if model.name not in (gate.candidate, gate.baseline) or task.name not in result.tasks:
            continue
        pool = pool_model(model, settings)
        slicer = Slicer(pool, settings)
        chosen = {each: slicer.select(each, where) for each in (pictured, task) if each in pool.states}
        if chosen[task] is None:
            continue
        pool = replace(
            pool, states={each: rows for each, rows in chosen.items() if rows is not None}, zones={}
        )
        metrics: Metrics = {}
        for each, rows in pool.states.items():
            metrics |= each.evaluate(
                rows, pool.threshold, [name for name, own in each.metrics.items() if own.is_sliced]
            )
        slices = [
            part
            for part in all_slices(pool, metrics, None)
            if part.key not in OBJECT_KEYS or part.value in where.get(part.key, [part.value])
        ]
        results[model.name] = replace(
            result,
            tasks=[each.name for each in pool.states],
            metrics=metrics,
            slices=slices,
            worst_frames=worst_frames(pool),
        )
    if gate.candidate not in results:
        return validation
    return Validation(results, gate)

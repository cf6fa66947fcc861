"""What the first page shows: the verdict, and the numbers that lead to objects."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from edgefirst_assets.errors import StoreError
from edgefirst_assets.explorer.catalog import Catalog
from edgefirst_assets.explorer.filters import View, metric_query
from edgefirst_assets.metrics.results import WORST_FIRST, ModelResult, SliceResult
from edgefirst_assets.metrics.state.objects import FALSE_POSITIVE, FOUND, IGNORED, MISSED
from edgefirst_assets.metrics.tasks.registry import all_metrics, all_tasks, task_of
from edgefirst_assets.report.focus import deciding_rule
from edgefirst_assets.report.lineup import MetricRow, metric_row
from edgefirst_assets.report.sections.confusion import confusion_matrix
from edgefirst_assets.report.sections.gauges import gauges_of
from edgefirst_assets.report.sections.headline import Headline, headline_of
from edgefirst_assets.results.counts import change_counts, confusion_cells, outcome_counts
from edgefirst_assets.results.run_result import Explanation
from edgefirst_assets.results.tables import GAINED, LOST
from edgefirst_assets.schema.columns import Kind

_TALLIES = (FOUND, MISSED, FALSE_POSITIVE, LOST, GAINED)


def overview(catalog: Catalog, pairs: list[tuple[str, str]], *, is_stale: bool) -> dict[str, Any]:
    view = _view_of(catalog, pairs) if catalog.scored else None
    own = (each for each in catalog.result.validation.gates if view and each.candidate == view.model)
    gate, headline = next(own, catalog.gate), headline_of(catalog.result)
    rules = sorted(gate.rules if gate else (), key=lambda rule: WORST_FIRST.index(rule.outcome))
    page: dict[str, Any] = {
        "headline": _outdated(headline) if is_stale and gate else headline,
        "gate": gate,
        "rules": [(rule, gauges_of(rule)) for rule in rules],
    }
    page |= {
        "finds_objects": lambda metric: task_of(metric).kind is Kind.OBJECT,
        "needs_labels": lambda metric: all_metrics()[metric].needs_labels,
        "ranking": [],
        "view": view,
        "explained": _explained_objects(catalog),
        "unlisted": None,
    }
    if view is None:
        return page
    models = [view.model, *filter(None, [view.baseline])]
    results = [catalog.models[name] for name in models]
    key = [name for name, metric in all_tasks()[view.task].metrics.items() if metric.prominence != "other"]
    # A secondary task has no page of its own, so the main task's page follows its rules.
    tasks = [each for name, each in all_tasks().items() if name == view.task or each.is_secondary]
    shown = {name for each in tasks for name in each.metrics if name in results[0].metrics}
    metric = next((rule.metric for rule in rules if rule.metric in shown), key[0])
    paired = len(models) > 1 and _sessions_of(results[0]) == _sessions_of(results[1])
    explanation = catalog.result.explanation
    followed = next((each for each in rules if (each.name, each.metric) == (explanation.rule, metric)), None)
    followed = followed if catalog.gate and view.model == catalog.gate.candidate else None
    is_narrowed = followed and all(name in explanation.slices for name in models)
    parts = [_narrowed(each, explanation) for each in results] if is_narrowed else results
    by_change = paired and (followed is None or followed.is_about_a_drop)
    page |= {
        "models": models,
        "metric": metric,
        "slices": _slices(metric, parts, paired=paired, by_change=by_change),
        "where": followed.where if followed and is_narrowed else {},
        "followed_slice": followed.slice if followed and is_narrowed else None,
        "by_change": by_change,
    }
    page["metrics"] = [metric_row(name, [each.metrics for each in results], paired=paired) for name in key]
    try:
        return page | {"classes": _classes(view), "matrix": _matrix(view)}
    except StoreError as error:
        return page | {"unlisted": str(error)}


def _view_of(catalog: Catalog, pairs: list[tuple[str, str]]) -> View:
    """Unless the address names a task, show that of the rule that keeps the model from shipping."""
    view, rule = View.of(catalog, pairs), deciding_rule(catalog.result.validation)
    if "task" in dict(pairs) or rule is None or not all_metrics()[rule.metric].needs_labels:
        return view
    task = task_of(rule.metric).name
    return replace(view, task=task) if task in catalog.tasks(view.model) else view


def _outdated(headline: Headline) -> Headline:
    sentence = "There is no current verdict. These figures are those of the last run"
    return replace(headline, word="Stale", outcome="none", sentence=sentence, reasons=[], explanation={})


def _explained_objects(catalog: Catalog) -> dict[str, Any] | None:
    """Return the query that lists the objects of the rule that the explanation is about."""
    name, gate = catalog.result.explanation.rule, catalog.gate
    rule = next((each for each in gate.rules if each.name == name), None) if gate else None
    if gate is None or rule is None or not all_metrics()[rule.metric].needs_labels:
        return None
    return metric_query(gate.candidate, rule.metric, rule.where)


def _narrowed(model: ModelResult, explanation: Explanation) -> ModelResult:
    return replace(
        model, slices=[SliceResult.from_json(*each) for each in explanation.slices[model.name].items()]
    )


def _sessions_of(model: ModelResult) -> list[str]:
    return [part.value for part in model.slices if part.key == "session"]


def _slices(
    metric: str, models: list[ModelResult], *, paired: bool, by_change: bool
) -> dict[str, list[tuple[str, int, MetricRow]]]:
    """Return each slice's value, label count and metric by key, worst first. Classes have their own table."""
    tables = defaultdict(list)
    for part in models[0].slices:
        metrics = [each.by_slice[part.name].metrics if part.name in each.by_slice else {} for each in models]
        row = metric_row(metric, metrics, paired=paired)
        if part.key != "label" and row.values[0] is not None:
            tables[part.key].append((part.value, part.truths, row))
    return {
        key: sorted(rows, key=lambda row: row[2].rank(by_change=by_change)) for key, rows in tables.items()
    }


def _classes(view: View) -> list[tuple[str, dict[str, int]]]:
    """Return each class's outcome counts, ordered by lost objects and then by errors."""
    counts: defaultdict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys((*_TALLIES, IGNORED), 0))
    tables = view.catalog.results.tables
    rows = outcome_counts(tables, view.model, view.task).drop("predicted").drop_nulls().rows()
    if view.baseline:
        rows += change_counts(tables, view.model, view.baseline, view.task).rows()
    for label, what, count in rows:
        counts[label][what] += count
    return sorted(
        counts.items(), key=lambda row: (-row[1][LOST], -row[1][MISSED] - row[1][FALSE_POSITIVE], row[0])
    )


def _matrix(view: View) -> dict[str, Any] | None:
    """Return the confusion matrix, with the query that lists each cell's objects."""
    cells = confusion_cells(view.catalog.results.tables, view.model, view.task)
    if not cells:
        return None
    matrix = confusion_matrix(view.task, cells)

    def query(label: str | None, column: int) -> dict[str, Any]:
        shown = matrix.classes
        others = [
            each.predicted for each in cells if each.truth == label and each.predicted not in (None, *shown)
        ]
        taken_for = shown[column : column + 1] or others
        if label is None:
            return {"outcome": FALSE_POSITIVE, "label": taken_for}
        if (
            column >= len(shown)
            and matrix.extra_columns[column - len(shown)] == all_tasks()[view.task].unpredicted
        ):
            return {"outcome": MISSED, "label": label, "cause": ["low_score", "poor_box", "not_seen"]}
        if taken_for == [label]:
            return {"outcome": FOUND, "label": label}
        return {"outcome": MISSED, "label": label, "cause": "wrong_class", "predicted": taken_for}

    return {**vars(matrix), "query": query}

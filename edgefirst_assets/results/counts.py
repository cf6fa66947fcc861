"""Aggregates of the objects tables: outcomes, the confusion matrix, and what a candidate has lost."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import polars as pl

from edgefirst_assets.captures.files.zones import ZONE
from edgefirst_assets.metrics.pooling.slices import BUILT_IN_KEYS, Where
from edgefirst_assets.metrics.results import ConfusionCell, GateResult, LostObject, Validation
from edgefirst_assets.metrics.state.objects import FALSE_POSITIVE, IGNORED, MISSED
from edgefirst_assets.metrics.tasks.instance_task import InstanceTask
from edgefirst_assets.metrics.tasks.registry import all_tasks
from edgefirst_assets.metrics.tasks.task import Task
from edgefirst_assets.results.run_result import SessionSummary
from edgefirst_assets.results.tables import GAINED, LOST, ObjectTables, with_attribute, with_value

_MAX_LOST_SHOWN = 100
_COUNT = pl.col("count").cast(pl.Int64).sum()


def outcome_counts(tables: ObjectTables, model: str, task: str) -> pl.DataFrame:
    """Return the `count` of objects for each `label`, `outcome` and `predicted` class."""
    is_missed, is_confused = pl.col("outcome") == MISSED, pl.col("cause").eq_missing("wrong_class")
    predicted = pl.when(~is_missed | is_confused).then("predicted_label").alias("predicted")

    def count(sessions: list[str]) -> pl.DataFrame:
        objects = tables.objects(model, all_tasks()[task], sessions)
        return objects.group_by("session", "label", "outcome", predicted).agg(_COUNT)

    rows = tables.by_session(["outcomes", task], [model], count)
    return rows.group_by("label", "outcome", "predicted").agg(_COUNT)


def cause_counts(
    tables: ObjectTables,
    model: str,
    task: Task,
    where: Where,
    sessions: Sequence[SessionSummary],
    by: Sequence[str] = (),
) -> dict[tuple[str, ...], int]:
    """Return how many objects of a slice have each outcome, cause and value of the columns in `by`."""
    columns = ["outcome", "cause", *by]

    def count(some: list[str]) -> pl.DataFrame:
        rows = tables.in_zone(zone_of(where, sessions)).objects(model, task, some).drop_nulls("cause")
        return _within(rows, where, sessions).group_by("session", *columns).agg(_COUNT)

    attributes = {each.name: each.attributes for each in sessions} if where else None
    rows = tables.by_session(["causes", task.name, where, attributes, columns], [model], count)
    return {row[:-1]: row[-1] for row in rows.group_by(columns).agg(_COUNT).sort(columns).rows()}


def confusion_cells(tables: ObjectTables, model: str, task: str) -> list[ConfusionCell]:
    """Count each row of the table of objects in one cell, so that a cell's objects can be listed."""
    rows = outcome_counts(tables, model, task).filter(pl.col("outcome") != IGNORED)
    truth = pl.when(pl.col("outcome") != FALSE_POSITIVE).then("label").alias("truth")
    cells = rows.group_by(truth, "predicted").agg(_COUNT).rows()
    return [ConfusionCell(*cell) for cell in sorted(cells, key=lambda cell: str(cell[:2]))]


def change_counts(tables: ObjectTables, candidate: str, baseline: str, task: str) -> pl.DataFrame:
    """Return the `count` of objects for each `label` and `change` against the baseline."""
    return _counts_of(_change_summary(tables, candidate, baseline, all_tasks()[task], {}, ()))


def with_lost_objects(
    validation: Validation,
    tables: ObjectTables,
    where: Where | None = None,
    sessions: Sequence[SessionSummary] = (),
) -> Validation:
    """Add to each candidate's gate what it lost and gained against the baseline, in a slice or everywhere."""
    gates = {
        each.candidate: _with_losses(each, validation, tables, where or {}, sessions)
        for each in validation.gates
    }

    def updated(gate: GateResult) -> GateResult:
        return replace(gates[gate.candidate], verdict=gate.verdict, reasons=gate.reasons)

    ranking = [replace(each, gate=updated(each.gate)) for each in validation.ranking]
    return replace(validation, gate=validation.gate and updated(validation.gate), ranking=ranking)


def _with_losses(
    gate: GateResult,
    validation: Validation,
    tables: ObjectTables,
    where: Where,
    sessions: Sequence[SessionSummary],
) -> GateResult:
    ours, theirs = (validation.models.get(name or "") for name in (gate.candidate, gate.baseline))
    shared = (all_tasks()[name] for name in ours.tasks if name in theirs.tasks) if ours and theirs else ()
    task = next((each for each in shared if isinstance(each, InstanceTask)), None)
    if task is None or gate.baseline is None:
        return replace(gate, lost=[], lost_count=0, gained_count=0, lost_by_class={})
    rows = _change_summary(tables, gate.candidate, gate.baseline, task, where, sessions)
    lost, gained = (
        dict(_counts_of(rows).filter(change=change).select("label", "count").rows())
        for change in (LOST, GAINED)
    )
    clearest = rows.filter(pl.col("change").is_null()).sort("margin", descending=True, maintain_order=True)
    return replace(
        gate,
        lost=[_lost_object(row) for row in clearest.head(_MAX_LOST_SHOWN).iter_rows(named=True)],
        lost_count=sum(lost.values()),
        gained_count=sum(gained.values()),
        lost_by_class=lost,
    )


def _change_summary(
    tables: ObjectTables,
    candidate: str,
    baseline: str,
    task: Task,
    where: Where,
    sessions: Sequence[SessionSummary],
) -> pl.DataFrame:
    """Return each session's counts of changes, and its clearest lost objects, which have no `change`."""
    # A loss is clearer the higher the baseline scored the object, and the lower the candidate did.
    margin = pl.col("baseline_score") - pl.when(cause="low_score").then("score").otherwise(0)

    def summarise(some: list[str]) -> pl.DataFrame:
        rows = tables.in_zone(zone_of(where, sessions)).changes(candidate, baseline, task, some)
        rows = _within(rows, where, sessions)
        counts = rows.group_by("session", "change", "label", maintain_order=True).agg(_COUNT)
        if not isinstance(task, InstanceTask):
            return counts
        lost = rows.filter(change=LOST).with_columns(margin=margin, box_pixels="box", candidate_score="score")
        lost = lost.filter(margin.rank("ordinal", descending=True).over("session") <= _MAX_LOST_SHOWN)
        return pl.concat(
            [counts, lost.select("margin", *(each.name for each in fields(LostObject)))], how="diagonal"
        )

    attributes = {each.name: each.attributes for each in sessions} if where else None
    return tables.by_session(["lost", task.name, where, attributes], [candidate, baseline], summarise)


def zone_of(where: Where, sessions: Sequence[SessionSummary]) -> str | None:
    """Return the named zone that a slice is of. Where no session has zones, `zone` is an attribute."""
    return where[ZONE][0] if where.get(ZONE) and any(each.zones for each in sessions) else None


def _within(rows: pl.DataFrame, where: Where, sessions: Sequence[SessionSummary]) -> pl.DataFrame:
    """Return the objects of a slice. If it is of a zone, `rows` must be that zone's."""
    for key, values in where.items():
        if key in BUILT_IN_KEYS:
            rows = rows.filter(with_value(rows, key, values))
        elif key != ZONE or not zone_of(where, sessions):
            rows = rows.filter(with_attribute(sessions, key, values))
    return rows


def _counts_of(summary: pl.DataFrame) -> pl.DataFrame:
    return summary.drop_nulls("change").group_by("label", "change", maintain_order=True).agg(_COUNT)


def _lost_object(row: Mapping[str, Any]) -> LostObject:
    lost = LostObject(**{each.name: row[each.name] for each in fields(LostObject)})
    return replace(lost, box_pixels=tuple(row["box_pixels"]))

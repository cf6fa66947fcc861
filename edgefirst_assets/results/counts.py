"""Aggregates of the objects tables: the confusion matrix, and the objects that a candidate has lost."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import polars as pl

from edgefirst_assets.metrics.pooling.slices import BUILT_IN_KEYS, Where
from edgefirst_assets.metrics.results import ConfusionCell, GateResult, LostObject, Validation
from edgefirst_assets.metrics.state.objects import FALSE_POSITIVE, IGNORED, MISSED
from edgefirst_assets.metrics.tasks.instance_task import InstanceTask
from edgefirst_assets.metrics.tasks.registry import all_tasks
from edgefirst_assets.results.run_result import SessionSummary
from edgefirst_assets.results.tables import GAINED, LOST, ObjectTables, with_attribute, with_value

_MAX_LOST_SHOWN = 100


def confusion_cells(tables: ObjectTables, model: str, task: str) -> list[ConfusionCell]:
    """Count each row of the table of objects in one cell, so that a cell's objects can be listed."""
    is_missed, is_confused = pl.col("outcome") == MISSED, pl.col("cause").eq_missing("wrong_class")
    truth = pl.when(pl.col("outcome") != FALSE_POSITIVE).then("label").alias("truth")
    predicted = pl.when(~is_missed | is_confused).then("predicted_label").alias("predicted")

    def count(sessions: list[str]) -> pl.DataFrame:
        objects = tables.objects(model, all_tasks()[task], sessions).filter(pl.col("outcome") != IGNORED)
        return objects.group_by("session", truth, predicted).agg(pl.col("count").sum())

    counts = Counter[tuple[str | None, str | None]]()
    for row in tables.by_session(["confusion", task], [model], count):
        counts[row["truth"], row["predicted"]] += row["count"]
    return [ConfusionCell(*pair, counts[pair]) for pair in sorted(counts, key=str)]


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
    baseline = gate.baseline
    # A loss is clearer the higher the baseline scored the object, and the lower the candidate did.
    margin = pl.col("baseline_score") - pl.when(cause="low_score").then("score").otherwise(0)

    def summarise(some: list[str]) -> pl.DataFrame:
        rows = tables.changes(gate.candidate, baseline, task, some)
        for key, values in where.items():
            is_own = key in BUILT_IN_KEYS
            rows = rows.filter(
                with_value(rows, key, values) if is_own else with_attribute(sessions, key, values)
            )
        counts = rows.group_by("session", "change", "label", maintain_order=True).len()
        lost = rows.filter(change=LOST).with_columns(margin=margin, box_pixels="box", candidate_score="score")
        lost = lost.filter(margin.rank("ordinal", descending=True).over("session") <= _MAX_LOST_SHOWN)
        return pl.concat(
            [counts, lost.select("margin", *(each.name for each in fields(LostObject)))], how="diagonal"
        )

    attributes = {each.name: each.attributes for each in sessions} if where else None
    rows = tables.by_session(["lost", task.name, where, attributes], [gate.candidate, baseline], summarise)
    counts = {change: Counter[str]() for change in (LOST, GAINED)}
    for row in rows:
        if row["change"]:
            counts[row["change"]][row["label"]] += row["len"]
    clearest = sorted((row for row in rows if not row["change"]), key=lambda row: -row["margin"])
    lost = [_lost_object(row) for row in clearest[:_MAX_LOST_SHOWN]]
    return replace(
        gate,
        lost=lost,
        lost_count=counts[LOST].total(),
        gained_count=counts[GAINED].total(),
        lost_by_class=dict(counts[LOST]),
    )


def _lost_object(row: Mapping[str, Any]) -> LostObject:
    lost = LostObject(**{each.name: row[each.name] for each in fields(LostObject)})
    return replace(lost, box_pixels=tuple(row["box_pixels"]))

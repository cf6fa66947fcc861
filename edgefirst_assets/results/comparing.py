"""Compare two results of the history: what went into them, what came out, and the objects that changed."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from edgefirst_assets.errors import ConfigError, StoreError
from edgefirst_assets.metrics.state.objects import FOUND, MISSED
from edgefirst_assets.metrics.tasks.registry import all_metrics, all_tasks
from edgefirst_assets.results.history import History, ModelRecord, Run
from edgefirst_assets.results.opening import results_in
from edgefirst_assets.results.results import Results
from edgefirst_assets.results.tables import changes_between
from edgefirst_assets.storage.store import Store

_HASH_LENGTH = 12


class Difference(NamedTuple):
    name: str
    before: Any  # None where only the other result has it
    after: Any


class RuleChange(NamedTuple):
    name: str
    metric: str
    outcome_before: str | None
    outcome_after: str | None
    before: float | None
    after: float | None


class MetricChange(NamedTuple):
    model: str
    metric: str
    before: float | None
    after: float | None


@dataclass(frozen=True)
class ObjectChanges:
    rows: pl.DataFrame  # as `Results.changes` gives them, with the earlier result as the baseline
    unknown: list[str]  # the sessions whose earlier or later records have been replaced


class RunComparison:
    def __init__(self, store: Store, before: str | None = None, after: str | None = None) -> None:
        """`after` defaults to the last result, and `before` to the one before that."""
        history = History(store)
        runs = history.runs()
        last = history.find(after) if after else next(reversed(runs), None)
        earlier = [each for each in runs if last and each.number < last.number]
        first = history.find(before) if before else next(reversed(earlier), None)
        if first is None or last is None:
            raise ConfigError(
                "There is no earlier result to compare with. `edgefirst-assets history` lists the results."
            )
        self.before, self.after = first, last
        self._results = results_in(store, first.id), results_in(store, last.id)

    @property
    def settings(self) -> list[Difference]:
        """The settings and model files that differ."""
        return changed_settings(self.before, self.after)

    @property
    def sessions(self) -> list[Difference]:
        """The sessions that only one result has, and the parts that differ in the others."""
        old, new = map(_sessions_of, self._results)
        states = [{name: each["state"] for name, each in own.items()} for own in (old, new)]
        shared = [{name: own[name] for name in sorted(old.keys() & new.keys())} for own in (old, new)]
        lone = [each for each in _differences(*states) if None in each]
        return [*lone, *_differences(*(dict(_flattened(each)) for each in shared))]

    @property
    def rules(self) -> list[RuleChange]:
        gates = (each.result.validation.gate for each in self._results)
        old, new = ({rule.name: rule for rule in (gate.rules if gate else ())} for gate in gates)
        outcomes = [{name: rule.outcome for name, rule in own.items()} for own in (old, new)]
        values = [{name: rule.value for name, rule in own.items()} for own in (old, new)]
        return [
            RuleChange(
                name,
                rule.metric,
                outcomes[0].get(name),
                outcomes[1].get(name),
                values[0].get(name),
                values[1].get(name),
            )
            for name, rule in (new | old).items()
        ]

    @property
    def metrics(self) -> list[MetricChange]:
        """The metrics on all frames that moved, for each model that both results have."""
        pairs = {(name, name) for name in self.after.models if name in self.before.models}
        return [
            MetricChange(new if old == new else f"{old} to {new}", *each)
            for old, new in sorted(pairs | set(filter(None, [self.followed])))
            for each in _differences(self.before.models[old].metrics, self.after.models[new].metrics)
            if each.name in all_metrics()
        ]

    @property
    def followed(self) -> tuple[str, str] | None:
        """The models whose objects are compared: each result's candidate, or the first model of both."""
        shared = next((name for name in self.after.models if name in self.before.models), None)
        old, new = (next(iter(run.verdicts), shared) for run in (self.before, self.after))
        old = new if new in self.before.verdicts else old
        return (old, new) if old and new else None

    @cached_property
    def objects(self) -> ObjectChanges:
        """The ground truth that only one of the results finds."""
        parts, unknown = [], []
        if self.followed:
            old, new = self.before.models[self.followed[0]], self.after.models[self.followed[1]]
            tasks = [all_tasks()[name] for name in new.tasks if name in old.tasks]
            labels = [name for name in new.classes if name in old.classes]
            for session in _scored_differently(old, new) if tasks else ():
                unknown.append(session)
                with contextlib.suppress(StoreError):
                    theirs, ours = (
                        results.tables.objects(
                            name, tasks[0], [session], labels=labels, outcomes=(FOUND, MISSED)
                        )
                        for results, name in zip(self._results, self.followed, strict=True)
                    )
                    parts.append(changes_between(ours, theirs))
                    unknown.pop()
        columns = {"session": pl.String, "label": pl.String, "change": pl.String, "count": pl.Int64}
        return ObjectChanges(pl.concat(parts) if parts else pl.DataFrame(schema=columns), unknown)

    @property
    def tally(self) -> list[tuple[str, int, int]]:
        """Each class with how many objects it lost and gained, the most lost first."""
        lost, gained = (pl.col("count").filter(change=each).sum().alias(each) for each in ("lost", "gained"))
        rows = self.objects.rows.group_by("label").agg(lost, gained)
        return rows.sort("lost", "gained", "label", descending=[True, True, False]).rows()


def changed_settings(before: Run, after: Run) -> list[Difference]:
    return _differences(*(dict(_flattened(_settings_of(run))) for run in (before, after)))


def shown(value: Any) -> str:
    """Return a setting's value as it is written in the config."""
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _settings_of(run: Run) -> dict[str, Any]:
    models = {
        name: {
            "hash": model.hash[:_HASH_LENGTH],
            **(run.settings.get("models", {}).get(name) or {}),
            "threshold": model.threshold,
            "class_thresholds": model.class_thresholds,
        }
        for name, model in run.models.items()
    }
    gate = dict(run.settings.get("gate") or {})
    rules = {
        str(number): {key: value for key, value in rule.items() if value is not None}
        for number, rule in enumerate(gate.pop("rules", ()), 1)
    }
    return {**run.settings, "gate": gate | {"rules": rules}, "models": models}


def _sessions_of(results: Results) -> dict[str, dict[str, Any]]:
    sessions = {}
    for each in results.result.sessions:
        hashes = results.result.audit["sessions"].get(each.name, {}).get("hashes", {})
        parts = {
            key: hashes[key][:_HASH_LENGTH] for key in ("frames", "labels", "corrections") if key in hashes
        }
        sessions[each.name] = {"state": each.state, "frame_count": each.frames, **parts, **each.attributes}
    return sessions


def _scored_differently(old: ModelRecord, new: ModelRecord) -> list[str]:
    is_alike = (old.threshold, old.class_thresholds) == (new.threshold, new.class_thresholds)
    shared = sorted(old.sessions.keys() & new.sessions.keys())
    return [name for name in shared if not (is_alike and old.sessions[name] == new.sessions[name])]


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Difference]:
    pairs = (Difference(name, old.get(name), new.get(name)) for name in {**old, **new})
    return [each for each in pairs if each.before != each.after]

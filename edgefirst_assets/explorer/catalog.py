"""One run's tables of objects, read once and kept in temporary files so that any filter is fast."""

import threading
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import polars as pl

from edgefirst_assets.errors import ConfigError
from edgefirst_assets.metrics.settings import SIZES
from edgefirst_assets.metrics.state.objects import CAUSES, FOUND, MISSED, OUTCOMES
from edgefirst_assets.metrics.tasks.registry import all_tasks
from edgefirst_assets.report.sections.timelines import sessions_by_tracks
from edgefirst_assets.results.results import Results
from edgefirst_assets.results.tables import changes_between, tracking_task
from edgefirst_assets.storage.spool import Spool
from edgefirst_assets.text.wording import some_of

_TABLES_HELD = 4
_COMPACT: dict[Any, Any] = {
    **dict.fromkeys(("session", "name", "label", "predicted_label", "group", "degradation"), pl.Categorical),
    "outcome": pl.Enum(OUTCOMES),
    "cause": pl.Enum(CAUSES),
    "size": pl.Enum(SIZES),
}


class Catalog:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.result, self.models = results.result, results.result.validation.models
        self.sessions = {each.name: each for each in self.result.sessions}
        self.gate = self.result.validation.gate
        self.scored = [name for name, model in self.models.items() if model.tasks]
        self._table = lru_cache(_TABLES_HELD)(self._new_table)

    def model(self, name: str | None) -> str:
        """Check a model's name and return it.

        The default is the candidate, or else the first scored model.
        """
        if name is None and self.scored:
            return self.gate.candidate if self.gate and self.gate.candidate in self.scored else self.scored[0]
        if name not in self.scored:
            raise ConfigError(
                f"`{name}` is not a scored model. Scored models: {some_of(self.scored, 10) or 'none'}."
            )
        return str(name)

    def tasks(self, model: str) -> list[str]:
        known = all_tasks()
        return [name for name in self.models[model].tasks if name in known and not known[name].is_secondary]

    def tracked(self, model: str) -> list[str]:
        """Return the sessions in which the model was scored on labelled tracks, worst first."""
        task = tracking_task(self.models[model].tasks)
        slices = {part.name: part.metrics for part in self.models[model].slices}
        return sessions_by_tracks(task, slices) if task else []

    @cached_property
    def on_tracks(self) -> list[str]:
        """The models that were scored on labelled tracks, the default one first."""
        models = dict.fromkeys([self.model(None), *self.scored] if self.scored else [])
        return [name for name in models if self.tracked(name)]

    def baseline_for(self, model: str, task: str) -> str | None:
        baseline = self.results.baseline
        return (
            baseline
            if baseline and baseline != model and baseline in self.scored and task in self.tasks(baseline)
            else None
        )

    def objects(
        self, model: str, task: str, *, zone: str | None = None, changes: bool = False
    ) -> "ObjectTable":
        return self._table(model, task, zone, changes)

    def warm_up(self) -> None:
        if self.scored:
            task = self.tasks(model := self.model(None))[0]
            self.objects(model, task).read_all()
            if baseline := self.baseline_for(model, task):
                self.objects(baseline, task).read_all()
                self.objects(model, task, changes=True).read_all()

    def _new_table(self, model: str, task: str, zone: str | None, changes: bool) -> "ObjectTable":
        batches = self.results.session_batches(model)
        if not changes:
            return ObjectTable(
                batches, lambda some: self.results.objects(model, task=task, session=some, zone=zone)
            )
        if (baseline := self.baseline_for(model, task)) is None:
            raise ConfigError(f"`{model}` has no baseline, so it has no lost or gained objects.")
        ours, theirs = self.objects(model, task, zone=zone), self.objects(baseline, task, zone=zone)
        return ObjectTable(batches, lambda some: changes_between(ours.truths(some), theirs.truths(some)))


class ObjectTable:
    """A table of objects, with a part for each batch of sessions. A part is read when it is first needed."""

    def __init__(self, batches: list[list[str]], read: Callable[[list[str]], pl.DataFrame]) -> None:
        self.batches, self._read = batches, read
        self._spool, self._places = Spool(), dict[int, int]()
        self._locks = [threading.Lock() for _ in batches]  # so that two requests never both read a part

    def part(self, batch: int) -> pl.DataFrame:
        return self._spool[self._place_of(batch)]

    def truths(self, sessions: list[str]) -> pl.DataFrame:
        """Return the found and missed objects of these sessions."""
        batches = [at for at, own in enumerate(self.batches) if not set(own).isdisjoint(sessions)]
        wanted = pl.col("session").is_in(sessions) & pl.col("outcome").is_in([FOUND, MISSED])
        # If no batch has these sessions, the first one gives the empty table its columns.
        rows = pl.concat(self.part(batch).filter(wanted) for batch in batches or [0])
        return rows.cast(dict.fromkeys(_COMPACT, pl.String))

    def read_all(self) -> None:
        for batch in range(len(self.batches)):
            self._place_of(batch)

    def _place_of(self, batch: int) -> int:
        with self._locks[batch]:
            if batch not in self._places:
                self._places[batch] = self._spool.append(self._read(self.batches[batch]).cast(_COMPACT))
            return self._places[batch]

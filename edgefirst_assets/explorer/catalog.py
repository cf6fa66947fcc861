"""One run's tables of objects, held compactly in memory so that any filter is fast."""

import threading
from collections import defaultdict
from functools import cached_property, lru_cache
from typing import Any

import polars as pl

from edgefirst_assets.errors import ConfigError
from edgefirst_assets.metrics.settings import SIZES
from edgefirst_assets.metrics.state.objects import CAUSES, OUTCOMES
from edgefirst_assets.metrics.tasks.registry import all_tasks
from edgefirst_assets.report.sections.timelines import sessions_by_tracks
from edgefirst_assets.results.results import Results
from edgefirst_assets.results.tables import tracking_task
from edgefirst_assets.text.wording import some_of

_TABLES_HELD = 4
_SESSIONS_AT_ONCE = 10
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
        # There is one lock per table, so that two requests never both read a large one.
        self._locks: defaultdict[object, threading.Lock] = defaultdict(threading.Lock)
        self._table = lru_cache(_TABLES_HELD)(self._read)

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

    def objects(self, model: str, task: str, *, changes: bool = False) -> pl.DataFrame:
        with self._locks[model, task, changes]:
            return self._table(model, task, changes)

    def warm_up(self) -> None:
        if self.scored:
            task = self.tasks(model := self.model(None))[0]
            self.objects(model, task)
            if baseline := self.baseline_for(model, task):
                self.objects(model, task, changes=True)
                self.objects(baseline, task)

    def _read(self, model: str, task: str, changes: bool) -> pl.DataFrame:
        """Read a table a few sessions at a time, since it is several times larger before it is compacted."""
        baseline = self.baseline_for(model, task)
        if changes and baseline is None:
            raise ConfigError(f"`{model}` has no baseline, so it has no lost or gained objects.")
        sessions = self.results.sessions(model)
        if changes:
            sessions = [each for each in sessions if each in self.results.sessions(baseline)]
        parts = []
        for start in range(0, len(sessions) or 1, _SESSIONS_AT_ONCE):
            some = sessions[start : start + _SESSIONS_AT_ONCE]
            if changes:
                parts.append(self.results.changes(model, baseline, task=task, session=some).cast(_COMPACT))
            else:
                parts.append(self.results.objects(model, task=task, session=some).cast(_COMPACT))
        return pl.concat(parts, rechunk=False)

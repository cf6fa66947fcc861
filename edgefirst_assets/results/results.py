"""The queryable results of one run. Objects are read from the match records on demand."""

import html
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from edgefirst_assets.errors import ConfigError, StoreError, UnknownMetricError
from edgefirst_assets.insight.session_table import session_table
from edgefirst_assets.insight.suspects.table import KINDS, LIKELY
from edgefirst_assets.metrics.results import RECORDED_ONLY
from edgefirst_assets.metrics.state.objects import CAUSES, OUTCOMES
from edgefirst_assets.metrics.tasks.registry import all_tasks
from edgefirst_assets.metrics.tasks.task import Task
from edgefirst_assets.results.history import ModelRecord
from edgefirst_assets.results.proposals import Proposal, propose_thresholds
from edgefirst_assets.results.run_result import RunResult
from edgefirst_assets.results.tables import ObjectTables, tracking_task
from edgefirst_assets.results.tuning import TuningLog
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.text.wording import nearest, some_of

Choice = str | Collection[str] | None  # one value, several, or all

_FRAMES_PER_BATCH = 10_000


class Results:
    """The results of a run, as `run`, `open_results`, `evaluate` and `Evaluator.compute` return them."""

    def __init__(
        self,
        document: Mapping[str, Any],
        tables: ObjectTables | None,
        suspects: Callable[[], pl.DataFrame],
        report: Path | None = None,
        tuning: TuningLog | None = None,
    ) -> None:
        self.document = document  # the content of metrics.json
        self.report = report  # report.html, if it was kept
        self.result = RunResult.from_json(document)
        self._tables, self._suspects, self._tuning = tables, suspects, tuning
        self._gate = self.result.validation.gate

    def __getitem__(self, key: str | tuple[str, str]) -> float | None:
        """Return a metric on all frames, such as `results["box.ap"]` or `results["int8", "box.ap"]`.

        Without a model's name, it is that of the candidate or the only model. An undefined metric is None.
        """
        model, metric = (None, key) if isinstance(key, str) else key
        metrics = self.result.validation.models[self._name_of(model)].metrics
        if metric not in metrics:
            guess = nearest(metric, metrics)
            remedy = (
                f"Did you mean `{guess}`?"
                if guess
                else f"Available metrics: {some_of(list(metrics), 10) or 'none'}."
            )
            raise UnknownMetricError(f"Unknown metric `{metric}`. {remedy}")
        return metrics[metric]

    @property
    def id(self) -> str | None:
        """The result's id in the history."""
        return self.result.run

    @property
    def verdict(self) -> str | None:
        """The verdict: `ship`, `block` or `inconclusive`, or None without a gate."""
        return self._gate.verdict if self._gate else None

    @property
    def verdicts(self) -> dict[str, str]:
        """The verdict on each candidate, the best first."""
        return self.result.verdicts

    @property
    def scope(self) -> str | None:
        """What the verdict covers: the `field`, or only the `recorded` frames. It is None without a gate."""
        return self._gate.scope if self._gate else None

    @property
    def baseline(self) -> str | None:
        return self._gate.baseline if self._gate else None

    @property
    def reasons(self) -> list[str]:
        return self.result.reasons

    @property
    def warnings(self) -> list[str]:
        return self.result.all_warnings

    @property
    def notes(self) -> list[str]:
        """The advisory lines beside the verdict."""
        return self.result.insight.lines

    @property
    def models(self) -> list[str]:
        return list(self.result.validation.models)

    @property
    def zones(self) -> list[str]:
        """The names of the sessions' zones."""
        return sorted({name for each in self.result.sessions for name in each.zones})

    @cached_property
    def metrics(self) -> pl.DataFrame:
        """A table with the columns model, slice, metric and value. The slice of all frames is "all"."""
        return self.result.validation.table()

    @property
    def tables(self) -> ObjectTables:
        if self._tables is None:
            raise StoreError(
                "The store has no record of these results' objects. `edgefirst-assets run` makes one."
            )
        return self._tables

    def sessions(self, model: str | None = None) -> list[str]:
        """Return the names of the sessions that a model was scored on."""
        return sorted(self._kept(model)[1].sessions)

    def session_batches(self, model: str | None = None, session: Choice = None) -> list[list[str]]:
        """Return a model's sessions in batches, to read a large archive's objects a part at a time."""
        frames = {each.name: each.frames for each in self.result.sessions}
        batches: list[list[str]] = [[]]
        held = 0
        for name in _sessions(self._kept(model)[1], session):
            if held >= _FRAMES_PER_BATCH:
                batches, held = [*batches, []], 0
            batches[-1].append(name)
            held += frames.get(name, 0)
        return batches

    def objects(
        self,
        model: str | None = None,
        *,
        task: str | None = None,
        label: Choice = None,
        outcome: Choice = None,
        cause: Choice = None,
        session: Choice = None,
        zone: str | None = None,
    ) -> pl.DataFrame:
        """Return one row per ground-truth object and per false positive at the threshold.

        `task` defaults to the model's main task. With `zone`, the objects are those that its slice scores.
        """
        name, kept = self._kept(model)
        scored = self._task(name, kept, task)
        labels, outcomes = _chosen("class", label, kept.classes), _chosen("outcome", outcome, OUTCOMES)
        causes, sessions = _chosen("cause", cause, CAUSES), _sessions(kept, session)
        rows = self._in_zone(zone).objects(name, scored, sessions, labels=labels, outcomes=outcomes)
        return rows if cause is None else rows.filter(pl.col("cause").is_in(causes))

    def tracks(
        self, model: str | None = None, *, label: Choice = None, session: Choice = None
    ) -> pl.DataFrame:
        """Return a row like those of `objects` for each frame of each labelled `track`.

        For a tracker, `result_track` is the id that it predicted.
        """
        name, kept = self._kept(model)
        if (task := tracking_task(kept.tasks)) is None:
            raise ConfigError(
                f"`{name}` was not scored on labelled tracks. Add a sequence whose objects have ids."
            )
        return self.tables.tracks(name, task, _sessions(kept, session), _chosen("class", label, kept.classes))

    def changes(
        self,
        candidate: str | None = None,
        baseline: str | None = None,
        *,
        task: str | None = None,
        label: Choice = None,
        cause: Choice = None,
        session: Choice = None,
        zone: str | None = None,
    ) -> pl.DataFrame:
        """Return the candidate's rows of `objects` for the ground truth that only one of the models finds.

        The column `change` is `lost` or `gained`.
        """
        (name, kept), other = self._kept(candidate), baseline or self.baseline
        if other is None:
            raise ConfigError(
                f"There is no baseline to compare `{name}` with. Name one of: {some_of(self.models, 10)}."
            )
        shared = [each for each in _sessions(kept, session) if each in self._kept(other)[1].sessions]
        scored = self._task(name, kept, task)
        self._task(*self._kept(other), scored.name)
        changes = self._in_zone(zone).changes(
            name, other, scored, shared, _chosen("class", label, kept.classes)
        )
        either = pl.coalesce("cause", "baseline_cause")
        return changes if cause is None else changes.filter(either.is_in(_chosen("cause", cause, CAUSES)))

    def thresholds(
        self, model: str | None = None, *, min_precision: float | None = None, min_recall: float | None = None
    ) -> Proposal:
        """Propose a threshold for each class.

        By default it maximizes F1. With `min_precision` it maximizes recall at that precision or better, and
        with `min_recall` it maximizes precision.
        """
        name, kept = self._kept(model)
        records = {session: self.tables.records_of(name, session) for session in kept.sessions}
        proposal = propose_thresholds(name, kept, records, min_precision=min_precision, min_recall=min_recall)
        if self._tuning:
            self._tuning.add_thresholds(proposal.setting, kept.sessions)
        return proposal

    def suspects(self, *, kind: Choice = None, session: Choice = None, all: bool = False) -> pl.DataFrame:
        """Return likely missing, misclassified, misplaced or spurious labels, the likeliest first.

        These are the ones that the verdict counts. `all` adds the less likely ones.
        """
        rows = self._suspects().filter(pl.col("score") >= (0 if all else LIKELY))
        rows = rows.filter(pl.col("kind").is_in(_chosen("kind of suspect", kind, KINDS)))
        known = [each.name for each in self.result.sessions]
        return rows.filter(pl.col("session").is_in(_chosen("session", session, known)))

    def profiles(self, model: str | None = None) -> pl.DataFrame:
        """Return one row per session, with the figures of one model: by default, the candidate."""
        name = _chosen("model", model, self.models)[0] if model else self.result.insight.model
        return session_table(self.result.insight.profiles, name)

    def headlines(self) -> dict[str, dict[str, float]]:
        """Return each model's headline metrics."""
        return self.result.headlines

    def __repr__(self) -> str:
        lines = [
            f"{model}: " + ", ".join(f"{name} {value:.4f}" for name, value in each.items())
            for model, each in self.headlines().items()
        ]
        return "\n  ".join([f"Results: {self._title}", *lines, *self.reasons, *self.notes])

    def _repr_html_(self) -> str:
        """Render the results in a notebook."""
        headlines = self.headlines()
        names = dict.fromkeys(name for each in headlines.values() for name in each)
        rows = [
            ["", *headlines],
            *(
                [name, *(f"{each[name]:.4f}" if name in each else "" for each in headlines.values())]
                for name in names
            ),
        ]
        notes = "".join(
            f"<li>{html.escape(note)}</li>"
            for note in (*self.reasons, *self.notes, *(f"Warning: {each}" for each in self.warnings))
        )
        title = html.escape(self._title.capitalize())
        return f"<div><h4>{title}</h4>{_html_table(rows)}<ul>{notes}</ul></div>"

    @property
    def _title(self) -> str:
        if self.scope == "recorded":
            return f"{self.verdict}, {RECORDED_ONLY}"
        return self.verdict or ("incomplete" if self.result.incomplete else "no gate")

    def _name_of(self, model: str | None) -> str:
        """Check and return the model's name. It defaults to the only candidate or the only model."""
        if model is None and len(only := list(self.verdicts) or self.models) == 1:
            (model,) = only
        if model not in self.models:
            problem = f"These results have no model `{model}`" if model else "Name a model"
            raise ConfigError(f"{problem}. Available models: {some_of(self.models, 10) or 'none'}.")
        return model

    def _in_zone(self, zone: str | None) -> ObjectTables:
        return self.tables.in_zone(zone and _chosen("zone", zone, self.zones)[0])

    def _kept(self, model: str | None) -> tuple[str, ModelRecord]:
        models, name = self.tables.models, self._name_of(model)
        return name, models[name]

    @staticmethod
    def _task(name: str, kept: ModelRecord, task: str | None) -> Task:
        if not kept.tasks:
            raise StoreError(f"`{name}` was not scored in these results. `edgefirst-assets status` says why.")
        return all_tasks()[_chosen(f"task of `{name}`", task, kept.tasks)[0]]


def _html_table(rows: Sequence[Sequence[str]]) -> str:
    """Render an HTML table whose first row and first column are headings."""
    lines = []
    for number, (heading, *cells) in enumerate(rows):
        tag = "td" if number else "th"
        others = "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)
        lines.append(f"<tr><th>{html.escape(heading)}</th>{others}</tr>")
    return f"<table>{''.join(lines)}</table>"


def _sessions(kept: ModelRecord, choice: Choice) -> list[str]:
    return _chosen("scored session", choice, sorted(kept.sessions))


def _chosen(what: str, choice: Choice, known: Collection[str]) -> list[str]:
    """Return the chosen values in the order of `known`. An unknown value is an error, not an empty table."""
    if choice is None:
        return list(known)
    wanted = set[str]()
    for name in [choice] if isinstance(choice, str) else choice:
        alike = (
            [name]
            if name in known
            else [each for each in known if class_key(each) == class_key(name.replace("-", "_"))]
        )
        if not alike:
            guess = nearest(name, known)
            remedy = (
                f"Did you mean `{guess}`?" if guess else f"Choose from: {some_of(list(known), 10) or 'none'}."
            )
            raise ConfigError(f"Unknown {what}: `{name}`. {remedy}")
        wanted.update(alike)
    return [each for each in known if each in wanted]

"""One result, to be questioned. Its objects are read from the match records when they are asked for."""

import html
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.classes import class_key
from edgefirst_assets.errors import ConfigError, StoreError
from edgefirst_assets.insight.session_table import session_table
from edgefirst_assets.insight.suspects.table import KINDS
from edgefirst_assets.metrics.evidence.objects import CAUSES, FOUND, MISSED, OUTCOMES, ObjectQuery
from edgefirst_assets.metrics.results import METRIC_COLUMNS, RECORDED_ONLY
from edgefirst_assets.metrics.tasks.registry import all_metrics, all_tasks
from edgefirst_assets.metrics.tasks.task import Task
from edgefirst_assets.parallel import parallel_map
from edgefirst_assets.results.changes import changes_between
from edgefirst_assets.results.history import KeptModel, Run
from edgefirst_assets.results.proposals import Proposal, propose_thresholds
from edgefirst_assets.results.tables import (
    TIMELINE,
    following_task,
    object_schema,
    object_table,
    timeline_table,
)
from edgefirst_assets.results.tuning import TuningLog
from edgefirst_assets.schema import schema_of
from edgefirst_assets.text import nearest, some_of
from edgefirst_assets.thresholds import Thresholds

Choice = str | Collection[str] | None  # one value, several, or all
RecordsOf = Callable[[str, str], pa.Table]  # by model and session

_FRAMES_AT_ONCE = 10_000


class Results:
    """From `open_results` or `evaluate`."""

    def __init__(
        self,
        document: Mapping[str, Any],
        run: Run | None,
        records_of: RecordsOf,
        suspects: Callable[[], pl.DataFrame],
        report: Path | None = None,
        tuning: TuningLog | None = None,
    ) -> None:
        self.document = document  # metrics.json
        self.report = report  # report.html, if it was kept
        self._run, self._records_of, self._suspects = run, records_of, suspects
        self._tuning = tuning

    @property
    def id(self) -> str | None:
        return (self._run and self._run.id) or None

    @property
    def verdict(self) -> str | None:
        """ship, block or inconclusive; None without a gate."""
        return self._gate.get("verdict")

    @property
    def verdicts(self) -> dict[str, str]:
        """By candidate, the best first."""
        gates = self._gate.get("candidates", [self._gate] if self._gate else [])
        return {each["candidate"]: each["verdict"] for each in gates}

    @property
    def scope(self) -> str | None:
        """What the verdict covers: the `field`, or only the `recorded` frames. None without a gate."""
        return self._gate.get("scope", "field") if self._gate else None

    @property
    def baseline(self) -> str | None:
        return self._gate.get("baseline")

    @property
    def reasons(self) -> list[str]:
        return list(dict.fromkeys([*self._gate.get("reasons", ()), *self.document["incomplete"]]))

    @property
    def warnings(self) -> list[str]:
        own = (
            f"`{name}`: {text}"
            for name, model in self.document["models"].items()
            for text in model["warnings"]
        )
        return [*self.document.get("warnings", ()), *own]

    @property
    def models(self) -> list[str]:
        return list(self.document["models"])

    @cached_property
    def metrics(self) -> pl.DataFrame:
        """model, slice, metric, value. The slice of all frames is "all"."""
        rows = [
            (name, part, metric, value)
            for name, model in self.document["models"].items()
            for part, each in {"all": model, **model["slices"]}.items()
            for metric, value in each["metrics"].items()
        ]
        return pl.DataFrame(rows, schema_of(METRIC_COLUMNS), orient="row")

    def sessions(self, model: str | None = None) -> list[str]:
        """Those that a model was scored on."""
        return sorted(self._kept(model)[1].sessions)

    def objects(
        self,
        model: str | None = None,
        *,
        task: str | None = None,
        label: Choice = None,
        outcome: Choice = None,
        cause: Choice = None,
        session: Choice = None,
    ) -> pl.DataFrame:
        """One row per truth and per false alarm at the threshold. By default, of the model's main task."""
        name, kept = self._kept(model)
        scored = self._task(name, kept, task)
        labels, outcomes = _chosen("class", label, kept.classes), _chosen("outcome", outcome, OUTCOMES)
        causes, sessions = _chosen("cause", cause, CAUSES), _sessions(kept, session)
        query = _query(kept, labels, outcomes)
        wanted = pl.col("label").is_in(labels) & pl.col("outcome").is_in(outcomes)
        wanted &= pl.col("cause").is_in(causes) if cause is not None else pl.lit(True)

        read = partial(object_table, scored, query=query, wanted=wanted)
        return pl.concat(
            [object_schema(scored).to_frame(), *parallel_map(read, self._in_chunks(name, sessions))]
        )

    def tracks(
        self, model: str | None = None, *, label: Choice = None, session: Choice = None
    ) -> pl.DataFrame:
        """A row as in `objects` for each frame of each labelled `track`, and a tracker's id for it."""
        name, kept = self._kept(model)
        if (task := following_task(kept.tasks)) is None:
            raise ConfigError(
                f"`{name}` was not scored on labelled tracks. Add a sequence whose objects have ids."
            )
        labels = _chosen("class", label, kept.classes)
        query, chunks = _query(kept, labels, OUTCOMES), self._in_chunks(name, _sessions(kept, session))
        rows = pl.concat(
            [TIMELINE.to_frame(), *parallel_map(partial(timeline_table, task, query=query), chunks)]
        )
        return rows.filter(pl.col("label").is_in(labels))

    def changes(
        self,
        candidate: str | None = None,
        baseline: str | None = None,
        *,
        task: str | None = None,
        label: Choice = None,
        cause: Choice = None,
        session: Choice = None,
    ) -> pl.DataFrame:
        """The candidate's rows of `objects` for truths that only one of the two finds, with a `change`."""
        (name, kept), other = self._kept(candidate), baseline or self.baseline
        if other is None:
            raise ConfigError(
                f"There is no baseline to compare `{name}` with. Name one of: {some_of(self.models, 10)}."
            )
        shared = [each for each in _sessions(kept, session) if each in self._kept(other)[1].sessions]
        task = self._task(name, kept, task).name
        ours, theirs = (
            self.objects(each, task=task, label=label, outcome=(FOUND, MISSED), session=shared)
            for each in (name, other)
        )
        changes, either = changes_between(ours, theirs), pl.coalesce("cause", "baseline_cause")
        return changes if cause is None else changes.filter(either.is_in(_chosen("cause", cause, CAUSES)))

    def thresholds(
        self, model: str | None = None, *, min_precision: float | None = None, min_recall: float | None = None
    ) -> Proposal:
        """A threshold for each class: for the best F1, or the best that reaches a precision or a recall."""
        name, kept = self._kept(model)
        records = {session: self._records_of(name, session) for session in kept.sessions}
        proposal = propose_thresholds(name, kept, records, min_precision=min_precision, min_recall=min_recall)
        if self._tuning:
            self._tuning.add_thresholds(proposal.setting, kept.sessions)
        return proposal

    def suspects(self, *, kind: Choice = None, session: Choice = None) -> pl.DataFrame:
        """Labels that are likely missing, of the wrong class, misplaced or spurious, the likeliest first."""
        rows = self._suspects().filter(pl.col("kind").is_in(_chosen("kind of suspect", kind, KINDS)))
        known = self.document.get("sessions") or rows["session"].unique().to_list()
        return rows.filter(pl.col("session").is_in(_chosen("session", session, known)))

    def profiles(self, model: str | None = None) -> pl.DataFrame:
        """One row per session, with the figures of one model: by default, the candidate."""
        name = (
            _chosen("model", model, self.models)[0] if model else self.document.get("drift", {}).get("model")
        )
        return session_table(self.document.get("profiles", {}), name)

    @property
    def notes(self) -> list[str]:
        """The advisory lines beside the verdict."""
        return [line for key in ("drift", "suspects") if (line := self.document.get(key, {}).get("line"))]

    def headlines(self) -> dict[str, dict[str, float]]:
        """The few metrics that sum each model up."""
        names = [name for name, metric in all_metrics().items() if metric.prominence == "headline"]
        return {
            model: {name: value for name in names if (value := each["metrics"].get(name)) is not None}
            for model, each in self.document["models"].items()
        }

    def __repr__(self) -> str:
        lines = [
            f"{model}: " + ", ".join(f"{name} {value:.4f}" for name, value in each.items())
            for model, each in self.headlines().items()
        ]
        return "\n  ".join([f"Results: {self._title}", *lines, *self.reasons, *self.notes])

    def _repr_html_(self) -> str:
        """For notebooks."""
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
        return self.verdict or ("no gate" if self.document["complete"] else "incomplete")

    @property
    def _gate(self) -> Mapping[str, Any]:
        return self.document["gate"] or {}

    def _kept(self, model: str | None) -> tuple[str, KeptModel]:
        """Without a name: the only model, or the only candidate."""
        if self._run is None:
            raise StoreError(
                "The store has no record of these results' objects. `edgefirst-assets run` makes one."
            )
        if model is None and len(only := list(self.verdicts) or self.models) == 1:
            (model,) = only
        if model not in self._run.models:
            problem = f"These results have no model `{model}`" if model else "Name a model"
            raise ConfigError(f"{problem}. They have: {some_of(self.models, 10) or 'none'}.")
        return model, self._run.models[model]

    @staticmethod
    def _task(name: str, kept: KeptModel, task: str | None) -> Task:
        if not kept.tasks:
            raise StoreError(f"`{name}` was not scored in these results. `edgefirst-assets status` says why.")
        return all_tasks()[_chosen(f"task of `{name}`", task, kept.tasks)[0]]

    def _in_chunks(self, model: str, sessions: list[str]) -> Iterator[dict[str, pa.Table]]:
        chunk: dict[str, pa.Table] = {}
        frames = 0
        for session in sessions:
            chunk[session] = self._records_of(model, session)
            frames += len(chunk[session])
            if frames >= _FRAMES_AT_ONCE:
                yield chunk
                chunk, frames = {}, 0
        if frames:
            yield chunk


def _html_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row and the first column are headings."""
    lines = []
    for number, (heading, *cells) in enumerate(rows):
        tag = "td" if number else "th"
        others = "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)
        lines.append(f"<tr><th>{html.escape(heading)}</th>{others}</tr>")
    return f"<table>{''.join(lines)}</table>"


def _sessions(kept: KeptModel, choice: Choice) -> list[str]:
    return _chosen("scored session", choice, sorted(kept.sessions))


def _query(kept: KeptModel, labels: Sequence[str], outcomes: Sequence[str]) -> ObjectQuery:
    threshold = np.array(Thresholds(kept.threshold, kept.class_thresholds).for_classes(kept.classes))
    return ObjectQuery(kept.classes, threshold, np.isin(kept.classes, labels), outcomes)


def _chosen(what: str, choice: Choice, known: Collection[str]) -> list[str]:
    """In the order of `known`. A value that is not among them is an error, and never an empty table."""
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
            remedy = f"Did you mean `{guess}`?" if guess else f"There are: {some_of(list(known), 10)}."
            raise ConfigError(f"`{name}` is no {what}. {remedy}")
        wanted.update(alike)
    return [each for each in known if each in wanted]

"""Pooling one model's records over sessions, and applying the vocabulary to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Protocol

import numpy as np
import polars as pl

from edgefirst_assets.metrics.matching.records import Array, Records, Threshold
from edgefirst_assets.metrics.state.kinds import Instances, MetricState
from edgefirst_assets.metrics.state.loading import in_zone, load_frame_rows, records_table
from edgefirst_assets.metrics.state.shards import Shard, ShardCache, split_into_shards
from edgefirst_assets.metrics.state.vocabulary import (
    NO_LABEL,
    ClassNumbers,
    ClassSettings,
    misspelt_names,
    unmatched_names,
)
from edgefirst_assets.metrics.statistics.units import Origin
from edgefirst_assets.metrics.tasks.family import MetricFamily
from edgefirst_assets.metrics.tasks.registry import all_tasks, shared_columns
from edgefirst_assets.metrics.tasks.task import Task
from edgefirst_assets.schema.classes import BACKGROUND, apply_aliases, class_key
from edgefirst_assets.schema.columns import Kind
from edgefirst_assets.schema.thresholds import Thresholds
from edgefirst_assets.text.wording import counted, some_of

_SESSIONS_SHOWN = 5


@dataclass(frozen=True)
class ScoredSession:
    name: str
    path: Records
    attributes: Mapping[str, str]
    key: str | None = None  # the records' cache key; without it, their slices are not cached
    device: tuple[str, str] | None = None  # processor and runtime, or "" if unknown. None if it ran here
    origin: Origin = field(default_factory=Origin)
    frames: int | None = None  # the number of records, if that is known without opening them
    zones: tuple[str, ...] = ()  # their names

    def has_zone(self, name: str) -> bool:
        return class_key(name) in map(class_key, self.zones)


@dataclass(frozen=True)
class ScoredModel:
    name: str
    threshold: float
    classes: tuple[str, ...]  # the model's own, not aliased; may be empty
    sessions: Sequence[ScoredSession]
    imported: bool = False
    sparse: bool = False  # the model's `sparse` setting
    is_a_tracker: bool = False
    has_threshold: bool = True  # false if `threshold` is the default
    class_thresholds: Mapping[str, float] = field(default_factory=dict)  # as the config names the classes
    megabytes: float | None = None
    max_detections: int | None = None  # per frame; None for imported predictions
    cache: ShardCache | None = None


class Pooled(Protocol):
    """The pooled data that a rule can be measured on."""

    @property
    def sessions(self) -> Sequence[ScoredSession]: ...

    @property
    def frames(self) -> pl.DataFrame:
        """The frames, with at least FRAME_KEY, `session` (an index), `group`, `degradation` and `scene`."""

    @property
    def classes(self) -> list[str]: ...

    @property
    def threshold(self) -> Threshold: ...

    def state_for(self, family: MetricFamily, zone: str | None = None) -> MetricState | None:
        """Return the state of the whole frames or of a zone, or None if the family has none there."""


@dataclass(frozen=True)
class Pool:
    """One model's records over all sessions."""

    sessions: list[ScoredSession]  # in canonical order
    frames: pl.DataFrame  # see loading.load_frame_rows
    thresholds: Thresholds  # by the vocabulary's names
    classes: list[str]  # the vocabulary, by number
    states: dict[Task, MetricState]  # in order of rank; empty if there are errors
    errors: list[str]
    warnings: list[str]
    misspelt: dict[str, str]  # scored classes that the model lacks, each with its likely other spelling
    zones: dict[str, dict[Task, MetricState]] = field(default_factory=dict)  # the states of each named zone

    @cached_property
    def threshold(self) -> Threshold:
        return np.array(self.thresholds.for_classes(self.classes), np.float64)

    def state_for(self, family: MetricFamily, zone: str | None = None) -> MetricState | None:
        states = self.states if zone is None else self.zones[zone]
        return states.get(family) if isinstance(family, Task) else None

    @property
    def main_instances(self) -> tuple[Task, Instances] | None:
        """The first task that finds objects, with its state."""
        found = ((task, rows) for task, rows in self.states.items() if isinstance(rows, Instances))
        return next(found, None)


def pool_model(model: ScoredModel, settings: ClassSettings, *, every_class: bool = False) -> Pool:
    """Pool a model's records. The model must have at least one session.

    `every_class` adds the predicted classes to the default vocabulary.
    """
    sessions = sorted(model.sessions, key=lambda session: session.name)
    shards, numbers = _shards_of(sessions), ClassNumbers()
    # A single shard is not cached, since it changes with every session.
    cache = model.cache if shards[1:] and all(session.key for session in sessions) else None
    if model.cache:
        model.cache.keep_only(shards if cache else [])
    frames = _frames_of(shards, cache)
    chosen = settings.vocabulary
    named = numbers.add_all(settings.declared if chosen is None else map(settings.resolve, chosen))
    own = numbers.add_all(apply_aliases(name, settings.aliases) for name in model.classes)

    known = all_tasks().values()
    # A session whose imported predictions are all empty does not show which task they are for.
    telling = frames.drop_nulls("shapes_hash") if frames["shapes_hash"].count() else frames
    predicted_tasks = [task for task in known if telling[f"predicts_{task.name}"].any()]
    loaded = {
        task: task.load_shards(shards, numbers, cache)
        for task in predicted_tasks or known
        if (predicted_tasks or task.is_default)
        and (not task.is_extra or frames[f"labelled_{task.name}"].any())
    }
    true = {task: _present(each.true_labels) for task, each in loaded.items()}
    labelled = set[int]().union(*true.values())
    predicted = own.union(*(_present(each.predicted_labels) for each in loaded.values()))
    if chosen is None:
        named |= labelled
        no_names = all(_is_background(numbers.names[number]) for number in named)
        if every_class or no_names or frames["bare_numbers"].any():
            named |= predicted
    named |= numbers.add_all(name for task in loaded for name in task.own_classes)

    def names(members: set[int]) -> list[str]:
        return sorted((numbers.names[number] for number in members), key=class_key)

    classes = names(named)
    with_truths = [task for task in true if not all(map(_is_background, names(true[task])))]
    tasks, errors, warnings = choose_tasks(frames, [s.name for s in sessions], list(loaded), with_truths)
    if not errors:
        errors, more = unmatched_names(classes, names(labelled), names(predicted), complete=bool(own))
        warnings += more

    misspelt = misspelt_names(classes, names(labelled), names(predicted), settings.aliases)

    # The last entry is what NO_LABEL indexes.
    renumber = np.full(len(numbers.names) + 1, NO_LABEL, np.int32)
    renumber[[numbers.add(name) for name in classes]] = np.arange(len(classes))
    state = {
        task: loaded.pop(task).state(frames[f"labelled_{task.name}"].arg_true().to_numpy(), renumber, classes)
        for task in (() if errors else tasks)
    }

    def in_one_zone(task: Task, zone: str) -> MetricState:
        records = [in_zone(records_table(each.path), zone, task.columns) for each in sessions]
        has_zone = np.array([each.has_zone(zone) for each in sessions])[frames["session"].to_numpy()]
        labelled = frames[f"labelled_{task.name}"].to_numpy()
        return task.load(records, numbers).state(np.flatnonzero(has_zone & labelled), renumber, classes)

    zones = {
        zone: {task: in_one_zone(task, zone) for task in state if task.kind is not Kind.CLASS}
        for zone in zone_names(sessions)
    }
    thresholds = Thresholds(model.threshold, model.class_thresholds).renamed(settings.resolve)
    return Pool(sessions, frames, thresholds, classes, state, errors, warnings, misspelt, zones)


def zone_names(sessions: Sequence[ScoredSession]) -> list[str]:
    """Return the name of each zone, as the first session that has it spells it."""
    spellings = {class_key(name): name for each in reversed(sessions) for name in each.zones}
    return sorted(spellings.values())


def _shards_of(sessions: Sequence[ScoredSession]) -> list[Shard]:
    counts = [len(records_table(each.path)) if each.frames is None else each.frames for each in sessions]
    names, records, keys = zip(*((each.name, each.path, each.key) for each in sessions), strict=True)
    return list(split_into_shards(names, counts, records, keys))


def _frames_of(shards: Sequence[Shard], cache: ShardCache | None) -> pl.DataFrame:
    load, parts, sessions = partial(load_frame_rows, columns=list(shared_columns())), [], 0
    for shard in shards:
        rows = pl.DataFrame(cache.table("frames", shard, load)) if cache else load(shard.records)
        parts.append(rows.with_columns(rows["session"] + sessions))
        sessions += len(shard.records)
    return pl.concat(parts, rechunk=True)


def _present(labels: Array) -> set[int]:
    """Return the distinct class numbers, without NO_LABEL. This is faster than sorting them."""
    seen = np.zeros(labels.max(initial=0) + 2, bool)
    seen[labels] = True
    return set(np.flatnonzero(seen[:-1]).tolist())


def _is_background(name: str) -> bool:
    return class_key(name) == BACKGROUND


def choose_tasks(
    frames: pl.DataFrame, sessions: Sequence[str], predicted: Sequence[Task], with_truths: Sequence[Task]
) -> tuple[list[Task], list[str], list[str]]:
    """Return the tasks to score, the errors and the warnings.

    A task without any ground truth is scored only if every frame is labelled for it, as background.
    """

    def names(rows: pl.DataFrame) -> str:
        members = [f"`{sessions[index]}`" for index in rows["session"].unique().sort()]
        return some_of(members, _SESSIONS_SHOWN)

    tasks, errors, warnings = list[Task](), [], []
    for task in predicted:
        labelled = pl.col(f"labelled_{task.name}")
        unlabelled = frames.filter(~labelled)
        if task.is_extra:
            if task in with_truths and any(each.name == task.predicted_with for each in tasks):
                tasks.append(task)
            continue
        of_another_kind = frames.filter(
            labelled, ~pl.col(f"predicts_{task.name}"), pl.col("shapes_hash").is_not_null()
        )
        if task.needs_it_everywhere and not of_another_kind.is_empty():
            warnings.append(
                f"`{task.name}.*` is not scored, because the results for {names(of_another_kind)} are "
                "for another task. Import results of one kind for every session."
            )
            continue
        if task not in with_truths and not unlabelled.is_empty():
            warnings.append(
                f"No session has ground truth for `{task.name}.*`, which needs {task.needs}. "
                "Add such labels, or use a model for the task that the sessions are labelled for."
            )
            continue
        tasks.append(task)
        if not unlabelled.is_empty():
            warnings.append(
                f"`{task.name}.*` leaves out {counted(len(unlabelled), 'frame')} without {task.needs}, "
                f"in {names(unlabelled)}."
            )
        unanswered = frames.filter(labelled, ~pl.col(f"predicts_{task.name}"))
        if task.answers_every_frame and not unanswered.is_empty():
            errors.append(f"The predictions for {names(unanswered)} have no {task.name} results. Add them.")
    return (tasks, errors, warnings) if tasks else ([], warnings, [])

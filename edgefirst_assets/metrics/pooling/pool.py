"""Pooling one model's records over sessions, and applying the vocabulary to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from edgefirst_assets.classes import BACKGROUND, apply_aliases, class_key
from edgefirst_assets.metrics.evidence.columns import Cells, Detections, Matches, TrueObjects, split_rows
from edgefirst_assets.metrics.evidence.kinds import Evidence, Instances, Tally
from edgefirst_assets.metrics.evidence.loading import (
    class_cells,
    load_frame_rows,
    load_instances,
    load_pixels,
)
from edgefirst_assets.metrics.evidence.vocabulary import (
    NO_LABEL,
    ClassNumbers,
    ClassSettings,
    misspelt_names,
    unmatched_names,
)
from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.metrics.pooling.task_choice import choose_tasks
from edgefirst_assets.metrics.settings import TASKS
from edgefirst_assets.metrics.statistics.coco import CocoStatistics
from edgefirst_assets.parallel import parallel_map


@dataclass(frozen=True)
class ScoredSession:
    name: str
    path: Path  # the stored records
    attributes: Mapping[str, str]
    key: str | None = None  # what the records were made from; without it, no slice of theirs is remembered


@dataclass(frozen=True)
class ScoredModel:
    name: str
    threshold: float
    classes: tuple[str, ...]  # the model's own, not aliased; may be empty
    sessions: Sequence[ScoredSession]
    imported: bool = False
    sparse: bool = False  # the setting
    has_threshold: bool = True  # as against the default


@dataclass(frozen=True)
class Pool:
    sessions: list[ScoredSession]  # in canonical order
    frames: pl.DataFrame  # see loading.load_frame_rows
    threshold: float
    classes: list[str]  # the vocabulary, by number
    evidence: dict[str, Evidence]  # by task; empty if there are errors
    errors: list[str]
    warnings: list[str]
    misspelt: dict[str, str]  # scored classes that the model lacks, each with a name that is nearly it

    @cached_property
    def coco(self) -> dict[str, CocoStatistics]:
        """By task, for all frames. The slices by class and by size, and the curves, draw on the same work."""
        tasks = self.evidence.items()
        return {task: CocoStatistics.of(rows) for task, rows in tasks if isinstance(rows, Instances)}


def pool_model(model: ScoredModel, settings: ClassSettings, *, every_class: bool = False) -> Pool:
    """`model` has at least one session. `every_class` puts predicted classes in the default vocabulary."""
    sessions = sorted(model.sessions, key=lambda session: session.name)
    paths = [session.path for session in sessions]
    frames = load_frame_rows(paths)
    numbers = ClassNumbers()
    chosen = settings.vocabulary
    named = numbers.add_all(settings.declared if chosen is None else map(settings.resolve, chosen))
    own = numbers.add_all(apply_aliases(name, settings.aliases) for name in model.classes)

    # Imported results that are empty throughout show no task. They are a detector that found nothing.
    predicted_tasks = [task for task in TASKS if frames[f"predicts_{task}"].any()] or ["box"]
    instances = {
        task: load_instances(paths, task, numbers) for task in predicted_tasks if task in ("box", "mask")
    }
    cells = {"semantic": load_pixels(paths, numbers)} if "semantic" in predicted_tasks else {}
    if "class" in predicted_tasks:
        cells["class"] = class_cells(frames, numbers)

    true: dict[str, set[int]] = {task: _present(parts[0].label) for task, parts in instances.items()}
    true |= {task: _present(rows.label) for task, rows in cells.items()}
    found = [parts[1].label for parts in instances.values()] + [rows.predicted for rows in cells.values()]
    labelled, predicted = set[int]().union(*true.values()), own.union(*map(_present, found))
    if chosen is None:
        named |= labelled
        no_names = all(_is_background(numbers.names[number]) for number in named)
        if every_class or no_names or frames["bare_numbers"].any():
            named |= predicted
    if "semantic" in cells:
        named.add(numbers.add(BACKGROUND))

    def names(members: set[int]) -> list[str]:
        return sorted((numbers.names[number] for number in members), key=class_key)

    classes = names(named)
    with_truths = [task for task in true if not all(map(_is_background, names(true[task])))]
    tasks, errors, warnings = choose_tasks(frames, [s.name for s in sessions], predicted_tasks, with_truths)
    if not errors:
        errors, more = unmatched_names(classes, names(labelled), names(predicted), complete=bool(own))
        warnings += more

    misspelt = misspelt_names(classes, names(labelled), names(predicted), settings.aliases)

    # The last entry is what NO_LABEL indexes.
    renumber = np.full(len(numbers.names) + 1, NO_LABEL, np.int32)
    renumber[[numbers.add(name) for name in classes]] = np.arange(len(classes))
    evidence: dict[str, Evidence] = {}
    for task in () if errors else tasks:
        rows = frames[f"labelled_{task}"].arg_true().to_numpy()
        if task in instances:
            evidence[task] = _instances(rows, *instances.pop(task), renumber, len(classes))
        else:
            evidence[task] = _tally(rows, cells[task], renumber, classes, task)
    return Pool(sessions, frames, model.threshold, classes, evidence, errors, warnings, misspelt)


def _present(labels: Array) -> set[int]:
    seen = np.zeros(labels.max(initial=0) + 2, bool)
    seen[labels] = True
    return set(np.flatnonzero(seen[:-1]).tolist())


def _is_background(name: str) -> bool:
    return class_key(name) == BACKGROUND


def _instances(
    frames: Array, truths: TrueObjects, detections: Detections, matches: Matches, renumber: Array, count: int
) -> Instances:
    confused, validator_confused = renumber[truths.confused_label], renumber[truths.validator_confused_label]
    truths = replace(
        truths,
        label=renumber[truths.label],
        confused=np.where(confused == NO_LABEL, -np.inf, truths.confused),
        confused_label=confused,
        validator_confused=np.where(validator_confused == NO_LABEL, -np.inf, truths.validator_confused),
        validator_confused_label=validator_confused,
    )
    labels = np.where(renumber == NO_LABEL, count, renumber).astype(np.min_scalar_type(count))
    detections = replace(detections, label=labels.take(detections.label))

    def by_score(rows: Array) -> Array:
        return rows.take(_descending(detections.score.take(rows)))

    order = np.concatenate([np.empty(0, int), *parallel_map(by_score, split_rows(detections.label, count))])
    detections = Detections(*parallel_map(lambda column: column.take(order), vars(detections).values()))
    # Matches in the detections' order are read in sequence by every slice.
    touching = np.flatnonzero(detections.match)
    rows = np.append(0, detections.match.take(touching))
    detections.match[touching] = np.arange(1, len(rows))
    matches = Matches(*(bits.take(rows) for bits in vars(matches).values()))
    return Instances(frames, truths.where(truths.label != NO_LABEL), detections, matches, count)


def _descending(scores: Array) -> Array:
    """A stable order from two unstable sorts, which NumPy vectorises: faster than its stable one."""
    order = np.argsort(-scores)
    ranked = scores.take(order)
    tie_group = np.cumsum(np.diff(ranked, prepend=ranked[:1]) != 0)
    return np.asarray(np.sort(tie_group << 32 | order) & 0xFFFFFFFF)


def _tally(frames: Array, cells: Cells, renumber: Array, classes: list[str], task: str) -> Tally:
    label, predicted = renumber[cells.label], renumber[cells.predicted]
    if task == "semantic":
        # As with a detection, a class that is not scored is no mistake where nothing was labelled.
        background = next(number for number, name in enumerate(classes) if _is_background(name))
        predicted[(predicted == NO_LABEL) & (cells.predicted != NO_LABEL) & (label == background)] = (
            background
        )
    cells = replace(cells, label=label, predicted=predicted).where(label != NO_LABEL)
    return Tally(frames, cells, np.arange(len(classes)))

"""Measuring a model for each rule of the gate, so that its pool need not be kept for the verdict."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from edgefirst_assets.classes import class_key
from edgefirst_assets.config import Gate, Rule
from edgefirst_assets.hashing import hash_value
from edgefirst_assets.metrics.evaluation import evaluate
from edgefirst_assets.metrics.evidence import Evidence
from edgefirst_assets.metrics.intervals import MIN_UNITS, Folds, deal_folds
from edgefirst_assets.metrics.pooling import Pool
from edgefirst_assets.metrics.settings import is_count, task_of
from edgefirst_assets.metrics.slices import Where, known_values, select
from edgefirst_assets.metrics.vocabulary import ClassSettings
from edgefirst_assets.parallel import parallel_map
from edgefirst_assets.text import nearest

# A frame without truths says as much about these as any other frame.
_ABOUT_FALSE_ALARMS = (".precision", ".false_alarms_per_frame", ".localization_fp")


@dataclass(frozen=True)
class Paired:
    """A model's side of a comparison, on the sessions that both models have."""

    frames: str  # a hash of which frames those are
    value: float | None
    folds: Folds
    left_out: list[float | None]  # the value without each fold; empty with too few units


@dataclass(frozen=True)
class Measurement:
    value: float | None = None
    frames: int = 0
    problem: str | None = None  # why there is no value, as a sentence
    notes: tuple[str, ...] = ()
    paired: Paired | None = None
    whole: Folds | None = None  # the units of all the model's frames, whatever the slice


def where_of(rule: Rule) -> dict[str, list[str]]:
    """The rule's values as text, as session.toml's are."""
    return {
        key: [str(value).lower() if isinstance(value, bool) else str(value) for value in values]
        for key, values in rule.where.items()
    }


def measure_rules(
    name: str, pool: Pool, gate: Gate, shared_sessions: Collection[str], settings: ClassSettings
) -> list[Measurement]:
    is_shared = np.array([session.name in shared_sessions for session in pool.sessions])
    shared_frames = is_shared[pool.frames["session"].to_numpy()]

    def measure(rule: Rule) -> Measurement:
        task, where = task_of(rule.metric), where_of(rule)
        if task not in pool.evidence:
            return Measurement(problem=f"`{name}` has no `{task}.*` results.")
        if "label" in where:
            where["label"] = [settings.resolve(label) for label in where["label"]]
        evidence, notes = select(pool, task, where), _unknown_names(pool, where)
        if _is_empty(evidence, pool, where):
            return Measurement(problem="The slice is empty.", notes=notes)
        value, paired = _value(evidence, rule, pool), None
        if rule.max_drop is not None:
            paired = _paired(evidence.of_frames(shared_frames), rule, pool, gate.independent_frames)
        problem = f"`{rule.metric}` is undefined for `{name}` on this slice." if value is None else None
        rows = pool.evidence[task].frames
        whole = deal_folds(pool.frames, rows, rows, independent_frames=gate.independent_frames)
        return Measurement(value, len(evidence.frames), problem, notes, paired, whole)

    return [measure(rule) for rule in gate.rules]


def _is_empty(evidence: Evidence, pool: Pool, where: Where) -> bool:
    """A class that is not scored raises no false alarms, which must not pass for a good result."""
    if "label" in where and set(map(class_key, where["label"])).isdisjoint(map(class_key, pool.classes)):
        return True
    return not len(evidence.frames)


def _value(evidence: Evidence, rule: Rule, pool: Pool) -> float | None:
    family, _, statistic = rule.metric.partition(".")
    return evaluate(evidence, family, pool.threshold, [statistic])[rule.metric]


def _paired(evidence: Evidence, rule: Rule, pool: Pool, independent_frames: bool) -> Paired:
    informative = evidence.frames if rule.metric.endswith(_ABOUT_FALSE_ALARMS) else evidence.truth_frames()
    folds = deal_folds(pool.frames, evidence.frames, informative, independent_frames=independent_frames)

    def without(fold: int) -> float | None:
        value = _value(evidence.of_frames(folds.of_frame != fold), rule, pool)
        # A count shrinks with the data, so it is scaled back to the whole.
        return value * folds.count / (folds.count - 1) if value and is_count(rule.metric) else value

    left_out = list(parallel_map(without, range(folds.count))) if folds.units >= MIN_UNITS else []
    frames = hash_value(pool.frames[evidence.frames].select("name", "frame").to_dict(as_series=False))
    return Paired(frames, _value(evidence, rule, pool), folds, left_out)


def _unknown_names(pool: Pool, where: Where) -> tuple[str, ...]:
    """A sentence for each key or value of `where` that the data does not have."""
    known = known_values(pool)
    notes = []
    for key, values in where.items():
        if key not in known:
            notes.append(f"No session.toml has `{key}`.{_guess(key, known)}")
            continue
        spelling = class_key if key == "label" else str
        present = set(map(spelling, known[key]))
        notes += [
            f"Nothing has {key} `{value}`.{_guess(value, known[key])}"
            for value in values
            if spelling(value) not in present
        ]
    return tuple(notes)


def _guess(word: str, candidates: Collection[str]) -> str:
    guess = nearest(word, candidates)
    return f" Did you mean `{guess}`?" if guess else ""

"""The summary of a model that the verdict needs, so that only one pool is in memory at a time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from edgefirst_assets.config import Gate
from edgefirst_assets.metrics.coverage import Coverage
from edgefirst_assets.metrics.gate.measurements import Measurement, Measurer, RuleMeasurements, unmeasured
from edgefirst_assets.metrics.gate.model_checks import odd_scores
from edgefirst_assets.metrics.gate.rule_slices import sessions_without_keys, wildcard_keys
from edgefirst_assets.metrics.pooling.pool import Pool, ScoredModel
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.state.vocabulary import ClassSettings
from edgefirst_assets.metrics.statistics.units import Folds
from edgefirst_assets.metrics.tasks.cost import Costs
from edgefirst_assets.metrics.tasks.registry import all_metrics, family_of, task_of
from edgefirst_assets.storage.hashing import hash_bytes


@dataclass(frozen=True)
class ModelSummary:
    name: str
    rules: list[RuleMeasurements]  # in the gate's order
    threshold: tuple[float, ...] = ()  # of each class
    metrics: Metrics = field(default_factory=dict)  # on all frames
    odd_scores: str | None = None  # a warning, if its scores make the default threshold meaningless
    shapes_hash: str = ""  # a hash of all its predictions, without their scores
    scores_hash: str = ""
    coverage: Coverage = field(default_factory=Coverage)  # what its rules leave out
    standing: Measurement | None = None  # for ranking candidates: the first rule, without its wildcard
    costs: Costs = field(default_factory=lambda: Costs(None))
    classes: Sequence[str] = ()  # the scored ones
    overall: Folds | None = None  # the units of all its frames

    def has_same_results(self, other: "ModelSummary") -> bool:
        return (self.shapes_hash, self.scores_hash) == (other.shapes_hash, other.scores_hash)

    def soundness(self, metric: str) -> dict[str, float]:
        """Return the metrics related to `metric` that are far from zero for any working model."""
        if not all_metrics()[metric].needs_labels:
            return {}
        task = task_of(metric)
        names = [task.soundness, *([f"{task.name}.recall"] if task.metrics[metric].at_threshold else [])]
        return {name: value for name in names if (value := self.metrics.get(name)) is not None}


def empty_summary(name: str, gate: Gate, megabytes: float | None) -> ModelSummary:
    rules = [unmeasured(rule, f"`{name}` has no scored session.") for rule in gate.rules]
    return ModelSummary(name, rules, costs=Costs(megabytes))


def summarize_model(
    model: ScoredModel,
    pool: Pool,
    metrics: Metrics,
    gate: Gate,
    shared_sessions: Collection[str],
    settings: ClassSettings,
) -> ModelSummary:
    measurer = Measurer(model.name, pool, gate, shared_sessions, settings)
    is_judged = model.name in gate.candidates
    rules = [measurer.measure(rule, intervals=is_judged or rule.max_drop is not None) for rule in gate.rules]
    judged = [each for rule in gate.rules if (each := pool.state_for(family_of(rule.metric))) is not None]
    explained = {
        "copied_units": measurer.units.joined,
        "sessions_without_attribute": sessions_without_keys(gate.rules, measurer.slicer),
        "frames_of_other_tasks": max((len(pool.frames) - len(each.frames) for each in judged), default=0),
    }
    shapes, scores = (
        hash_bytes(pool.frames[name].fill_null(0).to_numpy().tobytes())
        for name in ("shapes_hash", "scores_hash")
    )
    frames = np.arange(len(pool.frames))
    return ModelSummary(
        model.name,
        rules,
        tuple(pool.threshold.tolist()),
        metrics,
        odd_scores(model, pool),
        shapes,
        scores,
        Coverage(explained=explained),
        rank_measurement(measurer, gate, rules[0]) if is_judged and gate.candidates[1:] else None,
        classes=pool.classes,
        overall=measurer.units.assign_folds(frames, frames),
    )


def rank_measurement(measurer: Measurer, gate: Gate, measured: RuleMeasurements) -> Measurement:
    """Return the measurement that candidates are ranked by: the first rule's, without its wildcards."""
    rule = gate.rules[0]
    if keys := wildcard_keys(rule):
        where = {key: values for key, values in rule.where.items() if key not in keys}
        measured = measurer.measure(rule.model_copy(update={"where": where}))
    return next(iter(measured.slices.values()))

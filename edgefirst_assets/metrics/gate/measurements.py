"""Measuring a model for each rule of the gate, so that its pool need not be kept for the verdict."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from edgefirst_assets.captures.files.zones import ZONE
from edgefirst_assets.config import Gate, Rule
from edgefirst_assets.metrics.gate.rule_slices import (
    doubts_about,
    expanded,
    slice_name,
    where_of,
    wildcard_keys,
)
from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.metrics.pooling.pool import Pooled
from edgefirst_assets.metrics.pooling.slices import Slicer, Where
from edgefirst_assets.metrics.state.kinds import Instances, MetricState
from edgefirst_assets.metrics.state.vocabulary import ClassSettings
from edgefirst_assets.metrics.statistics.operating_point import OperatingPoints
from edgefirst_assets.metrics.statistics.units import MIN_UNITS, Folds, Units
from edgefirst_assets.metrics.tasks.registry import all_metrics, family_of
from edgefirst_assets.metrics.tasks.task import Metric, Task
from edgefirst_assets.storage.hashing import hash_bytes


@dataclass(frozen=True)
class Resampled:
    """A metric's value on some frames, and its jackknife values with each fold left out."""

    value: float | None
    folds: Folds
    left_out: list[float | None]  # empty with too few units
    cases: int  # the value's denominator


@dataclass(frozen=True)
class Measurement:
    """The measurement of one model on one slice of one rule."""

    where: Where
    problem: str | None = None  # why there is no value, as a sentence
    frames: int = 0
    objects: int = 0
    own: Resampled | None = None  # on all of the model's frames
    paired: Resampled | None = None  # on the sessions that both models have
    whole: Folds | None = None  # the units of all the model's frames, whatever the slice
    spelt: Where = field(default_factory=dict)  # `where`, as the data spell it

    @property
    def value(self) -> float | None:
        return None if self.own is None else self.own.value


@dataclass(frozen=True)
class RuleMeasurements:
    slices: dict[str, Measurement]  # by name: one, or one for each value of a wildcard
    doubts: tuple[str, ...] = ()  # sentences on why the slice may not be the intended one
    shared_frames: str = ""  # a hash of the frames that both models have


def unmeasured(rule: Rule, problem: str, doubts: Collection[str] = ()) -> RuleMeasurements:
    where = where_of(rule)
    return RuleMeasurements({slice_name(where): Measurement(where, problem)}, tuple(doubts))


def units_of(pool: Pooled, gate: Gate) -> Units:
    origins = [session.origin for session in pool.sessions]
    return Units(pool.frames, origins, independent_frames=gate.independent_frames)


class Measurer:
    def __init__(
        self, name: str, pool: Pooled, gate: Gate, shared_sessions: Collection[str], settings: ClassSettings
    ) -> None:
        self._name, self._pool, self._gate = name, pool, gate
        self.slicer = Slicer(pool, settings)
        self.units = units_of(pool, gate)
        is_shared = np.array([session.name in shared_sessions for session in pool.sessions], bool)
        self._is_shared = is_shared[pool.frames["session"].to_numpy()]

    def measure(self, rule: Rule, *, intervals: bool = True) -> RuleMeasurements:
        family = family_of(rule.metric)
        if (everything := self._pool.state_for(family)) is None:
            if isinstance(family, Task) and family.is_extra:
                needs = f"`{family.predicted_with}.*` results on {family.needs}"
                return unmeasured(rule, f"`{self._name}` has no `{rule.metric}`, which needs {needs}.")
            return unmeasured(rule, f"`{self._name}` has no `{family.name}.*` results.")
        if (
            ZONE in rule.where
            and self.slicer.zones
            and self._pool.state_for(family, self.slicer.zones[0]) is None
        ):
            return unmeasured(rule, f"`{rule.metric}` has no value for a zone. Remove `zone` from `where`.")
        doubts = doubts_about(where_of(rule), self.slicer, self._gate.rules)
        whole = self.units.assign_folds(everything.frames, _case_frames(everything, rule))
        slices = {}
        for where in expanded(rule, self.slicer):
            state = self.slicer.select(family, where)
            if state is None:
                continue
            measured = self._on_slice(state, rule, where, intervals=intervals)
            # A wildcard expands to the values in the data, including those with only false positives.
            is_defined = measured.value is not None and not all_metrics()[rule.metric].is_count
            if not wildcard_keys(rule) or is_defined or len(_case_frames(state, rule)):
                slices[slice_name(where)] = replace(measured, whole=whole, spelt=self.slicer.spelt(where))
        if not slices:
            return unmeasured(rule, "The slice is empty.", doubts)
        shared = self._pool.frames.select("name", "frame")[
            everything.frames[self._is_shared[everything.frames]]
        ]
        frames = hash_bytes(shared.hash_rows().to_numpy().tobytes()) if rule.max_drop is not None else ""
        return RuleMeasurements(slices, tuple(doubts), frames)

    def _on_slice(self, state: MetricState, rule: Rule, where: Where, *, intervals: bool) -> Measurement:
        own = paired = self._resampled(state, rule, intervals=intervals)
        if rule.max_drop is not None and not self._is_shared.all():
            paired = self._resampled(state.of_frames(self._is_shared), rule)
        problem = (
            f"`{rule.metric}` is undefined for `{self._name}` on this slice." if own.value is None else None
        )
        return Measurement(where, problem, len(state.frames), state.object_count(), own, paired)

    def _resampled(self, state: MetricState, rule: Rule, *, intervals: bool = True) -> Resampled:
        folds = self.units.assign_folds(state.frames, _case_frames(state, rule))
        family, metric = family_of(rule.metric), all_metrics()[rule.metric]

        threshold, left_out = self._pool.threshold, list[float | None]()
        if intervals and self._gate.uses_intervals and folds.units >= MIN_UNITS:
            left_out = family.left_out(state, threshold, rule.metric, folds.of_frame, folds.count)
        if metric.is_count:  # a count shrinks when a fold is left out, so scale it back up
            left_out = [value and value * folds.count / (folds.count - 1) for value in left_out]
        value = family.evaluate(state, threshold, [rule.metric])[rule.metric]
        return Resampled(value, folds, left_out, self._cases(state, metric))

    def _cases(self, state: MetricState, metric: Metric) -> int:
        if metric.is_count:
            return 1
        if metric.per == "detection" and isinstance(state, Instances):
            return sum(OperatingPoints(state).at(self._pool.threshold))
        return len(state.frames) if metric.per == "frame" else state.object_count()


def _case_frames(state: MetricState, rule: Rule) -> Array:
    """Return the frame of each case that the rule's metric counts. This is the same for every model."""
    return state.frames if all_metrics()[rule.metric].per == "frame" else state.truth_frames()

"""Checking a `max_drop` that passed against the sessions that have no labels.

No interval can detect a rare condition that the labelled sessions lack. If the candidate fails in such a
condition, it misses more of the baseline's detections there than it does in the labelled sessions.
"""

import math
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from edgefirst_assets.config import Gate, Rule
from edgefirst_assets.metrics.gate.limits import Judgement, Limits
from edgefirst_assets.metrics.gate.measurements import units_of
from edgefirst_assets.metrics.gate.rule_slices import objects_of
from edgefirst_assets.metrics.matching.records import Array, size_range, unnest
from edgefirst_assets.metrics.matching.truths import rename
from edgefirst_assets.metrics.pooling.footage import Footage, FootagePool, detections_column
from edgefirst_assets.metrics.pooling.slices import Slicer, Where
from edgefirst_assets.metrics.results import Comparison
from edgefirst_assets.metrics.state.vocabulary import ClassSettings
from edgefirst_assets.metrics.statistics.intervals import Interval
from edgefirst_assets.metrics.statistics.units import MIN_UNITS
from edgefirst_assets.metrics.tasks.registry import all_metrics
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.text.wording import counted, some_of

_CHANCE = 0.005  # the chance that a session like the labelled ones is flagged
_STANDARD_ERRORS = 1.645  # a one-sided 95% bound
_SESSIONS_NAMED = 10
_MIN_PICKS = 20
_SPARE_PICKS = 1.5  # a random sample may show less of the loss than its sessions do


@dataclass(frozen=True)
class Check:
    units: int = 0  # the number of unlabelled units that were compared
    judgement: Judgement | None = None  # set only if they keep the rule from passing


@dataclass(frozen=True)
class _Rates:
    """For each unit, how many detections one model has, and how many of those the other lacks."""

    lacking: Array
    total: Array

    def where(self, keep: Array) -> "_Rates":
        return _Rates(self.lacking[keep], self.total[keep])

    @property
    def mean(self) -> float:
        return float(self.lacking.sum() / self.total.sum())

    @property
    def variance(self) -> float:
        """The variance of one unit's rate."""
        squares = np.average(np.square(self.lacking / self.total - self.mean), weights=self.total)
        return float(squares * self.count / max(self.count - 1, 1))

    @property
    def count(self) -> float:
        """The effective number of units: how many of equal size would be as informative."""
        return float(self.total.sum() ** 2 / np.square(self.total).sum())


def can_check(rule: Rule) -> bool:
    """Return whether detections that only one model has can move the rule's metric."""
    metric = all_metrics()[rule.metric]
    return (
        metric.needs_labels and not metric.is_count and (metric.per == "frame" or not metric.lower_is_better)
    )


class UnlabelledCheck:
    def __init__(
        self, footage: Footage, gate: Gate, candidate: str, classes: Collection[str], settings: ClassSettings
    ) -> None:
        """Prepare the check. `classes` are the scored classes."""
        self._names = candidate, str(gate.baseline)
        columns = [detections_column(name) for name in self._names]
        frames = footage.frames.drop_nulls(columns)
        self._ours, self._theirs = (_of_classes(unnest(frames[column]), classes) for column in columns)
        pool = FootagePool(footage.sessions, frames.drop(columns), list(classes), {})
        self._slicer, self._session = Slicer(pool, settings), frames["session"].to_numpy()
        self._sessions = np.array([each.name for each in footage.sessions], object)
        self._is_labelled = frames["labelled"].to_numpy()
        # The labelled and the unlabelled part of one recording are separate units.
        unit = 2 * units_of(pool, gate).of_rows(np.arange(len(frames))) + self._is_labelled
        self._origin, self._unit = np.unique(unit, return_inverse=True)

    def check(self, rule: Rule, where: Where, comparison: Comparison) -> Check:
        metric = all_metrics()[rule.metric]
        directions = (True, False) if metric.is_net else (metric.per == "truth",)
        checks = [self._check(rule, where, comparison, is_loss=each) for each in directions]
        return next((each for each in checks if each.judgement), checks[0])

    def _check(self, rule: Rule, where: Where, comparison: Comparison, *, is_loss: bool) -> Check:
        metric = all_metrics()[rule.metric]
        keep = self._slicer.frames_in(where)
        rates = self._rates(keep, objects_of(rule.metric, where), is_loss=is_loss)
        is_labelled, has_detections = self._origin % 2 == 1, rates.total > 0
        known, others = rates.where(is_labelled & has_detections), rates.where(~is_labelled & has_detections)
        if len(known.total) < MIN_UNITS or not len(others.total) or known.mean == 1:
            return Check()
        new = np.setdiff1d(self._origin[~is_labelled & has_detections] // 2, self._origin[is_labelled] // 2)
        excess, stands_out = _excess(known, others)
        # The metric already holds the loss on a recording's labelled frames.
        of_labelled = np.zeros(self._origin.max() // 2 + 1)
        of_labelled[self._origin[is_labelled & has_detections] // 2] = (
            known.lacking - known.mean * known.total
        )
        counted_in = of_labelled[self._origin[~is_labelled & has_detections] // 2].clip(0) / (1 - known.mean)
        excess = excess - np.minimum(counted_in * rates.total.sum() / known.total.sum(), excess.clip(0))
        # Assume that the extra missing detections are correct as often as the others.
        each = 1 / keep.sum() if metric.per == "frame" else -comparison.candidate / rates.total.sum()
        change = comparison.difference + each * excess.sum()
        # A few sessions say little about how common their condition is, so take an upper bound.
        cautious = change + each * _STANDARD_ERRORS * np.linalg.norm(excess[stands_out])
        if Limits.on_change(rule).allow(cautious):
            return Check(len(new))
        worst = np.flatnonzero(~is_labelled & has_detections)[stands_out][np.argsort(-excess[stands_out])]
        reason = self._reason(known, rates, worst, (change, cautious), keep, is_loss=is_loss)
        return Check(len(new), Judgement("inconclusive", reason))

    def _rates(self, keep: Array, where: Where, *, is_loss: bool) -> _Rates:
        """Count the baseline's detections for a loss, and the candidate's for false positives."""

        def count(rows: pl.DataFrame) -> Array:
            if "label" in where:
                rows = _of_classes(rows, self._slicer.matching("label", where["label"]))
            if "size" in where:
                rows = rows.filter(pl.col("sizes") & (1 << size_range(where["size"])) > 0)
            frames = rows["position"].to_numpy()
            return np.bincount(self._unit[frames[keep[frames]]], minlength=len(self._origin))

        total = count(self._theirs if is_loss else self._ours)
        if all(self._ours["agreed"].is_null()) and len(self._ours):  # a detector and a classifier
            return _Rates(0 * total, 0 * total)
        return _Rates(np.maximum(total - count(self._ours.filter("agreed")), 0), total)

    def _reason(
        self, known: _Rates, rates: _Rates, worst: Array, change: Interval, keep: Array, *, is_loss: bool
    ) -> str:
        by_unit = (self._sessions[np.unique(self._session[self._unit == unit])] for unit in worst)
        sessions: Sequence[str] = list(dict.fromkeys(name for names in by_unit for name in names))
        named, rate = sessions[:_SESSIONS_NAMED], rates.where(worst).mean
        # Once labelled, this many frames give those sessions the weight that they have in all footage.
        affected = np.isin(self._unit, worst) & keep
        share = affected.sum() / max(keep.sum() - affected.sum(), 1)
        count = max(_MIN_PICKS, math.ceil(_SPARE_PICKS * share * (self._is_labelled & keep).sum()))
        count = min(count, int((np.isin(self._sessions, named)[self._session] & ~self._is_labelled).sum()))
        options = [
            f"--session={name}" if name.startswith("-") else f"--session {shlex.quote(name)}"
            for name in named
        ]
        finder, lacker = self._names[::-1] if is_loss else self._names
        return (
            f"In {counted(len(sessions), 'unlabelled session')} ({some_of(sessions, _SESSIONS_NAMED)}), "
            f"`{lacker}` lacks {rate:.0%} of the detections of `{finder}`, against {known.mean:.0%} in the "
            f"labelled ones. Over all footage the change would be about {change[0]:+z.4f}, and could be "
            f"{change[1]:+z.4f}. To settle it, label the frames that `edgefirst-assets pick --random "
            f"--count {count} {' '.join(options)} picked` writes, and run `import-labels`."
        )


def _excess(known: _Rates, others: _Rates) -> tuple[Array, Array]:
    """Return how many more detections each unlabelled unit lacks than usual, and which units stand out.

    Units that could be like the labelled ones count only if the unlabelled footage as a whole could not.
    """
    from scipy.special import stdtrit

    usual, quantile = known.mean, -stdtrit(max(known.count - 1, 1), _CHANCE)
    counting_noise = max(usual, 1 / known.total.sum()) * (1 - usual)

    def is_unusual(rate: Array | float, units: float, detections: Array) -> Array:
        variance = known.variance * (1 / units + 1 / known.count) + counting_noise / detections
        return np.asarray(rate - usual > quantile * np.sqrt(variance))

    excess = (others.lacking - usual * others.total) / (1 - usual)
    stands_out = is_unusual(others.lacking / others.total, 1, others.total)
    if not is_unusual(others.mean, others.count, others.total.sum()):
        return excess * stands_out, stands_out
    return excess, stands_out if 2 * excess[stands_out].sum() > excess.sum() else excess > 0


def _of_classes(rows: pl.DataFrame, classes: Collection[str]) -> pl.DataFrame:
    return rows.filter(rename(rows["label"], class_key).is_in([class_key(name) for name in classes]))

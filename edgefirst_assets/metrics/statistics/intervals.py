"""95% intervals for a metric, and for the difference between two models, from a jackknife over units.

SciPy is slow to import and only a gate needs it, so the functions import it themselves.
"""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.metrics.statistics.units import MAX_FOLDS

# The nominal error at each end of an interval. Sessions are not normally distributed, so both are calibrated
# to keep the true error of the whole procedure within 2.5%. docs/reference/intervals.md has the measurements.
_ONE_LOOK_TAIL = 0.0175
_SEQUENTIAL_TAIL = 0.0012
# Bonferroni's correction would use the power 1. That is too weak: the true error falls slower than the tail.
_CANDIDATES_POWER = 1.5
# Beyond this many sessions the tail shrinks, so that the error stays bounded however often the gate runs.
_CONSTANT_TAIL_SESSIONS = 100
_HARD_UNIT_ERRORS = 4  # the error rate of a hard unit, as a multiple of the usual rate

# A forecast of the data needed to pass assumes a value and a spread that have this chance of being worse.
_FORECAST_RISK = 0.2
_MIN_FORECAST_UNITS = 6
_MAX_FORECAST_GROWTH = 30

Interval = tuple[float, float]

_MISSES = 0.05


@dataclass(frozen=True)
class Confidence:
    """The multiple testing that an interval must allow for: repeated looks, and several candidates."""

    sequential: bool  # the gate is evaluated again as sessions arrive
    candidates: int = 1

    def tail(self, sessions: float) -> float:
        """Return the nominal error at each end of an interval."""
        sequential = _SEQUENTIAL_TAIL * min(1, _CONSTANT_TAIL_SESSIONS / sessions)
        return (sequential if self.sequential else _ONE_LOOK_TAIL) / math.pow(
            self.candidates, _CANDIDATES_POWER
        )


@dataclass(frozen=True)
class Estimate:
    """The inputs of an interval."""

    value: float
    error: float  # the jackknife's standard error
    freedom: float  # its effective degrees of freedom
    units: int
    sessions: float
    unit_share: float  # the expected share of all cases that lie in the same unit as a random case
    cases: float  # the value's denominator; infinite if the value is known to hold for every single case
    is_share: bool
    confidence: Confidence
    is_complement: bool = False  # one minus a rate
    is_signed: bool = False  # a difference of two rates

    @property
    def tail(self) -> float:
        return self.confidence.tail(self.sessions)

    def grown_to(self, units: int) -> "Estimate":
        """Return the estimate that `units` similar units would give."""
        growth = units / self.units
        folds_growth = min(units, MAX_FOLDS) / min(self.units, MAX_FOLDS)
        return replace(
            self,
            error=self.error / math.sqrt(growth),
            freedom=(self.freedom + 1) * folds_growth - 1,
            units=units,
            sessions=self.sessions * growth,
            unit_share=self.unit_share / growth,
            cases=self.cases * growth,
        )


def standard_error(left_out: Sequence[float]) -> float:
    """Return the jackknife's standard error, given the value with each fold left out."""
    return math.sqrt((len(left_out) - 1) * float(np.var(left_out)))


def effective_freedom(weights: Array) -> float:
    """Return Bell and McCaffrey's degrees of freedom for folds of these sizes: n - 1 for n equal folds.

    Every fold's mean is assumed to have the same variance, since sessions differ more than objects do.
    """
    shares = weights[weights > 0] / weights.sum()
    left_out = (shares - np.diag(shares)) / (1 - shares)[:, None]  # each left-out mean, from the folds' means
    centred = left_out - left_out.mean(axis=0)
    form = centred @ centred.T
    return float(np.trace(form) ** 2 / np.square(form).sum())


def value_interval(estimate: Estimate) -> Interval:
    """Return Korn and Graubard's interval: the exact interval at the effective sample size.

    It is widened to allow for one more unit that is hard. Hard sessions are rare and often crowded, and a
    sample without one looks both better and more certain than it should.
    """
    from scipy.special import ndtri

    if estimate.is_complement:
        least, most = value_interval(replace(estimate, value=1 - estimate.value, is_complement=False))
        return 1 - most, 1 - least
    unseen, more_errors = estimate.unit_share / (1 + estimate.unit_share), _HARD_UNIT_ERRORS - 1
    if estimate.is_signed:  # a hard unit may err in either direction
        low, high = change_interval(estimate)
        usual_error = math.hypot(estimate.value, estimate.error * math.sqrt(estimate.units))
        return low - unseen * more_errors * usual_error, high + unseen * more_errors * usual_error
    value, tail = estimate.value, estimate.tail
    spread = value * (1 - value) if estimate.is_share else value
    variance = (_half_width(estimate) / ndtri(tail)) ** 2
    cases = min(estimate.cases, spread / variance) if spread > 0 and variance > 0 else estimate.cases
    low, high = _exact(value, cases, tail, estimate.is_share)
    if estimate.is_share:
        return low - unseen * min(low, more_errors * (1 - value)), high
    return low - unseen * low, high + unseen * more_errors * value


def change_interval(estimate: Estimate) -> Interval:
    """Return Student's interval, widened to what the number of cases allows even if all units agree."""
    value, reach = estimate.value, _half_width(estimate)
    low, high = value - reach, value + reach
    if math.isfinite(estimate.cases):
        # At least this share of the cases changed one way. Changes the other way may exist but be unobserved.
        size, tail = abs(value), estimate.tail
        least, most = _exact(size, estimate.cases, tail, estimate.is_share)
        least = size - math.hypot(size - least, _exact(0, estimate.cases, tail, estimate.is_share)[1])
        least, most = (least, most) if value >= 0 else (-most, -least)
        low, high = min(low, least), max(high, most)
    return (max(low, -1), min(high, 1)) if estimate.is_share else (low, high)


def units_needed(
    estimate: Estimate, interval_of: Callable[[Estimate], Interval], limit: float
) -> tuple[int, int] | None:
    """Return a range of how many units would put the whole interval on the value's side of `limit`.

    The lower end assumes that the value and its spread stay as measured, which is usually too optimistic. The
    upper end assumes that both are somewhat worse. Returns None if the data allows no forecast.
    """
    from scipy.special import chdtri, ndtri

    error = estimate.error * math.sqrt(estimate.freedom / chdtri(estimate.freedom, 1 - _FORECAST_RISK))
    allowance = -float(ndtri(_FORECAST_RISK)) * error
    if estimate.units < _MIN_FORECAST_UNITS or abs(estimate.value - limit) <= allowance:
        return None
    value = estimate.value + math.copysign(allowance, limit - estimate.value)
    counts = range(estimate.units + 1, estimate.units * _MAX_FORECAST_GROWTH)

    def fewest(assumed: Estimate) -> int:
        def is_enough(units: int) -> bool:
            low, high = interval_of(assumed.grown_to(units))
            return not low < limit < high

        return counts.start + bisect.bisect_left(counts, True, key=is_enough)

    most = fewest(replace(estimate, value=value, error=error))
    return (min(fewest(estimate), most), most) if most in counts else None


def _half_width(estimate: Estimate) -> float:
    from scipy.special import stdtrit

    return float(-stdtrit(estimate.freedom, estimate.tail) * estimate.error)


def _exact(value: float, cases: float, tail: float, is_share: bool) -> Interval:
    """Return Clopper and Pearson's interval for a share of independent cases, or Garwood's for a rate."""
    from scipy.special import betaincinv, gammaincinv

    count = value * cases
    if not is_share:
        low = gammaincinv(count, tail) / cases if count > 0 else 0
        return float(low), float(gammaincinv(count + 1, 1 - tail) / cases)
    low = betaincinv(count, cases - count + 1, tail) if count > 0 else 0
    high = betaincinv(count + 1, cases - count, 1 - tail) if count < cases else 1
    return float(low), float(high)


def quantile_interval(ascending: Array, share: float, confidence: Confidence) -> Interval:
    """Return an interval for the `share` quantile of sorted, non-negative values.

    With too few values, the upper end is infinite. The count of values under the true quantile is binomial. A
    sequential interval keeps the counts that Robbins's confidence sequence does, in place of the central
    ones.
    """
    from scipy.special import gammaln

    total, misses = len(ascending), _MISSES / confidence.candidates
    under = np.arange(total + 1)
    ways = gammaln(total + 1) - gammaln(under + 1) - gammaln(total - under + 1)
    chances = np.exp(ways + under * math.log(share) + (total - under) * math.log1p(-share))
    if confidence.sequential:
        is_likely = (total + 1) * chances > misses
    else:
        is_likely = np.minimum(chances.cumsum(), chances[::-1].cumsum()[::-1]) > misses / 2
    ends = np.concatenate([[0], ascending, [math.inf]])
    return float(ends[under[is_likely][0]]), float(ends[under[is_likely][-1] + 1])

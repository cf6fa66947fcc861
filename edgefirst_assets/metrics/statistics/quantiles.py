"""95% intervals for a quantile, from the ranks of independent values."""

import math

import numpy as np

from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.metrics.statistics.intervals import Confidence, Interval

_MISSES = 0.05


def quantile_interval(ascending: Array, share: float, confidence: Confidence) -> Interval:
    """Of values that are not negative. With too few of them it has no upper end, which is infinite.

    The count of values under the true quantile is binomial. A sequential interval keeps the counts that
    Robbins's confidence sequence does, in place of the central ones.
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

"""Interpolated precision at each step of recall, for every class at once.

Precision only matters at true positives, and few detections overlap any ground truth. So one cumulative sum
counts the false positives ahead of each, and only the overlapping detections are visited per IoU threshold.
"""

from typing import NamedTuple

import numpy as np

from edgefirst_assets.metrics.matching.records import Array

RECALL_STEPS = np.linspace(0, 1, 101)


class TruePositives(NamedTuple):
    """One IoU threshold's true positives, by class and then by descending score."""

    precision: Array  # among its class's detections down to this one
    starts: Array  # where each class's true positives begin, and where the last class's end


class Ranking:
    """Detections sorted by class and score. A `counted` one is a false positive unless matched or ignored."""

    def __init__(self, starts: Array, counted: Array, rows: Array) -> None:
        """`starts` bound each class's detections, and `rows` are those that may be matched or ignored."""
        running = _running_sum(counted)
        self._class_starts = rows.searchsorted(starts)
        self._counted = counted.take(rows)
        before_class = running.take(starts[:-1]).repeat(np.diff(self._class_starts))
        self._counted_so_far = running[1:].take(rows) - before_class

    def true_positives(self, matched: Array, ignored: Array) -> TruePositives:
        """Return the true positives. `matched` and `ignored` have a flag for each of `rows`."""
        (hits,) = matched.nonzero()
        starts = hits.searchsorted(self._class_starts)
        per_class = starts[1:] - starts[:-1]
        right = np.arange(1.0, len(hits) + 1) - starts[:-1].astype(float).repeat(per_class)
        judged = self._counted_so_far.take(hits)
        # A match counts whatever its own size, and an ignored detection never does.
        corrections = matched.view(np.int8) - ((matched | ignored) & self._counted).view(np.int8)
        if corrections.any():
            running = _running_sum(corrections)
            judged += running[1:].take(hits) - running.take(self._class_starts[:-1]).repeat(per_class)
        return TruePositives(right / judged, starts)


class RecallSteps:
    """For each class with ground truth, the true positive at which its recall reaches each step."""

    def __init__(self, truth_counts: Array, *, must_exceed: bool = False) -> None:
        (self.labels,) = truth_counts.nonzero()
        counts = truth_counts[self.labels, None]
        falls_short = np.less_equal if must_exceed else np.less
        # The product may round across a whole number, so compare the recalls on both sides of it.
        near = np.floor(RECALL_STEPS * counts).astype(np.intp)
        short = sum(falls_short(found / counts, RECALL_STEPS).astype(np.intp) for found in (near, near + 1))
        self._places = np.maximum(near - 1 + short, 0)

    def precision(self, hits: TruePositives) -> Array:
        """Return `labels` x RECALL_STEPS: the best precision at or beyond each recall, or 0 if unreached."""
        ends = hits.starts[self.labels + 1, None]
        places = np.minimum(hits.starts[self.labels, None] + self._places, ends)
        until_next_step = np.maximum.reduceat(np.append(hits.precision, 0), places.ravel())
        best = until_next_step.reshape(places.shape) * (places < ends)
        return np.maximum.accumulate(best[:, ::-1], axis=1)[:, ::-1]


def _running_sum(values: Array) -> Array:
    """Return the exclusive cumulative sum, followed by the total."""
    running = np.zeros(len(values) + 1, np.int32)
    np.cumsum(values, out=running[1:], dtype=np.int32)
    return running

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

    def __init__(self, starts: Array, counted: Array | None, rows: Array) -> None:
        """`starts` bound each class's detections, and `rows` are those that may be matched or ignored.

        Without `counted`, every detection is.
        """
        self._class_starts = rows.searchsorted(starts)
        if counted is None:
            self._counted, so_far, before = np.ones(len(rows), bool), rows + 1, starts[:-1]
        else:
            running = _running_sum(counted)
            self._counted, so_far, before = (
                counted.take(rows),
                running[1:].take(rows),
                running.take(starts[:-1]),
            )
        self._counted_so_far = so_far - before.repeat(np.diff(self._class_starts))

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


class LeftOutRanking:
    """One class's ranking, with each fold of the jackknife left out in turn.

    Precision peaks at the last true positive before a false positive, whichever fold is left out. So the
    folds' counts are needed only at those peaks.
    """

    def __init__(self, folds: Array, count: int, counted: Array, rows: Array) -> None:
        """`folds` has each detection's fold, below `count`. The other arguments are as for Ranking."""
        self._count, self._folds, self._counted = count, folds.take(rows), counted.take(rows)
        (places,) = counted.nonzero()
        self._all_counted = places.searchsorted(rows, side="right")
        self._counted_so_far = self._without_each_fold(places, folds.take(places), rows)

    def peaks(self, matched: Array, ignored: Array) -> tuple[Array, Array]:
        """Return the true positives so far and the precision, each as folds x peaks."""
        (hits,), is_settled = matched.nonzero(), (matched | ignored) & self._counted
        wrong = self._all_counted.take(hits) - _running_sum(is_settled)[1:].take(hits)
        peaks = hits[np.diff(wrong, append=-1) != 0]
        right = self._without_each_fold(hits, self._folds.take(hits), peaks)
        judged = self._counted_so_far.take(peaks, axis=1)
        # A match counts whatever its own size, and an ignored detection never does.
        for sign, is_corrected in ((1, matched & ~is_settled), (-1, is_settled & ~matched)):
            if is_corrected.any():
                (rows,) = is_corrected.nonzero()
                judged += sign * self._without_each_fold(rows, self._folds.take(rows), peaks)
        return right, right / np.maximum(judged, 1)

    def _without_each_fold(self, places: Array, folds: Array, ends: Array) -> Array:
        """Count the `places` up to each of `ends`, leaving out each fold. The result is folds x ends."""
        width = len(ends) + 1
        cells = folds.astype(np.intp) * width + ends.searchsorted(places)
        own = np.bincount(cells, minlength=self._count * width).reshape(self._count, width)[:, :-1]
        return np.asarray(np.subtract(own.sum(axis=0), own, dtype=np.int32).cumsum(axis=1, dtype=np.int32))


class RecallSteps:
    """For each class with ground truth, the true positive at which its recall reaches each step."""

    def __init__(self, truth_counts: Array, *, must_exceed: bool = False) -> None:
        (self.labels,) = truth_counts.nonzero()
        counts = truth_counts[self.labels, None]
        falls_short = np.less_equal if must_exceed else np.less
        # The product may round across a whole number, so compare the recalls on both sides of it.
        near = np.floor(RECALL_STEPS * counts).astype(np.intp)
        short = sum(falls_short(found / counts, RECALL_STEPS).astype(np.intp) for found in (near, near + 1))
        self._places = np.maximum(near - 1 + short, 0).astype(np.int32)

    def precision(self, hits: TruePositives) -> Array:
        """Return `labels` x RECALL_STEPS: the best precision at or beyond each recall, or 0 if unreached."""
        places = hits.starts[self.labels, None] + self._places
        return _envelope(hits.precision, places, hits.starts[self.labels + 1, None])

    def precision_at_peaks(self, right: Array, precision: Array) -> Array:
        """Do the same from `LeftOutRanking.peaks`. Each fold takes the place of a class."""
        starts, places = self.labels[:, None] * right.shape[1], np.empty_like(self._places)
        for row, fold in enumerate(self.labels):
            places[row] = right[fold].searchsorted(self._places[row], "right")
        return _envelope(precision.ravel(), starts + places, starts + right.shape[1])


def _envelope(precision: Array, places: Array, ends: Array) -> Array:
    """Return the best precision from each place to its row's end, or 0 for a place at or beyond that end."""
    bounds = np.hstack([np.minimum(places, ends), ends])
    until_next_step = np.maximum.reduceat(np.append(precision, 0), bounds.ravel())
    best = (until_next_step.reshape(bounds.shape) * (bounds < ends))[:, :-1]
    return np.asarray(np.maximum.accumulate(best[:, ::-1], axis=1)[:, ::-1])


def _running_sum(values: Array) -> Array:
    """Return the exclusive cumulative sum, followed by the total."""
    running = np.zeros(len(values) + 1, np.int32)
    np.cumsum(values, out=running[1:], dtype=np.int32)
    return running

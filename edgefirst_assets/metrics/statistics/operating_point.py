"""A detector's operating point at a score threshold: counts over all classes at IoU 0.5, with no cap."""

import itertools
from collections.abc import Iterator

import numpy as np

from edgefirst_assets.metrics.matching.records import Array, Threshold
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.state.kinds import BLOCK_DETECTIONS, Instances
from edgefirst_assets.metrics.statistics.coco import match_bits

_SORTED_AT_ONCE = 1 << 21


def true_and_false_positives(instances: Instances) -> tuple[Array, Array]:
    """Return two flags for each detection: whether it is a true positive, and whether a false one."""
    right, wrong = np.zeros(len(instances.detections), bool), np.empty(len(instances.detections), bool)
    for start in range(0, len(right), BLOCK_DETECTIONS):
        some = instances.detections.between(start, start + BLOCK_DETECTIONS)
        rows = np.flatnonzero(some.match > 0)
        matched, ignored = match_bits(instances, some.match.take(rows))
        wrong[start : start + len(some)] = some.sizes & (1 << instances.size) > 0
        wrong[start + rows[(matched | ignored) & 1 > 0]] = False
        right[start + rows[matched & 1 > 0]] = True
    return right, wrong


class OperatingPoints:
    def __init__(self, instances: Instances) -> None:
        self._is_right, self._is_wrong = true_and_false_positives(instances)
        self.truths = int(np.count_nonzero(instances.scored_truths()))
        self._instances, self._frames = instances, len(instances.frames)
        self._right = instances.detections.score[self._is_right]
        self._right.sort()

    def _wrong_scores(self, least: float = -np.inf) -> Iterator[Array]:
        """Yield the false positives' scores in sorted parts. All at once would take as much as the pool."""
        for start in range(0, len(self._is_wrong), _SORTED_AT_ONCE):
            scores = self._instances.detections.score[start : start + _SORTED_AT_ONCE]
            part = scores[self._is_wrong[start : start + _SORTED_AT_ONCE] & (scores >= least)]
            part.sort()
            yield part

    def counts(self, thresholds: Array) -> tuple[Array, Array]:
        """Count the true positives and the false positives that score at least each threshold."""
        wrong = np.zeros(len(thresholds), np.intp)
        for scores in self._wrong_scores(thresholds.min(initial=np.inf)):
            wrong += len(scores) - scores.searchsorted(thresholds)
        return len(self._right) - self._right.searchsorted(thresholds), wrong

    def at(self, threshold: Threshold) -> tuple[int, int]:
        """Count the true positives and the false positives at each class's own threshold."""
        if (label := self._instances.label) is None:
            is_shipped = self._instances.above_threshold(threshold)
        else:
            is_shipped = self._instances.detections.score >= threshold[label]
        right, wrong = (int(np.count_nonzero(is_shipped & each)) for each in (self._is_right, self._is_wrong))
        return right, wrong

    def steps(self) -> Array:
        """Return the thresholds at which the number of true positives changes, in ascending order."""
        return np.unique(self._right)

    def score_below(self, threshold: float) -> float:
        """Return the highest score below `threshold`, or -inf."""
        lower = [
            scores[: scores.searchsorted(threshold)][-1:]
            for scores in itertools.chain([self._right], self._wrong_scores())
        ]
        return float(np.concatenate(lower).max(initial=-np.inf))

    def f1(self, thresholds: Array) -> Array:
        """Return the F1 at each score threshold."""
        right, wrong = self.counts(thresholds)
        return np.asarray(2 * right / (right + wrong + self.truths))

    def statistics(self, threshold: Threshold) -> Metrics:
        right, wrong = self.at(threshold)
        best_f1, best_threshold = (0.0 if self.truths else None), None
        if len(self._right):
            f1 = self.f1(steps := self.steps())
            best_f1, best_threshold = float(f1.max()), float(steps[f1.argmax()])
        return {
            "precision": ratio(right, right + wrong),
            "recall": ratio(right, self.truths),
            "f1": ratio(2 * right, right + wrong + self.truths),
            "false_alarms_per_frame": ratio(wrong, self._frames),
            "best_f1": best_f1,
            "best_f1_threshold": best_threshold,
        }


def count_errors(instances: Instances, threshold: Threshold) -> Metrics:
    """Return the mean absolute and the mean signed error in the number of objects on a frame.

    Ground truth that is not scored is not counted, and neither are the detections on it.
    """
    shipped = instances.with_changes(
        detections=instances.detections.where(instances.above_threshold(threshold))
    )
    predicted = shipped.detections.frame[np.logical_or(*true_and_false_positives(shipped))]
    true = instances.truth_frames()
    first, last = instances.frames[[0, -1]].tolist() if len(instances.frames) else (0, 0)
    errors = np.bincount(predicted - first, minlength=last + 1 - first)
    errors -= np.bincount(true - first, minlength=len(errors))
    return {
        "mae": ratio(np.abs(errors).sum(), len(instances.frames)),
        "bias": ratio(errors.sum(), len(instances.frames)),
    }


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None

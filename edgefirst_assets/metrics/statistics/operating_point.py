"""A detector's operating point at a score threshold: counts over all classes at IoU 0.5, with no cap."""

import numpy as np

from edgefirst_assets.metrics.matching.records import Array, Threshold
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.state.kinds import Instances
from edgefirst_assets.metrics.statistics.coco import match_bits


def true_and_false_positives(instances: Instances) -> tuple[Array, Array]:
    """Return the rows of the true positives, and a flag for each detection that is a false positive."""
    rows = np.flatnonzero(instances.detections.match > 0)
    matched, ignored = match_bits(instances, rows)
    wrong = instances.detections.sizes & (1 << instances.size) > 0
    wrong[rows[(matched | ignored) & 1 > 0]] = False
    return rows[matched & 1 > 0], wrong


class OperatingPoints:
    def __init__(self, instances: Instances) -> None:
        right, wrong = true_and_false_positives(instances)
        self.truths = int(instances.scored_truths().sum())
        self._frames = len(instances.frames)
        self._instances, self._right_rows, self._is_wrong = instances, right, wrong
        self._right = np.sort(instances.detections.score.take(right))
        self._wrong = instances.detections.score[wrong]
        self._wrong.sort()

    def counts(self, thresholds: Array) -> tuple[Array, Array]:
        """Count the true positives and the false positives that score at least each threshold."""
        right, wrong = (
            len(scores) - scores.searchsorted(thresholds) for scores in (self._right, self._wrong)
        )
        return right, wrong

    def at(self, threshold: Threshold) -> tuple[int, int]:
        """Count the true positives and the false positives at each class's own threshold."""
        if (label := self._instances.label) is not None:
            threshold = threshold[label : label + 1]
        if len(np.unique(threshold)) <= 1:
            right, wrong = self.counts(np.append(threshold, 0)[:1])
            return int(right[0]), int(wrong[0])
        is_shipped = self._instances.above_threshold(threshold)
        return int(is_shipped.take(self._right_rows).sum()), int((is_shipped & self._is_wrong).sum())

    def steps(self) -> Array:
        """Return the thresholds at which the number of true positives changes, in ascending order."""
        return np.unique(self._right)

    def score_below(self, threshold: float) -> float:
        """Return the highest score below `threshold`, or -inf."""
        lower = [scores[: scores.searchsorted(threshold)][-1:] for scores in (self._right, self._wrong)]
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


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None

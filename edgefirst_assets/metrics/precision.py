"""Average precision of every class and IoU threshold at once.

Precision only matters at true positives, and few detections touch a truth. So the false positives ahead
of each are counted with one cumulative sum, and only the touching ones are visited per threshold.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgefirst_assets.metrics.records import IOU_THRESHOLDS, Array

RECALL_STEPS = np.linspace(0, 1, 101)

# Precisions are kept as integers of this many bits, so that one running maximum can serve all classes.
_FRACTION_BITS = 44


@dataclass(frozen=True)
class TruePositives:
    """One IoU threshold's true positives, by class and then by descending score."""

    rows: Array  # in the detections
    label: Array
    number: Array  # within its class, from 0
    envelope: Array  # the best precision at its recall or beyond
    per_class: Array  # how many each class has


class Ranking:
    """Detections sorted by class and score, of which those that are `counted` are wrong unless matched."""

    def __init__(self, labels: Array, counted: Array, rows: Array, class_count: int) -> None:
        """`rows` are the detections that may be matched or ignored."""
        running = np.zeros(len(counted) + 1, np.int32)
        np.cumsum(counted, out=running[1:], dtype=np.int32)
        starts = labels.searchsorted(np.arange(class_count + 1, dtype=labels.dtype))
        self._rows = rows
        self._label = labels.take(rows).astype(np.int64)
        self._counted = counted.take(rows)
        self._counted_so_far = running.take(rows + 1) - running.take(starts).take(self._label)
        self._class_starts = rows.searchsorted(starts)

    def true_positives(self, matched: Array, ignored: Array) -> TruePositives:
        """`matched` and `ignored` say which of `rows` are."""
        hits = np.flatnonzero(matched)
        label = self._label.take(hits)
        starts = hits.searchsorted(self._class_starts)
        number = np.arange(len(hits)) - starts.take(label)
        excused = np.zeros(len(matched) + 1, np.int32)
        np.cumsum((matched | ignored) & self._counted, out=excused[1:], dtype=np.int32)
        wrong = (
            self._counted_so_far.take(hits) - excused[1:].take(hits) + excused[self._class_starts].take(label)
        )
        precision = (number + 1) / (number + 1 + wrong)
        floor = -label << (_FRACTION_BITS + 1)
        keys = (precision * 2.0**_FRACTION_BITS).astype(np.int64) + floor
        envelope = (np.maximum.accumulate(keys[::-1])[::-1] - floor) * 2.0**-_FRACTION_BITS
        return TruePositives(self._rows.take(hits), label, number, envelope, np.diff(starts))


class RecallWeights:
    """What a class's first, second, ... true positive adds to its AP, per unit of precision."""

    def __init__(self, truth_counts: Array, step_weights: Array, side: Literal["left", "right"]) -> None:
        """`side` is "right" if a recall step belongs to the true positive that reaches it exactly."""
        self._starts = np.cumsum(truth_counts) - truth_counts
        number = np.arange(truth_counts.sum()) - np.repeat(self._starts, truth_counts)
        recall = (number + 1) / np.repeat(truth_counts, truth_counts)
        reached = np.concatenate([[0], np.cumsum(step_weights)]).take(RECALL_STEPS.searchsorted(recall, side))
        self._weights = reached - np.where(number > 0, np.roll(reached, 1), 0)

    def sum_per_class(self, hits: TruePositives) -> Array:
        weights = self._weights.take(self._starts.take(hits.label) + hits.number)
        return np.bincount(hits.label, hits.envelope * weights, minlength=len(self._starts))


def threshold_flags(bits: Array) -> list[Array]:
    """For each IoU threshold, which of `bits` have it set."""
    return [bits & (1 << index) > 0 for index in range(len(IOU_THRESHOLDS))]

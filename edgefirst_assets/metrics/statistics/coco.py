"""COCO's statistics, as pycocotools computes them."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from edgefirst_assets.metrics.evidence.kinds import Instances
from edgefirst_assets.metrics.matching.records import (
    IOU_THRESHOLDS,
    MAX_DETECTIONS,
    SIZE_RANGES,
    THRESHOLD_BITS,
    Array,
    size_range,
)
from edgefirst_assets.metrics.statistics.precision import RECALL_STEPS, Ranking, RecallSteps

COCO_STATISTICS = (
    *("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"),
    *("ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"),
)
KEYPOINT_STATISTICS = (
    "ap",
    "ap50",
    "ap75",
    "ap_medium",
    "ap_large",
    "ar",
    "ar50",
    "ar75",
    "ar_medium",
    "ar_large",
)

_THRESHOLDS = {"ap": range(len(IOU_THRESHOLDS)), "ap50": [0], "ap75": [5]}
_DETECTION_LIMITS = {"ar1": 1, "ar10": 10}
_RECALL_BITS = {"ar50": 1 << 0, "ar75": 1 << 5}


def match_bits(instances: Instances, rows: Array) -> tuple[Array, Array]:
    """The matched and the ignored bit of each IoU threshold, for these detections in the size range."""
    shift = len(IOU_THRESHOLDS) * instances.size
    match = instances.detections.match.take(rows)
    matched, ignored = (
        (bits.take(match) >> shift).astype(np.uint16) & THRESHOLD_BITS
        for bits in (instances.matches.matched, instances.matches.ignored)
    )
    return matched, ignored


class SizeRange:
    """Precision and recall of the objects in one size range."""

    def __init__(self, instances: Instances) -> None:
        detections = instances.detections
        labels = instances.truths.label[instances.scored_truths()]
        self.truth_counts = np.bincount(labels, minlength=instances.class_count)
        self._instances = instances
        kept = detections.rank < MAX_DETECTIONS
        self._counted = kept & (detections.sizes & (1 << instances.size) > 0)
        rows = np.flatnonzero(kept & (detections.match > 0))
        matched, ignored = match_bits(instances, rows)
        relevant = np.flatnonzero((matched > 0) | ((ignored > 0) & self._counted.take(rows)))
        self._rows, self._matched, self._ignored = (part.take(relevant) for part in (rows, matched, ignored))
        self._precision_sums: dict[int, Array] = {}
        self._by_class: dict[str, Array] = {}

    def of_frames(self, keep: Array) -> "SizeRange":
        """As that of `instances.of_frames(keep)`. Other frames' detections stay, and count for nothing."""
        instances, part = self._instances, object.__new__(SizeRange)
        truths, is_kept = instances.truths, keep.take(instances.detections.frame)
        labels = truths.label[instances.scored_truths() & keep.take(truths.frame)]
        part.truth_counts = np.bincount(labels, minlength=instances.class_count)
        part._instances, part._counted = instances, self._counted & is_kept
        kept = np.flatnonzero(is_kept.take(self._rows))
        part._rows, part._matched, part._ignored = (
            each.take(kept) for each in (self._rows, self._matched, self._ignored)
        )
        part._precision_sums, part._by_class = {}, {}
        return part

    def statistic(self, name: str, label: int | None) -> float | None:
        """Of one class, or the mean over those that have truths."""
        if not (self.truth_counts.any() if label is None else self.truth_counts[label]):
            return None
        if name not in self._by_class:
            self._by_class[name] = self._precision(name) if name in _THRESHOLDS else self._recall(name)
        values = self._by_class[name]
        value = values.mean() if label is None else values[self._steps.labels.searchsorted(label)]
        return float(value / len(RECALL_STEPS) if name in _THRESHOLDS else value)

    def precision_by_recall(self, threshold: int) -> Array:
        """A row for each class that has truths, at the IoU threshold with this index."""
        matched, ignored = (bits & (1 << threshold) > 0 for bits in (self._matched, self._ignored))
        return self._steps.precision(self._ranking.true_positives(matched, ignored))

    def _precision(self, name: str) -> Array:
        """Summed over the recall steps."""
        for threshold in set(_THRESHOLDS[name]).difference(self._precision_sums):
            self._precision_sums[threshold] = self.precision_by_recall(threshold).sum(axis=1)
        return np.asarray(np.mean([self._precision_sums[index] for index in _THRESHOLDS[name]], axis=0))

    def _recall(self, name: str) -> Array:
        detections, labels = self._instances.detections, self._steps.labels
        bits, limit = _RECALL_BITS.get(name, THRESHOLD_BITS), _DETECTION_LIMITS.get(name, MAX_DETECTIONS)
        hits = np.bitwise_count(self._matched & bits) * (detections.rank.take(self._rows) < limit)
        found = np.bincount(detections.label.take(self._rows), hits, minlength=len(self.truth_counts))
        return np.asarray(found[labels] / (self.truth_counts[labels] * bits.bit_count()))

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self._instances.class_starts(), self._counted, self._rows)

    @cached_property
    def _steps(self) -> RecallSteps:
        return RecallSteps(self.truth_counts)


def size_range_of(instances: Instances, size: int) -> SizeRange:
    """Of the instances' origin, if they have one. It is computed once."""
    whole = instances.origin or instances
    if size not in whole.rankings:
        whole.rankings[size] = SizeRange(whole.with_changes(size=size))
    ranked: SizeRange = whole.rankings[size]
    return ranked


def coco_statistic(instances: Instances, name: str) -> float | None:
    """One of COCO_STATISTICS or KEYPOINT_STATISTICS. It is undefined for a size outside their range."""
    statistic, ranked = _statistic_and_range(instances, name)
    return ranked.statistic(statistic, instances.label) if ranked else None


def coco_statistic_on_frames(instances: Instances, name: str) -> Callable[[Array], float | None]:
    """`coco_statistic` as a function of the frames to keep."""
    # A slice by class must not rank its origin's other classes at each call.
    statistic, ranked = _statistic_and_range(
        instances.with_changes() if instances.origin else instances, name
    )
    return lambda keep: ranked.of_frames(keep).statistic(statistic, None) if ranked else None


def _statistic_and_range(instances: Instances, name: str) -> tuple[str, SizeRange | None]:
    statistic, _, size_name = name.partition("_")
    if size_name and size_name not in list(SIZE_RANGES)[instances.size]:
        return statistic, None
    return statistic, size_range_of(instances, size_range([size_name]) if size_name else instances.size)

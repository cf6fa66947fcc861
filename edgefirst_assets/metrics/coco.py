"""COCO's twelve statistics, as pycocotools computes them."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from edgefirst_assets.metrics.evidence import Instances
from edgefirst_assets.metrics.precision import (
    RECALL_STEPS,
    Ranking,
    RecallWeights,
    TruePositives,
    threshold_flags,
)
from edgefirst_assets.metrics.records import (
    IOU_THRESHOLDS,
    MAX_DETECTIONS,
    SIZE_RANGES,
    THRESHOLD_BITS,
    Array,
    size_range,
)
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.settings import COCO_STATISTICS, SIZES

_THRESHOLDS = {"ap": range(len(IOU_THRESHOLDS)), "ap50": [0], "ap75": [5]}
_DETECTION_LIMITS = {"ar1": 1, "ar10": 10, "ar100": MAX_DETECTIONS, "ar": MAX_DETECTIONS}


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
        self._has_truths = self.truth_counts > 0
        kept = detections.rank < MAX_DETECTIONS
        self._counted = kept & (detections.sizes & (1 << instances.size) > 0)
        rows = np.flatnonzero(kept & (detections.match > 0))
        matched, ignored = match_bits(instances, rows)
        relevant = np.flatnonzero((matched > 0) | ((ignored > 0) & self._counted.take(rows)))
        self._rows, self._matched, self._ignored = (part.take(relevant) for part in (rows, matched, ignored))
        self._precision_sums: dict[int, Array] = {}

    def statistic(self, name: str) -> float | None:
        if not self._has_truths.any():
            return None
        if name in _THRESHOLDS:
            sums = np.mean([self._precision_sum(index) for index in _THRESHOLDS[name]], axis=0)
            return float(sums[self._has_truths].mean() / len(RECALL_STEPS))
        detections = self._instances.detections
        hits = np.bitwise_count(self._matched) * (detections.rank.take(self._rows) < _DETECTION_LIMITS[name])
        found = np.bincount(detections.label.take(self._rows), hits, minlength=len(self.truth_counts))
        recalls = found[self._has_truths] / (self.truth_counts[self._has_truths] * len(IOU_THRESHOLDS))
        return float(recalls.mean())

    def true_positives(self, threshold: int) -> TruePositives:
        return self._ranking.true_positives(*(flags[threshold] for flags in self._flags))

    def _precision_sum(self, threshold: int) -> Array:
        """Each class's precision, summed over the recall steps."""
        if threshold not in self._precision_sums:
            self._precision_sums[threshold] = self._weights.sum_per_class(self.true_positives(threshold))
        return self._precision_sums[threshold]

    @cached_property
    def _flags(self) -> tuple[list[Array], list[Array]]:
        return threshold_flags(self._matched), threshold_flags(self._ignored)

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self._instances.detections.label, self._counted, self._rows, len(self.truth_counts))

    @cached_property
    def _weights(self) -> RecallWeights:
        return RecallWeights(self.truth_counts, np.ones(len(RECALL_STEPS)), "right")


def coco_statistics(instances: Instances, wanted: Collection[str]) -> Metrics:
    """Those of `wanted` that are COCO's. A size outside the range of `instances` is undefined."""
    ranges: dict[int, SizeRange] = {}
    metrics: Metrics = {}
    for name in (name for name in COCO_STATISTICS if name in wanted):
        statistic, _, size_name = name.partition("_")
        if size_name in SIZES and size_name not in list(SIZE_RANGES)[instances.size]:
            metrics[name] = None
            continue
        size = size_range([size_name]) if size_name else instances.size
        if size not in ranges:
            ranges[size] = SizeRange(instances.of_size(size))
        metrics[name] = ranges[size].statistic(statistic)
    return metrics

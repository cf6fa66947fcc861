"""COCO's statistics, as pycocotools computes them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.metrics.matching.records import (
    IOU_THRESHOLDS,
    MAX_DETECTIONS,
    SIZE_RANGES,
    THRESHOLD_BITS,
    Array,
    size_range,
)
from edgefirst_assets.metrics.state.columns import Detections
from edgefirst_assets.metrics.state.kinds import Instances
from edgefirst_assets.metrics.statistics.precision import RECALL_STEPS, LeftOutRanking, Ranking, RecallSteps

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


def match_bits(instances: Instances, match: Array) -> tuple[Array, Array]:
    """Return these matches' matched and ignored bits in this size range, one per IoU threshold."""
    shift = len(IOU_THRESHOLDS) * instances.size
    matched, ignored = (
        (bits.take(match) >> shift).astype(np.uint16) & THRESHOLD_BITS
        for bits in (instances.matches.matched, instances.matches.ignored)
    )
    return matched, ignored


class SizeRange:
    """Precision and recall of the objects in one size range."""

    def __init__(self, instances: Instances) -> None:
        self._instances = instances
        self._scored = instances.scored_truths()
        self._truth_counts = np.bincount(
            instances.truths.label[self._scored], minlength=instances.class_count
        )
        # Each class's index among the classes that have ground truth.
        self._places: Array = np.cumsum(self._truth_counts > 0) - (self._truth_counts > 0)
        self._blocks = list(_blocks(instances, self._truth_counts))
        self._by_class: dict[str, Array] = {}

    def statistic(self, name: str, label: int | None) -> float | None:
        """Return the statistic of class `label`, or without one the mean over classes with ground truth."""
        if name not in self._by_class:
            self._by_class[name] = _by_class(self._blocks, name)
        if label is None:
            return _mean(self._by_class[name], name)
        place = self._places[label]
        return _mean(self._by_class[name][place : place + bool(self._truth_counts[label])], name)

    def left_out(self, name: str, folds: Array, count: int) -> list[float | None]:
        """Return an average precision with each fold left out. `folds` has each frame's, below `count`."""
        truths, classes = self._instances.truths, len(self._truth_counts)
        cells = truths.label[self._scored].astype(np.intp) * count + folds.take(truths.frame[self._scored])
        own = np.bincount(cells, minlength=classes * count).reshape(classes, count)
        remaining = self._truth_counts[:, None] - own
        parts = parallel_map(lambda block: block.left_out(name, folds, remaining[block.labels]), self._blocks)
        by_class = np.concatenate([np.empty((0, count)), *parts])
        return [_mean(by_class[remaining[:, fold] > 0, fold], name) for fold in range(count)]

    def precision_by_recall(self, threshold: int) -> Array:
        """Return precision at the IoU threshold of this index: classes with ground truth x RECALL_STEPS."""
        return np.concatenate([block.precision_by_recall(threshold) for block in self._blocks])


@dataclass(frozen=True)
class _Block:
    """Consecutive classes that are ranked together."""

    labels: slice
    truth_counts: Array  # of these classes
    detections: Detections
    starts: Array  # where each class's detections begin
    counted: Array  # a flag for each detection that is a false positive unless it is matched or ignored
    rows: Array  # the matched or ignored detections, whose bits are in `matched` and `ignored`
    matched: Array
    ignored: Array
    precision_sums: dict[int, Array] = field(default_factory=dict)  # over the recall steps, by IoU threshold

    def left_out(self, name: str, folds: Array, truth_counts: Array) -> Array:
        """Return `precision` as classes x folds. `truth_counts` has that shape, with each fold left out."""
        sums, bounds = np.zeros(truth_counts.shape), self.rows.searchsorted(self.starts)
        for label in np.flatnonzero(self.truth_counts):
            own, touching = slice(*self.starts[label : label + 2]), slice(*bounds[label : label + 2])
            ranking = LeftOutRanking(
                folds.take(self.detections.frame[own]),
                truth_counts.shape[1],
                self.counted[own],
                self.rows[touching] - own.start,
            )
            steps, by_threshold = RecallSteps(truth_counts[label]), []
            for threshold in _THRESHOLDS[name]:
                flags = (bits[touching] & (1 << threshold) > 0 for bits in (self.matched, self.ignored))
                by_threshold.append(steps.precision_at_peaks(*ranking.peaks(*flags)).sum(axis=1))
            sums[label, steps.labels] = np.mean(by_threshold, axis=0)
        return sums

    def precision_by_recall(self, threshold: int) -> Array:
        return next(self._precision_by_recall([threshold]))

    def precision(self, name: str) -> Array:
        """Return each class's precision, summed over the recall steps and averaged over IoU thresholds."""
        if due := [index for index in _THRESHOLDS[name] if index not in self.precision_sums]:
            sums = (each.sum(axis=1) for each in self._precision_by_recall(due))
            self.precision_sums.update(zip(due, sums, strict=True))
        # np.mean would round differently for a block of one class.
        return np.asarray(
            sum(self.precision_sums[index] for index in _THRESHOLDS[name]) / len(_THRESHOLDS[name])
        )

    def recall(self, name: str) -> Array:
        bits, limit = _RECALL_BITS.get(name, THRESHOLD_BITS), _DETECTION_LIMITS.get(name, MAX_DETECTIONS)
        hits = np.bitwise_count(self.matched & bits) * (self.detections.rank.take(self.rows) < limit)
        found = np.bincount(self.detections.label.take(self.rows), hits, self.labels.stop)[self.labels]
        has_truths = self.truth_counts > 0
        return np.asarray(found[has_truths] / (self.truth_counts[has_truths] * bits.bit_count()))

    def _precision_by_recall(self, thresholds: Iterable[int]) -> Iterator[Array]:
        ranking, steps = Ranking(self.starts, self.counted, self.rows), RecallSteps(self.truth_counts)
        for threshold in thresholds:
            matched, ignored = (bits & (1 << threshold) > 0 for bits in (self.matched, self.ignored))
            yield steps.precision(ranking.true_positives(matched, ignored))


def _blocks(instances: Instances, truth_counts: Array) -> Iterator[_Block]:
    for labels, detections, starts in instances.class_blocks():
        kept = detections.rank < MAX_DETECTIONS
        counted = kept & (detections.sizes & (1 << instances.size) > 0)
        rows = np.flatnonzero(kept & (detections.match > 0))
        matched, ignored = match_bits(instances, detections.match.take(rows))
        relevant = np.flatnonzero((matched > 0) | ((ignored > 0) & counted.take(rows)))
        yield _Block(
            labels,
            truth_counts[labels],
            detections,
            starts,
            counted,
            rows.take(relevant).astype(np.int32),
            matched.take(relevant),
            ignored.take(relevant),
        )


def _by_class(blocks: Iterable[_Block], name: str) -> Array:
    """Return the statistic for each class that has ground truth."""
    values = (block.precision(name) if name in _THRESHOLDS else block.recall(name) for block in blocks)
    return np.concatenate([np.empty(0), *values])


def _mean(values: Array, name: str) -> float | None:
    steps = len(RECALL_STEPS) if name in _THRESHOLDS else 1
    return float(values.mean() / steps) if len(values) else None


def size_range_of(instances: Instances, size: int) -> SizeRange:
    """Return the cached SizeRange of the instances, or of their origin if they have one."""
    whole = instances.origin or instances
    if size not in whole.rankings:
        whole.rankings[size] = SizeRange(whole.with_changes(size=size))
    ranked: SizeRange = whole.rankings[size]
    return ranked


def coco_statistic(instances: Instances, name: str) -> float | None:
    """Compute one of COCO_STATISTICS or KEYPOINT_STATISTICS, or None for a size outside the slice."""
    statistic, ranked = _statistic_and_range(instances, name)
    return ranked.statistic(statistic, instances.label) if ranked else None


def is_average_precision(name: str) -> bool:
    return name.partition("_")[0] in _THRESHOLDS


def left_out_precision(instances: Instances, name: str, folds: Array, count: int) -> list[float | None]:
    """Return `coco_statistic` of an average precision with each fold of frames left out."""
    # A slice by class must not rank its origin's other classes.
    whole = instances if instances.label is None else instances.with_changes()
    statistic, ranked = _statistic_and_range(whole, name)
    return ranked.left_out(statistic, folds, count) if ranked else [None] * count


def _statistic_and_range(instances: Instances, name: str) -> tuple[str, SizeRange | None]:
    statistic, _, size_name = name.partition("_")
    if size_name and size_name not in list(SIZE_RANGES)[instances.size]:
        return statistic, None
    return statistic, size_range_of(instances, size_range([size_name]) if size_name else instances.size)

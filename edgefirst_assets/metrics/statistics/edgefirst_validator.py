"""The metrics of edgefirst-validator, for comparing with its reports. Its mAP is not COCO's."""

from collections.abc import Iterator

import numpy as np

from edgefirst_assets.metrics.matching.records import IOU_THRESHOLDS, Array
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.state.kinds import Instances
from edgefirst_assets.metrics.statistics.operating_point import ratio
from edgefirst_assets.metrics.statistics.precision import RECALL_STEPS, Ranking, RecallSteps

_SCORE_STEPS = np.linspace(0, 1, 1000)
# The trapezoid rule over RECALL_STEPS, in hundredths. The curve always ends at precision 0.
_STEP_WEIGHTS = np.array([0.5, *[1] * 99, 0])


def validator_precision(instances: Instances) -> Metrics:
    truth_counts = np.bincount(instances.truths.label, minlength=instances.class_count)
    if not truth_counts.any():
        return {"map50": None, "map": None}
    blocks = (
        list(_areas(instances.matches.validator, detections.match, starts, truth_counts[labels]))
        for labels, detections, starts in instances.class_blocks()
    )
    means = [float(np.concatenate(areas).mean() * RECALL_STEPS[1]) for areas in zip(*blocks, strict=True)]
    return {"map50": means[0], "map": float(np.mean(means))}


def _areas(all_bits: Array, match: Array, starts: Array, truth_counts: Array) -> Iterator[Array]:
    """Yield, for each IoU threshold, the area under the curve of each class that has ground truth."""
    rows, present = np.flatnonzero(match > 0), truth_counts > 0
    ranking, steps = Ranking(starts, None, rows), RecallSteps(truth_counts, must_exceed=True)
    bits, detection_counts = all_bits.take(match.take(rows)), np.diff(starts)[present]
    for threshold in range(len(IOU_THRESHOLDS)):
        matched = bits & (1 << threshold) > 0
        hits = ranking.true_positives(matched, np.zeros_like(matched))
        found = np.diff(hits.starts)[present]
        tail = _tail(found / truth_counts[present], found / np.maximum(detection_counts, 1))
        yield (steps.precision(hits) * _STEP_WEIGHTS).sum(axis=1) + tail


def validator_counts(instances: Instances) -> Metrics:
    """Return the counts at the score threshold where the mean F1 over classes peaks."""
    truths, threshold = instances.truths, _peak_f1_score(instances)
    found = truths.validator_found >= threshold
    right = int(found.sum())
    confused = int((~found & (truths.validator_confused >= threshold)).sum())
    # In a slice by class, an object may be confused with a class whose detections are not in the slice.
    own = np.isin(truths.validator_confused_label, np.flatnonzero(np.diff(instances.class_starts())))
    confusers = int((~found & own & (truths.validator_confused >= threshold)).sum())
    stray = int((instances.detections.score >= threshold).sum()) - right - confusers
    return {
        "tp": right,
        "fn": len(truths) - right - confused,
        "classification_fp": confused,
        "localization_fp": stray,
        "accuracy": ratio(right, len(truths) + stray),
    }


def _tail(recall: Array, precision: Array) -> Array:
    """Return the area under the straight line from each class's last point to recall 1 and precision 0."""
    beyond = np.append(np.cumsum((_STEP_WEIGHTS * (1 - RECALL_STEPS))[::-1])[::-1], 0)
    slope = precision / np.where(recall < 1, 1 - recall, np.inf)
    return np.asarray(slope * beyond[RECALL_STEPS.searchsorted(recall)])


def _peak_f1_score(instances: Instances) -> float:
    detections, starts = instances.detections, instances.class_starts()
    total = np.zeros_like(_SCORE_STEPS)
    for label, truth_count in enumerate(np.bincount(instances.truths.label)):
        rows = slice(starts[label], starts[label + 1])
        if not truth_count or rows.start == rows.stop:
            continue
        right = np.cumsum(instances.matches.validator.take(detections.match[rows]) & 1, dtype=np.float64)
        descent = -detections.score[rows]
        recall = np.interp(-_SCORE_STEPS, descent, right, left=0) / truth_count
        precision = np.interp(-_SCORE_STEPS, descent, right / np.arange(1, len(right) + 1), left=1)
        total += 2 * precision * recall / np.where(recall > 0, precision + recall, 1)
    return round(float(_SCORE_STEPS[total.argmax()]), 3)

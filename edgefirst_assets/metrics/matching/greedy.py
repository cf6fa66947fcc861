"""Deciding which detection found which truth. Detections come best score first within each frame.

No match depends on a detection with a lower score, so one matching serves every score threshold.
"""

import itertools
from operator import itemgetter

import numpy as np

from edgefirst_assets.metrics.matching.overlaps import Pairs
from edgefirst_assets.metrics.matching.records import IOU_THRESHOLDS, SIZE_RANGES, THRESHOLD_BITS, Array

NOBODY = -1

_SHIFTS = [len(IOU_THRESHOLDS) * index for index in range(len(SIZE_RANGES))]
# By the number of thresholds that an IoU reaches: those thresholds' bits in every size range.
_REACHED = np.array(
    [sum(((1 << count) - 1) << shift for shift in _SHIFTS) for count in range(len(IOU_THRESHOLDS) + 1)]
)
# By a truth's `sizes`: every threshold's bit in the size ranges that score it.
_SCORED = np.array(
    [
        sum(THRESHOLD_BITS << shift for index, shift in enumerate(_SHIFTS) if sizes >> index & 1)
        for sizes in range(1 << len(SIZE_RANGES))
    ]
)


def match_as_coco(
    pairs: Pairs, sizes: Array, absorbs: Array, detection_count: int
) -> tuple[Array, Array, Array]:
    """COCO's greedy matching, for all size ranges and IoU thresholds at once.

    `sizes` and `absorbs` describe the truths: the ranges that score one, and whether it takes any number
    of detections. Returns each detection's matched and ignored bits, and each truth's finder at IoU 0.5.
    """
    matched, ignored = np.zeros((2, detection_count), np.uint64)
    finder = np.full(len(sizes), NOBODY)
    reached = _REACHED[np.searchsorted(IOU_THRESHOLDS, pairs.iou, side="right")]
    scored = _SCORED[sizes[pairs.truth]]
    columns = (pairs.detection, pairs.truth, reached & scored, reached & ~scored, absorbs[pairs.truth])
    taken = [0] * len(sizes)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    for detection, group in itertools.groupby(rows, itemgetter(0)):
        candidates = list(group)
        hits = 0
        for _, truth, as_scored, _, _ in candidates:
            won = as_scored & ~(taken[truth] | hits)
            taken[truth] |= won
            hits |= won
            if won & 1:
                finder[truth] = detection
        settled = hits
        for _, truth, _, as_ignored, takes_many in candidates:
            won = as_ignored & ~(taken[truth] | settled)
            settled |= won
            if not takes_many:
                taken[truth] |= won
        matched[detection], ignored[detection] = hits, settled & ~hits
    return matched, ignored, finder


def match_as_validator(pairs: Pairs, truth_count: int, detection_count: int) -> tuple[Array, Array]:
    """Each detection keeps its best truth, and each truth the first detection that kept it.

    Returns each detection's bit per IoU threshold, and each truth's finder at IoU 0.5.
    """
    best = pairs.where(np.unique(pairs.detection, return_index=True)[1])
    matched = np.zeros(detection_count, np.uint16)
    finder = np.full(truth_count, NOBODY)
    for bit, threshold in enumerate(IOU_THRESHOLDS):
        close = best.where(best.iou >= threshold)
        first = close.where(np.unique(close.truth, return_index=True)[1])
        matched[first.detection] |= 1 << bit
        if bit == 0:
            finder[first.truth] = first.detection
    return matched, finder


def match_confusions(pairs: Pairs, finder: Array, settled: Array) -> Array:
    """For each truth, a detection of another class that outscores its finder, if any; one to one.

    `pairs` differ in class. `settled` marks the detections that a truth of their own class accounts for.
    """
    rival = finder[pairs.truth]
    pairs = pairs.where(~settled[pairs.detection] & ((rival == NOBODY) | (pairs.detection < rival)))
    confuser = [NOBODY] * len(finder)
    placed = NOBODY
    for detection, truth in zip(pairs.detection.tolist(), pairs.truth.tolist(), strict=True):
        if detection != placed and confuser[truth] == NOBODY:
            confuser[truth] = placed = detection
    return np.array(confuser, int)

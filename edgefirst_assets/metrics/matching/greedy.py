"""Greedy matching of detections to ground truth. Each frame's detections are sorted by descending score.

No match depends on a detection with a lower score, so one matching serves every score threshold.
"""

import itertools
from operator import itemgetter

import numpy as np

from edgefirst_assets.metrics.matching.overlaps import Pairs
from edgefirst_assets.metrics.matching.records import IOU_THRESHOLDS, SIZE_RANGES, THRESHOLD_BITS, Array

NOBODY = -1

_SHIFTS = [len(IOU_THRESHOLDS) * index for index in range(len(SIZE_RANGES))]
# Indexed by the number of thresholds that an IoU reaches. Holds those thresholds' bits in every size range.
_REACHED = np.array(
    [sum(((1 << count) - 1) << shift for shift in _SHIFTS) for count in range(len(IOU_THRESHOLDS) + 1)]
)
# Indexed by a ground-truth object's `sizes`. Holds all threshold bits of the size ranges that score it.
_SCORED = np.array(
    [
        sum(THRESHOLD_BITS << shift for index, shift in enumerate(_SHIFTS) if sizes >> index & 1)
        for sizes in range(1 << len(SIZE_RANGES))
    ]
)


def match_as_coco(
    pairs: Pairs, sizes: Array, absorbs: Array, detection_count: int
) -> tuple[Array, Array, Array]:
    """Run COCO's greedy matching for all size ranges and IoU thresholds at once.

    `sizes` and `absorbs` have one entry per ground-truth object: the bits of the size ranges that score it,
    and whether it can match any number of detections. Returns the matched bits and the ignored bits of each
    detection, and for each ground-truth object the row of its detection at IoU 0.5, or NOBODY.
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
    """Match as edgefirst-validator does.

    Each detection picks its best ground-truth object, and each object keeps the first detection that picked
    it. Returns one bit per IoU threshold for each detection, and for each ground-truth object the row of its
    detection at IoU 0.5, or NOBODY.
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
    """Return, for each ground-truth object, the row of a wrong-class detection on it, or NOBODY.

    That detection must outscore the object's own match (`finder`), if there is one, and is used only once.
    `pairs` differ in class. `settled` flags the detections that already match an object of their own class.
    """
    rival = finder[pairs.truth]
    pairs = pairs.where(~settled[pairs.detection] & ((rival == NOBODY) | (pairs.detection < rival)))
    confuser = [NOBODY] * len(finder)
    placed = NOBODY
    for detection, truth in zip(pairs.detection.tolist(), pairs.truth.tolist(), strict=True):
        if detection != placed and confuser[truth] == NOBODY:
            confuser[truth] = placed = detection
    return np.array(confuser, int)

"""Matching the tracks of one class in one sequence, in the three ways that TrackEval does.

HOTA: Luiten et al., 2021. CLEAR: Bernardin and Stiefelhagen, 2008. IDF1: Ristani et al., 2016.
SciPy is slow to import and only tracks need it, so the functions import it themselves.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from hotcoco import mask as coco_mask

from edgefirst_assets.metrics.matching.greedy import NOBODY
from edgefirst_assets.metrics.matching.overlaps import frames_with_both
from edgefirst_assets.metrics.matching.records import Array

_ROUNDING = np.finfo(float).eps
MATCH_IOU = 0.5 - _ROUNDING
HOTA_LEVELS = np.arange(0.05, 0.99, 0.05) - _ROUNDING
HOTA_SUMS = ("hits", "overlap", "association", "association_recall", "association_precision")
_CARRIED_ON = 1000  # outweighs any IoU, so that the previous frame's match is kept while it is valid


class Boxes(NamedTuple):
    position: Array  # ascending
    box: Array  # N x 4: left, top, width, height in source pixels
    track: Array  # numbered from 0


class Overlaps(NamedTuple):
    """Pairs of a ground-truth row and a tracker row that overlap on one frame."""

    truth: Array
    result: Array
    iou: Array


def assigned(gains: Array) -> tuple[Array, Array]:
    """Solve the assignment with the highest total gain. Return the rows and columns of its positive gains."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(-gains)
    gaining = gains[rows, columns] > 0
    return rows[gaining], columns[gaining]


class TrackMatcher:
    """Matches a tracker's boxes to the ground truth. Each public method gives values per ground-truth box."""

    def __init__(self, truths: Boxes, results: Boxes) -> None:
        self._truths, self._results = truths, results
        parts = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
        for t, r in frames_with_both(truths.position, results.position):
            ious = coco_mask.bbox_iou(truths.box[t], results.box[r], np.zeros(r.stop - r.start, bool))
            rows, columns = ious.nonzero()
            parts.append((rows + t.start, columns + r.start, ious[rows, columns]))
        self.overlaps = pairs = Overlaps(*map(np.concatenate, zip(*parts, strict=True)))
        # A link is a pair of a ground-truth track and a predicted track that overlap on any frame.
        ends = np.column_stack([truths.track[pairs.truth], results.track[pairs.result]]).astype(np.int64)
        _, firsts, self._link = np.unique(
            ends[:, 0] << 32 | ends[:, 1], return_index=True, return_inverse=True
        )
        self._ends = ends[firsts].T
        self._lengths = [
            np.bincount(each.track)[end] for each, end in zip((truths, results), self._ends, strict=True)
        ]

    def clear(self) -> tuple[Array, Array]:
        """Match as CLEAR does. Return each box's row in `overlaps` (or NOBODY), and its id switch flag."""
        pairs, matches = self.overlaps, np.full(len(self._truths.track), NOBODY)
        is_switch = np.zeros(len(matches), bool)
        last_links = np.full(self._truths.track.max(initial=0) + 1, NOBODY)
        carried = np.empty(0, int)
        for t, r, here in self._frames():
            gains = _CARRIED_ON * np.isin(self._link[here], carried) + pairs.iou[here]
            chosen = self._chosen(t, r, here, gains * (pairs.iou[here] >= MATCH_IOU))
            rows, carried = pairs.truth[chosen], self._link[chosen]
            before = last_links[self._truths.track[rows]]
            matches[rows], is_switch[rows] = chosen, (before != NOBODY) & (before != carried)
            last_links[self._truths.track[rows]] = carried
        return matches, is_switch

    def identified(self) -> Array:
        """Return whether each box is covered by the predicted track that IDF1 assigns to its track."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import min_weight_full_bipartite_matching

        is_close = self.overlaps.iou >= MATCH_IOU
        shared = np.bincount(self._link[is_close], minlength=self._ends.shape[1])
        # Each ground-truth track may also match its own dummy track, which shares no frame with it.
        tracks = np.arange(self._truths.track.max(initial=0) + 1)
        dummies = tracks + self._results.track.max(initial=0) + 1
        places = np.hstack([self._ends, [tracks, dummies]]).astype(np.int32)
        graph = csr_array((np.append(shared + 1.0, np.ones(len(tracks))), tuple(places)))
        _, given = min_weight_full_bipartite_matching(graph, maximize=True)
        identified = np.zeros(len(self._truths.track), bool)
        identified[self.overlaps.truth[is_close & (given[self._ends[0]] == self._ends[1])[self._link]]] = True
        return identified

    def hota(self) -> Iterator[Array]:
        """Yield, for each of HOTA_LEVELS, what each of the N boxes adds to each sum: len(HOTA_SUMS) x N."""
        pairs, (true_lengths, lengths) = self.overlaps, self._lengths
        rivals = (
            np.bincount(pairs.truth, pairs.iou)[pairs.truth]
            + np.bincount(pairs.result, pairs.iou)[pairs.result]
        )
        likely = np.bincount(self._link, pairs.iou / (rivals - pairs.iou))
        gains = (likely / (true_lengths + lengths - likely))[self._link] * pairs.iou
        chosen = np.concatenate(
            [np.empty(0, int), *(self._chosen(*at, gains[at[2]]) for at in self._frames())]
        )
        for level in HOTA_LEVELS:
            hits = chosen[pairs.iou[chosen] >= level]
            links = self._link[hits]
            shared, ours, theirs = np.bincount(links)[links], true_lengths[links], lengths[links]
            sums = np.zeros((len(HOTA_SUMS), len(self._truths.track)))
            sums[:, pairs.truth[hits]] = (
                *(np.ones(len(hits)), pairs.iou[hits]),
                *(shared / (ours + theirs - shared), shared / ours, shared / theirs),
            )
            yield sums

    def _frames(self) -> Iterator[tuple[slice, slice, slice]]:
        """Yield the ground-truth, tracker and overlap rows of each frame that has both kinds of box.

        TrackEval skips all other frames.
        """
        for t, r in frames_with_both(self._truths.position, self._results.position):
            yield t, r, slice(*self.overlaps.truth.searchsorted((t.start, t.stop)).tolist())

    def _chosen(self, t: slice, r: slice, here: slice, gains: Array) -> Array:
        """Return the rows of `overlaps` that are matched on one frame."""
        cells = self.overlaps.truth[here] - t.start, self.overlaps.result[here] - r.start
        matrix = np.zeros((t.stop - t.start, r.stop - r.start))
        rows = np.zeros(matrix.shape, int)
        matrix[cells], rows[cells] = gains, np.arange(here.start, here.stop)
        return np.asarray(rows[assigned(matrix)])

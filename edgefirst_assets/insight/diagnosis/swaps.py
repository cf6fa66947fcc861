"""Replace one part of a candidate's detections with the baseline's, to measure what that part costs."""

import numpy as np
import polars as pl

from edgefirst_assets.insight.boxes import as_probabilities, closest_first, overlapping, with_keys
from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.schema.columns import SHAPE_COLUMNS

PARTS = {
    "boxes": "where its detections lie",
    "classes": "which classes it gives them",
    "scores": "how it scores them",
    "objects": "which objects it detects at all",
}

_SAME_OBJECT = 0.3  # IoU. A coarse box on a small object is far off
_OTHER_CLASS = 0.5  # the factor on the affinity of a pair whose classes differ


class Pairing:
    """Two models' boxes, sorted by `position`. Rows `ours[i]` and `theirs[i]` show the same object."""

    def __init__(self, candidate: pl.DataFrame, baseline: pl.DataFrame) -> None:
        self.candidate, self.baseline = with_keys(candidate), with_keys(baseline)
        pairs = overlapping(self.candidate, self.baseline, _SAME_OBJECT)
        one, other = (
            rows.select("key", chance=as_probabilities(rows["score"]))[index]
            for rows, index in ((self.candidate, pairs.detection), (self.baseline, pairs.truth))
        )
        # Low-scoring boxes crowd around each object, and must not be matched in place of its best box.
        affinity = pairs.iou * np.sqrt((one["chance"] * other["chance"]).to_numpy())
        affinity *= np.where((one["key"] == other["key"]).to_numpy(), 1, _OTHER_CLASS)
        self.ours, self.theirs = closest_first(pairs, affinity)

    def swapped(self, *parts: str) -> pl.DataFrame:
        """Return the candidate's detections with `parts` taken from the baseline's.

        Swapping all of PARTS gives the baseline's detections.
        """
        columns = {"boxes": ["box_pixels", *SHAPE_COLUMNS], "classes": ["label"], "scores": ["score"]}
        paired = self.candidate[self.ours].with_columns(
            self.baseline[name].gather(self.theirs)
            for part in parts
            for name in columns.get(part, ())
            if name in self.baseline
        )
        if "objects" in parts:
            others = _without(self.baseline, self.theirs)
            rescaled = others if "scores" in parts else self._rescaled(others, to_baseline=False)
        else:
            others = _without(self.candidate, self.ours)
            rescaled = self._rescaled(others, to_baseline=True) if "scores" in parts else others
        return pl.concat([paired, rescaled]).sort("position", maintain_order=True)

    def _rescaled(self, rows: pl.DataFrame, *, to_baseline: bool) -> pl.DataFrame:
        """Map one model's scores onto the other's scale, by their rank among the matched pairs."""
        if not len(self.ours):
            return rows
        own, other = [
            np.sort(table["score"].gather(index).to_numpy())
            for table, index in ((self.candidate, self.ours), (self.baseline, self.theirs))
        ][:: 1 if to_baseline else -1]
        return rows.with_columns(score=pl.Series(np.interp(rows["score"].to_numpy(), own, other)))


def _without(rows: pl.DataFrame, taken: Array) -> pl.DataFrame:
    return rows.filter(~np.isin(np.arange(len(rows)), taken))

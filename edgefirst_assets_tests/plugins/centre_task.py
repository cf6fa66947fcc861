"""A task that counts a detection as right if its centre lies in the true box."""

from edgefirst_assets.metrics.matching.overlaps import find_pairs
from edgefirst_assets.metrics.matching.truths import boxes_of
from edgefirst_assets.metrics.tasks.instance_task import InstanceTask


class Centre(InstanceTask):
    name = "centre"
    title = "Centres"
    needs = "boxes"
    predicted_with = "box"
    headlines = ("ap", "recall")

    def pairs(self, detections, truths):
        found, true = boxes_of(detections), boxes_of(truths)

        def is_inside(d, t):
            offsets = (found[d, :2] + found[d, 2:] / 2)[:, None] - true[t, :2]
            return ((offsets >= 0) & (offsets <= true[t, 2:])).all(axis=2).astype(float)

        return find_pairs(detections, truths, is_inside)

"""The tasks whose metrics follow from sums over frames and classes."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from edgefirst_assets.metrics.evidence.columns import Amounts
from edgefirst_assets.metrics.evidence.kinds import Sums
from edgefirst_assets.metrics.evidence.vocabulary import NO_LABEL
from edgefirst_assets.metrics.matching.records import Array, Threshold
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.tasks.task import Loaded, Task
from edgefirst_assets.schema import Kind


class SumTask(Task):
    unpredicted = "missed"
    kind = Kind.OBJECT

    @abstractmethod
    def measure(self, amounts: Amounts, threshold: Threshold) -> Metrics:
        """Every metric, by its full name."""

    @abstractmethod
    def mistakes(self, amounts: Amounts, threshold: Threshold) -> tuple[Array, Array]:
        """What each row adds to the misses and to the false alarms."""

    def loaded(self, amounts: Amounts, keypoints: Sequence[str] = ()) -> Loaded:
        def evidence(frames: Array, renumber: Array, classes: Sequence[str]) -> Sums:
            scored = replace(amounts, label=renumber[amounts.label])
            return Sums(frames, scored.where(scored.label != NO_LABEL), tuple(keypoints))

        return Loaded(amounts.label[amounts.truths > 0], np.empty(0, int), evidence)

    def evaluate(self, evidence: Sums, threshold: Threshold, names: Collection[str]) -> Metrics:
        values = self.measure(evidence.amounts, threshold)
        return {name: values[name] for name in names}

    def confusion(self, evidence: Sums, threshold: Threshold) -> tuple[Array, Array, Array]:
        """Empty, since the task that finds the objects has the matrix."""
        return np.empty(0, int), np.empty(0, int), np.empty(0, int)

    def frame_errors(
        self, evidence: Sums, threshold: Threshold, frame_count: int
    ) -> tuple[Array, Array, Array]:
        per_frame = partial(np.bincount, evidence.amounts.frame, minlength=frame_count)
        misses, false_alarms = self.mistakes(evidence.amounts, threshold)
        return per_frame(evidence.amounts.truths), per_frame(misses), per_frame(false_alarms)

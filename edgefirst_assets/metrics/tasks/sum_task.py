"""The base of the tasks whose metrics are computed from sums over frames and classes."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from edgefirst_assets.metrics.matching.records import Array, Threshold
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.state.columns import Amounts
from edgefirst_assets.metrics.state.kinds import Sums
from edgefirst_assets.metrics.state.vocabulary import NO_LABEL
from edgefirst_assets.metrics.tasks.task import Loaded, Task
from edgefirst_assets.schema.columns import Kind


class SumTask(Task):
    unpredicted = "missed"
    kind = Kind.OBJECT

    @abstractmethod
    def measure(self, amounts: Amounts, threshold: Threshold) -> Metrics:
        """Return every metric, by its full name."""

    @abstractmethod
    def mistakes(self, amounts: Amounts, threshold: Threshold) -> tuple[Array, Array]:
        """Return how many misses and how many false positives each row adds."""

    def loaded(self, amounts: Amounts, keypoints: Sequence[str] = ()) -> Loaded:
        def state(frames: Array, renumber: Array, classes: Sequence[str]) -> Sums:
            scored = replace(amounts, label=renumber[amounts.label])
            return Sums(frames, scored.where(scored.label != NO_LABEL), tuple(keypoints))

        return Loaded(amounts.label[amounts.truths > 0], np.empty(0, int), state)

    def evaluate(self, state: Sums, threshold: Threshold, names: Collection[str]) -> Metrics:
        values = self.measure(state.amounts, threshold)
        return {name: values[name] for name in names}

    def frame_errors(self, state: Sums, threshold: Threshold, frame_count: int) -> tuple[Array, Array, Array]:
        per_frame = partial(np.bincount, state.amounts.frame, minlength=frame_count)
        misses, false_positives = self.mistakes(state.amounts, threshold)
        return per_frame(state.amounts.truths), per_frame(misses), per_frame(false_positives)

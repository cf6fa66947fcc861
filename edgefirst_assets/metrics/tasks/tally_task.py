"""The tasks that give each frame, or each of its pixels, one class."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from edgefirst_assets.metrics.evidence.columns import Cells
from edgefirst_assets.metrics.evidence.kinds import Tally
from edgefirst_assets.metrics.evidence.vocabulary import NO_LABEL, ClassNumbers
from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.tasks.task import Loaded, Task


class TallyTask(Task):
    unpredicted = "no scored class"
    answers_every_frame = True

    @abstractmethod
    def load_cells(self, paths: Sequence[Path], numbers: ClassNumbers) -> Cells: ...

    @abstractmethod
    def measure(self, tally: Tally) -> Metrics:
        """Every metric, by its full name."""

    def load(self, paths: Sequence[Path], numbers: ClassNumbers) -> Loaded:
        cells = self.load_cells(paths, numbers)
        return Loaded(cells.label, cells.predicted, partial(self.tally, cells))

    def tally(self, cells: Cells, frames: Array, renumber: Array, classes: Sequence[str]) -> Tally:
        cells = replace(cells, label=renumber[cells.label], predicted=renumber[cells.predicted])
        return Tally(frames, cells.where(cells.label != NO_LABEL), np.arange(len(classes)))

    def evaluate(self, evidence: Tally, threshold: float, names: Collection[str]) -> Metrics:
        values = self.measure(evidence)
        return {name: values[name] for name in names}

    def confusion(self, evidence: Tally, threshold: float) -> tuple[Array, Array, Array]:
        return evidence.cells.label, evidence.cells.predicted, evidence.cells.count

    def frame_errors(self, evidence: Tally, threshold: float, frame_count: int) -> tuple[Array, Array, Array]:
        cells = evidence.cells
        per_frame = partial(np.bincount, cells.frame, minlength=frame_count)
        wrong = cells.count * (cells.label != cells.predicted)
        return per_frame(cells.count), per_frame(wrong), np.zeros(frame_count)

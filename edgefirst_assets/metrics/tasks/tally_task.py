"""The base of the tasks that assign one class to each frame or pixel."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.metrics.matching.records import Array, Records, Threshold
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.state.columns import Cells
from edgefirst_assets.metrics.state.kinds import Tally
from edgefirst_assets.metrics.state.objects import FOUND, MISSED, ObjectQuery
from edgefirst_assets.metrics.state.vocabulary import NO_LABEL, ClassNumbers
from edgefirst_assets.metrics.tasks.task import Loaded, Task


class TallyTask(Task):
    unpredicted = "no scored class"
    answers_every_frame = True

    @abstractmethod
    def load_cells(self, paths: Sequence[Records], numbers: ClassNumbers) -> Cells: ...

    @abstractmethod
    def measure(self, tally: Tally) -> Metrics:
        """Return every metric, by its full name."""

    def load(self, paths: Sequence[Records], numbers: ClassNumbers) -> Loaded:
        cells = self.load_cells(paths, numbers)
        return Loaded(cells.label, cells.predicted, partial(self.tally, cells))

    def tally(self, cells: Cells, frames: Array, renumber: Array, classes: Sequence[str]) -> Tally:
        cells = replace(cells, label=renumber[cells.label], predicted=renumber[cells.predicted])
        return Tally(frames, cells.where(cells.label != NO_LABEL), np.arange(len(classes)))

    def evaluate(self, state: Tally, threshold: Threshold, names: Collection[str]) -> Metrics:
        values = self.measure(state)
        return {name: values[name] for name in names}

    def frame_errors(
        self, state: Tally, threshold: Threshold, frame_count: int
    ) -> tuple[Array, Array, Array]:
        cells = state.cells
        per_frame = partial(np.bincount, cells.frame, minlength=frame_count)
        wrong = cells.count * (cells.label != cells.predicted)
        return per_frame(cells.count), per_frame(wrong), np.zeros(frame_count)

    def objects(self, records: pa.Table, query: ObjectQuery) -> pl.DataFrame:
        """Return one row per frame, true class and predicted class."""
        numbers = ClassNumbers()
        numbers.add_all(query.classes)
        cells = self.load_cells([records], numbers)
        renumber = np.full(len(numbers.names) + 1, NO_LABEL)
        renumber[: len(query.classes)] = np.arange(len(query.classes))
        cells = self.tally(cells, np.empty(0, int), renumber, query.classes).cells
        names = pl.Series([*query.classes, None], dtype=pl.String)
        rows = pl.DataFrame(
            {
                "position": cells.frame,
                "label": names[cells.label],
                "predicted_label": names[cells.predicted],
                "count": cells.count,
            }
        )
        rows = rows.group_by("position", "label", "predicted_label", maintain_order=True).sum()
        is_right, is_named = (
            pl.col("label").eq_missing(pl.col("predicted_label")),
            pl.col("predicted_label").is_not_null(),
        )
        return rows.with_columns(
            outcome=pl.when(is_right).then(pl.lit(FOUND)).otherwise(pl.lit(MISSED)),
            cause=pl.when(~is_named).then(pl.lit("not_seen")).when(~is_right).then(pl.lit("wrong_class")),
        )

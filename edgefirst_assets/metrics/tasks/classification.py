"""Classification: one class for the whole frame."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from edgefirst_assets.metrics.matching.records import Records
from edgefirst_assets.metrics.matching.truths import Truths, has_row_in, rename
from edgefirst_assets.metrics.results import FrameErrors, Metrics
from edgefirst_assets.metrics.state.columns import Cells
from edgefirst_assets.metrics.state.kinds import Tally
from edgefirst_assets.metrics.state.loading import load_frame_rows
from edgefirst_assets.metrics.state.vocabulary import ClassNumbers
from edgefirst_assets.metrics.statistics.operating_point import ratio
from edgefirst_assets.metrics.tasks.tally_task import TallyTask
from edgefirst_assets.metrics.tasks.task import Batch, Metric, Painter
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.columns import Column, Kind

_NEVER_GUESSED = np.iinfo(np.int32).max


class Classification(TallyTask):
    name = "class"
    title = "Classes"
    needs = "whole-frame classes"
    unit = "frame"
    kind = Kind.CLASS
    rank = 40

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return {
            "class.top1": Metric("Share of frames whose first guess is right", "headline"),
            "class.top5": Metric("Share of frames with the right class among five guesses", "headline"),
        }

    @property
    def columns(self) -> Mapping[str, Column]:
        return {
            "true_class": Column(pl.String(), "The frame's labelled class"),
            "top_class": Column(pl.String(), "The model's top prediction"),
            "class_rank": Column(pl.UInt32(), "The true class's rank among the predictions, from 0"),
        }

    def labelled(self, truths: Truths) -> pl.Expr:
        return has_row_in(truths.classes)

    def score(self, batch: Batch) -> Mapping[str, pl.Series]:
        """Score each frame. With several true classes, the one that the model ranks highest counts."""
        ranked = batch.ranked.filter(kind=Kind.CLASS)
        truths, frame_count = batch.truths.classes, len(batch.truths.frames)
        ranked = ranked.select(
            "position",
            "label",
            key=rename(ranked["label"], class_key),
            rank=pl.int_range(pl.len()).over("position"),
        )
        best = (
            truths.with_columns(key=rename(truths["label"], class_key))
            .join(ranked.drop("label"), on=["position", "key"], how="left", maintain_order="left")
            .sort("rank", nulls_last=True, maintain_order=True)
            .unique("position", keep="first")
        )
        tops = ranked.filter(rank=0).select("position", top_class="label")
        frames = pl.select(position=pl.int_range(frame_count, dtype=pl.Int32))
        for table in (best, tops):
            frames = frames.join(table, on="position", how="left", maintain_order="left")
        return frames.select(
            "top_class", true_class="label", class_rank=pl.col("rank").cast(pl.UInt32)
        ).to_dict()

    def load_cells(self, paths: Sequence[Records], numbers: ClassNumbers) -> Cells:
        rows = load_frame_rows(paths, list(self.columns)).with_row_index("position").drop_nulls("true_class")
        return Cells(
            frame=rows["position"].to_numpy(),
            label=numbers.add_column(rows["true_class"]),
            predicted=numbers.add_column(rows["top_class"]),
            count=np.ones(len(rows), np.int64),
            rank=rows["class_rank"].fill_null(_NEVER_GUESSED).to_numpy(),
        )

    def measure(self, tally: Tally) -> Metrics:
        ranks = tally.scored_cells().rank
        return {f"class.top{count}": ratio(int((ranks < count).sum()), len(ranks)) for count in (1, 5)}

    def draw(self, errors: FrameErrors, painter: Painter) -> tuple[str, str]:
        painter.draw_frame()
        labelled, guessed = painter.frame_classes()
        return f"Labelled {labelled}", f"Guessed {guessed}."

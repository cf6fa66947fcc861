"""A few frames' ground truth and one model's predictions, prepared as they were for scoring."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from edgefirst_assets.insight.sample import FrameId, rows_of
from edgefirst_assets.metrics.matching.truths import Truths, as_scored, rename
from edgefirst_assets.metrics.results import ModelResult
from edgefirst_assets.metrics.scoring.session import prepare_truths
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.metrics.tasks.registry import all_tasks
from edgefirst_assets.metrics.tasks.task import Task
from edgefirst_assets.report.contents import ReportContents
from edgefirst_assets.schema.classes import apply_aliases, class_key
from edgefirst_assets.schema.columns import ANNOTATIONS, FRAME_KEY, OPTIONAL_COLUMNS, frame_position

TRUTH_COLUMNS = [name for name in ANNOTATIONS if name not in ("polygon", "box2d")]
PREDICTION_COLUMNS = (
    *FRAME_KEY,
    "kind",
    "label",
    "score",
    "box_pixels",
    "rle",
    "mask",
    "size",
    *OPTIONAL_COLUMNS,
)


@dataclass(frozen=True)
class Excerpt:
    """Ground truth and predictions for some frames. The tables' `position` counts frames across sessions."""

    model: ModelResult
    positions: dict[FrameId, int]
    truths: Truths
    predictions: pl.DataFrame  # labels aliased; by position, then best score first
    settings: dict[str, ScoringSettings]  # by session

    @property
    def task(self) -> Task:
        """The model's main task."""
        return all_tasks()[self.model.tasks[0]]

    def is_scored(self, labels: pl.Series) -> pl.Series:
        """Return whether each label is one of the scored classes."""
        return rename(labels, class_key).is_in([class_key(name) for name in self.model.classes])


class ExcerptReader:
    """Reads the annotations of the wanted frames once, for any number of models."""

    def __init__(self, contents: ReportContents, wanted: Iterable[FrameId]) -> None:
        self._contents = contents
        self._wanted: defaultdict[str, set[FrameId]] = defaultdict(set)
        for frame in wanted:
            self._wanted[frame.session].add(frame)
        self.annotations = {
            session.name: rows_of(session.annotations, TRUTH_COLUMNS, self._wanted[session.name])
            for session in contents.sessions
            if session.annotations and session.name in self._wanted
        }

    def read(self, model: ModelResult) -> Excerpt | None:
        """Return the model's excerpt, or None if it has predictions for none of the frames."""
        positions: dict[FrameId, int] = {}
        parts: list[list[pl.DataFrame]] = []
        settings = {}
        for session in self._contents.sessions:
            if (
                session.name not in self.annotations
                or model.name not in session.predictions
                or session.state == "unlabelled"
            ):
                continue
            settings[session.name] = session.scoring[model.name]
            truths = prepare_truths(self.annotations[session.name], settings[session.name])
            keys = truths.frames.select(*FRAME_KEY, position=frame_position())
            predictions = rows_of(
                session.predictions[model.name], PREDICTION_COLUMNS, self._wanted[session.name]
            ).join(keys, on=FRAME_KEY, nulls_equal=True, maintain_order="left")
            predictions = as_scored(predictions, settings[session.name])
            tables = (truths.objects, truths.class_maps, truths.classes, predictions)
            shifted = [table.with_columns(pl.col("position") + len(positions)) for table in tables]
            parts.append([truths.frames.with_columns(session=pl.lit(session.name)), *shifted])
            for name, frame, _ in keys.iter_rows():
                positions[FrameId(session.name, name, frame)] = len(positions)
        if not positions:
            return None
        frames, objects, class_maps, classes, predictions = (
            pl.concat(tables) for tables in zip(*parts, strict=True)
        )
        predictions = predictions.with_columns(
            rename(predictions["label"], lambda name: apply_aliases(name, self._contents.aliases))
        ).sort("position", "score", descending=[False, True], maintain_order=True)
        return Excerpt(model, positions, Truths(frames, objects, class_maps, classes), predictions, settings)

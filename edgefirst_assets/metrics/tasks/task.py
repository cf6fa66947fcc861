"""The task interface: a task's metrics, its records, and how it is scored, pooled and drawn."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import polars as pl
import pyarrow as pa

from edgefirst_assets.metrics.matching.records import Array, Records, Threshold
from edgefirst_assets.metrics.matching.truths import Truths, as_scored, of_checked_classes
from edgefirst_assets.metrics.results import Curves, FrameErrors
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.metrics.state.kinds import MetricState
from edgefirst_assets.metrics.state.objects import ObjectQuery
from edgefirst_assets.metrics.state.shards import Shard, ShardCache
from edgefirst_assets.metrics.state.vocabulary import ClassNumbers
from edgefirst_assets.metrics.tasks.family import Metric as Metric
from edgefirst_assets.metrics.tasks.family import MetricFamily
from edgefirst_assets.schema.columns import Column, Kind


@dataclass(frozen=True)
class Batch:
    """Whole frames to score. In every table, `position` is the frame's row in `truths.frames`."""

    truths: Truths
    ranked: pl.DataFrame  # the predictions with a label and a score, by position and descending score
    class_maps: pl.DataFrame
    settings: ScoringSettings

    @cached_property
    def detections(self) -> pl.DataFrame:
        objects = of_checked_classes(self.ranked.filter(kind=Kind.OBJECT), self.truths.frames)
        return as_scored(objects, self.settings)


class Loaded(NamedTuple):
    """A task's records over all sessions, before it is known which classes are scored."""

    true_labels: Array  # class numbers, as `ClassNumbers` gave them
    predicted_labels: Array
    # Builds the state from three arguments: the labelled frames, each class number's index in the vocabulary
    # (or NO_LABEL), and the vocabulary.
    state: Callable[[Array, Array, Sequence[str]], MetricState]


class Painter(Protocol):
    """Draws one frame, with one model's predictions, for the report."""

    def draw_frame(self) -> None: ...

    def draw_outcomes(self) -> str:
        """Draw found and missed objects, and false positives. Return a note if some are left out."""

    def draw_class_maps(self) -> None:
        """Draw the labelled class map beside the predicted one."""

    def frame_classes(self) -> tuple[str, str]:
        """Return the frame's labelled classes and the model's top predictions, as text."""


class Task(MetricFamily):
    """The base class of tasks. A `state` argument always comes from the task's own `load`, or is a slice."""

    title: ClassVar[str]
    needs: ClassVar[str]  # the labels that it is scored on, in words
    unit: ClassVar[str]  # what its confusion matrix counts, as a singular noun
    unpredicted: ClassVar[str]  # the name of that matrix's column for no prediction
    kind: ClassVar[Kind]  # the kind of prediction rows that it scores
    rank: ClassVar[int] = 100  # a model's main task is the one with the lowest rank
    predicted_with: ClassVar[str | None] = None  # the task whose predictions it scores, if it has none itself
    own_classes: ClassVar[tuple[str, ...]] = ()  # scored whatever `classes` lists
    answers_every_frame: ClassVar[bool] = False  # if true, a frame without a prediction is a gap, not a miss
    is_default: ClassVar[bool] = False  # assumed for imported predictions that are entirely empty
    is_secondary: ClassVar[bool] = False  # another task shows the same errors, so they are not shown twice
    has_error_kinds: ClassVar[bool] = False  # TIDE, which uses boxes, can explain its errors
    # An extra task adds metrics to `predicted_with`. Without its labels, it is skipped with no warning.
    is_extra: ClassVar[bool] = False
    needs_it_everywhere: ClassVar[bool] = False  # not scored if any session has another kind of prediction
    shape: ClassVar[str | None] = None  # the column of corners or keypoints that it compares
    object_columns: ClassVar[tuple[str, ...]] = ()  # the TASK_COLUMNS that its objects table adds

    @property
    def soundness(self) -> str:
        """The name of a metric that is far from zero for any working model."""
        return next(iter(self.metrics))

    @property
    @abstractmethod
    def columns(self) -> Mapping[str, Column]:
        """The columns that the task adds to each frame's record."""

    @property
    def read_columns(self) -> list[str]:
        """The record columns that `objects` and `timeline` read."""
        return list(self.columns)

    def is_predicted(self, tasks: Collection[str]) -> bool:
        """Return whether a model predicts this task, given the task names that its decoder reports."""
        return self.name in tasks or self.predicted_with in tasks

    def may_be_predicted(self, settings: ScoringSettings) -> bool:
        """Return whether to score a session. Imported predictions may be empty in it, but not in others."""
        return settings.imported or self.is_predicted(settings.tasks)

    def is_in(self, predictions: pl.DataFrame) -> bool:
        """Return whether imported predictions include any for this task."""
        return bool(predictions["kind"].eq(self.kind.value).any())

    def result_warnings(self, predictions: pl.DataFrame) -> list[str]:
        """Return warnings about a session's imported predictions."""
        return []

    def label_warnings(self, truths: Callable[[], Truths], settings: ScoringSettings) -> list[str]:
        """Return warnings about assumptions made about a session's labels, if the task is predicted."""
        return []

    @abstractmethod
    def labelled(self, truths: Truths) -> pl.Expr:
        """Return an expression that flags each frame of a whole session that can be scored."""

    @abstractmethod
    def score(self, batch: Batch) -> Mapping[str, pl.Series]:
        """Return `columns`, with a row per frame. They must not depend on the vocabulary or the threshold."""

    def score_sequences(
        self, truths: Truths, ranked: Callable[[], pl.DataFrame], settings: ScoringSettings
    ) -> Mapping[str, pl.Series]:
        """Return the `columns` that depend on other frames, for a whole session. `ranked` is as in Batch."""
        return {}

    @abstractmethod
    def load(self, paths: Sequence[Records], numbers: ClassNumbers) -> Loaded:
        """Read `columns` from the sessions' records."""

    def load_shards(self, shards: Sequence[Shard], numbers: ClassNumbers, cache: ShardCache | None) -> Loaded:
        """Do what `load` does. A task with many records overrides this, to merge cached summaries."""
        return self.load([records for shard in shards for records in shard.records], numbers)

    @abstractmethod
    def frame_errors(self, state: Any, threshold: Threshold, frame_count: int) -> tuple[Array, Array, Array]:
        """Count ground truth, misses and false positives per frame, as three arrays of `frame_count`."""

    @abstractmethod
    def objects(self, records: pa.Table, query: ObjectQuery) -> pl.DataFrame:
        """Return the rows of the objects table for some sessions, with `position` in place of frame names.

        The result may include rows that `query` does not ask for.
        """

    def timeline(self, records: pa.Table, query: ObjectQuery) -> pl.DataFrame:
        """Return a row like those of `objects` for each frame of each labelled track.

        This applies only if `object_columns` includes `track`.
        """
        return self.objects(records, query).drop_nulls("track")

    def curves(self, state: Any) -> Curves | None:
        return None

    def draw(self, errors: FrameErrors, painter: Painter) -> tuple[str, str]:
        """Draw a frame's errors. Return a title and a caption."""
        painter.draw_frame()
        return f"{errors.misses:,} of {errors.truths:,} {self.unit}s are wrong", ""

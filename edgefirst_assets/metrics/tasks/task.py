"""What a task is: its metrics, its records, and how it is scored, pooled and drawn."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import polars as pl
import pyarrow as pa

from edgefirst_assets.metrics.matching.records import Array, Records, Threshold
from edgefirst_assets.metrics.matching.truths import Truths, in_window, of_checked_classes
from edgefirst_assets.metrics.results import Curves, FrameErrors
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.metrics.state.kinds import MetricState
from edgefirst_assets.metrics.state.objects import ObjectQuery
from edgefirst_assets.metrics.state.vocabulary import ClassNumbers
from edgefirst_assets.metrics.tasks.family import Metric as Metric
from edgefirst_assets.metrics.tasks.family import MetricFamily
from edgefirst_assets.schema.columns import Column, Kind


@dataclass(frozen=True)
class Batch:
    """Whole frames to score. In every table, `position` is the frame's row in `truths.frames`."""

    truths: Truths
    ranked: pl.DataFrame  # the results that have a label and a score, by position and descending score
    class_maps: pl.DataFrame
    settings: ScoringSettings

    @cached_property
    def detections(self) -> pl.DataFrame:
        objects = of_checked_classes(self.ranked.filter(kind=Kind.OBJECT), self.truths.frames)
        return in_window(objects, self.settings)


class Loaded(NamedTuple):
    """A task's records over all sessions, before it is known which classes are scored."""

    true_labels: Array  # class numbers, as `ClassNumbers` gave them
    predicted_labels: Array
    # From the labelled frames, each class number's place in the vocabulary (or NO_LABEL), and the vocabulary.
    state: Callable[[Array, Array, Sequence[str]], MetricState]


class Painter(Protocol):
    """Draws one frame, with one model's results, for the report."""

    def draw_frame(self) -> None: ...

    def draw_outcomes(self) -> str:
        """Found and missed objects, and false alarms. Returns a note if some are left out."""

    def draw_class_maps(self) -> None:
        """The labelled class of each pixel, beside the predicted one."""

    def frame_classes(self) -> tuple[str, str]:
        """The classes of the whole frame, in words: the labelled ones, and the model's best guesses."""


class Task(MetricFamily):
    """`evidence` is always what the task's own `load` led to, or a slice of that."""

    title: ClassVar[str]
    needs: ClassVar[str]  # the labels that it is scored on, in words
    unit: ClassVar[str]  # what its confusion matrix counts, as a singular noun
    unpredicted: ClassVar[str]  # the name of that matrix's column for no prediction
    kind: ClassVar[Kind]  # of the rows of predictions that it scores
    rank: ClassVar[int] = 100  # a model's main task is its lowest
    predicted_with: ClassVar[str | None] = None  # the task whose results it scores, if it has none of its own
    own_classes: ClassVar[tuple[str, ...]] = ()  # scored whatever `classes` lists
    answers_every_frame: ClassVar[bool] = False  # so a frame without a result is a gap, and not a miss
    is_default: ClassVar[bool] = False  # the task of imported results that are empty throughout
    is_secondary: ClassVar[bool] = False  # another task sees the same mistakes, so they are not shown twice
    has_error_kinds: ClassVar[bool] = False  # TIDE, which goes by boxes, explains its errors
    # It adds metrics to the results of `predicted_with`. Without its labels it is skipped with no warning.
    is_extra: ClassVar[bool] = False
    needs_it_everywhere: ClassVar[bool] = False  # results of another kind in any session leave it unscored
    shape: ClassVar[str | None] = None  # the column of corners or keypoints that it compares
    object_columns: ClassVar[tuple[str, ...]] = ()  # of TASK_COLUMNS, which its table of objects adds

    @property
    def soundness(self) -> str:
        """A metric that is far from zero for any model that works."""
        return next(iter(self.metrics))

    @property
    @abstractmethod
    def columns(self) -> Mapping[str, Column]:
        """What it adds to each frame's record."""

    @property
    def read_columns(self) -> list[str]:
        """What `objects` and `timeline` read of the records."""
        return list(self.columns)

    def is_predicted(self, tasks: Collection[str]) -> bool:
        """`tasks` are the names that a decoder gives for its results."""
        return self.name in tasks or self.predicted_with in tasks

    def may_be_predicted(self, settings: ScoringSettings) -> bool:
        """Imported results may be empty in one session, and for this task in the others."""
        return settings.imported or self.is_predicted(settings.tasks)

    def is_in(self, predictions: pl.DataFrame) -> bool:
        """Whether imported results hold any for this task."""
        return bool(predictions["kind"].eq(self.kind.value).any())

    def result_warnings(self, predictions: pl.DataFrame) -> list[str]:
        """About a session's imported results."""
        return []

    def label_warnings(self, truths: Callable[[], Truths], settings: ScoringSettings) -> list[str]:
        """About what has to be assumed of a session's labels, where the model predicts the task."""
        return []

    @abstractmethod
    def labelled(self, truths: Truths) -> pl.Expr:
        """For each frame of a whole session, whether it can be scored."""

    @abstractmethod
    def score(self, batch: Batch) -> Mapping[str, pl.Series]:
        """`columns`, with a row per frame. They may depend on neither the vocabulary nor the threshold."""

    def score_sequences(
        self, truths: Truths, ranked: Callable[[], pl.DataFrame], settings: ScoringSettings
    ) -> Mapping[str, pl.Series]:
        """Those of `columns` that depend on other frames, for a whole session. `ranked` is as a Batch's."""
        return {}

    @abstractmethod
    def load(self, paths: Sequence[Records], numbers: ClassNumbers) -> Loaded:
        """Read `columns` from the sessions' records."""

    @abstractmethod
    def frame_errors(self, state: Any, threshold: Threshold, frame_count: int) -> tuple[Array, Array, Array]:
        """How many truths, misses and false alarms each frame of the pool has."""

    @abstractmethod
    def objects(self, records: pa.Table, query: ObjectQuery) -> pl.DataFrame:
        """Some sessions' rows of the objects table, with `position` in place of their frames' names.

        It need not leave out all that `query` does not ask for.
        """

    def timeline(self, records: pa.Table, query: ObjectQuery) -> pl.DataFrame:
        """With `track` among `object_columns`: like `objects`, for each frame of each labelled track."""
        return self.objects(records, query).drop_nulls("track")

    def curves(self, state: Any) -> Curves | None:
        return None

    def draw(self, errors: FrameErrors, painter: Painter) -> tuple[str, str]:
        """Picture a frame's mistakes. Returns a title, and a sentence to go with it."""
        painter.draw_frame()
        return f"{errors.misses:,} of {errors.truths:,} {self.unit}s are wrong", ""

"""Metrics, and the families in which they are computed together."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.metrics.matching.records import Array, Threshold
from edgefirst_assets.metrics.results import Metrics

# The terminal shows headline metrics. The report's first table and a session's metadata add the key metrics.
Prominence = Literal["headline", "key", "other"]


@dataclass(frozen=True)
class Metric:
    meaning: str  # a short explanation, for a reader who does not know the metric
    prominence: Prominence = "other"
    per: Literal["truth", "detection", "frame"] = "truth"  # what its denominator counts
    lower_is_better: bool = False
    is_count: bool = False
    is_score: bool = False  # a score threshold, which is neither good nor bad, and has no interval
    at_threshold: bool = False  # it depends on the score threshold that the model ships with
    sizes: tuple[str, ...] = ()  # the object sizes that it covers; empty if it does not distinguish sizes
    is_sliced: bool = True  # otherwise it is reported for all frames only
    needs_labels: bool = True  # otherwise it is a cost or a footage metric, and belongs to no task
    is_cost: bool = False  # it describes the model and its device, whatever the frames show
    is_complement: bool = False  # one minus a rate, so it has no lower bound
    is_net: bool = False  # misses and false positives both move it, and cancel each other
    is_signed: bool = False  # it is best at 0, and worse on either side
    by_keypoint: bool = False  # it has a value for each keypoint
    cause: str | None = None  # the cause, in the objects table, of the objects that it counts

    @property
    def is_fraction(self) -> bool:
        return not (self.is_count or self.lower_is_better or self.is_complement or self.is_signed)

    def goodness(self, value: float) -> float:
        """Return a number that is higher for a better value."""
        return -abs(value) if self.is_signed else -value if self.lower_is_better else value


class MetricFamily(ABC):
    name: ClassVar[str]  # usually the first part of its metrics' names

    @property
    @abstractmethod
    def metrics(self) -> Mapping[str, Metric]:
        """The metrics by full name. The first is the one that best summarizes a model."""

    @abstractmethod
    def evaluate(self, state: Any, threshold: Threshold, names: Collection[str]) -> Metrics:
        """Compute the metrics `names`, and return their values by full name."""

    def left_out(
        self, state: Any, threshold: Threshold, name: str, folds: Array, count: int
    ) -> list[float | None]:
        """Return a metric with each of `count` folds left out. `folds` has each frame's fold."""

        def without(fold: int) -> float | None:
            return self.evaluate(state.of_frames(folds != fold), threshold, [name])[name]

        return list(parallel_map(without, range(count)))

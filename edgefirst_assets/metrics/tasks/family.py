"""Metrics, and the families in which they are computed together."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from edgefirst_assets.metrics.matching.records import Array, Threshold
from edgefirst_assets.metrics.results import Metrics

# The terminal shows the headlines. The report's first table and a session's metadata add the key ones.
Prominence = Literal["headline", "key", "other"]


@dataclass(frozen=True)
class Metric:
    meaning: str  # for a reader who has not met it
    prominence: Prominence = "other"
    per: Literal["truth", "detection", "frame"] = "truth"  # what it is a share of, or a rate per
    lower_is_better: bool = False
    is_count: bool = False
    is_score: bool = False  # a score threshold, which is neither good nor bad, and has no interval
    at_threshold: bool = False  # it depends on the score threshold that the model ships with
    sizes: tuple[str, ...] = ()  # the sizes of object that it covers, if it tells them apart
    is_sliced: bool = True  # otherwise it is reported for all frames only
    needs_labels: bool = True  # otherwise it is a cost or of all footage, and belongs to no task
    is_cost: bool = False  # of the model and its machine, whatever the frames show
    is_complement: bool = False  # one minus a rate, and so without a floor
    by_keypoint: bool = False  # it has a value for each keypoint
    cause: str | None = None  # of the objects that it counts, if they have one

    @property
    def is_fraction(self) -> bool:
        return not (self.is_count or self.lower_is_better or self.is_complement)


class MetricFamily(ABC):
    name: ClassVar[str]  # usually the first part of its metrics' names

    @property
    @abstractmethod
    def metrics(self) -> Mapping[str, Metric]:
        """By their full names. The first is the one that best sums a model up."""

    @abstractmethod
    def evaluate(self, state: Any, threshold: Threshold, names: Collection[str]) -> Metrics:
        """The values of these metrics, by their full names."""

    def on_frames(self, state: Any, threshold: Threshold, name: str) -> Callable[[Array], float | None]:
        """One metric as a function of the frames to keep. The jackknife calls it many times, on threads."""
        return lambda keep: self.evaluate(state.of_frames(keep), threshold, [name])[name]

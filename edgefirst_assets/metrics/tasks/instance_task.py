"""The base of the tasks that find objects. They differ in how they measure overlap with ground truth."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.metrics.matching.instance_records import (
    add_coco_matches,
    instance_columns,
    with_classes,
)
from edgefirst_assets.metrics.matching.overlaps import Pairs
from edgefirst_assets.metrics.matching.records import (
    DETECTION,
    DETECTION_BOX,
    MATCH,
    MAX_DETECTIONS,
    SHAPE,
    TRUTH,
    Array,
    Records,
    Threshold,
    size_bits,
)
from edgefirst_assets.metrics.matching.truths import Truths, boxes_of
from edgefirst_assets.metrics.results import Curves, FrameErrors, Metrics
from edgefirst_assets.metrics.settings import SIZES, ScoringSettings
from edgefirst_assets.metrics.state.instance_objects import instance_objects
from edgefirst_assets.metrics.state.instance_shards import InstanceShard, merge_instances, summarise_instances
from edgefirst_assets.metrics.state.kinds import Instances
from edgefirst_assets.metrics.state.objects import ObjectQuery
from edgefirst_assets.metrics.state.shards import Shard, ShardCache
from edgefirst_assets.metrics.state.vocabulary import ClassNumbers
from edgefirst_assets.metrics.statistics.coco import (
    COCO_STATISTICS,
    KEYPOINT_STATISTICS,
    coco_statistic,
    is_average_precision,
    left_out_precision,
    size_range_of,
)
from edgefirst_assets.metrics.statistics.operating_point import OperatingPoints, true_and_false_positives
from edgefirst_assets.metrics.statistics.precision import RECALL_STEPS
from edgefirst_assets.metrics.tasks.family import Prominence
from edgefirst_assets.metrics.tasks.task import Batch, Loaded, Metric, Painter, Task
from edgefirst_assets.schema.columns import Column, Kind
from edgefirst_assets.text.wording import counted

_OF_COCO = {*COCO_STATISTICS, *KEYPOINT_STATISTICS}
_of_any_size = partial(Metric, sizes=SIZES)
_at_threshold = partial(_of_any_size, at_threshold=True)
STATISTICS = {
    "ap": _of_any_size("Average precision over all thresholds (COCO mAP)"),
    "ap50": _of_any_size("Average precision, loose overlap (IoU 0.5)"),
    "ap75": _of_any_size("Average precision, tight overlap (IoU 0.75)"),
    **{f"ap_{size}": Metric(f"Average precision on {size} objects", sizes=(size,)) for size in SIZES},
    **{f"ar{n}": _of_any_size(f"Average recall, top {n} per class and frame") for n in (1, 10, 100)},
    **{f"ar_{size}": Metric(f"Average recall on {size} objects", sizes=(size,)) for size in SIZES},
    "precision": _at_threshold("Share of detections that are right", per="detection"),
    "recall": _at_threshold("Share of objects found"),
    "f1": _at_threshold("Balance of precision and recall"),
    "false_alarms_per_frame": _at_threshold(
        "Wrong detections per frame; lower is better", per="frame", lower_is_better=True
    ),
    "best_f1": _of_any_size("F1 at the best score threshold"),
    "best_f1_threshold": _of_any_size("The score threshold with the best F1", is_score=True),
}


class InstanceTask(Task):
    unit = "object"
    unpredicted = "missed"
    kind = Kind.OBJECT
    headlines: tuple[str, ...] = ("ap",)
    key_statistics: tuple[str, ...] = ("ap50",)
    statistics: ClassVar[Mapping[str, Metric]] = STATISTICS
    max_detections = MAX_DETECTIONS  # the most detections per class and frame that AP counts

    @abstractmethod
    def pairs(self, detections: pl.DataFrame, truths: pl.DataFrame) -> Pairs:
        """Return the overlapping pairs, in the form that `overlaps.find_pairs` returns."""

    def areas(self, detections: pl.DataFrame) -> Array:
        """Return the area of each detection, in square source pixels."""
        return np.asarray(boxes_of(detections)[:, 2:].prod(axis=1))

    @cached_property
    def metrics(self) -> Mapping[str, Metric]:
        shown: dict[str, Prominence] = dict.fromkeys(self.key_statistics, "key")
        shown.update(dict.fromkeys(self.headlines, "headline"))
        return {
            f"{self.name}.{name}": replace(metric, prominence=shown.get(name, "other"))
            for name, metric in self.statistics.items()
        }

    @property
    def soundness(self) -> str:
        return f"{self.name}.ap50"

    @property
    def columns(self) -> Mapping[str, Column]:
        """The task's record columns. `load` and `instance_objects` rely on their order."""
        parts = {
            "truths": (
                TRUTH,
                "The ground-truth objects, with the scores of their matching and wrong-class detections",
            ),
            "detections": (DETECTION, "The detections, best score first"),
            "matches": (MATCH, "For a detection on an object, a bit for each size range and IoU threshold"),
            "boxes": (DETECTION_BOX, "Each detection's box. Pooling does not read it"),
        }
        for part, owner in (("true_shapes", "object"), ("shapes", "detection")) if self.shape else ():
            parts[part] = (SHAPE, f"Each {owner}'s {self.shape}. Pooling does not read it")
        return {
            f"{self.name}_{part}": Column(pl.List(pl.Struct(schema)), meaning)
            for part, (schema, meaning) in parts.items()
        }

    def labelled(self, truths: Truths) -> pl.Expr:
        return pl.lit(truths.has_objects)

    def score(self, batch: Batch) -> Mapping[str, pl.Series]:
        detections, truths = self.match(
            *self.prepared(batch.detections, batch.truths.objects, batch.settings)
        )
        frames = len(batch.truths.frames)
        return instance_columns(self.name, detections, truths, frames, self.max_detections, self.shape)

    def prepared(
        self, detections: pl.DataFrame, truths: pl.DataFrame, settings: ScoringSettings
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return both tables with all the columns that `match` needs."""
        return with_classes(detections, truths)

    def match(self, detections: pl.DataFrame, truths: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return both tables with the outcome of each row."""
        return self.match_pairs(detections, truths, self.pairs(detections, truths))

    def match_pairs(
        self, detections: pl.DataFrame, truths: pl.DataFrame, pairs: Pairs
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        return add_coco_matches(
            detections.with_columns(sizes=size_bits(self.areas(detections))), truths, pairs
        )

    def load(self, paths: Sequence[Records], numbers: ClassNumbers) -> Loaded:
        return self.load_shards([Shard("", 0, paths, [None])], numbers, None)

    def load_shards(self, shards: Sequence[Shard], numbers: ClassNumbers, cache: ShardCache | None) -> Loaded:
        summarise = partial(summarise_instances, columns=list(self.columns)[:3])
        summaries = (
            cache.summary(self.name, shard, summarise) if cache else summarise(shard.records)
            for shard in shards
        )
        parts = [
            InstanceShard.of(summary, shard.first_frame, numbers)
            for shard, summary in zip(shards, summaries, strict=True)
        ]
        return Loaded(
            np.concatenate([each.true_labels() for each in parts]),
            np.concatenate([each.predicted_labels() for each in parts]),
            partial(merge_instances, parts, cache.folder if cache else None),
        )

    def evaluate(self, state: Instances, threshold: Threshold, names: Collection[str]) -> Metrics:
        wanted = [name.partition(".")[2] for name in names]
        values = {name: coco_statistic(state, name) for name in wanted if name in _OF_COCO}
        if len(values) < len(wanted):
            values |= OperatingPoints(state).statistics(threshold)
        return {f"{self.name}.{name}": values[name] for name in wanted}

    def left_out(
        self, state: Instances, threshold: Threshold, name: str, folds: Array, count: int
    ) -> list[float | None]:
        """Avoid copying every detection for each fold, which would cost more than computing the metric."""
        task, _, statistic = name.partition(".")
        if task == self.name and is_average_precision(statistic):
            return left_out_precision(state, statistic, folds, count)
        if task == self.name and statistic in _OF_COCO:  # an average recall
            state = state.with_changes(detections=state.detections.where(state.detections.match > 0))
        elif self.metrics[name].at_threshold:
            state = state.with_changes(detections=state.detections.where(state.above_threshold(threshold)))
        return super().left_out(state, threshold, name, folds, count)

    def curves(self, state: Instances) -> Curves | None:
        if not state.object_count():
            return None
        steps = RECALL_STEPS.round(2)
        precision = size_range_of(state, state.size).precision_by_recall(0).mean(axis=0)
        return Curves(steps.tolist(), precision.tolist(), OperatingPoints(state).f1(steps).tolist())

    def frame_errors(
        self, state: Instances, threshold: Threshold, frame_count: int
    ) -> tuple[Array, Array, Array]:
        truths, per_frame = (
            state.truths.where(state.scored_truths()),
            partial(np.bincount, minlength=frame_count),
        )
        false_positives = state.detections.frame[_false_positives(state, threshold)]
        return (
            per_frame(truths.frame),
            per_frame(truths.frame[truths.found < threshold[truths.label]]),
            per_frame(false_positives),
        )

    def objects(self, records: pa.Table, query: ObjectQuery) -> pl.DataFrame:
        return instance_objects(records.select(list(self.columns)), query)

    def draw(self, errors: FrameErrors, painter: Painter) -> tuple[str, str]:
        title = f"{errors.misses:,} missed, {counted(errors.false_positives, 'false positive')}"
        return title, f"{counted(errors.truths, 'labelled object')}. {painter.draw_outcomes()}".strip()


def _false_positives(instances: Instances, threshold: Threshold) -> Array:
    """Return a flag for each detection that is a false positive at the threshold."""
    return np.asarray(true_and_false_positives(instances)[1] & instances.above_threshold(threshold))

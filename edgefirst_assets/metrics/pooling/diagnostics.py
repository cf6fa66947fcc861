"""What explains a model's numbers: curves, confusion, latency and its worst frames."""

import numpy as np
import polars as pl

from edgefirst_assets.metrics.evidence.kinds import Evidence, Instances, Tally
from edgefirst_assets.metrics.evidence.vocabulary import NO_LABEL
from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.metrics.pooling.pool import Pool
from edgefirst_assets.metrics.results import ConfusionCell, Curves, FrameErrors, Latency
from edgefirst_assets.metrics.statistics.coco import CocoStatistics
from edgefirst_assets.metrics.statistics.operating_point import OperatingPoints, right_and_wrong
from edgefirst_assets.metrics.statistics.precision import RECALL_STEPS

_WORST_FRAMES = 50
_NANOSECONDS_PER_MILLISECOND = 1e6


def curves(pool: Pool) -> dict[str, Curves]:
    return {task: _curves(coco) for task, coco in pool.coco.items() if coco.instances.scored_truths().any()}


def confusion(pool: Pool) -> dict[str, list[ConfusionCell]]:
    def name(number: int) -> str | None:
        return None if number == NO_LABEL else pool.classes[number]

    matrices = {}
    for task, evidence in pool.evidence.items():
        if task == "mask":
            continue
        columns = dict(zip(("truth", "predicted", "count"), _cells(evidence, pool.threshold), strict=True))
        cells = pl.DataFrame(columns).group_by("truth", "predicted").sum().filter(pl.col("count") > 0)
        matrices[task] = [
            ConfusionCell(name(truth), name(predicted), count)
            for truth, predicted, count in cells.sort("truth", "predicted").iter_rows()
        ]
    return matrices


def latency(pool: Pool) -> dict[str, Latency]:
    stages = pool.frames["timing"].struct.unnest()
    stages = stages.with_columns(
        total=pl.when(pl.any_horizontal(pl.all().is_not_null())).then(pl.sum_horizontal("*"))
    )
    times = {stage.name: stage.drop_nulls().to_numpy() / _NANOSECONDS_PER_MILLISECOND for stage in stages}
    return {
        stage: Latency(float(values.mean()), *np.percentile(values, (50, 95, 99)).tolist())
        for stage, values in times.items()
        if len(values)
    }


def worst_frames(pool: Pool) -> list[FrameErrors]:
    """The frames with the most mistakes in the first task that is scored."""
    task, evidence = next(iter(pool.evidence.items()))

    def per_frame(frames: Array, weights: Array | None = None) -> Array:
        return np.bincount(frames, weights, minlength=len(pool.frames)).astype(np.int64)

    if isinstance(evidence, Instances):
        objects = evidence.truths.where(evidence.scored_truths())
        truths, misses = per_frame(objects.frame), per_frame(objects.frame[objects.found < pool.threshold])
        false_alarms = per_frame(evidence.detections.frame[_false_alarms(evidence, pool.threshold)])
    else:
        cells = evidence.cells
        truths = per_frame(cells.frame, cells.count)
        misses = per_frame(cells.frame, cells.count * (cells.label != cells.predicted))
        false_alarms = np.zeros_like(misses)
    mistakes = misses + false_alarms
    return [
        FrameErrors(
            *_frame_identity(pool, row), task, int(truths[row]), int(misses[row]), int(false_alarms[row])
        )
        for row in np.argsort(-mistakes, kind="stable")[:_WORST_FRAMES].tolist()
        if mistakes[row]
    ]


def _frame_identity(pool: Pool, row: int) -> tuple[str, str, int | None]:
    session, name, frame = (pool.frames[column][row] for column in ("session", "name", "frame"))
    return pool.sessions[session].name, name, frame


def _false_alarms(instances: Instances, threshold: float) -> Array:
    return np.asarray(right_and_wrong(instances)[1] & (instances.detections.score >= threshold))


def _cells(evidence: Evidence, threshold: float) -> tuple[Array, Array, Array]:
    """True classes, predicted classes and counts, in which a pair of classes may repeat."""
    if isinstance(evidence, Tally):
        return evidence.cells.label, evidence.cells.predicted, evidence.cells.count
    truths, class_count = evidence.truths.where(evidence.scored_truths()), evidence.class_count
    found = truths.found >= threshold
    confused = ~found & (truths.confused >= threshold)
    predicted = np.select([found, confused], [truths.label, truths.confused_label], NO_LABEL)
    wrong = np.bincount(evidence.detections.label[_false_alarms(evidence, threshold)], minlength=class_count)
    on_nothing = wrong - np.bincount(truths.confused_label[confused], minlength=class_count)
    return (
        np.concatenate([truths.label, np.full(class_count, NO_LABEL)]),
        np.concatenate([predicted, np.arange(class_count)]),
        np.concatenate([np.ones(len(truths), int), on_nothing]),
    )


def _curves(coco: CocoStatistics) -> Curves:
    steps = RECALL_STEPS.round(2)
    precision = coco.size_range(coco.size).precision_by_recall(0).mean(axis=0)
    return Curves(steps.tolist(), precision.tolist(), OperatingPoints(coco.instances).f1(steps).tolist())

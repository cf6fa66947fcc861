"""What explains a model's numbers: curves, confusion, latency and its worst frames."""

import numpy as np
import polars as pl

from edgefirst_assets.metrics.evidence.vocabulary import NO_LABEL
from edgefirst_assets.metrics.pooling.costs import NANOSECONDS_PER_MILLISECOND
from edgefirst_assets.metrics.pooling.pool import Pool
from edgefirst_assets.metrics.results import ConfusionCell, Curves, FrameErrors, Latency

_WORST_FRAMES = 50


def curves(pool: Pool) -> dict[str, Curves]:
    return {task.name: found for task, rows in pool.evidence.items() if (found := task.curves(rows))}


def confusion(pool: Pool) -> dict[str, list[ConfusionCell]]:
    def name(number: int) -> str | None:
        return None if number == NO_LABEL else pool.classes[number]

    matrices = {}
    for task, evidence in pool.evidence.items():
        if task.is_secondary or task.is_extra:
            continue
        columns = dict(
            zip(("truth", "predicted", "count"), task.confusion(evidence, pool.threshold), strict=True)
        )
        cells = pl.DataFrame(columns).group_by("truth", "predicted").sum().filter(pl.col("count") > 0)
        matrices[task.name] = [
            ConfusionCell(name(truth), name(predicted), count)
            for truth, predicted, count in cells.sort("truth", "predicted").iter_rows()
        ]
    return matrices


def latency(pool: Pool) -> dict[str, Latency]:
    stages = pool.frames["timing"].struct.unnest()
    stages = stages.with_columns(
        total=pl.when(pl.any_horizontal(pl.all().is_not_null())).then(pl.sum_horizontal("*"))
    )
    times = {stage.name: stage.drop_nulls().to_numpy() / NANOSECONDS_PER_MILLISECOND for stage in stages}
    return {
        stage: Latency(float(values.mean()), *np.percentile(values, (50, 95, 99)).tolist())
        for stage, values in times.items()
        if len(values)
    }


def worst_frames(pool: Pool) -> list[FrameErrors]:
    """The frames with the most mistakes in the first task that is scored."""
    task, evidence = next(iter(pool.evidence.items()))
    truths, misses, false_alarms = task.frame_errors(evidence, pool.threshold, len(pool.frames))
    mistakes = misses + false_alarms
    return [
        FrameErrors(
            *_frame_identity(pool, row), task.name, int(truths[row]), int(misses[row]), int(false_alarms[row])
        )
        for row in np.argsort(-mistakes, kind="stable")[:_WORST_FRAMES].tolist()
        if mistakes[row]
    ]


def _frame_identity(pool: Pool, row: int) -> tuple[str, str, int | None]:
    session, name, frame = (pool.frames[column][row] for column in ("session", "name", "frame"))
    return pool.sessions[session].name, name, frame

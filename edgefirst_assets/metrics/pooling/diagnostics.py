"""What explains a model's numbers: curves, latency and its worst frames."""

from collections import defaultdict

import numpy as np
import polars as pl

from edgefirst_assets.metrics.pooling.pool import Pool, ScoredModel
from edgefirst_assets.metrics.results import Curves, FrameErrors, Latency
from edgefirst_assets.metrics.tasks.cost import Costs
from edgefirst_assets.text.wording import some_of

_WORST_FRAMES = 50

NANOSECONDS_PER_MILLISECOND = 1e6


def curves(pool: Pool) -> dict[str, Curves]:
    return {task.name: found for task, rows in pool.states.items() if (found := task.curves(rows))}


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
    """Return the frames with the most errors in the first scored task."""
    task, state = next(iter(pool.states.items()))
    truths, misses, false_positives = task.frame_errors(state, pool.threshold, len(pool.frames))
    mistakes = misses + false_positives
    return [
        FrameErrors(
            *_frame_identity(pool, row),
            task.name,
            int(truths[row]),
            int(misses[row]),
            int(false_positives[row]),
        )
        for row in np.argsort(-mistakes, kind="stable")[:_WORST_FRAMES].tolist()
        if mistakes[row]
    ]


def _frame_identity(pool: Pool, row: int) -> tuple[str, str, int | None]:
    session, name, frame = (pool.frames[column][row] for column in ("session", "name", "frame"))
    return pool.sessions[session].name, name, frame


def costs_of(model: ScoredModel, pool: Pool) -> Costs:
    def refused(problem: str) -> Costs:
        return Costs(model.megabytes, problem=f"`{model.name}` {problem}")

    if any(session.device is None for session in pool.sessions):
        return refused(
            "ran locally, alongside other work, and was not timed on a device. Set its `runner`, "
            'which is ["python3"] if this machine is the device, or import results with timings.'
        )
    times = pool.frames.select("session", time=pl.col("timing").struct["inference"])
    timed = times.filter(pl.col("time") > 0)  # some tools write 0 for a stage that they did not time
    if untimed := sorted(set(times["session"].unique()) - set(timed["session"].unique())):
        return refused(
            f"has no inference timings in {some_of([pool.sessions[each].name for each in untimed])}. "
            "Import tables with a `timing` column, as edgefirst-profiler writes, or use a `runner`."
        )
    devices: dict[tuple[str, str], list[str]] = defaultdict(list)
    for session in pool.sessions:
        devices[session.device or ("", "")].append(session.name)
    if len(devices) > 1:
        listed = "; ".join(f"{some_of(names)} on {device_name(*each)}" for each, names in devices.items())
        return refused(f"was timed on different machines: {listed}. Import every session's results from one.")
    milliseconds = np.sort(timed["time"].to_numpy()) / NANOSECONDS_PER_MILLISECOND
    return Costs(model.megabytes, milliseconds, *next(iter(devices)), untimed=len(times) - len(timed))


def device_name(processor: str, runtime: str) -> str:
    return f"{processor} with {runtime}" if processor else "a machine that its results do not name"

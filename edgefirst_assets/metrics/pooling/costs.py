"""A model's timings on its device, if they are whole and of one kind of machine."""

from collections import defaultdict

import numpy as np
import polars as pl

from edgefirst_assets.metrics.pooling.pool import Pool, ScoredModel
from edgefirst_assets.metrics.tasks.cost import Costs
from edgefirst_assets.text import some_of

NANOSECONDS_PER_MILLISECOND = 1e6


def costs_of(model: ScoredModel, pool: Pool) -> Costs:
    def refused(problem: str) -> Costs:
        return Costs(model.megabytes, problem=f"`{model.name}` {problem}")

    if any(session.device is None for session in pool.sessions):
        return refused(
            "ran here, beside other work, and was not timed on a device. Set its `runner`, "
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
        return refused(f"was timed on unlike machines: {listed}. Import every session's results from one.")
    milliseconds = np.sort(timed["time"].to_numpy()) / NANOSECONDS_PER_MILLISECOND
    return Costs(model.megabytes, milliseconds, *next(iter(devices)), untimed=len(times) - len(timed))


def device_name(processor: str, runtime: str) -> str:
    return f"{processor} with {runtime}" if processor else "a machine that its results do not name"

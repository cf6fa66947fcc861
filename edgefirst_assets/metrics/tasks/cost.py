"""What a model costs on its device: latency and file size."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from edgefirst_assets.metrics.matching.records import Array, Threshold
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.tasks.family import Metric, MetricFamily

MEGABYTES = "model.megabytes"
QUANTILES = {"latency.p50": 0.5, "latency.p95": 0.95, "latency.p99": 0.99}

_MEANINGS = {
    **{
        name: f"Inference time on the device, in milliseconds, that {share:.0%} of frames do not exceed"
        for name, share in QUANTILES.items()
    },
    MEGABYTES: "The size of the model's files, in millions of bytes",
}
COST_METRICS = {
    name: Metric(
        meaning, per="frame", lower_is_better=True, is_sliced=False, needs_labels=False, is_cost=True
    )
    for name, meaning in _MEANINGS.items()
}


@dataclass(frozen=True)
class Costs:
    megabytes: float | None
    milliseconds: Array = field(default_factory=lambda: np.zeros(0))  # on one device, ascending
    processor: str = ""  # the device's processor, if it is known
    runtime: str = ""
    problem: str | None = None  # why there are no usable timings
    untimed: int = 0  # scored frames without a timing


class Cost(MetricFamily):
    name = "cost"

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return COST_METRICS

    def evaluate(self, state: Costs, threshold: Threshold, names: Collection[str]) -> Metrics:
        return {name: cost_value(state, name) for name in names}


def cost_value(costs: Costs, metric: str) -> float | None:
    if metric == MEGABYTES:
        return costs.megabytes
    return float(np.quantile(costs.milliseconds, QUANTILES[metric])) if len(costs.milliseconds) else None

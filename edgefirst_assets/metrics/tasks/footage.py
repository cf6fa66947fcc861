"""The metrics that need no labels. Each is a share of a model's detections."""

from collections.abc import Collection, Mapping

from edgefirst_assets.metrics.matching.records import Threshold
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.state.kinds import Shares
from edgefirst_assets.metrics.tasks.family import Metric, MetricFamily

AGREEMENT, FLICKER = "agreement.f1", "flicker.rate"
FOOTAGE_METRICS = {
    name: Metric(
        meaning, per="detection", lower_is_better=name == FLICKER, is_sliced=False, needs_labels=False
    )
    for name, meaning in (
        (AGREEMENT, "F1 of the detections against the baseline's. Both may be wrong"),
        (FLICKER, "Share of detections in sequences that vanish for a frame or two and return"),
    )
}


class _Share(MetricFamily):
    @property
    def metrics(self) -> Mapping[str, Metric]:
        return {name: each for name, each in FOOTAGE_METRICS.items() if name.startswith(f"{self.name}.")}

    def evaluate(self, state: Shares, threshold: Threshold, names: Collection[str]) -> Metrics:
        whole = float(state.cases.whole.sum())
        return dict.fromkeys(names, float(state.cases.part.sum()) / whole if whole else None)


class Agreement(_Share):
    name = "agreement"


class Flicker(_Share):
    name = "flicker"


FOOTAGE_FAMILIES = (Agreement(), Flicker())

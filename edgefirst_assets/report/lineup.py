"""The models side by side: their order, roles and colours, and their metrics in rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from edgefirst_assets.metrics.results import Metrics, ModelResult, Validation
from edgefirst_assets.metrics.tasks.registry import all_metrics
from edgefirst_assets.report.palette import MODEL_COLOURS


@dataclass(frozen=True)
class ReportModel:
    result: ModelResult
    role: str | None  # candidate or baseline
    colour: str

    @property
    def name(self) -> str:
        return self.result.name


@dataclass(frozen=True)
class MetricRow:
    metric: str
    values: list[float | None]  # one for each model
    change: float | None  # candidate minus baseline

    @property
    def goodness(self) -> float:
        """A number that is higher the better the first model is, and infinite if it has no value."""
        return math.inf if self.values[0] is None else all_metrics()[self.metric].goodness(self.values[0])

    @property
    def gain(self) -> float:
        """How much better the candidate is than the baseline, or 0 if they are not compared."""
        if self.change is None or self.values[1] is None:
            return 0
        return self.goodness - all_metrics()[self.metric].goodness(self.values[1])

    def rank(self, *, by_change: bool) -> tuple[float, float]:
        """Return a key that sorts slices from worst to best, by their drop or else by their value."""
        return self.gain * by_change, self.goodness

    @property
    def direction(self) -> str:
        if not self.gain or all_metrics()[self.metric].is_score:
            return "same"
        return "better" if self.gain > 0 else "worse"


def line_up(validation: Validation) -> list[ReportModel]:
    """Return the candidate, the baseline, then as many other models as there are colours."""
    gate = validation.gate
    roles = {gate.candidate: "candidate", gate.baseline: "baseline"} if gate else {}
    names = [name for name in dict.fromkeys([*roles, *validation.models]) if name in validation.models]
    return [
        ReportModel(validation.models[name], roles.get(name), colour)
        for name, colour in zip(names, MODEL_COLOURS, strict=False)
    ]


def has_pair(models: Sequence[ReportModel]) -> bool:
    """Return whether the first two are a candidate and a baseline that were scored on the same frames."""
    if [model.role for model in models[:2]] != ["candidate", "baseline"]:
        return False
    candidate, baseline = (
        [part.value for part in model.result.slices if part.key == "session"] for model in models[:2]
    )
    return candidate == baseline


def metric_row(metric: str, metrics: Sequence[Metrics], *, paired: bool) -> MetricRow:
    values = [of_model.get(metric) for of_model in metrics]
    candidate, baseline = values[:2] if paired else (None, None)
    return MetricRow(metric, values, None if candidate is None or baseline is None else candidate - baseline)


def metric_rows(validation: Validation) -> tuple[list[MetricRow], list[MetricRow]]:
    """Return the rows of the key metrics and the gate's metrics, and then the rows of the rest."""
    models = line_up(validation)
    metrics, paired = [model.result.metrics for model in models], has_pair(models)
    rows = [metric_row(metric, metrics, paired=paired) for metric in all_metrics()]
    rows = [row for row in rows if any(value is not None for value in row.values)]
    key = {name for name, metric in all_metrics().items() if metric.prominence != "other"}
    key |= {rule.metric for rule in (validation.gate.rules if validation.gate else ())}
    return [row for row in rows if row.metric in key], [row for row in rows if row.metric not in key]

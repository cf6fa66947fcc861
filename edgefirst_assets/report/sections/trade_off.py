"""Accuracy against latency, for the models that were timed on a device."""

from typing import Any

from edgefirst_assets.metrics.results import Validation
from edgefirst_assets.metrics.tasks.cost import QUANTILES
from edgefirst_assets.metrics.tasks.registry import main_metric
from edgefirst_assets.report.drawing.charts import chart
from edgefirst_assets.report.lineup import line_up

_MARGIN = 1.15


def trade_off_image(validation: Validation) -> str | None:
    """As a data URI. Models that ran here are hollow, and are drawn only beside one that did not."""
    timed = [model for model in line_up(validation) if "inference" in model.result.latency]
    metric = next(filter(None, (main_metric(model.result.metrics) for model in timed)), None)
    models = [
        (model, value) for model in timed if (value := model.result.metrics.get(metric or "")) is not None
    ]
    if not any(model.result.device for model, _ in models):
        return None
    rules = validation.gate.rules if validation.gate else []
    limits = [rule.max for rule in rules if rule.metric in QUANTILES and rule.max is not None]

    def plot(axes: Any) -> list[Any]:
        dots = []
        for model, value in models:
            times, fill = model.result.latency["inference"], model.colour if model.result.device else "white"
            axes.plot([times.p50, times.p95], [value, value], color=model.colour, linewidth=1.8)
            dots += axes.plot(times.p50, value, "o", color=model.colour, markerfacecolor=fill, markersize=8)
        slowest = max(model.result.latency["inference"].p95 for model, _ in models)
        for limit in limits:
            if limit < 3 * slowest:  # a far one would squeeze the models together
                axes.axvline(limit, color="#64748b", linestyle="--", linewidth=1)
        axes.set(xlabel="Inference, milliseconds", ylabel=metric)
        axes.set(
            xlim=(0, _MARGIN * axes.get_xlim()[1]), ylim=(0, _MARGIN * max(each for _, each in models) or 1)
        )
        return dots

    return chart([model.name for model, _ in models], plot)

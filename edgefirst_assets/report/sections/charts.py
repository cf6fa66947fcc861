"""The report's charts: precision-recall and F1 curves, and accuracy against latency."""

import functools
import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from edgefirst_assets.metrics.results import Validation
from edgefirst_assets.metrics.tasks.cost import QUANTILES
from edgefirst_assets.metrics.tasks.registry import all_tasks, main_metric
from edgefirst_assets.report.formatting import data_uri, short_name
from edgefirst_assets.report.lineup import line_up

_LEGEND_COLUMNS = 2

_STYLE = {
    "svg.hashsalt": "edgefirst-assets",
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 10.5,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.grid": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#cbd5e1",
    "grid.color": "#eef1f5",
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), "#475569"),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 0),
}

_MARGIN = 1.15


def chart(names: Sequence[str], plot: Callable[[Any], Sequence[Any]]) -> str:
    """Return a chart as a data URI. `plot` draws on matplotlib axes and returns each name's legend handle."""
    # matplotlib is slow to import, and many reports have no chart.
    from matplotlib import style
    from matplotlib.figure import Figure

    height = 3.4 + 0.25 * -(-len(names) // _LEGEND_COLUMNS)
    margins = {"left": 0.13, "right": 0.97, "bottom": 0.5 / height, "top": 3.2 / height}
    with style.context(["default", _STYLE]):
        figure = Figure(figsize=(4.6, height))
        marks = plot(figure.subplots(gridspec_kw=margins))
        # Without the space, a name that starts with an underscore would be left out.
        labels = [f" {short_name(name, 20)}" for name in names]
        figure.legend(marks, labels, loc="upper center", ncols=_LEGEND_COLUMNS)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return data_uri("image/svg+xml", svg.getvalue())


class _Line(NamedTuple):
    name: str
    colour: str
    threshold: float
    shipped_f1: float | None
    steps: tuple[float, ...]
    precision_by_recall: tuple[float, ...]
    f1_by_threshold: tuple[float, ...]


def curve_images(validation: Validation) -> dict[str, list[str]]:
    """Return the precision-recall and F1 charts of each task as data URIs, by the task's title."""
    images = {}
    for name, task in all_tasks().items():
        lines = tuple(
            _Line(
                model.name,
                model.colour,
                model.result.threshold,
                None if model.result.class_thresholds else model.result.metrics.get(f"{name}.f1"),
                *map(tuple, (curves.steps, curves.precision_by_recall, curves.f1_by_threshold)),
            )
            for model in line_up(validation)
            if (curves := model.result.curves.get(name))
        )
        if lines:
            images[task.title] = [_draw(lines, by_threshold=each) for each in (False, True)]
    return images


def curves_markdown(validation: Validation) -> str:
    blocks = [
        f"**{title}**, at IoU 0.5. A dot marks the threshold that a model ships with.\n\n"
        + " ".join(f"![{title}]({image})" for image in images)
        for title, images in curve_images(validation).items()
    ]
    return "\n\n".join(blocks) or "There are no curves: no model was scored on labelled objects."


# The report and the Dagster UI show the same figures.
@functools.lru_cache(maxsize=8)
def _draw(lines: Sequence[_Line], *, by_threshold: bool) -> str:
    across, up = ("Score threshold", "F1") if by_threshold else ("Recall", "Precision")

    def plot(axes: Any) -> list[Any]:
        axes.set(xlabel=across, ylabel=up, xlim=(0, 1), ylim=(0, 1.02))
        # Later models are dashed, so that an equal curve does not hide the first.
        for index, line in enumerate(lines):
            values = line.f1_by_threshold if by_threshold else line.precision_by_recall
            axes.plot(line.steps, values, color=line.colour, linestyle="--" if index else "-", linewidth=1.8)
        curves = list(axes.lines)
        for line in lines:
            if by_threshold and line.shipped_f1 is not None:
                axes.plot(line.threshold, line.shipped_f1, "o", color=line.colour, clip_on=False)
        return curves

    return chart([line.name for line in lines], plot)


def trade_off_image(validation: Validation) -> str | None:
    """Return the chart of accuracy against latency as a data URI.

    Models that were not timed on one device are hollow dots. If all are, there is no chart.
    """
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

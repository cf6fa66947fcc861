"""The precision-recall and F1 curves. They hold no class or session name, so any font will do."""

import functools
import io
from collections.abc import Sequence
from typing import NamedTuple

from edgefirst_assets.metrics.results import Validation
from edgefirst_assets.metrics.tasks.registry import all_tasks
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


class _Line(NamedTuple):
    name: str
    colour: str
    threshold: float
    shipped_f1: float | None
    steps: tuple[float, ...]
    precision_by_recall: tuple[float, ...]
    f1_by_threshold: tuple[float, ...]


def curve_images(validation: Validation) -> dict[str, list[str]]:
    """Two data URIs for each task that has curves, by its title."""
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
    # Slow to import, and only detectors need it.
    from matplotlib import style
    from matplotlib.figure import Figure

    legend_inches = 0.25 * -(-len(lines) // _LEGEND_COLUMNS)
    height = 3.4 + legend_inches
    margins = {"left": 0.13, "right": 0.97, "bottom": 0.5 / height, "top": 3.2 / height}
    across, up = ("Score threshold", "F1") if by_threshold else ("Recall", "Precision")
    with style.context(["default", _STYLE]):
        figure = Figure(figsize=(4.6, height))
        axes = figure.subplots(gridspec_kw=margins)
        axes.set(xlabel=across, ylabel=up, xlim=(0, 1), ylim=(0, 1.02))
        # Later models are dashed, so that an equal curve does not hide the first.
        for index, line in enumerate(lines):
            values = line.f1_by_threshold if by_threshold else line.precision_by_recall
            axes.plot(line.steps, values, color=line.colour, linestyle="--" if index else "-", linewidth=1.8)
        # Without the space, a name that starts with an underscore would be left out.
        names = [f" {short_name(line.name, 20)}" for line in lines]
        figure.legend(list(axes.lines), names, loc="upper center", ncols=_LEGEND_COLUMNS)
        for line in lines:
            if by_threshold and line.shipped_f1 is not None:
                axes.plot(line.threshold, line.shipped_f1, "o", color=line.colour, clip_on=False)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return data_uri("image/svg+xml", svg.getvalue())

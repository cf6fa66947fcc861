"""The precision-recall and F1 curves. They hold no class or session name, so any font will do."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from edgefirst_assets.metrics.results import Validation
from edgefirst_assets.metrics.tasks.registry import all_tasks
from edgefirst_assets.report.drawing.charts import chart
from edgefirst_assets.report.lineup import line_up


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

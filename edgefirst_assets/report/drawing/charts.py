"""The frame that every chart shares: its style, its size and a legend of models."""

import io
from collections.abc import Callable, Sequence
from typing import Any

from edgefirst_assets.report.formatting import data_uri, short_name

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


def chart(names: Sequence[str], plot: Callable[[Any], Sequence[Any]]) -> str:
    """As a data URI. `plot` draws on matplotlib's axes, and returns what stands for each name."""
    # Slow to import, and many reports have no chart.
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

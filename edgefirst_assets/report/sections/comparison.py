"""The comparison of two results as tables of text, for the terminal and the explorer."""

from collections.abc import Sequence
from typing import NamedTuple

from edgefirst_assets.metrics.tasks.registry import all_metrics
from edgefirst_assets.report.formatting import metric_change, metric_value
from edgefirst_assets.results.comparing import Difference, RunComparison, shown


class TextTable(NamedTuple):
    header: Sequence[str]
    texts: int  # how many of the first columns hold text. The others hold numbers
    rows: Sequence[Sequence[str]]


def comparison_tables(found: RunComparison) -> list[TextTable]:
    """Return the tables that have rows. Of the metrics, they show the key ones and those of the rules."""
    gated = {each.metric for each in found.rules}
    rules = [
        [
            each.name,
            " to ".join(dict.fromkeys(map(shown, (each.outcome_before, each.outcome_after)))),
            *_moved(each.metric, each.before, each.after),
        ]
        for each in found.rules
    ]
    metrics = [
        [each.model, each.metric, *_moved(each.metric, each.before, each.after)]
        for each in found.metrics
        if each.metric in gated or all_metrics()[each.metric].prominence != "other"
    ]
    objects = [[label, f"{lost:,}", f"{gained:,}"] for label, lost, gained in found.tally]
    tables = [
        TextTable(("Rule", "Outcome", "Before", "After", "Change"), 2, rules),
        TextTable(("Setting", "Before", "After"), 3, list(map(_both, found.settings))),
        TextTable(("Session", "Before", "After"), 3, list(map(_both, found.sessions))),
        TextTable(("Model", "Metric", "Before", "After", "Change"), 2, metrics),
        TextTable(("Class", "Lost", "Gained"), 1, objects),
    ]
    return [each for each in tables if each.rows]


def _both(difference: Difference) -> list[str]:
    return list(map(shown, difference))


def _moved(metric: str, before: float | None, after: float | None) -> list[str]:
    change = None if before is None or after is None else after - before
    return [metric_value(before, metric), metric_value(after, metric), metric_change(change, metric)]

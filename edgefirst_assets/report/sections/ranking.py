"""Several candidates in order, as every format shows them."""

from edgefirst_assets.metrics.results import Validation
from edgefirst_assets.report.formatting import UNDEFINED, metric_change, metric_value


def ranking_rows(validation: Validation) -> list[list[str]]:
    """A heading, then a row for each candidate, best first. Empty with one candidate."""
    if not validation.ranking:
        return []
    first, is_paired = validation.ranking[0], any(each.comparison for each in validation.ranking)
    metric = first.metric if first.slice == "all" else f"{first.metric} where {first.slice}"
    rows = [["Candidate", "Verdict", metric, "95% interval", *(["Change", "95% interval"] * is_paired)]]
    for each in validation.ranking:
        ends = [metric_value(end, each.metric) for end in (each.low, each.high) if end is not None]
        row = [
            each.gate.candidate,
            each.gate.verdict,
            metric_value(each.value, each.metric),
            " to ".join(ends) or UNDEFINED,
        ]
        if is_paired:
            change = each.comparison
            figures = (change.difference, change.low, change.high) if change else (None, None, None)
            ends = [metric_change(end, each.metric) for end in figures[1:] if end is not None]
            row += [metric_change(figures[0], each.metric), " to ".join(ends) or UNDEFINED]
        rows.append(row)
    return rows

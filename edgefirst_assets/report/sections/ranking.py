"""Several candidates in order, as every format shows them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from edgefirst_assets.metrics.results import Validation
from edgefirst_assets.report.formatting import UNDEFINED, metric_change, metric_value


class ModelCosts(NamedTuple):
    """What a model costs, as text. Either is empty if it is unknown."""

    latency: str  # the median time of inference, wherever the model ran
    size: str

    @classmethod
    def of(cls, model: Mapping[str, Any]) -> Self:
        """`model` is an entry of `models` in metrics.json."""
        inference = model["latency_ms"].get("inference", {})
        figures = {"ms": inference.get("p50"), "MB": model.get("megabytes")}
        return cls(*(f"{value:.3g} {unit}" if value else "" for unit, value in figures.items()))

    @property
    def note(self) -> str:
        return f" ({', '.join(filter(None, self))})" if any(self) else ""


def ranking_rows(validation: Validation) -> list[list[str]]:
    """A heading, then a row for each of several candidates, best first, without empty columns."""
    if not validation.ranking:
        return []
    first = validation.ranking[0]
    metric = first.metric if first.slice == "all" else f"{first.metric} where {first.slice}"
    rows = [["Candidate", "Verdict", metric, "95% interval", "Change", "95% interval", "Latency", "Size"]]
    for each in validation.ranking:
        change, name = each.comparison, each.gate.candidate
        difference, *ends = (change.difference, change.low, change.high) if change else (None, None, None)
        rows.append(
            [
                name,
                each.gate.verdict,
                metric_value(each.value, each.metric),
                " to ".join(
                    metric_value(end, each.metric) for end in (each.low, each.high) if end is not None
                ),
                metric_change(difference, each.metric) if change else "",
                " to ".join(metric_change(end, each.metric) for end in ends if end is not None),
                *ModelCosts.of(validation.models[name].to_json()),
            ]
        )
    filled = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return [[cell or UNDEFINED for cell in row] for row in zip(*filled, strict=True)]

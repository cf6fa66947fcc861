"""What every format says first: the headline, and the ranking of several candidates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from edgefirst_assets.metrics.results import RECORDED_ONLY, ModelResult, Validation
from edgefirst_assets.report.formatting import UNDEFINED, metric_change, metric_value
from edgefirst_assets.results.run_result import RunResult
from edgefirst_assets.text.wording import counted

_VERDICTS = {  # the worst first
    "block": ("fail", "{} must not ship"),
    "inconclusive": ("inconclusive", "{} is not yet shown fit to ship"),
    "ship": ("pass", "{} may ship"),
}


class ModelCosts(NamedTuple):
    """A model's latency and size as text. Each is empty if it is unknown."""

    latency: str  # the median time of inference, wherever the model ran
    size: str

    @classmethod
    def of(cls, model: ModelResult) -> Self:
        inference = model.latency.get("inference")
        figures = {"ms": inference and inference.p50, "MB": model.megabytes}
        return cls(*(f"{value:.3g} {unit}" if value else "" for unit, value in figures.items()))

    @property
    def note(self) -> str:
        return f" ({', '.join(filter(None, self))})" if any(self) else ""


def ranking_rows(validation: Validation) -> list[list[str]]:
    """Return a header and a row for each of several candidates, best first, without empty columns."""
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
                *ModelCosts.of(validation.models[name]),
            ]
        )
    filled = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return [[cell or UNDEFINED for cell in row] for row in zip(*filled, strict=True)]


@dataclass(frozen=True)
class Headline:
    word: str
    outcome: str  # pass, fail, inconclusive, or none without a gate
    sentence: str
    scope: str
    evidence: str
    reasons: list[str]
    warnings: list[str]
    notes: list[str]  # the advisory lines
    explanation: Mapping[str, str]


def headline_of(result: RunResult) -> Headline:
    reasons = result.reasons
    if not (result.validation.gate or reasons):
        no_gate = "Add a `[gate]` to the config file to get a verdict on whether a model may ship."
        reasons = [no_gate if result.validation.models else "Add one under `[models]` in the config file."]
    return Headline(
        *_opening(result),
        _scope(result),
        result.evidence_line,
        reasons,
        result.all_warnings,
        result.insight.lines,
        result.explanation.lines,
    )


def _opening(result: RunResult) -> tuple[str, str, str]:
    """Return a headline's word, outcome and sentence."""
    verdicts, models, gate = result.verdicts, result.validation.models, result.validation.gate
    if gate:
        worst = next(each for each in _VERDICTS if each in verdicts.values())
        outcome, pattern = _VERDICTS[worst]
        sentence = pattern.format(*verdicts)
        if len(verdicts) > 1:
            shipping = [
                f"{name}{ModelCosts.of(models[name]).note}"
                for name, verdict in verdicts.items()
                if verdict == "ship"
            ]
            sentence = f"{len(shipping)} of {len(verdicts)} candidates may ship"
            sentence += f": {', '.join(shipping)}" if shipping else ""
        return worst.capitalize(), outcome, sentence + f", {RECORDED_ONLY}" * (gate.scope == "recorded")
    if result.incomplete:
        return "Incomplete", "inconclusive", "These results leave something out"
    if models:
        return "No gate", "none", f"{counted(len(models), 'model')} measured"
    return "No models", "none", "There is no model to measure yet"


def _scope(result: RunResult) -> str:
    gate, models = result.validation.gate, result.validation.models.values()
    scored = max((model.frames for model in models), default=0)
    frames = sum(session.frames for session in result.sessions)
    parts = [counted(len(result.sessions), "session"), counted(frames, "frame")]
    if models and scored != frames:
        parts.append(f"{scored:,} scored")
    if gate and gate.baseline:
        parts.insert(0, f"Compared with {gate.baseline}")
    if name := result.audit.get("settings", {}).get("set"):
        parts.append(f"the frozen set {name}")
    if gate and (judged := result.validation.models.get(gate.candidate)) and "box" in judged.tasks:
        own = f", and {len(judged.class_thresholds):,} by class" * bool(judged.class_thresholds)
        parts.append(f"threshold {judged.threshold:g}{own}")
    return " · ".join(parts)

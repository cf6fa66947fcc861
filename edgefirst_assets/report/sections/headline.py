"""What every format says first."""

from collections.abc import Mapping
from dataclasses import dataclass

from edgefirst_assets.metrics.results import RECORDED_ONLY, WORST_FIRST, RuleResult, Validation
from edgefirst_assets.report.contents import ReportContents
from edgefirst_assets.report.sections.ranking import ModelCosts
from edgefirst_assets.text import counted

_VERDICTS = {  # the worst first
    "block": ("fail", "{} must not ship"),
    "inconclusive": ("inconclusive", "{} is not yet shown fit to ship"),
    "ship": ("pass", "{} may ship"),
}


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


def opening(
    verdicts: Mapping[str, str], costs: Mapping[str, ModelCosts], *, scope: str | None, complete: bool
) -> tuple[str, str, str]:
    """Return a headline's word, outcome and sentence. `verdicts` are by candidate, best first.

    `costs` has an entry for every model.
    """
    if verdicts:
        worst = next(each for each in _VERDICTS if each in verdicts.values())
        outcome, pattern = _VERDICTS[worst]
        sentence = pattern.format(*verdicts)
        if len(verdicts) > 1:
            shipping = [
                f"{name}{costs[name].note}" for name, verdict in verdicts.items() if verdict == "ship"
            ]
            sentence = f"{len(shipping)} of {len(verdicts)} candidates may ship"
            sentence += f": {', '.join(shipping)}" if shipping else ""
        return worst.capitalize(), outcome, sentence + f", {RECORDED_ONLY}" * (scope == "recorded")
    if not complete:
        return "Incomplete", "inconclusive", "These results leave something out"
    if costs:
        return "No gate", "none", f"{counted(len(costs), 'model')} measured"
    return "No models", "none", "There is no model to measure yet"


def headline_of(contents: ReportContents) -> Headline:
    gate, models = contents.validation.gate, contents.validation.models.values()
    reasons = [*(gate.reasons if gate else ())]
    reasons += [problem for problem in contents.incomplete if not any(problem in said for said in reasons)]
    if not (gate or reasons):
        no_gate = "Add a `[gate]` to the config file to get a verdict on whether a model may ship."
        reasons = [no_gate if models else "Add one under `[models]` in the config file."]
    verdicts = {each.candidate: each.verdict for each in contents.validation.gates}
    costs = {model.name: ModelCosts.of(model.to_json()) for model in models}
    of_models = [f"`{model.name}`: {text}" for model in models for text in model.warnings]
    return Headline(
        *opening(verdicts, costs, scope=gate.scope if gate else None, complete=not contents.incomplete),
        _scope(contents),
        contents.validation.account.line if models else "",
        reasons,
        list(dict.fromkeys([*contents.warnings, *of_models])),
        contents.insight.lines,
    )


def rules_by_urgency(validation: Validation) -> list[RuleResult]:
    rules = validation.gate.rules if validation.gate else []
    return sorted(rules, key=lambda rule: WORST_FIRST.index(rule.outcome))


def _scope(contents: ReportContents) -> str:
    gate, models = contents.validation.gate, contents.validation.models.values()
    scored = max((model.frames for model in models), default=0)
    frames = sum(session.frames for session in contents.sessions)
    parts = [counted(len(contents.sessions), "session"), counted(frames, "frame")]
    if models and scored != frames:
        parts.append(f"{scored:,} scored")
    if gate and gate.baseline:
        parts.insert(0, f"Compared with {gate.baseline}")
    if name := contents.audit.get("settings", {}).get("set"):
        parts.append(f"the frozen set {name}")
    return " · ".join(parts)

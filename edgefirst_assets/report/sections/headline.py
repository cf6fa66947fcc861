"""What every format says first."""

from dataclasses import dataclass

from edgefirst_assets.metrics.results import WORST_FIRST, RuleResult, Validation
from edgefirst_assets.report.contents import ReportContents
from edgefirst_assets.text import counted

VERDICTS = {
    "ship": ("pass", "{} may ship"),
    "block": ("fail", "{} must not ship"),
    "inconclusive": ("inconclusive", "{} is not yet shown fit to ship"),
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


def headline_of(contents: ReportContents) -> Headline:
    gate, models = contents.validation.gate, contents.validation.models.values()
    reasons = [*(gate.reasons if gate else ())]
    reasons += [problem for problem in contents.incomplete if not any(problem in said for said in reasons)]
    if gate:
        outcome, pattern = VERDICTS[gate.verdict]
        word, sentence = gate.verdict.capitalize(), pattern.format(gate.candidate)
        if ranking := contents.validation.ranking:
            shipping = sum(each.gate.verdict == "ship" for each in ranking)
            sentence = f"{shipping} of {len(ranking)} candidates may ship"
    elif contents.incomplete:
        word, outcome, sentence = "Incomplete", "inconclusive", "These results leave something out"
    elif models:
        word, outcome, sentence = "No gate", "none", f"{counted(len(models), 'model')} measured"
        reasons = ["Add a `[gate]` to the config file to get a verdict on whether a model may ship."]
    else:
        word, outcome, sentence = "No models", "none", "There is no model to measure yet"
        reasons = ["Add one under `[models]` in the config file."]
    of_models = [f"`{model.name}`: {text}" for model in models for text in model.warnings]
    warnings = dict.fromkeys([*contents.warnings, *of_models])
    evidence = contents.validation.account.line if models else ""
    return Headline(word, outcome, sentence, _scope(contents), evidence, reasons, list(warnings))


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

"""A run's result, which is behind `metrics.json`, the terminal, the report, the explorer and `Results`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from edgefirst_assets.metrics.results import Validation
from edgefirst_assets.metrics.tasks.registry import all_metrics
from edgefirst_assets.storage.store import FORMAT_VERSION


@dataclass(frozen=True, kw_only=True)
class SessionSummary:
    name: str
    state: str
    frames: int
    excluded: int = 0
    reason: str | None = None
    other_groups: int = 0  # frames that are outside the scored groups
    attributes: Mapping[str, str] = field(default_factory=dict)
    zones: Sequence[str] = ()  # their names

    def to_json(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in SessionSummary.__annotations__ if key != "name"}


@dataclass(frozen=True)
class AdvisoryResult:
    session: str | None  # None for a step of the whole project
    state: str
    reason: str | None
    figures: Mapping[str, float | str | None]


@dataclass(frozen=True)
class Advisory:
    """A step whose results do not affect the verdict."""

    description: str
    results: list[AdvisoryResult]


@dataclass(frozen=True)
class Insight:
    """The results of session profiling, drift detection, the search for suspect labels, and quantising."""

    model: str | None = None  # the model whose predictions are watched for drift
    profiles: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by session
    drift: str = ""  # the lines beside the verdict
    suspects: str = ""
    suspects_key: str | None = None
    made_models: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # how each was made, by name

    @property
    def lines(self) -> list[str]:
        made = (line for each in self.made_models.values() for line in each["lines"])
        return [line for line in (*made, self.drift, self.suspects) if line]

    def to_json(self) -> dict[str, Any]:
        return {
            "drift": {"line": self.drift, "model": self.model},
            "suspects": {"line": self.suspects, "key": self.suspects_key},
            "profiles": self.profiles,
            "made_models": self.made_models,
        }


@dataclass(frozen=True)
class Explanation:
    """The rule that keeps a model from shipping, where and why it does, and what to do next."""

    lines: Mapping[str, str] = field(default_factory=dict)  # those of Rule, Where, Why and Next that apply
    rule: str | None = None  # its name
    session: str | None = None  # the worst for that rule
    outcome: str | None = None  # with `cause`: the errors that matter most, as in the table of objects
    cause: str | None = None
    # If the rule is on part of the objects: each model's slices of that part, with the rule's metric.
    slices: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class RunResult:
    validation: Validation
    run: str | None = None  # its id in the history
    sessions: Sequence[SessionSummary] = ()
    incomplete: Sequence[str] = ()  # sentences; any makes the run incomplete, with or without a gate
    warnings: Sequence[str] = ()  # warnings that concern no single model
    evidence: Mapping[str, Any] = field(default_factory=dict)  # as `Coverage.to_json` gives it
    advisories: Mapping[str, Advisory] = field(default_factory=dict)  # by step
    insight: Insight = field(default_factory=Insight)
    explanation: Explanation = field(default_factory=Explanation)
    audit: Mapping[str, Any] = field(default_factory=dict)  # release, settings, models and sessions

    @property
    def verdicts(self) -> dict[str, str]:
        """The verdict on each candidate, the best first."""
        return {each.candidate: each.verdict for each in self.validation.gates}

    @property
    def reasons(self) -> list[str]:
        """The gate's reasons, and anything else that makes the run incomplete."""
        reasons = self.validation.gate.reasons if self.validation.gate else []
        return [*reasons, *(each for each in self.incomplete if not any(each in said for said in reasons))]

    @property
    def all_warnings(self) -> list[str]:
        models = self.validation.models.values()
        own = (f"`{model.name}`: {text}" for model in models for text in model.warnings)
        return list(dict.fromkeys([*self.warnings, *own]))

    @property
    def evidence_line(self) -> str:
        return str(self.evidence.get("line", "")) if self.validation.models else ""

    @property
    def headlines(self) -> dict[str, dict[str, float]]:
        """Each model's headline metrics."""
        names = [name for name, metric in all_metrics().items() if metric.prominence == "headline"]
        return {
            model.name: {name: value for name in names if (value := model.metrics.get(name)) is not None}
            for model in self.validation.models.values()
        }

    def to_json(self) -> dict[str, Any]:
        """Return the content of metrics.json."""
        return {
            "format": FORMAT_VERSION,
            "complete": not self.incomplete,
            "incomplete": list(self.incomplete),
            "warnings": list(self.warnings),
            "run": self.run,
            "gate": self.validation.gate_json(),
            "explanation": asdict(self.explanation),
            "evidence": self.evidence,
            "sessions": {each.name: each.to_json() for each in self.sessions},
            "models": {name: model.to_json() for name, model in self.validation.models.items()},
            "advisory": {name: asdict(advisory) for name, advisory in self.advisories.items()},
            **self.insight.to_json(),
            "audit": self.audit,
        }

    @staticmethod
    def from_json(document: Mapping[str, Any]) -> "RunResult":
        """Read the content of metrics.json, as any release wrote it."""
        drift, suspects = document.get("drift", {}), document.get("suspects", {})
        return RunResult(
            validation=Validation.from_json(document["models"], document["gate"]),
            run=document.get("run"),
            sessions=[SessionSummary(name=name, **each) for name, each in document["sessions"].items()],
            incomplete=document["incomplete"],
            warnings=document.get("warnings", ()),
            evidence=document.get("evidence", {}),
            advisories={
                name: Advisory(each["description"], [AdvisoryResult(**result) for result in each["results"]])
                for name, each in document.get("advisory", {}).items()
            },
            insight=Insight(
                drift.get("model"),
                document.get("profiles", {}),
                drift.get("line", ""),
                suspects.get("line", ""),
                suspects.get("key"),
                document.get("made_models", {}),
            ),
            explanation=Explanation(**document.get("explanation", {})),
            audit=document["audit"],
        )

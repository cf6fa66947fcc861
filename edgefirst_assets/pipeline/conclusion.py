"""The summary of the stored validation metrics that the checks and the commands use."""

from dataclasses import dataclass, field
from typing import Self

from edgefirst_assets.storage.store import Stamp


@dataclass(frozen=True)
class Conclusion:
    incomplete: list[str]
    verdict: str | None
    reasons: list[str]
    warnings: list[str]
    metrics: dict[str, dict[str, float | None]]  # by model
    headline: str = ""  # the sentence after the verdict
    scope: str | None = None
    evidence: str = ""  # the line beside the verdict
    notes: list[str] = field(default_factory=list)  # the advisory lines after it
    headline_metrics: list[str] = field(default_factory=list)
    ranking: list[list[str]] = field(default_factory=list)  # a heading row, then one per ranked candidate
    explanation: dict[str, str] = field(default_factory=dict)  # which rule, where, why and what next
    is_waiting: bool = False  # a session is still arriving

    @classmethod
    def of(cls, stamp: Stamp) -> Self:
        return cls(**stamp.summary["conclusion"])

    @property
    def label(self) -> str:
        """The outcome in a word or two."""
        if self.verdict is None:
            return "incomplete" if self.incomplete else "no gate"
        return "inconclusive" if self.incomplete and self.verdict == "ship" else self.verdict

    @property
    def explained(self) -> list[str]:
        return [f"{heading}: {line}" for heading, line in self.explanation.items()]

    @property
    def headlines(self) -> dict[str, dict[str, float]]:
        """The headline metrics of each model."""
        return {
            model: {name: value for name in self.headline_metrics if (value := metrics.get(name)) is not None}
            for model, metrics in self.metrics.items()
        }

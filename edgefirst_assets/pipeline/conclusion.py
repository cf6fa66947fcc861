"""What the stored validation metrics come to, as the checks and the commands need it."""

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
    ranking: list[list[str]] = field(
        default_factory=list
    )  # of several candidates: a heading, then a row each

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
    def headlines(self) -> dict[str, dict[str, float]]:
        """The few metrics that sum each model up."""
        return {
            model: {name: value for name in self.headline_metrics if (value := metrics.get(name)) is not None}
            for model, metrics in self.metrics.items()
        }

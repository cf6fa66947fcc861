"""What the stored validation metrics come to, as the checks and the commands need it."""

from dataclasses import dataclass
from typing import Self

from edgefirst_assets.storage.store import Stamp

_HEADLINES = (
    *("box.ap", "box.ap50", "box.precision", "box.recall", "mask.ap"),
    *("semantic.miou", "semantic.pixel_accuracy", "class.top1", "class.top5"),
)


@dataclass(frozen=True)
class Conclusion:
    incomplete: list[str]
    verdict: str | None
    reasons: list[str]
    warnings: list[str]
    metrics: dict[str, dict[str, float | None]]  # by model
    evidence: str = ""  # the line beside the verdict

    @classmethod
    def of(cls, stamp: Stamp) -> Self:
        return cls(**stamp.summary["conclusion"])

    @property
    def label(self) -> str:
        """The outcome in a word or two."""
        if self.incomplete and self.verdict != "block":
            return "incomplete"
        return self.verdict or "no gate"

    @property
    def headlines(self) -> dict[str, dict[str, float]]:
        """The few metrics that sum each model up."""
        return {
            model: {name: value for name in _HEADLINES if (value := metrics.get(name)) is not None}
            for model, metrics in self.metrics.items()
        }

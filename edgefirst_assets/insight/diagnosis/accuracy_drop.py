"""Attribute a candidate's accuracy drop to its boxes, classes, scores or objects, from stored predictions."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import polars as pl

from edgefirst_assets.insight.diagnosis.signs import (
    Symptom,
    declared_symptoms,
    differing_settings,
    measured_symptoms,
    setting_sentence,
)
from edgefirst_assets.insight.diagnosis.swaps import PARTS, Pairing
from edgefirst_assets.insight.sample import Score
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.schema.columns import Kind
from edgefirst_assets.text.wording import counted

_NEGLIGIBLE_DROP = 0.002
_MIN_SHARE, _MAIN_SHARE = 0.25, 0.5
_CAUSES = {  # by swaps.PARTS
    "boxes": "where the candidate places its boxes",
    "classes": "the classes that the candidate predicts",
    "scores": "how the candidate scores its detections",
    "objects": "objects that only one of the two models detects",
}


@dataclass(frozen=True)
class AccuracyDrop:
    candidate: str
    baseline: str
    frames: int
    metric: str | None = None  # None without labels
    candidate_value: float = 0
    baseline_value: float = 0
    swaps: dict[str, float] = field(default_factory=dict)  # the gain from each swap, largest first
    signs: list[Symptom] = field(default_factory=list)
    settings: dict[str, tuple[Any, Any]] = field(default_factory=dict)

    @property
    def amount(self) -> float:
        return self.baseline_value - self.candidate_value

    @property
    def is_real(self) -> bool:
        return self.amount > _NEGLIGIBLE_DROP

    @property
    def cause(self) -> str | None:
        """The part whose swap recovers over a quarter of the drop, if there is one."""
        least = _MIN_SHARE * self.amount
        return next((part for part, gain in self.swaps.items() if self.is_real and gain > least), None)

    @property
    def summary(self) -> str:
        if self.metric is None:
            return "The two models could not be scored on labels, so the accuracy drop is not measured."
        figures = (
            f"On {counted(self.frames, 'frame')}, `{self.metric}` is {self.candidate_value:.4f} for "
            f"`{self.candidate}` and {self.baseline_value:.4f} for `{self.baseline}`."
        )
        if not self.is_real:
            return f"{figures} There is no accuracy drop to explain."
        if self.cause is None:
            return f"{figures} No single cause explains the drop." if self.swaps else figures
        share = "Most" if self.swaps[self.cause] > _MAIN_SHARE * self.amount else "The largest part"
        causes = [sign.text for sign in self.signs if sign.part == self.cause]
        return " ".join([figures, f"{share} of the drop comes from {_CAUSES[self.cause]}.", *causes[:1]])

    @property
    def differences(self) -> list[str]:
        """A sentence for each symptom and differing setting that the summary does not mention."""
        texts = [sign.text for sign in self.signs if sign.text not in self.summary]
        return [*texts, *(setting_sentence(*item) for item in self.settings.items())]

    def to_json(self) -> dict[str, Any]:
        fields = {key: value for key, value in asdict(self).items() if key not in ("signs", "settings")}
        return fields | {
            "summary": self.summary,
            "cause": self.cause,
            "outputs": [asdict(sign) for sign in self.signs],
            "preprocessing": {
                key: {"candidate": ours, "baseline": theirs} for key, (ours, theirs) in self.settings.items()
            },
        }


def explain_drop(
    candidate: tuple[ModelSpec, pl.DataFrame],
    baseline: tuple[ModelSpec, pl.DataFrame],
    frames: int,
    score: Callable[[ModelSpec, pl.DataFrame], Score | None],
) -> AccuracyDrop:
    """Explain the candidate's accuracy drop. Each model comes with its predictions on the same frames."""
    models = candidate[0], baseline[0]
    pairing = Pairing(_boxes(candidate[1]), _boxes(baseline[1]))
    signs = {
        (each.part, each.kind): each for each in (*measured_symptoms(pairing), *declared_symptoms(*models))
    }
    seen: dict[str, Any] = {"signs": list(signs.values()), "settings": differing_settings(*models)}
    ours, theirs = score(*candidate), score(*baseline)
    if ours is None or theirs is None or ours.metric != theirs.metric:
        return AccuracyDrop(models[0].name, models[1].name, frames, **seen)
    swapped = {part: score(models[0], pairing.swapped(part)) for part in PARTS if len(pairing.baseline)}
    gains = {
        part: each.value - ours.value for part, each in swapped.items() if each and each.metric == ours.metric
    }
    swaps = dict(sorted(gains.items(), key=lambda item: -item[1]))
    return AccuracyDrop(
        models[0].name, models[1].name, frames, ours.metric, ours.value, theirs.value, swaps, **seen
    )


def _boxes(results: pl.DataFrame) -> pl.DataFrame:
    rows = results.filter(kind=Kind.OBJECT).drop_nulls(["label", "score", "box_pixels"])
    return rows.sort("position", "score", descending=[False, True], maintain_order=True)

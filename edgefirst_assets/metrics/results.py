"""The results of a validation. Values are fractions unless stated otherwise, and None where undefined."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal, Self, TypeVar

import polars as pl

from edgefirst_assets.config import Scope
from edgefirst_assets.metrics.coverage import Coverage
from edgefirst_assets.schema.columns import Column, schema_of

T = TypeVar("T")
Metrics = dict[str, float | None]
Verdict = Literal["ship", "block", "inconclusive"]
RuleOutcome = Literal["pass", "fail", "inconclusive"]
WORST_FIRST: tuple[RuleOutcome, ...] = ("fail", "inconclusive", "pass")
RECORDED_ONLY = "judged on these frames only"  # in every headline whose scope is `recorded`

METRIC_COLUMNS = {
    "model": Column(pl.String(), "The model's name in the config"),
    "slice": Column(pl.String(), "`all`, or a key and its value, such as `label=car`"),
    "metric": Column(pl.String(), "The metric's name, such as `box.ap`"),
    "value": Column(pl.Float64(), "A fraction, a rate or a count; null where the metric is undefined"),
}


@dataclass(frozen=True)
class SliceResult:
    """The metrics of one slice of the data. `validator.*` is reported only for the whole data set."""

    key: str  # session, group, degradation, label, size, keypoint, or a key of session.toml
    value: str
    frames: int  # for a label, size or keypoint: the frames that have such ground truth
    truths: int  # ground-truth objects; or labelled frames, for a model without boxes
    metrics: Metrics

    @property
    def name(self) -> str:
        return f"{self.key}={self.value}"

    def to_json(self) -> dict[str, Any]:
        return {"frames": self.frames, "truths": self.truths, "metrics": self.metrics}

    @classmethod
    def from_json(cls, name: str, stored: Mapping[str, Any]) -> Self:
        key, _, value = name.partition("=")
        return cls(key, value, **stored)


@dataclass(frozen=True)
class Curves:
    """Curves at IoU 0.5. Every list has one entry for each of `steps`."""

    steps: list[float]  # 0, 0.01, ... 1: a recall or a score threshold
    precision_by_recall: list[float]  # mean over classes, so its own mean is ap50
    f1_by_threshold: list[float]


@dataclass(frozen=True)
class ConfusionCell:
    """A non-zero cell of a confusion matrix. It counts objects, pixels or frames."""

    truth: str | None  # None: a false positive
    predicted: str | None  # None: missed, or given a class that is not scored
    count: int


@dataclass(frozen=True)
class Latency:
    """Milliseconds per frame on the machine that made the predictions."""

    mean: float
    p50: float
    p95: float
    p99: float


@dataclass(frozen=True)
class FrameErrors:
    """A frame's errors in the model's main task. Objects are counted at the shipped threshold."""

    session: str
    name: str
    frame: int | None
    task: str
    truths: int  # objects, scored pixels, or 1 for a class
    misses: int  # in the same unit
    false_positives: int  # 0 unless the task finds objects


@dataclass(frozen=True)
class LostObject:
    """A ground-truth object that the baseline found and the candidate missed, each at its own threshold."""

    session: str
    name: str
    frame: int | None
    label: str
    box_pixels: tuple[float, float, float, float]  # left, top, width, height in the source frame
    baseline_score: float
    cause: str  # why the candidate misses it, as in the table of objects
    predicted_label: str | None  # with `candidate_score`: the candidate's detection that explains the miss
    candidate_score: float | None


@dataclass(frozen=True)
class ModelResult:
    name: str
    threshold: float  # the shipped score threshold
    frames: int
    tasks: list[str] = field(default_factory=list)  # those scored, the main one first
    classes: list[str] = field(default_factory=list)  # the scored vocabulary
    metrics: Metrics = field(default_factory=dict)  # every metric of the scored tasks
    slices: list[SliceResult] = field(default_factory=list)  # by key; sessions in canonical order
    errors: list[str] = field(default_factory=list)  # any of these makes the run incomplete
    warnings: list[str] = field(default_factory=list)
    curves: dict[str, Curves] = field(default_factory=dict)  # by task, if it has ground-truth objects
    latency: dict[str, Latency] = field(default_factory=dict)  # preprocess, inference, decode, total
    worst_frames: list[FrameErrors] = field(default_factory=list)  # worst first, at most 50
    class_thresholds: dict[str, float] = field(default_factory=dict)  # where they differ from `threshold`
    megabytes: float | None = None
    device: str | None = None  # the device that inference was timed on, if it was one device and not local

    def to_json(self) -> dict[str, Any]:
        """Return the numbers. The curves and the worst frames are only for the report."""
        return {
            "frames": self.frames,
            "threshold": self.threshold,
            **({"class_thresholds": self.class_thresholds} if self.class_thresholds else {}),
            "tasks": self.tasks,
            "metrics": self.metrics,
            "latency_ms": {stage: asdict(latency) for stage, latency in self.latency.items()},
            "device": self.device,
            "megabytes": self.megabytes,
            "errors": self.errors,
            "warnings": self.warnings,
            "slices": {part.name: part.to_json() for part in self.slices},
        }

    @classmethod
    def from_json(cls, name: str, stored: Mapping[str, Any]) -> Self:
        slices = [SliceResult.from_json(*each) for each in stored["slices"].items()]
        latency = {stage: Latency(**each) for stage, each in stored["latency_ms"].items()}
        return _from_fields(cls, {**stored, "name": name, "slices": slices, "latency": latency})

    @cached_property
    def by_slice(self) -> dict[str, SliceResult]:
        """The slices by their names, such as `label=car`."""
        return {part.name: part for part in self.slices}


@dataclass(frozen=True)
class Comparison:
    """A comparison of the candidate with the baseline on the same frames."""

    candidate: float
    baseline: float
    difference: float  # candidate minus baseline, whichever way is better
    low: float | None  # the 95% interval of the difference; None with too few units
    high: float | None
    unit: str  # session, sequence or frame
    units: int
    more_sessions: int | None = None  # if inconclusive: about how many more would settle it


@dataclass(frozen=True)
class RuleResult:
    """The result of one rule, or of one value of its wildcard. With several limits, the worst one counts."""

    name: str  # such as "box.recall >= 0.4 where degradation=high"
    metric: str
    slice: str  # "all", or such as "label=car|bus, site=north"
    min: float | None
    max: float | None
    max_drop: float | None
    outcome: RuleOutcome
    reason: str  # whole sentences
    value: float | None  # the candidate's
    frames: int
    comparison: Comparison | None  # for `max_drop`, where both models have a value
    objects: int = 0  # ground-truth objects in the slice; without boxes, one per true class per frame
    low: float | None = None  # for `min` and `max`: the 95% interval of the value; None with too few units
    high: float | None = None
    unit: str = "session"
    units: int = 0  # the units that contain at least one case that the metric counts
    with_interval: bool = False  # whether `min` and `max` were judged by the interval
    where: dict[str, list[str]] = field(default_factory=dict)  # the slice, spelt as the data spell it
    baseline_value: float | None = None
    supported: dict[str, float] = field(default_factory=dict)  # if inconclusive: limits that it would pass
    more_needed: int | None = None  # if inconclusive: about how many more sessions, or frames, it needs
    lacks_data: bool = False  # whether there is too little data for its interval to pass
    unlabelled_units: int = 0  # for a passing `max_drop`: the unlabelled units that it was checked against

    def is_broken_by(self, value: float | None) -> bool:
        """Return whether a value lies outside `min` and `max`."""
        if value is None:
            return False
        return (self.min is not None and value < self.min) or (self.max is not None and value > self.max)

    @property
    def is_about_a_drop(self) -> bool:
        """Whether what keeps the rule from passing is the change from the baseline."""
        return self.outcome != "pass" and self.comparison is not None and not self.is_broken_by(self.value)


@dataclass(frozen=True)
class GateResult:
    verdict: Verdict
    reasons: list[str]  # whole sentences, the deciding ones first; never empty
    rules: list[RuleResult]
    candidate: str
    baseline: str | None
    sequential: bool = False
    scope: Scope = "field"
    unseen_share: float | None = None  # for a ship verdict: rarer conditions than this may have been missed
    lost: list[LostObject] = field(default_factory=list)  # the clearest losses first, at most 100
    lost_count: int = 0
    gained_count: int = 0  # ground-truth objects that only the candidate found
    lost_by_class: dict[str, int] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key not in ("lost", "lost_by_class")}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return _from_fields(
            cls, {**stored, "rules": [_with_comparison(RuleResult, each) for each in stored["rules"]]}
        )


@dataclass(frozen=True)
class CandidateRank:
    """The ranking entry of one of several candidates, by the metric and slice of the gate's first rule."""

    gate: GateResult  # its own verdict
    metric: str
    slice: str
    value: float | None
    low: float | None  # the 95% interval of the value
    high: float | None
    comparison: Comparison | None

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {
            "gate": self.gate.to_json(),
            "candidate": self.gate.candidate,
            "verdict": self.gate.verdict,
        }


@dataclass(frozen=True)
class Validation:
    models: dict[str, ModelResult]
    gate: GateResult | None  # with several candidates: the worst verdict, and that candidate's rules
    coverage: Coverage = field(default_factory=Coverage)
    ranking: list[CandidateRank] = field(default_factory=list)  # best first; empty with one candidate
    # Returns this validation restricted to one rule's objects. It pools again, so it is called on demand.
    narrowed_to: Callable[[RuleResult], "Validation"] | None = field(default=None, compare=False)

    @property
    def gates(self) -> list[GateResult]:
        """The gate result of each candidate."""
        return [each.gate for each in self.ranking] or ([self.gate] if self.gate else [])

    def gate_json(self) -> dict[str, Any] | None:
        several = {"candidates": [each.to_json() for each in self.ranking]} if self.ranking else {}
        return self.gate.to_json() | several if self.gate else None

    @classmethod
    def from_json(cls, models: Mapping[str, Any], gate: Mapping[str, Any] | None) -> Self:
        ranking = [
            _with_comparison(CandidateRank, {**each, "gate": GateResult.from_json(each["gate"])})
            for each in (gate or {}).get("candidates", ())
        ]
        results = {name: ModelResult.from_json(name, each) for name, each in models.items()}
        return cls(results, GateResult.from_json(gate) if gate else None, ranking=ranking)

    @property
    def warnings(self) -> list[str]:
        """The warnings that concern no single model. Without a gate, they include the coverage gaps."""
        gaps = [] if self.gate else [gap.reason for gap in self.coverage.gaps]
        return [*gaps, *self.coverage.warnings]

    def table(self) -> pl.DataFrame:
        """Return one row per model, slice and metric. The whole data set is the slice "all"."""
        rows = [
            (name, part, metric, value)
            for name, model in self.models.items()
            for part, metrics in [("all", model.metrics), *((s.name, s.metrics) for s in model.slices)]
            for metric, value in metrics.items()
        ]
        return pl.DataFrame(rows, schema=schema_of(METRIC_COLUMNS), orient="row")


def _from_fields(kind: type[T], stored: Mapping[str, Any]) -> T:
    """Build `kind` from stored JSON. Fields that an older release did not store keep their defaults."""
    return kind(**{name: stored[name] for name in inspect.signature(kind).parameters if name in stored})


def _with_comparison(kind: type[T], stored: Mapping[str, Any]) -> T:
    return _from_fields(
        kind, {**stored, "comparison": stored["comparison"] and Comparison(**stored["comparison"])}
    )

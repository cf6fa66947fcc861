"""A threshold for each class, chosen on the scored frames."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Decimal

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.errors import ConfigError
from edgefirst_assets.metrics.pooling.pool import ScoredModel, ScoredSession, pool_model
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.state.vocabulary import ClassSettings
from edgefirst_assets.metrics.statistics.operating_point import OperatingPoints
from edgefirst_assets.results.history import ModelRecord
from edgefirst_assets.schema.thresholds import DEFAULT_KEY, Thresholds
from edgefirst_assets.text.wording import toml_key

_FIGURES = ("precision", "recall", "f1")
_CLASSES = pl.Schema(
    {"label": pl.String(), "objects": pl.Int64(), "threshold": pl.Float64()}
    | dict.fromkeys(_FIGURES, pl.Float64())
    | {"reached": pl.Boolean()}
)
_LEEWAY = 0.01  # how far below the score, as a share of it, a threshold may be to have fewer digits


@dataclass(frozen=True)
class Proposal:
    model: str
    task: str
    setting: dict[str, float]  # the value for `threshold`
    classes: pl.DataFrame  # classes with objects. One that has not `reached` the target keeps its threshold
    overall: Metrics

    @property
    def toml(self) -> str:
        lines = (f"{toml_key(name)} = {value!r}" for name, value in self.setting.items())
        return "\n".join([f"[models.{self.model}.threshold]", *lines])


def propose_thresholds(
    name: str,
    kept: ModelRecord,
    records: Mapping[str, pa.Table],
    *,
    min_precision: float | None,
    min_recall: float | None,
) -> Proposal:
    aims = [aim for aim in (min_precision, min_recall) if aim is not None]
    if len(aims) > 1 or not all(0 < aim <= 1 for aim in aims):
        raise ConfigError("Ask for either a precision or a recall, as a fraction above 0 and up to 1.")
    sessions = [ScoredSession(session, table, {}) for session, table in records.items()]
    pool = (
        pool_model(ScoredModel(name, kept.threshold, (), sessions), ClassSettings(kept.classes, (), {}))
        if sessions
        else None
    )
    if pool is None or pool.main_instances is None:
        raise ConfigError(f"`{name}` has no scored detections, so no threshold applies. Name a detector.")
    task, instances = pool.main_instances
    limits = np.array(Thresholds(kept.threshold, kept.class_thresholds).for_classes(pool.classes), np.float64)
    rows = []
    for number, part in enumerate(instances.split_by_class(len(pool.classes))):
        points = OperatingPoints(part)
        if points.truths:
            chosen = _choose(points, min_precision, min_recall)
            if chosen is not None:
                limits[number] = short_threshold(chosen, points.score_below(chosen))
            figures = points.statistics(limits)
            rows.append(
                (
                    pool.classes[number],
                    points.truths,
                    limits[number],
                    *map(figures.get, _FIGURES),
                    chosen is not None,
                )
            )
    own = {
        label: float(limit)
        for label, limit in zip(pool.classes, limits, strict=True)
        if limit != kept.threshold
    }
    overall = OperatingPoints(instances).statistics(limits)
    table = pl.DataFrame(rows, _CLASSES, orient="row")
    return Proposal(
        name,
        task.name,
        {DEFAULT_KEY: kept.threshold} | own,
        table,
        {each: overall[each] for each in _FIGURES},
    )


def short_threshold(score: float, below: float) -> float:
    """Return the shortest decimal that keeps `score` and drops `below`, as plain rounding may not."""
    least = max(below, score - _LEEWAY * abs(score))
    for digits in range(17) if math.isfinite(score) and abs(score) < 1e9 else ():
        short = float(Decimal(repr(score)).quantize(Decimal(10) ** -digits, ROUND_FLOOR))
        if least < short <= score:
            return short
    return score


def _choose(points: OperatingPoints, min_precision: float | None, min_recall: float | None) -> float | None:
    steps = points.steps()
    right, wrong = points.counts(steps)
    if min_precision is not None:
        fitting = steps[right / (right + wrong) >= min_precision][:1]  # the lowest has the best recall
    elif min_recall is not None:
        enough = right / points.truths >= min_recall
        fitting = steps[enough][np.argsort(-(right / (right + wrong))[enough], kind="stable")[:1]]
    else:
        fitting = steps[np.argsort(-points.f1(steps), kind="stable")[:1]]
    return float(fitting[0]) if len(fitting) else None

"""Computing named metrics from a task's evidence."""

from collections.abc import Sequence

import numpy as np

from edgefirst_assets.metrics.evidence.kinds import Evidence, Instances, Tally
from edgefirst_assets.metrics.evidence.vocabulary import NO_LABEL
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.settings import (
    COCO_STATISTICS,
    STATISTICS,
    THRESHOLD_STATISTICS,
    VALIDATOR_COUNTS,
)
from edgefirst_assets.metrics.statistics.coco import CocoStatistics
from edgefirst_assets.metrics.statistics.edgefirst_validator import validator_counts, validator_precision
from edgefirst_assets.metrics.statistics.operating_point import OperatingPoints, ratio


def evaluate(
    evidence: Evidence,
    family: str,
    threshold: float,
    wanted: Sequence[str] = (),
    *,
    coco: CocoStatistics | None = None,
) -> Metrics:
    """The `wanted` statistics of a family, or all, by their full names. `coco` spares computing those."""
    wanted = wanted or STATISTICS[family]
    if isinstance(evidence, Tally):
        values = _semantic(evidence) if family == "semantic" else _classification(evidence)
    elif family == "validator":
        values = _validator(evidence, wanted)
    else:
        coco = coco or CocoStatistics.of(evidence)
        values = {name: coco.value(name) for name in wanted if name in COCO_STATISTICS}
        if not set(wanted).isdisjoint(THRESHOLD_STATISTICS):
            values |= OperatingPoints(evidence).statistics(threshold)
    return {f"{family}.{name}": values[name] for name in wanted}


def _validator(instances: Instances, wanted: Sequence[str]) -> Metrics:
    values = validator_precision(instances) if {"map", "map50"}.intersection(wanted) else {}
    if {*VALIDATOR_COUNTS, "accuracy"}.intersection(wanted):
        values |= validator_counts(instances)
    return values


def _semantic(tally: Tally) -> Metrics:
    cells = tally.cells
    length = tally.labels.max(initial=0) + 1
    right, named = cells.label == cells.predicted, cells.predicted != NO_LABEL
    true, predicted, both = (
        np.bincount(labels, counts, minlength=length)[tally.labels]
        for labels, counts in (
            (cells.label, cells.count),
            (cells.predicted[named], cells.count[named]),
            (cells.label[right], cells.count[right]),
        )
    )
    union = true + predicted - both
    ious = both[union > 0] / union[union > 0]
    return {"miou": ratio(ious.sum(), len(ious)), "pixel_accuracy": ratio(both.sum(), true.sum())}


def _classification(tally: Tally) -> Metrics:
    ranks = tally.scored_cells().rank
    return {f"top{count}": ratio(int((ranks < count).sum()), len(ranks)) for count in (1, 5)}

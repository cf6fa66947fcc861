"""Detection by boxes, with counts and edgefirst-validator's metrics beside COCO's."""

from collections.abc import Collection, Mapping
from functools import cached_property, partial

import numpy as np
import polars as pl

from edgefirst_assets.metrics.matching.greedy import match_as_validator, match_confusions
from edgefirst_assets.metrics.matching.instance_records import EVERY_CLASS, outcome_columns, same_class
from edgefirst_assets.metrics.matching.overlaps import Pairs, box_pairs
from edgefirst_assets.metrics.matching.records import Threshold
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.settings import SIZES
from edgefirst_assets.metrics.state.kinds import Instances
from edgefirst_assets.metrics.statistics.edgefirst_validator import validator_counts, validator_precision
from edgefirst_assets.metrics.statistics.operating_point import count_errors
from edgefirst_assets.metrics.tasks.instance_task import InstanceTask
from edgefirst_assets.metrics.tasks.task import Metric

_of_counts = partial(Metric, per="frame", at_threshold=True, sizes=SIZES, is_net=True)
_COUNT_ERRORS = {
    "count.mae": _of_counts(
        "Mean error in a frame's number of objects; lower is better", lower_is_better=True
    ),
    "count.bias": _of_counts("Mean surplus of detections over objects on a frame; 0 is best", is_signed=True),
}
_theirs = partial(Metric, "As edgefirst-validator defines it", is_sliced=False)
_VALIDATOR_PRECISION = {"validator.map50": _theirs(), "validator.map": _theirs()}
_VALIDATOR_COUNTS = {
    "validator.tp": _theirs(is_count=True),
    "validator.fn": _theirs(is_count=True, lower_is_better=True),
    "validator.classification_fp": _theirs(is_count=True, lower_is_better=True),
    "validator.localization_fp": _theirs(is_count=True, lower_is_better=True, per="frame"),
    "validator.accuracy": _theirs(),
}


class Box(InstanceTask):
    name = "box"
    title = "Boxes"
    needs = "boxes"
    rank = 10
    headlines = ("ap", "ap50", "precision", "recall")
    key_statistics = ("f1", "false_alarms_per_frame")
    is_default = True
    has_error_kinds = True

    @cached_property
    def metrics(self) -> Mapping[str, Metric]:
        return {**super().metrics, **_COUNT_ERRORS, **_VALIDATOR_PRECISION, **_VALIDATOR_COUNTS}

    def is_in(self, predictions: pl.DataFrame) -> bool:
        """Ignore boxes derived from keypoints: COCO's keypoint results have no box, so they are given one."""
        points, box = pl.col("keypoints").list, pl.col("box_pixels").arr
        is_around = pl.all_horizontal(points.gather_every(3, at).list.min() == box.get(at) for at in (0, 1))
        return super().is_in(predictions.filter(~is_around.fill_null(False)))

    def pairs(self, detections: pl.DataFrame, truths: pl.DataFrame) -> Pairs:
        return box_pairs(detections, truths, truths["crowd"].to_numpy())

    def match(self, detections: pl.DataFrame, truths: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        pairs = self.pairs(detections, truths)
        detections, truths = self.match_pairs(detections, truths, pairs)
        # edgefirst-validator has no ignored ground truth: every object with a label must be found.
        if truths["crowd"].any():
            pairs = box_pairs(detections, truths, np.zeros(len(truths), bool))
        pairs = pairs.where(truths["class"].to_numpy()[pairs.truth] != EVERY_CLASS)
        same = same_class(pairs, detections, truths)
        matched, finder = match_as_validator(pairs.where(same), len(truths), len(detections))
        confuser = match_confusions(pairs.where(~same), finder, matched & 1 > 0)
        truths = truths.with_columns(**outcome_columns(detections, finder, confuser, prefix="validator_"))
        return detections.with_columns(validator=matched), truths

    def evaluate(self, state: Instances, threshold: Threshold, names: Collection[str]) -> Metrics:
        values: Metrics = {}
        for metrics, compute in (
            (_VALIDATOR_PRECISION, validator_precision),
            (_VALIDATOR_COUNTS, validator_counts),
        ):
            if metrics.keys() & names:
                values |= {f"validator.{name}": value for name, value in compute(state).items()}
        if _COUNT_ERRORS.keys() & names:
            values |= {f"count.{name}": value for name, value in count_errors(state, threshold).items()}
        values |= super().evaluate(state, threshold, [name for name in names if name not in values])
        return {name: values[name] for name in names}

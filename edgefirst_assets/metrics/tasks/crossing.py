"""Counting the tracks that cross a session's lines."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.metrics.matching.crossings import crossings_of, partners_of
from edgefirst_assets.metrics.matching.records import Array, Records, Threshold, nest, unnest
from edgefirst_assets.metrics.matching.tracks import tracked_frames, with_track_keys
from edgefirst_assets.metrics.matching.truths import Truths
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.metrics.state.columns import Amounts
from edgefirst_assets.metrics.state.loading import load_lists, records_table
from edgefirst_assets.metrics.state.objects import (
    FALSE_POSITIVE,
    FOUND,
    MISSED,
    ObjectQuery,
    of_vocabulary,
    shown_boxes,
)
from edgefirst_assets.metrics.state.vocabulary import ClassNumbers
from edgefirst_assets.metrics.statistics.operating_point import ratio
from edgefirst_assets.metrics.tasks.sum_task import SumTask
from edgefirst_assets.metrics.tasks.task import Batch, Loaded, Metric
from edgefirst_assets.schema.columns import Column

_COUNT = pl.Schema(
    {
        "label": pl.String(),
        "counter": pl.UInt32(),  # a number for each line and direction of the session
        "is_true": pl.UInt8(),  # 1 for a labelled track, and 0 for a predicted one
        "is_error": pl.UInt8(),  # 1 if it has no partner among the other tracks
    }
)
_OBJECT = pl.Schema(
    {
        **dict.fromkeys(("label", "outcome", "line", "direction", "track", "result_track"), pl.String()),
        "index": pl.UInt32(),
        "box": pl.Array(pl.Float32, 4),
    }
)


class Crossing(SumTask):
    name = "crossing"
    title = "Line crossings"
    needs = "labelled tracks that cross one of a session's `lines`"
    unit = "crossing"
    rank = 70
    predicted_with = "track"
    is_extra = True
    object_columns = ("track", "result_track", "line", "direction")

    @property
    def metrics(self) -> Mapping[str, Metric]:
        meaning = "Error in the counts of line crossings, as a share of the true ones; lower is better"
        return {"count.crossing_error": Metric(meaning, "headline", lower_is_better=True, is_net=True)}

    @property
    def columns(self) -> Mapping[str, Column]:
        return {
            "crossing_counts": Column(
                pl.List(pl.Struct(_COUNT)), "The true and the predicted line crossings"
            ),
            "crossing_objects": Column(
                pl.List(pl.Struct(_OBJECT)), "Each one's outcome. Pooling does not read it"
            ),
        }

    def is_in(self, predictions: pl.DataFrame) -> bool:
        return False

    def labelled(self, truths: Truths) -> pl.Expr:
        return tracked_frames(truths) if truths.has_lines else pl.lit(False)

    def score(self, batch: Batch) -> Mapping[str, pl.Series]:
        return {}

    def score_sequences(
        self, truths: Truths, ranked: Callable[[], pl.DataFrame], settings: ScoringSettings
    ) -> Mapping[str, pl.Series]:
        if not self.may_be_predicted(settings):
            return {}
        is_tracked = pl.lit(truths.frames["labelled_crossing"]).gather(pl.col("position"))
        results = Batch(truths, ranked(), pl.DataFrame(), settings).detections.drop_nulls("object_id")
        results = results.with_columns(index=pl.lit(None, pl.UInt32))
        true, predicted = (
            crossings_of(with_track_keys(rows.filter(is_tracked), truths.frames), settings.zones.lines)
            for rows in (truths.objects.filter(~pl.col("ignored")), results)
        )
        rows, count = _with_outcomes(true, predicted), len(truths.frames)
        return {
            "crossing_counts": nest(rows, _COUNT, count),
            "crossing_objects": nest(rows.drop_nulls("outcome"), _OBJECT, count),
        }

    def load(self, paths: Sequence[Records], numbers: ClassNumbers) -> Loaded:
        (rows,) = load_lists(paths, ["crossing_counts"], numbers)
        session = np.cumsum([len(records_table(each)) for each in paths]).searchsorted(rows["frame"], "right")
        # Each session has counters of its own, so that the errors of two sessions never cancel.
        values = np.column_stack([session << 32 | rows["counter"], rows["is_error"]])
        return self.loaded(
            Amounts(rows["frame"], rows["label"], rows["is_true"].astype(int), rows["label"], values)
        )

    def measure(self, amounts: Amounts, threshold: Threshold) -> Metrics:
        _, counter = np.unique(amounts.values[:, 0], return_inverse=True)
        surplus = np.bincount(counter, 1 - 2 * amounts.truths)
        return {"count.crossing_error": ratio(np.abs(surplus).sum(), amounts.truths.sum())}

    def mistakes(self, amounts: Amounts, threshold: Threshold) -> tuple[Array, Array]:
        is_error = amounts.values[:, 1]
        return is_error * amounts.truths, is_error * (1 - amounts.truths)

    def objects(self, records: pa.Table, query: ObjectQuery) -> pl.DataFrame:
        rows = of_vocabulary(unnest(pl.Series(records["crossing_objects"])), query.classes)
        return rows.with_columns(
            box=shown_boxes(rows), predicted_label=pl.when(pl.col("outcome") != MISSED).then("label"), count=1
        )


def _with_outcomes(true: pl.DataFrame, predicted: pl.DataFrame) -> pl.DataFrame:
    """Join both tables by `position`. A predicted crossing with a partner has no outcome of its own."""
    partners = partners_of(true, predicted)
    is_spare = pl.Series(~np.isin(np.arange(len(predicted)), partners.drop_nulls().to_numpy()))
    true = true.with_columns(
        is_true=1,
        is_error=partners.is_null(),
        track="object_id",
        result_track=predicted["object_id"].gather(partners),
    )
    predicted = predicted.with_columns(is_true=0, is_error=is_spare, result_track="object_id")
    of_true = pl.when("is_error").then(pl.lit(MISSED)).otherwise(pl.lit(FOUND))
    outcome = pl.when(is_true=1).then(of_true).when("is_error").then(pl.lit(FALSE_POSITIVE))
    rows = pl.concat([true, predicted], how="diagonal_relaxed").sort("position", maintain_order=True)
    return rows.with_columns(outcome=outcome, box="box_pixels")

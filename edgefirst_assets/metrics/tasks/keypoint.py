"""How well each single keypoint is placed, on the objects that `pose` finds."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.metrics.matching.greedy import NOBODY
from edgefirst_assets.metrics.matching.keypoints import poses_of, with_skeletons
from edgefirst_assets.metrics.matching.records import Array, Records, Threshold, nest, unnest
from edgefirst_assets.metrics.matching.truths import Truths
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.state.columns import Amounts
from edgefirst_assets.metrics.state.loading import load_lists
from edgefirst_assets.metrics.state.objects import FOUND, MISSED, ObjectQuery, of_vocabulary
from edgefirst_assets.metrics.state.vocabulary import ClassNumbers
from edgefirst_assets.metrics.statistics.operating_point import ratio
from edgefirst_assets.metrics.tasks.pose import Pose
from edgefirst_assets.metrics.tasks.sum_task import SumTask
from edgefirst_assets.metrics.tasks.task import Batch, Loaded, Metric
from edgefirst_assets.schema.columns import Column

# A keypoint's OKS is 0.5 at this distance, in units of its sigma times the object's scale.
_REACH = 2 * math.sqrt(2 * math.log(2))
_ERROR = pl.Schema(
    {
        "label": pl.String(),
        "index": pl.UInt32(),
        "found": pl.Float64(),  # the score of the detection that found its object
        # All in source pixels.
        **dict.fromkeys(("distance", "reach", "scale"), pl.Float64()),
        **dict.fromkeys(("x", "y"), pl.Float32()),
    }
)
_NAME = pl.Schema({"keypoint": pl.String()})
_metric = partial(Metric, at_threshold=True, by_keypoint=True)


class Keypoint(SumTask):
    name = "keypoint"
    title = "Keypoints"
    needs = "keypoints"
    unit = "keypoint"
    rank = 50
    predicted_with = "pose"
    is_extra = True
    object_columns = ("keypoint", "distance")

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return {
            "keypoint.recall": _metric("Share of labelled keypoints that are placed closely enough", "key"),
            "keypoint.error": _metric(
                "Mean keypoint distance on found objects, relative to their scale; lower is better",
                "key",
                lower_is_better=True,
            ),
            "keypoint.error_pixels": _metric(
                "Mean keypoint distance in source pixels; lower is better", lower_is_better=True
            ),
        }

    @property
    def columns(self) -> Mapping[str, Column]:
        return {
            "keypoint_errors": Column(pl.List(pl.Struct(_ERROR)), "How far each labelled keypoint is off"),
            "keypoint_names": Column(pl.List(pl.Struct(_NAME)), "The name of each labelled keypoint"),
        }

    def is_in(self, predictions: pl.DataFrame) -> bool:
        return False

    def labelled(self, truths: Truths) -> pl.Expr:
        return Pose().labelled(truths)

    def score(self, batch: Batch) -> Mapping[str, pl.Series]:
        if not self.may_be_predicted(batch.settings):
            return {}
        pose = Pose()
        detections, truths = pose.match(
            *pose.prepared(batch.detections, batch.truths.objects, batch.settings)
        )
        truths = with_skeletons(truths.filter(~pl.col("ignored")), batch.settings.skeletons)
        found, true = poses_of(detections, truths)
        owners, places = (true.points[..., 2] > 0).nonzero()
        points, finders = true.points[owners, places, :2], truths["finder"].to_numpy()[owners]
        distances, is_found = np.full(len(owners), np.inf), finders != NOBODY
        distances[is_found] = np.hypot(
            *(found.points[finders[is_found], places[is_found], :2] - points[is_found]).T
        )
        scales = np.sqrt(truths["area"].to_numpy()[owners] + np.spacing(1))
        own_names = pl.when(pl.col("keypoint_names").list.drop_nulls().list.n_unique() == pl.col("count"))
        names = truths.select(own_names.then("keypoint_names").otherwise("names")).to_series()
        rows = truths.select("position", "label", "index", "found")[owners].with_columns(
            keypoint=names.gather(owners).list.get(pl.Series(places)),
            distance=distances,
            reach=_REACH * true.sigmas[owners, places] * scales,
            scale=scales,
            x=points[:, 0],
            y=points[:, 1],
        )
        count = len(batch.truths.frames)
        return {"keypoint_errors": nest(rows, _ERROR, count), "keypoint_names": nest(rows, _NAME, count)}

    def load(self, paths: Sequence[Records], numbers: ClassNumbers) -> Loaded:
        names = ClassNumbers()
        (rows,), (named,) = (
            load_lists(paths, ["keypoint_errors"], numbers),
            load_lists(paths, ["keypoint_names"], names),
        )
        values = np.column_stack([rows[name] for name in ("found", "distance", "reach", "scale")])
        amounts = Amounts(rows["frame"], rows["label"], np.ones(len(values), int), named["keypoint"], values)
        return self.loaded(amounts, names.names)

    def measure(self, amounts: Amounts, threshold: Threshold) -> Metrics:
        _, distances, reaches, scales = amounts.values[amounts.values[:, 0] >= threshold[amounts.label]].T
        return {
            "keypoint.recall": ratio((distances <= reaches).sum(), len(amounts)),
            "keypoint.error": ratio((distances / scales).sum(), len(distances)),
            "keypoint.error_pixels": ratio(distances.sum(), len(distances)),
        }

    def mistakes(self, amounts: Amounts, threshold: Threshold) -> tuple[Array, Array]:
        scores, distances, reaches, _ = amounts.values.T
        return (scores < threshold[amounts.label]) | (distances > reaches), np.zeros(len(amounts))

    def objects(self, records: pa.Table, query: ObjectQuery) -> pl.DataFrame:
        """Return one row per labelled keypoint. Its box shows how far off a prediction may be."""
        errors, names = (unnest(pl.Series(records[name])) for name in self.columns)
        rows = of_vocabulary(errors.with_columns(names["keypoint"]), query.classes)
        score, reach = pl.col("found"), pl.col("reach")
        cause = (
            pl.when(score.is_null())
            .then(pl.lit("not_seen"))
            .when(score < pl.Series(query.threshold[rows["class"].to_numpy()], dtype=pl.Float64))
            .then(pl.lit("low_score"))
            .when(pl.col("distance") > reach)
            .then(pl.lit("poor_box"))
        )
        return rows.with_columns(
            pl.when(score.is_not_null()).then("distance"),
            outcome=pl.when(cause.is_null()).then(pl.lit(FOUND)).otherwise(pl.lit(MISSED)),
            cause=cause,
            predicted_label=pl.when(score.is_not_null()).then("label"),
            score=score,
            box=pl.concat_arr(
                [each.round(3) for each in (pl.col("x") - reach, pl.col("y") - reach, 2 * reach, 2 * reach)]
            ),
            count=1,
        )

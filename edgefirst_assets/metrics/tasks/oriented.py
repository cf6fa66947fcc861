"""Detection by oriented boxes."""

from collections.abc import Callable, Mapping

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.imaging.polygons import Polygons
from edgefirst_assets.metrics.matching.instance_records import with_classes
from edgefirst_assets.metrics.matching.overlaps import Pairs, find_pairs
from edgefirst_assets.metrics.matching.records import IOU_THRESHOLDS, Array
from edgefirst_assets.metrics.matching.truths import Truths
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.metrics.state.instance_objects import instance_objects
from edgefirst_assets.metrics.state.objects import ObjectQuery, box_iou
from edgefirst_assets.metrics.tasks.instance_task import InstanceTask
from edgefirst_assets.metrics.tasks.task import Batch

_LEAST = IOU_THRESHOLDS[0] - 1e-9  # an overlap's upper bound may round to just under the overlap itself


class OrientedBox(InstanceTask):
    name = "obb"
    title = "Oriented boxes"
    needs = "oriented boxes"
    rank = 6
    shape = "corners"
    object_columns = ("corners",)
    headlines = ("ap", "ap50")
    key_statistics = ("precision", "recall")

    def is_in(self, predictions: pl.DataFrame) -> bool:
        return predictions["corners"].count() > 0

    def labelled(self, truths: Truths) -> pl.Expr:
        """Accept sessions with only plain boxes, since tools export unrotated boxes as plain ones."""
        objects = truths.objects
        is_meant = (
            self.is_predicted(truths.tasks) or objects["ignored"].all() or objects["corners"].count() > 0
        )
        return pl.lit(truths.has_objects and is_meant)

    def label_warnings(self, truths: Callable[[], Truths], settings: ScoringSettings) -> list[str]:
        objects = truths().objects
        if objects["ignored"].all() or objects["corners"].count():
            return []
        return ["No labelled box is oriented, so `obb.*` uses axis-aligned ones. Check the labels' export."]

    def score(self, batch: Batch) -> Mapping[str, pl.Series]:
        return super().score(batch) if self.may_be_predicted(batch.settings) else {}

    def prepared(
        self, detections: pl.DataFrame, truths: pl.DataFrame, settings: ScoringSettings
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        truths = _with_corners(truths)
        return with_classes(_with_corners(detections), truths.with_columns(area=self.areas(truths)))

    def areas(self, detections: pl.DataFrame) -> Array:
        return np.asarray(_polygons(detections["corners"]).areas)

    def pairs(self, detections: pl.DataFrame, truths: pl.DataFrame) -> Pairs:
        found, true, crowd = (
            _polygons(detections["corners"]),
            _polygons(truths["corners"]),
            truths["crowd"].to_numpy(),
        )
        return find_pairs(
            detections,
            truths,
            lambda d, t: found.overlaps(np.r_[d][:, None], true, np.r_[t], least=_LEAST, crowd=crowd[t]),
        )

    def objects(self, records: pa.Table, query: ObjectQuery) -> pl.DataFrame:
        return instance_objects(records.select(list(self.columns)), query, _overlap).rename(
            {"shape": "corners"}
        )


def _with_corners(rows: pl.DataFrame) -> pl.DataFrame:
    left, top, width, height = (pl.col("box_pixels").arr.get(index) for index in range(4))
    upright = pl.concat_list(left, top, left + width, top, left + width, top + height, left, top + height)
    return rows.with_columns(corners=pl.coalesce(pl.col("corners").cast(pl.List(pl.Float64)), upright))


def _polygons(corners: pl.Series) -> Polygons:
    return Polygons(corners.explode(empty_as_null=False).to_numpy())


def _overlap(pairs: pl.DataFrame) -> pl.Series:
    (rows,) = (pairs.select(box_iou("box", "box_other")).to_series().to_numpy() > 0).nonzero()
    ours, theirs = (_polygons(pairs[name].gather(rows)) for name in ("shape", "shape_other"))
    overlaps, each = np.zeros(len(pairs)), np.arange(len(rows))
    overlaps[rows] = ours.overlaps(each, theirs, each)
    return pl.Series(overlaps)

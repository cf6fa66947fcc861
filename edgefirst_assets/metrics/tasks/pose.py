"""Pose estimation: objects are matched by their keypoints."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import polars as pl
import pyarrow as pa

from edgefirst_assets.metrics.matching.instance_records import with_classes
from edgefirst_assets.metrics.matching.keypoints import HAS_KEYPOINTS, keypoint_pairs, with_skeletons
from edgefirst_assets.metrics.matching.overlaps import Pairs
from edgefirst_assets.metrics.matching.truths import Truths
from edgefirst_assets.metrics.settings import SIZES, ScoringSettings
from edgefirst_assets.metrics.state.objects import ObjectQuery
from edgefirst_assets.metrics.statistics.coco import COCO_STATISTICS, KEYPOINT_STATISTICS
from edgefirst_assets.metrics.tasks.instance_task import STATISTICS, InstanceTask
from edgefirst_assets.metrics.tasks.task import Batch, Metric
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.skeletons import ANY_CLASS, COCO_PERSON, same_names
from edgefirst_assets.text.wording import counted

_KNOWN = STATISTICS | {
    "ap": replace(
        STATISTICS["ap"], meaning="Average precision of keypoints over all thresholds (COCO's OKS AP)"
    ),
    "ap50": replace(STATISTICS["ap50"], meaning="Average precision, loosely placed keypoints (OKS 0.5)"),
    "ap75": replace(STATISTICS["ap75"], meaning="Average precision, tightly placed keypoints (OKS 0.75)"),
    "ar": Metric("Average recall, top 20 per class and frame", sizes=SIZES),
    "ar50": Metric("Recall at OKS 0.5, top 20 per class and frame", sizes=SIZES),
    "ar75": Metric("Recall at OKS 0.75, top 20 per class and frame", sizes=SIZES),
}
_STATISTICS = {name: _KNOWN[name] for name in KEYPOINT_STATISTICS}
_STATISTICS |= {name: each for name, each in STATISTICS.items() if name not in COCO_STATISTICS}


class Pose(InstanceTask):
    name = "pose"
    title = "Poses"
    needs = "keypoints"
    rank = 5
    needs_it_everywhere = True
    shape = "keypoints"
    object_columns = ("keypoints",)
    statistics = _STATISTICS
    headlines = ("ap", "ap50")
    key_statistics = ("precision", "recall")
    max_detections = 20

    def is_in(self, predictions: pl.DataFrame) -> bool:
        return predictions["keypoints"].count() > 0

    def labelled(self, truths: Truths) -> pl.Expr:
        """Flag labelled frames. As in COCO, an object whose keypoints are all 0 counts as labelled."""
        objects = truths.objects
        return pl.lit(truths.has_objects and (objects["ignored"].all() or objects["keypoints"].count() > 0))

    def label_warnings(self, truths: Callable[[], Truths], settings: ScoringSettings) -> list[str]:
        objects = truths().objects.filter(HAS_KEYPOINTS).drop_nulls("label")
        skeletons, warnings = settings.skeletons, []
        kinds = objects.select("label", "keypoint_names", pl.col("keypoints").list.len() // 3)
        for label, names, count in kinds.unique("label", keep="first", maintain_order=True).rows():
            stated, table = skeletons.stated(label), f"[keypoints.{label}]"
            is_of_coco = same_names(names, COCO_PERSON.names) if names else count == len(COCO_PERSON.names)
            if names and not (stated.names or is_of_coco):
                warnings.append(
                    f"The keypoints of `{label}` are assumed to be in the order that its labels first use. "
                    f"List them in the model's order as `names` under {table}."
                )
            if not (stated.sigmas or is_of_coco):
                default = "COCO's person sigmas" if count == len(COCO_PERSON.names) else f"1/{count} each"
                warnings.append(
                    f"The sigmas of the {counted(count, 'keypoint')} of `{label}` default to {default}. "
                    f"Give your own as `sigmas` under {table}."
                )
        classes = (ANY_CLASS, *settings.session.names, *settings.model_classes, *kinds["label"].unique())
        known = set(map(class_key, classes))
        unknown = [name for name in skeletons.configured if class_key(name) not in known]
        return warnings + [
            f"[keypoints.{name}] does not match any class. Check its spelling." for name in unknown
        ]

    def score(self, batch: Batch) -> Mapping[str, pl.Series]:
        return super().score(batch) if self.may_be_predicted(batch.settings) else {}

    def prepared(
        self, detections: pl.DataFrame, truths: pl.DataFrame, settings: ScoringSettings
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Ignore ground truth without keypoints. As in pycocotools, it can match one detection."""
        truths = truths.with_columns(
            absorbs="ignored",
            ignored=pl.col("ignored") | ~HAS_KEYPOINTS,
            area=pl.coalesce("keypoint_area", "area"),
        )
        return with_classes(with_skeletons(detections.drop_nulls("keypoints"), settings.skeletons), truths)

    def pairs(self, detections: pl.DataFrame, truths: pl.DataFrame) -> Pairs:
        return keypoint_pairs(detections, truths)

    def objects(self, records: pa.Table, query: ObjectQuery) -> pl.DataFrame:
        return super().objects(records, query).rename({"shape": "keypoints"})

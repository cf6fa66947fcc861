"""Instance segmentation."""

import numpy as np
import polars as pl
from hotcoco import mask as coco_mask

from edgefirst_assets.imaging.masks import as_coco_rle
from edgefirst_assets.metrics.matching.instance_records import EVERY_CLASS
from edgefirst_assets.metrics.matching.overlaps import Pairs, box_pairs, find_pairs
from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.metrics.matching.truths import Truths, boxes_of
from edgefirst_assets.metrics.tasks.instance_task import InstanceTask


class Mask(InstanceTask):
    name = "mask"
    title = "Masks"
    needs = "instance masks"
    rank = 20
    is_secondary = True

    def is_in(self, predictions: pl.DataFrame) -> bool:
        return predictions["rle"].count() > 0

    def labelled(self, truths: Truths) -> pl.Expr:
        return pl.lit(truths.has_outlines)

    def areas(self, detections: pl.DataFrame) -> Array:
        return np.asarray(coco_mask.area(_masks_of(detections)))

    def match(self, detections: pl.DataFrame, truths: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Match by mask. Ground truth without a mask is ignored, and so are the detections on it."""
        truths = truths.with_columns(ignored=pl.col("ignored") | pl.col("rle").is_null())
        return super().match(detections.drop_nulls("rle"), truths)

    def pairs(self, detections: pl.DataFrame, truths: pl.DataFrame) -> Pairs:
        """Compare masks of the same class. Ground truth without a mask is compared by its box."""
        if detections.is_empty():  # always so for a model that predicts only boxes
            return box_pairs(detections, truths, np.empty(0, bool))
        found_boxes, true_boxes, crowd = boxes_of(detections), boxes_of(truths), truths["crowd"].to_numpy()
        found_masks, true_masks = _masks_of(detections), _masks_of(truths)
        found_classes, true_classes = detections["class"].to_numpy(), truths["class"].to_numpy()
        outlined = truths["rle"].is_not_null().to_numpy()

        def overlaps(d: slice, t: slice) -> Array:
            ious = coco_mask.bbox_iou(found_boxes[d], true_boxes[t], crowd[t])
            ious[:, outlined[t]] = 0
            for true_class in np.unique(true_classes[t][outlined[t]]):
                rows = np.flatnonzero((found_classes[d] == true_class) | (true_class == EVERY_CLASS))
                columns = np.flatnonzero((true_classes[t] == true_class) & outlined[t])
                if len(rows):
                    ious[np.ix_(rows, columns)] = coco_mask.iou(
                        [found_masks[d.start + row] for row in rows],
                        [true_masks[t.start + column] for column in columns],
                        crowd[t][columns],
                    )
            return ious

        return find_pairs(detections, truths, overlaps)


def _masks_of(rows: pl.DataFrame) -> list[dict[str, object]]:
    return list(map(as_coco_rle, rows["rle"].to_list(), rows["size"].to_numpy().tolist()))

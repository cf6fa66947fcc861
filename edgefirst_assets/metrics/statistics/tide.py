"""Why a detector loses AP50: the kinds of error of TIDE (Bolya et al., 2020), computed by hotcoco."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import hotcoco
import polars as pl

from edgefirst_assets.metrics.matching.truths import rename
from edgefirst_assets.schema.classes import apply_aliases, class_key
from edgefirst_assets.schema.columns import FRAME_KEY, Kind

_KINDS = {
    "Cls": ("wrong class", "in the right place, but of another class"),
    "Loc": ("badly placed", "of the right class, but with an IoU from 0.1 to 0.5"),
    "Both": ("wrong class and place", "badly placed on an object of another class"),
    "Dupe": ("duplicate", "on an object that a better detection found"),
    "Bkg": ("background", "where there is no object"),
    "Miss": ("missed", "an object that no detection comes near"),
}
_IMAGE_KEY = ("session", *FRAME_KEY)


@dataclass(frozen=True)
class ErrorKind:
    name: str
    meaning: str
    count: int  # at any score
    ap50_gain: float  # if only this kind of error were fixed


def error_kinds(
    annotations: pl.DataFrame,
    predictions: pl.DataFrame,
    *,
    classes: Sequence[str] | None = None,
    aliases: Mapping[str, str] | None = None,
) -> list[ErrorKind]:
    """Return the TIDE errors on the frames of `annotations`, or [] if they have no ground-truth boxes.

    `annotations` may span sessions. `classes` is the scored vocabulary, by default the labelled classes.
    Ignored objects act as crowds.
    """
    images = annotations.select(_IMAGE_KEY).unique(maintain_order=True).with_row_index("image_id", offset=1)
    names = annotations["label"].drop_nulls().unique() if classes is None else classes
    ids = {key: number for number, key in enumerate(sorted(set(map(class_key, names))), start=1)}

    def objects(rows: pl.DataFrame, keys: pl.Series, **columns: pl.Expr) -> pl.DataFrame:
        category = keys.replace_strict(ids, default=None, return_dtype=pl.Int64)
        return (
            rows.select(*_IMAGE_KEY, "kind", bbox="box_pixels", category_id=category, **columns)
            .filter(kind=Kind.OBJECT)
            .join(images, on=_IMAGE_KEY, nulls_equal=True, maintain_order="left")
            .drop(*_IMAGE_KEY, "kind")
        )

    flagged = pl.any_horizontal(pl.col("ignore", "iscrowd", "exclude").fill_null(False))
    truths = objects(
        annotations,
        rename(annotations["label"], class_key),
        area=pl.col("area"),
        iscrowd=flagged.cast(pl.Int64),
        every_class=pl.col("label").is_null() | pl.col("exclude").fill_null(False),
    )
    keys = rename(predictions["label"], lambda name: class_key(apply_aliases(name, aliases or {})))
    detections = objects(predictions, keys, score=pl.col("score")).drop_nulls()
    # COCO has no region for all classes, so such a region is repeated for each class detected in its frame.
    regions = (
        truths.filter("every_class")
        .drop("category_id")
        .join(detections.select("image_id", "category_id").unique(maintain_order=True), on="image_id")
        .with_columns(iscrowd=pl.lit(1, pl.Int64))
    )
    truths = pl.concat([truths.filter(~pl.col("every_class")).drop_nulls(), regions], how="diagonal")
    if truths.filter(iscrowd=0).is_empty():
        return []
    errors = _tide(len(images), ids, truths.drop("every_class"), detections)
    return [
        ErrorKind(name, meaning, int(errors["counts"].get(kind, 0)), float(errors["delta_ap"].get(kind, 0)))
        for kind, (name, meaning) in _KINDS.items()
    ]


def _tide(
    image_count: int, ids: Mapping[str, int], truths: pl.DataFrame, detections: pl.DataFrame
) -> dict[str, Any]:
    dataset = hotcoco.COCO(
        {
            "images": [{"id": number + 1, "width": 0, "height": 0} for number in range(image_count)],
            "categories": [{"id": number, "name": name} for name, number in ids.items()],
            "annotations": truths.with_row_index("id", offset=1).to_dicts(),
        }
    )
    evaluation = hotcoco.COCOeval(dataset, dataset.load_res(detections.to_dicts()), "bbox")
    evaluation.evaluate()
    return evaluation.tide_errors()

"""Detecting imported predictions that would fit far better with frame or class numbers shifted by one."""

import itertools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import polars as pl

from edgefirst_assets.metrics.matching.truths import rename, split_ground_truth
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.metrics.state.objects import box_iou
from edgefirst_assets.schema.classes import apply_aliases, class_key
from edgefirst_assets.schema.columns import FRAME_KEY, Kind

_BATCHES = 2  # a few hundred frames are enough, and a long session should not cost more
_TRUTHS_A_FRAME, _RESULTS_A_FRAME = 20, 40
_SAME_PLACE_IOU = 0.5
# A tracker lags a little, so a shift must close a large part of the gap to a perfect IoU.
_GAP_CLOSED, _MIN_GAIN = 0.3, 0.02
_FEWEST_TRUTHS = 3


class Numbering(NamedTuple):
    """How the class and frame numbers of the predictions were interpreted."""

    names: Mapping[int, str]  # by `label_index`; empty where classes are bare numbers
    first_class: int | None  # the model's `first_class` setting
    first_frame: int | None  # None without sequences


def offset_warnings(
    annotations: pl.DataFrame,
    predictions: Iterable[pl.DataFrame],
    settings: ScoringSettings,
    numbering: Numbering,
) -> list[str]:
    rows = pl.concat(itertools.islice(predictions, _BATCHES))
    seen = rows.select(FRAME_KEY).unique()
    found = split_ground_truth(
        annotations.join(seen, on=FRAME_KEY, how="semi", nulls_equal=True, maintain_order="left"), settings
    )
    objects = found.objects.filter(~pl.col("ignored"), pl.col("index") < _TRUTHS_A_FRAME)
    truths = found.frames[objects["position"]].select(
        *FRAME_KEY,
        truth=pl.int_range(pl.len()),
        true_key=rename(objects["label"], class_key),
        true_box=objects["box_pixels"],
    )
    results = rows.filter(kind=Kind.OBJECT).select(*FRAME_KEY, "label", "label_index", "score", "box_pixels")
    results = results.filter(
        pl.col("score").rank("ordinal", descending=True).over(FRAME_KEY) <= _RESULTS_A_FRAME
    )
    if truths.is_empty() or results.is_empty():
        return []
    warnings = (_frames_off(truths, results, numbering), _classes_off(truths, results, settings, numbering))
    return [warning for warning in warnings if warning]


def _pairs(truths: pl.DataFrame, results: pl.DataFrame, shift: int = 0) -> pl.DataFrame:
    """Join each ground-truth object with each prediction on the frame `shift` later, and add their `iou`."""
    number = pl.col("frame").cast(pl.Int64)
    pairs = truths.with_columns(number + shift).join(
        results.with_columns(number), on=FRAME_KEY, nulls_equal=True
    )
    return pairs.with_columns(iou=box_iou("true_box", "box_pixels"))


def _frames_off(truths: pl.DataFrame, results: pl.DataFrame, numbering: Numbering) -> str | None:
    truths = truths.drop_nulls("frame")
    if numbering.first_frame is None or len(truths) < _FEWEST_TRUTHS:
        return None
    overlaps = {}
    for shift in (0, 1, -1):
        best = _pairs(truths, results, shift).group_by("truth").agg(pl.max("iou"))
        overlaps[shift] = float(best["iou"].sum()) / len(truths)
    shift = max(overlaps, key=overlaps.__getitem__)
    first = numbering.first_frame + shift
    if overlaps[shift] - overlaps[0] < max(_MIN_GAIN, _GAP_CLOSED * (1 - overlaps[0])) or first < 0:
        return None
    return (
        f"Its boxes fit the labels of the frame {'before' if shift > 0 else 'after'} far better than their "
        f"own (a mean IoU of {overlaps[shift]:.2f} against {overlaps[0]:.2f}). "
        f"If its results count frames from {first}, set first_frame = {first}."
    )


def _classes_off(
    truths: pl.DataFrame, results: pl.DataFrame, settings: ScoringSettings, numbering: Numbering
) -> str | None:
    pairs = _pairs(truths, results).filter(pl.col("iou") >= _SAME_PLACE_IOU)
    best = (
        pairs.sort("score", "label_index", descending=True)
        .unique("truth", keep="first")
        .drop_nulls("label_index")
    )
    counts = best.group_by("true_key", "label", "label_index").len().rows()

    def share(shift: int) -> float:
        def key(label: str, number: int) -> str:
            name = numbering.names.get(number - shift, str(number - shift)) if shift else label
            return class_key(apply_aliases(name, settings.aliases))

        return float(
            sum(count for true, label, number, count in counts if key(label, number) == true) / len(best)
        )

    first = min(numbering.names, default=0) if numbering.first_class is None else numbering.first_class
    for shift in (1, -1) if counts else ():
        if share(shift) > max(0.5, 2 * share(0)) and first + shift >= 0:
            return (
                f"Its classes are right on {share(0):.0%} of the objects that it finds, and on "
                f"{share(shift):.0%} if they count from {first + shift}. "
                f"If they do, set first_class = {first + shift}."
            )
    return None

"""Semantic segmentation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import polars as pl

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.imaging.geometry import Rect, resize_labels
from edgefirst_assets.imaging.masks import decode_class_map, decode_rle
from edgefirst_assets.metrics.matching.records import Array, Records, nest
from edgefirst_assets.metrics.matching.truths import (
    Truths,
    has_row_in,
    name_of_pixel,
    name_of_predicted_pixel,
)
from edgefirst_assets.metrics.matching.zones import scored_pixels
from edgefirst_assets.metrics.results import FrameErrors, Metrics
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.metrics.state.columns import Cells
from edgefirst_assets.metrics.state.kinds import Tally
from edgefirst_assets.metrics.state.loading import load_lists
from edgefirst_assets.metrics.state.vocabulary import NO_LABEL, ClassNumbers
from edgefirst_assets.metrics.statistics.operating_point import ratio
from edgefirst_assets.metrics.tasks.tally_task import TallyTask
from edgefirst_assets.metrics.tasks.task import Batch, Metric, Painter
from edgefirst_assets.schema.classes import BACKGROUND, class_key
from edgefirst_assets.schema.columns import UNSEEN_PIXEL, Column, Kind

_COUNTS = pl.Schema({"truth": pl.String(), "predicted": pl.String(), "count": pl.Int64()})
_Cell = tuple[int, str, str | None, int]  # position, true class, predicted class, pixels


class Semantic(TallyTask):
    name = "semantic"
    title = "Class maps"
    needs = "class maps or instance masks"
    unit = "pixel"
    kind = Kind.SEMANTIC
    rank = 30
    own_classes = (BACKGROUND,)

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return {
            "semantic.miou": Metric("Overlap with the labels, averaged over classes", "headline"),
            "semantic.pixel_accuracy": Metric("Share of pixels given the right class", "headline"),
        }

    @property
    def columns(self) -> Mapping[str, Column]:
        return {"pixel_counts": Column(pl.List(pl.Struct(_COUNTS)), "Pixels by true and predicted class")}

    def labelled(self, truths: Truths) -> pl.Expr:
        if truths.class_maps.is_empty():
            return pl.lit(truths.has_outlines)
        return has_row_in(truths.class_maps) | has_row_in(truths.outlined)

    def score(self, batch: Batch) -> Mapping[str, pl.Series]:
        # Without this check, every detector would pay to draw the ground truth.
        if not self.is_predicted(batch.settings.tasks):
            return {}
        truths = batch.truths.before_zones or batch.truths
        return {"pixel_counts": _pixel_counts(batch.class_maps, truths, batch.settings)}

    def load_cells(self, paths: Sequence[Records], numbers: ClassNumbers) -> Cells:
        (rows,) = load_lists(paths, list(self.columns), numbers)
        return Cells(
            rows["frame"], rows["truth"], rows["predicted"], rows["count"], np.zeros_like(rows["truth"])
        )

    def tally(self, cells: Cells, frames: Array, renumber: Array, classes: Sequence[str]) -> Tally:
        # As in detection, predicting an unscored class on background is not an error.
        is_unscored = (cells.predicted != NO_LABEL) & (renumber[cells.predicted] == NO_LABEL)
        on_background = renumber[cells.label] == [*map(class_key, classes)].index(BACKGROUND)
        cells = replace(cells, predicted=np.where(is_unscored & on_background, cells.label, cells.predicted))
        return super().tally(cells, frames, renumber, classes)

    def measure(self, tally: Tally) -> Metrics:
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
        return {
            "semantic.miou": ratio(ious.sum(), len(ious)),
            "semantic.pixel_accuracy": ratio(both.sum(), true.sum()),
        }

    def draw(self, errors: FrameErrors, painter: Painter) -> tuple[str, str]:
        painter.draw_class_maps()
        return f"{errors.misses / errors.truths:.0%} of the scored pixels are wrong", ""


def _pixel_counts(predicted_maps: pl.DataFrame, truths: Truths, settings: ScoringSettings) -> pl.Series:
    """Count each frame's pixels by true and predicted class.

    Void and unseen pixels are left out, and so are those that the window or the zones hide.
    Without a predicted map, every pixel is wrong.
    """
    predicted_pngs = dict(predicted_maps.select("position", "mask").iter_rows())
    true_pngs = dict(truths.class_maps.iter_rows())
    sizes = truths.frames["size"].to_list()
    view = Rect(*settings.window).slices if settings.window else (slice(None), slice(None))

    predicted_name = cache(partial(name_of_predicted_pixel, settings=settings))
    true_name = cache(partial(name_of_pixel, settings=settings))

    def count(position: int) -> list[_Cell]:
        size = tuple(sizes[position])
        if position in true_pngs:
            truth = _decode(true_pngs[position], size)
            names = [true_name(value) for value in range(int(truth.max()) + 1)]
        else:
            truth, names = _draw(truths.objects.filter(position=position), size)
        png = predicted_pngs.get(position)
        predicted = _decode(png, size) if png else np.zeros_like(truth)
        truth, predicted = truth[view], predicted[view]
        if settings.zones.ignore_zones or settings.zone is not None:
            is_scored = scored_pixels(size, settings.zones, settings.zone)[view]
            truth, predicted = truth[is_scored], predicted[is_scored]
        return [
            (position, name, predicted_name(predicted_value) if png else None, pixels)
            for true_value, predicted_value, pixels in _count_pairs(truth, predicted)
            if (name := names[true_value]) is not None and predicted_value != UNSEEN_PIXEL
        ]

    frames = parallel_map(count, truths.frames["labelled_semantic"].arg_true().to_list())
    cells = [cell for frame in frames for cell in frame]
    rows = pl.DataFrame(cells, schema={"position": pl.Int32(), **_COUNTS}, orient="row")
    return nest(rows, _COUNTS, len(sizes))


def _decode(png: bytes, size: tuple[int, ...]) -> Array:
    class_map = decode_class_map(png)
    return class_map if class_map.shape[::-1] == size else resize_labels(class_map, size)


def _draw(objects: pl.DataFrame, size: tuple[int, ...]) -> tuple[Array, list[str | None]]:
    """Draw a height x width instance map, and return it with the class of each value.

    Ignored objects and those with only a box are void. Void is drawn first, and smaller objects over larger
    ones.
    """
    canvas = np.zeros(size[::-1], np.uint16)
    names: list[str | None] = [BACKGROUND]
    layers = objects.with_columns(void=pl.col("ignored") | pl.col("rle").is_null()).sort(
        "void", "area", descending=True, maintain_order=True
    )
    for label, void, rle, box in layers.select("label", "void", "rle", "box_pixels").iter_rows():
        if rle is not None:
            canvas[decode_rle(rle, size) > 0] = len(names)
        else:
            left, top = (max(0, math.floor(edge)) for edge in box[:2])
            right, bottom = (max(0, math.ceil(box[axis] + box[axis + 2])) for axis in (0, 1))
            canvas[top:bottom, left:right] = len(names)
        names.append(None if void else label)
    return canvas, names


def _count_pairs(truth: Array, predicted: Array) -> list[tuple[int, int, int]]:
    """Return (true value, predicted value, pixels) triples. It counts runs, as maps are mostly long runs."""
    pairs = ((truth.astype(np.uint32) << 16) | predicted).ravel()
    starts = np.flatnonzero(np.concatenate([[True], pairs[1:] != pairs[:-1]])[: len(pairs)])
    values, value_of_run = np.unique(pairs[starts], return_inverse=True)
    counts = np.bincount(value_of_run, np.diff(starts, append=len(pairs))).astype(np.int64)
    return list(zip((values >> 16).tolist(), (values & 0xFFFF).tolist(), counts.tolist(), strict=True))

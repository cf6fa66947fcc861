"""Small Markdown previews of one session, for the Dagster UI."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgefirst_assets.cache.reader import open_cache
from edgefirst_assets.cache.sample import Sample
from edgefirst_assets.captures.filenames import is_recording
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.captures.frames.loading import FRAME_COLUMNS, frame_refs, load_frames
from edgefirst_assets.imaging.geometry import Transform, resize_labels
from edgefirst_assets.imaging.masks import decode_class_map, masks_to_input
from edgefirst_assets.insight.sample import FrameId, rows_of
from edgefirst_assets.report.drawing.excerpt import PREDICTION_COLUMNS
from edgefirst_assets.report.drawing.pictures import (
    Mark,
    Picture,
    as_picture,
    paths_of,
    tint_classes,
    tint_masks,
    viewed,
    whole_view,
    xywh_in_view,
    xyxy_in_view,
)
from edgefirst_assets.report.formats.markdown import markdown_table
from edgefirst_assets.report.formats.templating import render
from edgefirst_assets.report.formatting import data_uri, frame_name, short_name
from edgefirst_assets.report.palette import IGNORED, class_colour
from edgefirst_assets.schema.classes import BACKGROUND, class_key
from edgefirst_assets.schema.columns import FRAME_KEY, SHAPE_COLUMNS, Kind
from edgefirst_assets.schema.skeletons import Skeletons
from edgefirst_assets.schema.thresholds import Thresholds
from edgefirst_assets.storage.tables import read_table
from edgefirst_assets.text.wording import counted

_SHOWN_CLASSES = 20
_BAR_LENGTH = 24

_TILES = 6
_TILE_COLUMNS = 3
_TILE_SIDE = 192
_OBJECTS_PER_TILE = 20
_RECORDED_FRAMES = 60  # a recording is decoded from its start


def class_histogram(annotations: pl.DataFrame) -> str:
    """Return a Markdown table, with bars, of how often each class is labelled."""
    counts = annotations["label"].drop_nulls().value_counts().sort("count", "label", descending=[True, False])
    if counts.is_empty():
        maps = (annotations["kind"] == Kind.SEMANTIC).sum()
        return f"Labelled pixel by pixel, in {counted(int(maps), 'frame')}." if maps else "No labels."
    most = counts["count"][0]
    rows = [
        (short_name(label), f"{count:,}", "█" * round(_BAR_LENGTH * count / most) or "▏")
        for label, count in counts.head(_SHOWN_CLASSES).iter_rows()
    ]
    lines = markdown_table(("Class", "Labels", ""), "lrl", rows)
    if counts.height > _SHOWN_CLASSES:
        lines += ["", f"The {_SHOWN_CLASSES} most frequent of {counts.height:,} classes."]
    return "\n".join(lines)


def contact_sheet(cache: Path) -> str:
    """Return Markdown that shows evenly spaced cached frames with their labels."""
    samples = open_cache(cache, verify=False)
    if not len(samples):
        return "The cache holds no frames."
    positions = np.linspace(0, len(samples) - 1, min(_TILES, len(samples))).round().astype(int)
    tiles = [_tile(samples[position], samples.classes) for position in positions]
    return (
        f"{len(tiles)} of {counted(len(samples), 'frame')}, as cached, with their labels.\n\n"
        f"![Cached frames]({_sheet(tiles)})"
    )


def predictions_sheet(
    source: SessionSource,
    annotations: Path,
    predictions: Path,
    classes: Sequence[str],
    thresholds: Thresholds,
) -> str:
    """Return Markdown that shows evenly spaced frames with a model's predictions at its threshold."""
    predicted = read_table(predictions, FRAME_KEY).unique()
    frames = read_table(annotations, FRAME_COLUMNS).unique(FRAME_KEY, maintain_order=True)
    frames = frames.join(predicted, on=FRAME_KEY, how="semi", nulls_equal=True, maintain_order="left")
    if frames.is_empty():
        return "The model has no predictions on this session."
    is_recorded = any(map(is_recording, frames["file"][0].split("/")))
    reach = min(frames.height, _RECORDED_FRAMES) if is_recorded else frames.height
    chosen = frames[np.linspace(0, reach - 1, min(_TILES, reach)).round().astype(int)]
    ids = [FrameId(source.name, *key) for key in chosen.select(FRAME_KEY).rows()]
    rows = rows_of(predictions, PREDICTION_COLUMNS, ids).sort("score", descending=True, nulls_last=True)
    tiles = []
    for key, frame in zip(ids, load_frames(source, frame_refs(chosen)), strict=True):
        view = whole_view(frame.ref.size, _TILE_SIDE)
        own = rows.filter(pl.col("name") == key.name, pl.col("frame").eq_missing(key.frame))
        picture = _predicted(viewed(frame.rgb(view.input_size), view), view, own, classes, thresholds)
        guess = own.filter(kind=Kind.CLASS).drop_nulls("score").head(1).select("label", "score").rows()
        tiles.append(
            (frame_name(*key[1:]) + "".join(f": {label} {score:.2f}" for label, score in guess), picture)
        )
    return (
        f"{len(tiles)} of {counted(frames.height, 'frame')}, with predictions at the model's threshold.\n\n"
        f"![Predictions]({_sheet(tiles)})"
    )


def _sheet(tiles: Sequence[tuple[str, Picture]]) -> str:
    """Return a grid of captioned pictures as a data URI."""
    svg = render("contact_sheet.svg", tiles=tiles, columns=min(_TILE_COLUMNS, len(tiles)))
    return data_uri("image/svg+xml", svg.encode())


def _class_colours(classes: Sequence[str]) -> list[str | None]:
    return [None if class_key(name) == BACKGROUND else class_colour(n) for n, name in enumerate(classes)]


def _predicted(
    rgb: NDArray[np.uint8],
    view: Transform,
    rows: pl.DataFrame,
    classes: Sequence[str],
    thresholds: Thresholds,
) -> Picture:
    for png in rows.filter(kind=Kind.SEMANTIC)["mask"].drop_nulls().head(1):
        rgb = tint_classes(
            rgb, resize_labels(decode_class_map(png), view.input_size), _class_colours(classes)
        )
    objects = rows.filter(kind=Kind.OBJECT).drop_nulls(["label", "score", "box_pixels"])
    limits = pl.Series(thresholds.for_classes(objects["label"]), dtype=pl.Float64)
    objects = objects.filter(pl.col("score") >= limits).head(_OBJECTS_PER_TILE)
    colours: dict[str, str] = {}
    marks = []
    for row in objects.iter_rows(named=True):
        label = row["label"]
        text = "" if label in colours else f"{label} {row['score']:.2f}"
        colour = colours.setdefault(label, class_colour(len(colours)))
        box = xywh_in_view(row["box_pixels"], view)
        marks.append(Mark(box, colour, text, paths=paths_of(row, Skeletons(), view)))
    if (outlined := objects.drop_nulls("rle")).height:
        masks = masks_to_input(outlined["rle"].to_list(), view)
        rgb = tint_masks(rgb, masks, [colours[label] for label in outlined["label"]])
    return as_picture(rgb, marks)


def _tile(sample: Sample, classes: tuple[str, ...]) -> tuple[str, Picture]:
    view = whole_view(sample.transform.input_size, _TILE_SIDE)
    # Averaging every pixel would be most of the cost, and twice the tile's resolution looks the same.
    rgb = viewed(np.asarray(cv2.resize(sample.image, np.multiply(view.input_size, 2).tolist())), view)
    names = [classes[label] if label >= 0 else "" for label in sample.labels]
    colours = [class_colour(label) if label >= 0 else IGNORED for label in sample.labels]
    if sample.semantic is not None:
        rgb = tint_classes(rgb, resize_labels(sample.semantic, view.input_size), _class_colours(classes))
    if 0 < len(names) <= _OBJECTS_PER_TILE and sample.masks is not None:
        rgb = tint_masks(rgb, (resize_labels(mask, view.input_size) for mask in sample.masks), colours)
    named_once = [
        "" if name in names[:index] else name for index, name in enumerate(names[:_OBJECTS_PER_TILE])
    ]
    objects = zip(sample.boxes, colours, named_once, sample.ignore, strict=False)
    shapes = {key: sample[key] for key in SHAPE_COLUMNS if sample[key] is not None}
    rows = ({key: each[at].ravel().tolist() for key, each in shapes.items()} for at in range(len(names)))
    marks = [
        Mark(xyxy_in_view(box, view), colour, name, dashed, paths_of(row, Skeletons(), view))
        for (box, colour, name, dashed), row in zip(objects, rows, strict=False)
    ]
    frame_classes = ", ".join(classes[label] for label in sample.frame_labels if label >= 0)
    return f"{sample.name}: {frame_classes}" if frame_classes else sample.name, as_picture(rgb, marks)

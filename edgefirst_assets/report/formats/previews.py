"""Small Markdown previews of one session, for the Dagster UI."""

from pathlib import Path

import cv2
import numpy as np
import polars as pl

from edgefirst_assets.cache.reader import open_cache
from edgefirst_assets.cache.sample import Sample
from edgefirst_assets.classes import BACKGROUND, class_key
from edgefirst_assets.imaging.geometry import Rect, resize_labels
from edgefirst_assets.report.drawing.pictures import (
    Mark,
    Picture,
    as_picture,
    box_in_view,
    tint_classes,
    tint_masks,
    view_of,
    viewed,
)
from edgefirst_assets.report.formats.markdown import markdown_table
from edgefirst_assets.report.formats.templating import render
from edgefirst_assets.report.formatting import data_uri, short_name
from edgefirst_assets.report.palette import IGNORED, class_colour
from edgefirst_assets.schema import Kind
from edgefirst_assets.text import counted

_SHOWN_CLASSES = 20
_BAR_LENGTH = 24

_TILES = 6
_TILE_COLUMNS = 3
_TILE_SIDE = 192
_OBJECTS_PER_TILE = 20


def class_histogram(annotations: pl.DataFrame) -> str:
    """How often each class is labelled, as a table with bars."""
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
    """Frames from across the session as a model sees them, with their labels."""
    samples = open_cache(cache, verify=False)
    if not len(samples):
        return "The cache holds no frames."
    positions = np.linspace(0, len(samples) - 1, min(_TILES, len(samples))).round().astype(int)
    tiles = [_tile(samples[position], samples.classes) for position in positions]
    svg = render("contact_sheet.svg", tiles=tiles, columns=min(_TILE_COLUMNS, len(tiles)))
    return (
        f"{len(tiles)} of {counted(len(samples), 'frame')}, as cached, with their labels.\n\n"
        f"![Cached frames]({data_uri('image/svg+xml', svg.encode())})"
    )


def _tile(sample: Sample, classes: tuple[str, ...]) -> tuple[str, Picture]:
    size = sample.transform.input_size
    view = view_of(size, Rect(0, 0, *size), _TILE_SIDE)
    # Averaging every pixel would be most of the cost, and twice the tile's resolution looks the same.
    rgb = viewed(np.asarray(cv2.resize(sample.image, np.multiply(view.input_size, 2).tolist())), view)
    names = [classes[label] if label >= 0 else "" for label in sample.labels]
    colours = [class_colour(label) if label >= 0 else IGNORED for label in sample.labels]
    if sample.semantic is not None:
        by_class = [
            None if class_key(name) == BACKGROUND else class_colour(n) for n, name in enumerate(classes)
        ]
        rgb = tint_classes(rgb, resize_labels(sample.semantic, view.input_size), by_class)
    if 0 < len(names) <= _OBJECTS_PER_TILE and sample.masks is not None:
        rgb = tint_masks(rgb, (resize_labels(mask, view.input_size) for mask in sample.masks), colours)
    named_once = [
        "" if name in names[:index] else name for index, name in enumerate(names[:_OBJECTS_PER_TILE])
    ]
    objects = zip(sample.boxes, colours, named_once, sample.ignore, strict=False)
    marks = [Mark(box_in_view(box, view), colour, name, dashed) for box, colour, name, dashed in objects]
    frame_classes = ", ".join(classes[label] for label in sample.frame_labels if label >= 0)
    return f"{sample.name}: {frame_classes}" if frame_classes else sample.name, as_picture(rgb, marks)

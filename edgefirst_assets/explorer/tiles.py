"""The tiles of the explorer's grids of objects, frames and suspect labels."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup

from edgefirst_assets.errors import EdgeFirstError
from edgefirst_assets.explorer.filters import link
from edgefirst_assets.explorer.frames import Frames, Seen, annotations_of
from edgefirst_assets.explorer.layers import FrameLayers, Layer, masks_of
from edgefirst_assets.imaging.geometry import Transform
from edgefirst_assets.imaging.masks import decode_rle
from edgefirst_assets.insight.sample import FrameId
from edgefirst_assets.insight.suspects.table import label_place
from edgefirst_assets.metrics.state.objects import FALSE_POSITIVE, FOUND, ID_SWITCH, IGNORED, MISSED
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.report import palette
from edgefirst_assets.report.drawing.pictures import (
    Mark,
    Picture,
    as_picture,
    paths_of,
    tint_masks,
    viewed,
    xywh_in_view,
)
from edgefirst_assets.report.formatting import frame_name
from edgefirst_assets.report.sections.galleries import (
    id_of,
    place_of,
    region_of,
    suspect_marks,
    suspect_words,
)
from edgefirst_assets.schema.skeletons import Skeletons

_MAX_MARKS = 200
_CAUSES = {
    (MISSED, "low_score"): "Its score is under the threshold",
    (MISSED, "poor_box"): "The detection is too far off",
    (MISSED, "not_seen"): "The model does not detect it",
    (FOUND, ID_SWITCH): "Its id switches here",
    (FALSE_POSITIVE, "wrong_class"): "It lies on an object of another class",
    (FALSE_POSITIVE, "poor_box"): "It is too far off its object",
    (FALSE_POSITIVE, "duplicate"): "Its object was already found",
    (FALSE_POSITIVE, "background"): "Nothing is labelled there",
}
_TASK_DETAILS = {  # how the columns that only some tasks have are worded
    "distance": "{:.1f} pixels off",
    "line": "crosses {:.32}",
    "direction": "{}",
    "result_track": "id {:.16}",
    "frames": "{:,} frames long",
    "frames_to_first_detection": "first found after {:,} of them",
}


@dataclass(frozen=True)
class Tile:
    href: Markup
    picture: Picture | str  # or why there is none
    title: str
    outcome: str = ""
    detail: str = ""
    place: str = ""
    notes: tuple[str, ...] = ()  # shown below the link, so that they can be selected
    commands: tuple[str, ...] = ()


def object_tiles(
    project: Project, frames: Frames, model: str, rows: list[dict[str, Any]], *, is_of_pixels: bool = False
) -> list[Tile]:
    ids = [FrameId(row["session"], row["name"], row["frame"]) for row in rows]
    seen = frames.views(project, [(frame, row["box"]) for frame, row in zip(ids, rows, strict=True)])
    if is_of_pixels:
        # A frame's rows are consecutive, so its class maps are read once.
        layers_of = lru_cache(1)(lambda frame, size: FrameLayers(project, frame, size, [model]).layers)
        seen = [_with_its_pixels(layers_of, *each) for each in zip(ids, rows, seen, strict=True)]
    skeletons = {row["session"]: _skeletons(project, row["session"]) for row in rows if row.get("keypoints")}
    return [
        Tile(
            link("/frame", frame._asdict(), model=model, box=box_text(row["box"]), track=row.get("track")),
            _picture(each, row, skeletons.get(frame.session), masks_of(project, model, frame, row)),
            _title(row),
            row.get("change") or row["outcome"],
            _detail(row),
            f"{frame.session} / {frame_name(frame.name, frame.frame)}",
        )
        for frame, row, each in zip(ids, rows, seen, strict=True)
    ]


def frame_tiles(
    project: Project,
    frames: Frames,
    session: str,
    rows: list[dict[str, Any]],
    model: str | None,
    order: str | None,
    objects: pl.DataFrame | None,
) -> list[Tile]:
    """Return a tile for each frame, with its `objects`. A row's `figure` is its value of `order`."""
    ids = [FrameId(session, row["name"], row["frame"]) for row in rows]
    return [
        Tile(
            link("/frame", frame._asdict(), model=model, order=order),
            each if isinstance(each, str) else as_picture(each[0], _marks(objects, frame, each[1])),
            frame_name(frame.name, frame.frame),
            detail="" if row.get("figure") is None else f"{order} {row['figure']:.3g}",
        )
        for frame, row, each in zip(
            ids, rows, frames.views(project, [(frame, None) for frame in ids]), strict=True
        )
    ]


def suspect_tiles(project: Project, frames: Frames, rows: list[dict[str, Any]]) -> list[Tile]:
    spots = [region_of(row) for row in rows]
    seen = frames.views(project, [(id_of(spot), spot.box_pixels) for spot in spots])
    return [
        Tile(
            link("/frame", id_of(spot)._asdict(), box=box_text(row["box"])),
            each if isinstance(each, str) else as_picture(each[0], suspect_marks(row, each[1])),
            title,
            row["kind"],
            sentence,
            place_of(spot),
            (label_place(row), row["change"] or ""),
            tuple(f"edgefirst-assets suspects --{verb} {row['id']}" for verb in ("accept", "dismiss")),
        )
        for row, spot, each in zip(rows, spots, seen, strict=True)
        for title, sentence in [suspect_words(row)]
    ]


def _marks(objects: pl.DataFrame | None, frame: FrameId, view: Transform) -> list[Mark]:
    if objects is None:
        return []
    rows = objects.filter(pl.col("frame").eq_missing(frame.frame), name=frame.name).drop_nulls("box")
    return [
        Mark(xywh_in_view(box, view), palette.OUTCOME_COLOURS[outcome], dashed=outcome in (MISSED, IGNORED))
        for box, outcome in rows.select("box", "outcome").head(_MAX_MARKS).rows()
    ]


def _skeletons(project: Project, session: str) -> Skeletons:
    with contextlib.suppress(EdgeFirstError):  # the tile says that its session has gone
        return SessionFacts.of(annotations_of(project, session).require()).skeletons_under(project.config)
    return Skeletons()


def _title(row: Mapping[str, Any]) -> str:
    return " ".join(filter(None, [row["label"] or "any class", row.get("keypoint"), row.get("track")]))


def box_text(box: list[float] | None) -> str | None:
    return ",".join(f"{each:g}" for each in box) if box else None


def _picture(
    seen: Seen, row: Mapping[str, Any], skeletons: Skeletons | None, masks: Mapping[str, str]
) -> Picture | str:
    if isinstance(seen, str):
        return seen
    if not row.get("box"):
        return as_picture(seen[0])
    box = xywh_in_view(row["box"], seen[1])
    rgb = seen[0] // 5 * 3  # dimmed, so that the object stands out in a crowd
    inside = np.s_[max(box.y, 0) : max(box.y + box.height, 0), max(box.x, 0) : max(box.x + box.width, 0)]
    rgb[inside] = seen[0][inside]
    for colour, rle in masks.items():
        mask = decode_rle(rle, seen[1].source_size).astype(np.uint8)
        rgb = tint_masks(rgb, [viewed(mask * np.uint8(255), seen[1]) > 127], [colour])
    colour, paths = palette.OUTCOME_COLOURS[row["outcome"]], paths_of(row, skeletons or Skeletons(), seen[1])
    return as_picture(rgb, [Mark(box, colour, dashed=row["outcome"] in (MISSED, IGNORED), paths=paths)])


def _with_its_pixels(
    layers_of: Callable[[FrameId, tuple[int, int]], list[Layer]],
    frame: FrameId,
    row: Mapping[str, Any],
    seen: Seen,
) -> Seen:
    """Tint the pixels that have a row's true class and its predicted class, and dim the others."""
    if isinstance(seen, str):
        return seen
    rgb, view = seen
    with contextlib.suppress(EdgeFirstError):  # the page says that its results are stale
        truth, predicted = (each.class_map for each in layers_of(frame, view.source_size))
        if truth and predicted and row["predicted_label"]:
            masks = truth.pixels_of(row["label"]), predicted.pixels_of(row["predicted_label"])
            both = np.logical_and(*(viewed(each * np.uint8(255), view) > 127 for each in masks))
            rgb = tint_masks(
                np.where(both[..., None], rgb, rgb // 3), [both], [palette.OUTCOME_COLOURS[row["outcome"]]]
            )
    return rgb, view


def _detail(row: Mapping[str, Any]) -> str:
    is_confused = (row["outcome"], row["cause"]) == (MISSED, "wrong_class")
    cause = (
        f"Predicted as {row['predicted_label']}"
        if is_confused
        else _CAUSES.get((row["outcome"], row["cause"]))
    )
    figures = [f"{row['count']:,} pixels"] * (row["count"] > 1)
    for name, column in (("score", "score"), ("IoU", "iou"), ("baseline's score", "baseline_score")):
        figures += [] if row.get(column) is None else [f"{name} {row[column]:.2f}"]
    for column, text in _TASK_DETAILS.items():
        figures += [] if row.get(column) is None else [text.format(row[column])]
    return " · ".join(filter(None, [cause, *figures]))

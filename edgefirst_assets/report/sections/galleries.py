"""The pictures that explain a result: lost objects, worst frames, suspect labels and drifted sessions."""

import contextlib
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
from hotcoco import mask as coco_mask
from numpy.typing import NDArray

from edgefirst_assets.captures.frames.loading import frame_refs, load_frames
from edgefirst_assets.errors import EdgeFirstError
from edgefirst_assets.imaging.geometry import Transform
from edgefirst_assets.insight.sample import FrameId
from edgefirst_assets.insight.suspects.table import BAD_BOX, LIKELY, MISSING, WRONG_CLASS
from edgefirst_assets.metrics.results import FrameErrors, GateResult, LostObject, ModelResult
from edgefirst_assets.report import palette
from edgefirst_assets.report.contents import ReportContents
from edgefirst_assets.report.drawing.excerpt import Excerpt
from edgefirst_assets.report.drawing.outcomes import DrawnObject
from edgefirst_assets.report.drawing.panels import FramePainter, Panel, Style, outcome_picture
from edgefirst_assets.report.drawing.pictures import (
    Mark,
    as_picture,
    close_up,
    size_to_decode,
    viewed,
    whole_view,
    xywh_in_view,
)
from edgefirst_assets.report.formatting import frame_name, short_name
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.columns import FRAME_KEY
from edgefirst_assets.storage.tables import read_table

_Found = TypeVar("_Found", LostObject, FrameErrors)
View = tuple[NDArray[np.uint8], Transform]

_LOST_SHOWN = 6
_WORST_SHOWN = 6
_FRAME_SIDE = 540
_NEAR_IOU = 0.1

_DRIFTED_SHOWN = 3

Suspect = Mapping[str, Any]  # a row of the table

_SUSPECTS_SHOWN = 12


class FrameRegion(NamedTuple):
    """A region to picture: a box, or the whole frame if `box_pixels` is None."""

    session: str
    name: str
    frame: int | None
    box_pixels: tuple[float, ...] | None = None


Pictured = LostObject | FrameErrors | FrameRegion


@dataclass(frozen=True)
class Figure:
    title: str
    detail: str
    place: str
    panels: list[Panel]
    style: Style = "outcomes"


def id_of(found: Pictured) -> FrameId:
    return FrameId(found.session, found.name, found.frame)


def choose_lost(gate: GateResult | None) -> list[LostObject]:
    return _varied(gate.lost if gate else [], lambda lost: (lost.session, lost.label))[:_LOST_SHOWN]


def choose_worst(model: ModelResult) -> list[FrameErrors]:
    chosen = _varied(model.worst_frames, lambda errors: errors.session)[:_WORST_SHOWN]
    return sorted(chosen, key=model.worst_frames.index)


def load_views(
    contents: ReportContents,
    annotations: Mapping[str, pl.DataFrame],
    wanted: Sequence[Pictured],
) -> dict[Pictured, View]:
    """Load a close-up of each box and a whole picture of each frame, skipping frames that fail to load."""
    views: dict[Pictured, View] = {}
    for session in contents.sessions:
        here = [found for found in wanted if found.session == session.name]
        if not here or session.name not in annotations:
            continue
        rows = annotations[session.name].unique(FRAME_KEY, maintain_order=True)
        frames = [
            (ref, shown)
            for ref, key in zip(frame_refs(rows), rows.select(FRAME_KEY).iter_rows(), strict=True)
            if (shown := [found for found in here if (found.name, found.frame) == key])
        ]
        # The store is enough for every number, so a source that has gone must not stop the report.
        with contextlib.suppress(EdgeFirstError, OSError):
            loaded = load_frames(session.source, [ref for ref, _ in frames])
            for (ref, shown), source in zip(frames, loaded, strict=True):
                plans = {found: _view(found, ref.size) for found in shown}
                with contextlib.suppress(EdgeFirstError, OSError):
                    rgb = source.rgb(size_to_decode(ref.size, plans.values()))
                    views |= {found: (viewed(rgb, view), view) for found, view in plans.items()}
    return views


def lost_figure(
    lost: LostObject, view: View, baseline: Sequence[DrawnObject], candidate: Sequence[DrawnObject]
) -> Figure:
    """Show the baseline's detection beside the missed object and the candidate's nearest false positive."""
    before = _nearest(baseline, "found", lost)
    label = class_key(lost.predicted_label or lost.label)
    alike = [each for each in candidate if class_key(each.label or "") == label]
    after = [*_nearest(candidate, "missed", lost), *_nearest(alike, "false_alarm", lost)]
    if lost.cause == "wrong_class":
        reason = (
            f"the candidate calls it {short_name(lost.predicted_label or '')}, at {lost.candidate_score:.3f}"
        )
    elif lost.cause == "low_score":
        reason = f"the candidate scores it only {lost.candidate_score:.3f}, below its threshold"
    elif lost.cause == "poor_box":
        reason = "the candidate's box is too far off"
    else:
        reason = "the candidate does not detect it"
    panels = [
        Panel(outcome_picture(*view, before), "Baseline"),
        Panel(outcome_picture(*view, after), "Candidate"),
    ]
    return Figure(
        lost.label, f"The baseline scores it {lost.baseline_score:.3f}; {reason}.", place_of(lost), panels
    )


def worst_figure(errors: FrameErrors, view: View, excerpt: Excerpt, objects: Sequence[DrawnObject]) -> Figure:
    painter = FramePainter(*view, excerpt, id_of(errors), objects)
    title, detail = excerpt.task.draw(errors, painter)
    return Figure(title, detail, place_of(errors), painter.panels, painter.style)


def _varied(ranked: Sequence[_Found], group_of: Callable[[_Found], Hashable]) -> list[_Found]:
    """Take each group's first item, then each group's second, and so on, since nearby frames look alike."""
    seen: Counter[Hashable] = Counter()

    def turn(found: _Found) -> int:
        seen[group_of(found)] += 1
        return seen[group_of(found)]

    return sorted(ranked, key=turn)


def _view(found: Pictured, size: tuple[int, int]) -> Transform:
    if isinstance(found, FrameErrors) or found.box_pixels is None:
        return whole_view(size, _FRAME_SIDE)
    return close_up(size, found.box_pixels)


def _nearest(objects: Sequence[DrawnObject], outcome: str, lost: LostObject) -> list[DrawnObject]:
    """Return the object with this outcome that overlaps the lost one most, or nothing if none is near."""
    objects = [found for found in objects if found.outcome == outcome]
    boxes = np.array([found.box_pixels for found in objects]).reshape(-1, 4)
    overlaps = coco_mask.bbox_iou(boxes, np.array([lost.box_pixels]), [False]).ravel()
    return [objects[overlaps.argmax()]] if overlaps.max(initial=0) >= _NEAR_IOU else []


def place_of(found: Pictured) -> str:
    return f"{short_name(found.session)} / {short_name(frame_name(found.name, found.frame))}"


def choose_drifted(contents: ReportContents) -> list[FrameRegion]:
    """Return the first frame of the last few drifted sessions by name.

    Later video frames are slow to reach.
    """
    drifted = [
        (session.name, session.annotations)
        for session in contents.sessions
        if session.annotations and contents.insight.profiles.get(session.name, {}).get("drifted")
    ]
    return [
        FrameRegion(name, *read_table(path, FRAME_KEY).row(0)) for name, path in drifted[-_DRIFTED_SHOWN:]
    ]


def drifted_figure(spot: FrameRegion, view: View) -> Figure:
    return Figure(spot.session, "begins like this.", place_of(spot), [Panel(as_picture(view[0]))])


def choose_suspects(table: Path | None) -> list[Suspect]:
    if table is None:
        return []
    return [*read_table(table).filter(pl.col("score") >= LIKELY).head(_SUSPECTS_SHOWN).to_dicts()]


def region_of(suspect: Suspect) -> FrameRegion:
    """Return the region that covers both the label's box and the suggested box."""
    boxes = [box for box in (suspect["box"], suspect["suggested_box"]) if box]
    starts = [min((box[at] for box in boxes), default=0) for at in (0, 1)]
    sides = [max((box[at] + box[at + 2] for box in boxes), default=0) - starts[at] for at in (0, 1)]
    return FrameRegion(
        suspect["session"], suspect["name"], suspect["frame"], (*starts, *sides) if boxes else None
    )


def suspect_words(suspect: Suspect) -> tuple[str, str]:
    """Return a title and a sentence that describe a suspect label."""
    label, suggested = (short_name(suspect[key] or "", 40) for key in ("label", "suggested"))
    title, sentence = {
        MISSING: (f"{suggested}?", "The models see it, and it has no label"),
        WRONG_CLASS: (f"{label}, or {suggested}?", "The models give it another class"),
        BAD_BOX: (label, "The models put its box elsewhere"),
    }.get(suspect["kind"], (label, "No model sees anything here"))
    return title, f"{sentence} (score {suspect['score']:.2f})."


def suspect_marks(suspect: Suspect, view: Transform) -> list[Mark]:
    marks = []
    if suspect["suggested_box"]:
        marks.append(Mark(xywh_in_view(suspect["suggested_box"], view), palette.FALSE_POSITIVE))
    if suspect["box"] and suspect["kind"] != MISSING:
        marks.append(Mark(xywh_in_view(suspect["box"], view), palette.LAYER_COLOURS[0], dashed=True))
    return marks


def suspect_figure(suspect: Suspect, view: View) -> Figure:
    picture = as_picture(view[0], suspect_marks(suspect, view[1]))
    return Figure(*suspect_words(suspect), place_of(region_of(suspect)), [Panel(picture)])

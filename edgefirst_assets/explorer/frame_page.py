"""What the page of one frame shows, and which frame an address means."""

from collections.abc import Mapping
from typing import Any

import cv2
import polars as pl

from edgefirst_assets.captures.frames.loading import FrameRef, frame_refs
from edgefirst_assets.errors import ConfigError, EdgeFirstError, SessionError
from edgefirst_assets.explorer.filters import link
from edgefirst_assets.explorer.frames import Frames, frames_in, index_of, why_gone
from edgefirst_assets.explorer.layers import FrameLayers
from edgefirst_assets.explorer.listings import frame_orders, in_order, session_objects
from edgefirst_assets.explorer.watching import Watcher
from edgefirst_assets.insight.sample import FrameId
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.report.formatting import data_uri, frame_name
from edgefirst_assets.schema.columns import FRAME_KEY

_JPEG_QUALITY = 92
_KEPT = ("view", "order", "track")  # from frame to frame


def frame_page(watcher: Watcher, frames: Frames, asked: Mapping[str, str]) -> dict[str, Any]:
    project, frame = watcher.project, _frame_id(asked)
    if reason := watcher.failures.get(frame.session):  # its stored labels are out of date
        raise SessionError(f"Session {frame.session} failed: {reason}")
    table, sequence = frames_in(project, frame.session), _sequence(watcher, asked)
    (ref,) = frame_refs(table.slice(index_of(table, frame), 1))
    gate, place = project.config.gate, index_of(sequence, frame)
    first = asked.get("model") or (gate.candidates[0] if gate else None)
    preferred = [first, asked.get("other"), *((gate.baseline, *gate.candidates) if gate else ())]
    models = list(dict.fromkeys(filter(None, [*preferred, *project.config.models])))[:2]
    drawn = FrameLayers(project, frame, ref.size, models)
    kept = {"session": frame.session, **{key: asked.get(key) or None for key in _KEPT}}
    kept |= dict(zip(("model", "other"), models, strict=False))
    tracked = (each.box for each in drawn.layers[0].shapes if each.track and each.track == kept["track"])
    usual_view = "side" if any(each.class_map for each in drawn.layers) else "layers"
    image, gone = _image(project, frames, frame, ref)
    return {
        "frame": frame,
        "title": frame_name(frame.name, frame.frame),
        "size": ref.size,
        "image": image,
        "gone": gone,
        "drawn": drawn,
        "models": models,
        "all_models": list(project.config.models),
        "kept": kept,
        "steps": {
            way: link("/frame", kept | sequence.row(place + step, named=True))
            for way, step in (("previous", -1), ("next", 1))
            if 0 <= place + step < sequence.height
        },
        "place": place + 1,
        "total": sequence.height,
        "side_by_side": (asked.get("view") or usual_view) == "side",
        "box": _box(asked.get("box", "")) or next(tracked, None),
    }


def frame_sought(watcher: Watcher, asked: Mapping[str, str]) -> dict[str, Any]:
    """Return the query of the frame at the scrubber's `place`, or of the number or name in `find`."""
    sequence, wanted = _sequence(watcher, asked), asked.get("find", "").strip().removeprefix("#")
    if "place" in asked:
        rows = sequence.slice(min(max(_number(asked["place"]), 1), sequence.height) - 1, 1)
    elif asked.get("frame") and wanted.isdecimal():
        gap = (pl.col("frame").cast(pl.Int64) - _number(wanted)).abs()
        rows = sequence.filter(name=asked.get("name")).sort(gap, nulls_last=True)
    else:
        rows = sequence.filter(pl.col("name").str.contains(wanted, literal=True))
        rows = rows.sort(pl.col("name") != wanted, maintain_order=True)
    if rows.is_empty():
        raise SessionError(f"No frame of {asked.get('session')} has `{wanted}` in its name.")
    kept = {key: value for key, value in asked.items() if key not in ("place", "find")}
    return kept | rows.row(0, named=True)


def _sequence(watcher: Watcher, asked: Mapping[str, str]) -> pl.DataFrame:
    """Return FRAME_KEY in the order that the arrow keys follow."""
    project, session, model = watcher.project, asked.get("session", ""), asked.get("model")
    rows = frames_in(project, session)
    if order := asked.get("order"):
        objects = session_objects(watcher.catalog, session, model) if order == "errors" else None
        rows = in_order(frame_orders(project, session, model, rows, objects), order)
    return rows.select(FRAME_KEY)


def _image(project: Project, frames: Frames, frame: FrameId, ref: FrameRef) -> tuple[str, str]:
    """Return the frame as a data URI, and the reason if it cannot be loaded. One of the two is empty."""
    try:
        rgb = frames.load(project.source(frame.session), ref).rgb()
    except EdgeFirstError as error:
        return "", why_gone(error)
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    jpeg = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1]
    return data_uri("image/jpeg", jpeg.tobytes()), ""


def _frame_id(asked: Mapping[str, str]) -> FrameId:
    number = _number(asked["frame"]) if asked.get("frame") else None
    return FrameId(asked.get("session", ""), asked.get("name", ""), number)


def _number(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise ConfigError(f"`{text}` is not a frame number.")
    return int(text)


def _box(text: str) -> list[float] | None:
    """Parse the left, top, width and height of the object to mark, or return None if `text` is not a box."""
    try:
        box = [float(each) for each in text.split(",")]
    except ValueError:
        return None
    return box if len(box) == 4 and all(0 <= abs(each) < 1e9 for each in box) and min(box[2:]) >= 0 else None

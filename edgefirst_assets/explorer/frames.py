"""Load sessions' frames. A frame is only ever looked up in its session's stored table, never by a path."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import polars as pl

from edgefirst_assets.buckets.paths import Place
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.captures.frames.loading import (
    FRAME_COLUMNS,
    FrameLoader,
    FrameRef,
    SourceFrame,
    frame_refs,
)
from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.errors import EdgeFirstError, SessionChangedError, SessionError
from edgefirst_assets.imaging.geometry import Fitted
from edgefirst_assets.insight.sample import FrameId
from edgefirst_assets.pipeline.names import ANNOTATIONS
from edgefirst_assets.pipeline.planning import session_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.stored import StoredFile
from edgefirst_assets.report.drawing.pictures import close_up, size_to_decode, viewed, whole_view
from edgefirst_assets.schema.columns import FRAME_KEY
from edgefirst_assets.storage.hashing import signature
from edgefirst_assets.storage.tables import read_table

Box = Sequence[float] | None  # None for the whole frame
Seen = Fitted | str  # or why it cannot be shown

_THUMBNAIL_SIDE = 360
_OPEN_SESSIONS = 4


def annotations_of(project: Project, session: str) -> StoredFile:
    return session_plan(project, project.source(session).name).steps[ANNOTATIONS].output


def frames_in(project: Project, session: str) -> pl.DataFrame:
    """Return one row per frame of the session, in canonical order."""
    stored = annotations_of(project, session)
    if stored.stamp() is None:
        raise SessionError(
            f"The frames of {session} have not been read yet. `edgefirst-assets run` reads them."
        )
    return _frames(stored.path, str(signature(stored.path.stat())))


def index_of(frames: pl.DataFrame, frame: FrameId) -> int:
    places = (frames["name"].eq(frame.name) & frames["frame"].eq_missing(frame.frame)).arg_true()
    if places.is_empty():
        raise SessionError(
            f"{frame.session} has no such frame. It may have gone since these results were made."
        )
    return int(places[0])


class Frames:
    """Keeps a few sessions open, so that stepping through a recording does not decode it again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loaders: dict[Place, FrameLoader] = {}

    def load(self, source: SessionSource, ref: FrameRef) -> SourceFrame:
        with self._lock:  # a loader that raises is not put back
            loader = self._loaders.pop(source.path, None) or FrameLoader(source, browses=True)
            frame = loader.load(ref)
            self._loaders = dict([*self._loaders.items(), (source.path, loader)][-_OPEN_SESSIONS:])
            return frame

    def views(self, project: Project, wanted: Sequence[tuple[FrameId, Box]]) -> list[Seen]:
        boxes = defaultdict(list)
        for index, (frame, box) in enumerate(wanted):
            boxes[frame].append((index, box))

        def opened(frame: FrameId) -> tuple[FrameId, SourceFrame | str]:
            try:
                table = frames_in(project, frame.session)
                (ref,) = frame_refs(table.slice(index_of(table, frame), 1))
                return frame, self.load(project.source(frame.session), ref)
            except EdgeFirstError as error:
                return frame, why_gone(error)

        def cut(item: tuple[FrameId, SourceFrame | str]) -> dict[int, Seen]:
            own, source = boxes[item[0]], item[1]
            if isinstance(source, str):
                return {index: source for index, _ in own}
            size = source.ref.size
            views = {
                index: close_up(size, box) if box else whole_view(size, _THUMBNAIL_SIDE) for index, box in own
            }
            try:
                rgb = source.rgb(size_to_decode(size, views.values()))
            except EdgeFirstError as error:
                return dict.fromkeys(views, why_gone(error))
            return {index: (viewed(rgb, view), view) for index, view in views.items()}

        in_order = sorted(boxes, key=lambda frame: (frame.session, frame.name, frame.frame or 0))
        seen = {
            index: each for part in parallel_map(cut, map(opened, in_order)) for index, each in part.items()
        }
        return [seen[index] for index in range(len(wanted))]


def why_gone(error: EdgeFirstError) -> str:
    return (
        "This frame has gone or changed since it was scored."
        if isinstance(error, SessionChangedError)
        else str(error)
    )


@lru_cache(maxsize=64)
def _frames(path: Path, version: str) -> pl.DataFrame:
    """Read a session's frames. `version` is only part of the cache key, so a rewritten file is read again."""
    return read_table(path, FRAME_COLUMNS).unique(FRAME_KEY, maintain_order=True)

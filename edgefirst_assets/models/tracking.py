"""Give a detector's objects their ids with ByteTrack, from the library that EdgeFirst's devices run."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl
from edgefirst.tracker import ByteTrack
from numpy.typing import NDArray

from edgefirst_assets.config import TrackerConfig
from edgefirst_assets.imaging.geometry import xywh_to_xyxy
from edgefirst_assets.models.table import only_rows
from edgefirst_assets.schema.columns import Kind, frame_position


def with_tracks(batches: Iterable[pl.DataFrame], config: TrackerConfig) -> Iterator[pl.DataFrame]:
    """Set `object_id` in a session's predictions, and drop the detections that join no track.

    Each sequence starts afresh. The detections on single images are kept, without ids.
    """
    sequence: _Sequence | None = None
    for batch in batches:
        is_due = (batch["kind"] == Kind.OBJECT.value).fill_null(False) & batch["frame"].is_not_null()
        is_given = (is_due & (batch["score"] >= config.low_conf)).fill_null(False).to_numpy()
        # The devices track in fractions of the frame.
        xyxy = xywh_to_xyxy(batch["box_pixels"].to_numpy()) / np.tile(batch["size"].to_numpy(), 2)
        scores, labels = batch["score"].to_numpy(), batch["label"].to_numpy()
        ids = np.full(len(batch), None)
        frames = batch.with_row_index("row").group_by(frame_position().alias("position"), maintain_order=True)
        spans = frames.agg(pl.first("name", "frame", "row"), pl.len()).drop("position").drop_nulls()
        for name, frame, start, count in spans.iter_rows():
            if sequence is None or sequence.name != name:
                sequence = _Sequence(name, config)
            rows = start + np.flatnonzero(is_given[start : start + count])
            ids[rows] = sequence.update(frame, xyxy[rows], scores[rows], labels[rows])
        tracked = batch.with_columns(object_id=pl.Series(ids.tolist(), dtype=pl.String))
        yield only_rows(tracked, ~is_due | tracked["object_id"].is_not_null())


class _Sequence:
    def __init__(self, name: str, config: TrackerConfig) -> None:
        self.name = name
        # The library only compares timestamps with the lifespan, so both can count frames.
        self._tracker = ByteTrack(config.high_conf, config.iou, config.update, config.lifespan_frames)
        self._numbers: dict[str, int] = {}  # its ids are random, so they are numbered from 1
        self._classes: dict[str, int] = {}

    def update(
        self, frame: int, xyxy: NDArray[np.float64], scores: NDArray[np.float64], labels: Iterable[str]
    ) -> list[str | None]:
        """Return the id of each detection on the next frame, or None if it joins no track."""
        classes = np.array([self._classes.setdefault(each, len(self._classes)) for each in labels], np.uintp)
        tracks = self._tracker.update(xyxy.astype(np.float32), scores.astype(np.float32), classes, frame)
        return [
            None if track is None else str(self._numbers.setdefault(track.uuid, len(self._numbers) + 1))
            for track in tracks
        ]

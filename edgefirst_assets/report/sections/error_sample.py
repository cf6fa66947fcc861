"""The kinds of error, on a sample of frames that depends on nothing but the sessions."""

from dataclasses import dataclass

import polars as pl

from edgefirst_assets.insight.sample import FrameId, spaced_frames
from edgefirst_assets.metrics.matching.records import MAX_DETECTIONS
from edgefirst_assets.metrics.statistics.tide import ErrorKind, error_kinds
from edgefirst_assets.metrics.tasks.registry import all_tasks
from edgefirst_assets.report.contents import ReportContents
from edgefirst_assets.report.drawing.excerpt import Excerpt
from edgefirst_assets.schema import FRAME_KEY, Kind

_FRAMES = 300


@dataclass(frozen=True)
class SampledErrors:
    frames: int
    sessions: int
    kinds: list[ErrorKind]


def sample_frames(contents: ReportContents) -> list[FrameId]:
    """Evenly spaced frames of evenly spaced sessions, among those that have a detector's score."""
    signs = [task.soundness for task in all_tasks().values() if task.has_error_kinds]
    scored = {
        part.value
        for model in contents.validation.models.values()
        for part in model.slices
        if part.key == "session" and any(part.metrics.get(name) is not None for name in signs)
    }
    paths = {
        entry.name: path for entry in contents.sessions if entry.name in scored if (path := entry.annotations)
    }
    return spaced_frames(paths, contents.scores_group, _FRAMES)


def sampled_errors(excerpt: Excerpt, sample: list[FrameId]) -> SampledErrors | None:
    """None if the sample holds no true box."""
    positions = [excerpt.positions[frame] for frame in sample if frame in excerpt.positions]
    frames = (
        excerpt.truths.frames.with_columns(position=pl.int_range(pl.len(), dtype=pl.Int32))
        .filter(f"labelled_{excerpt.task.name}", pl.col("position").is_in(positions))
        .select("position", "session", *FRAME_KEY)
    )
    objects = excerpt.truths.objects.with_columns(
        kind=pl.lit(Kind.OBJECT.value), ignore="ignored", iscrowd="crowd", exclude=False
    )
    best = excerpt.predictions.filter(pl.int_range(pl.len()).over("position") < MAX_DETECTIONS)
    kinds = error_kinds(
        frames.join(objects, on="position", how="left", maintain_order="left_right"),
        best.join(frames.select("position", "session"), on="position", maintain_order="left"),
        classes=excerpt.model.classes,
    )
    return SampledErrors(len(frames), frames["session"].n_unique(), kinds) if kinds else None

"""What a detector got right and wrong on a frame, by the same matching that scored it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import polars as pl

from edgefirst_assets.insight.sample import FrameId
from edgefirst_assets.metrics.matching.instance_records import with_classes
from edgefirst_assets.metrics.matching.records import MAX_DETECTIONS
from edgefirst_assets.metrics.matching.truths import of_checked_classes
from edgefirst_assets.metrics.tasks.instance_task import InstanceTask
from edgefirst_assets.report.drawing.excerpt import Excerpt
from edgefirst_assets.schema import Kind
from edgefirst_assets.thresholds import Thresholds


@dataclass(frozen=True)
class Judged:
    """A detection at the shipped threshold, or a truth that none of them found."""

    outcome: Literal["right", "false alarm", "missed", "ignored"]
    label: str | None
    score: float | None
    box_pixels: list[float]  # left, top, width, height
    rle: str | None


def judge(excerpt: Excerpt, frames: Iterable[FrameId]) -> dict[FrameId, list[Judged]]:
    """Truths first, then detections from the best score down. Empty unless the model finds objects."""
    if not isinstance(task := excerpt.task, InstanceTask):
        return {}
    ids = {excerpt.positions[frame]: frame for frame in frames if frame in excerpt.positions}
    is_wanted = pl.col("position").is_in(list(ids))
    detections = excerpt.predictions.filter(is_wanted, kind=Kind.OBJECT).drop_nulls("label")
    limits = Thresholds(excerpt.model.threshold, excerpt.model.class_thresholds).for_classes(
        detections["label"]
    )
    detections = detections.filter(pl.col("score") >= pl.Series(limits, dtype=pl.Float64))
    detections = detections.filter(excerpt.is_scored(detections["label"]))
    detections = of_checked_classes(detections, excerpt.truths.frames)
    truths = excerpt.truths.objects.filter(is_wanted)
    truths = truths.filter(excerpt.is_scored(truths["label"]).fill_null(True))
    detections, truths = task.match(*with_classes(detections, truths))
    unfound = truths.filter(pl.col("found").is_null())
    # The lowest bit stands for IoU 0.5 and objects of any size.
    detections = detections.with_columns(pl.col("matched", "ignored") % 2 == 1).filter(
        ~pl.col("ignored"), pl.int_range(pl.len()).over("position", "class") < MAX_DETECTIONS
    )
    judged: dict[FrameId, list[Judged]] = defaultdict(list)
    for position, ignored, label, box, rle in unfound.select(
        "position", "ignored", "label", "box_pixels", "rle"
    ).iter_rows():
        judged[ids[position]].append(Judged("ignored" if ignored else "missed", label, None, box, rle))
    for position, matched, *detection in detections.select(
        "position", "matched", "label", "score", "box_pixels", "rle"
    ).iter_rows():
        judged[ids[position]].append(Judged("right" if matched else "false alarm", *detection))
    return judged

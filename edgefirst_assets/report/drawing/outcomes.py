"""What a detector got right and wrong on a frame, by the same matching that scored it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from edgefirst_assets.insight.sample import FrameId
from edgefirst_assets.metrics.evidence.objects import FALSE_ALARM, FOUND, IGNORED, MISSED
from edgefirst_assets.metrics.matching.instance_records import capped_ranks
from edgefirst_assets.metrics.matching.records import MAX_DETECTIONS
from edgefirst_assets.metrics.matching.truths import of_checked_classes
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.metrics.tasks.instance_task import InstanceTask
from edgefirst_assets.report.drawing.excerpt import Excerpt
from edgefirst_assets.schema import Kind
from edgefirst_assets.skeletons import Skeletons
from edgefirst_assets.thresholds import Thresholds


@dataclass(frozen=True)
class Judged:
    """A detection at the shipped threshold, or a truth that none of them found."""

    outcome: Literal["found", "false_alarm", "missed", "ignored"]
    label: str | None
    score: float | None
    box_pixels: list[float]  # left, top, width, height
    rle: str | None
    corners: list[float] | None = None
    keypoints: list[float] | None = None
    skeletons: Skeletons = field(default_factory=Skeletons)


def judge(excerpt: Excerpt, frames: Iterable[FrameId]) -> dict[FrameId, list[Judged]]:
    """Truths first, then detections from the best score down. Empty unless the model finds objects."""
    if not isinstance(task := excerpt.task, InstanceTask):
        return {}
    sessions: defaultdict[str, dict[int, FrameId]] = defaultdict(dict)
    for frame in frames:
        if frame in excerpt.positions:
            sessions[frame.session][excerpt.positions[frame]] = frame
    return {
        frame: objects
        for session, ids in sessions.items()
        for frame, objects in _judged(excerpt, task, ids, excerpt.settings[session]).items()
    }


def _judged(
    excerpt: Excerpt, task: InstanceTask, ids: dict[int, FrameId], settings: ScoringSettings
) -> dict[FrameId, list[Judged]]:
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
    detections, truths = task.match(*task.prepared(detections, truths, settings))
    unfound = truths.filter(pl.col("found").is_null())
    # The lowest bit stands for IoU 0.5 and objects of any size.
    detections = detections.with_columns(pl.col("matched", "ignored") % 2 == 1).filter(
        ~pl.col("ignored"), capped_ranks(detections, truths, task.most_detections) < MAX_DETECTIONS
    )
    judged: dict[FrameId, list[Judged]] = defaultdict(list)
    of_truths = unfound.with_columns(
        outcome=pl.when("ignored").then(pl.lit(IGNORED)).otherwise(pl.lit(MISSED)), score=None
    )
    of_results = detections.with_columns(
        outcome=pl.when("matched").then(pl.lit(FOUND)).otherwise(pl.lit(FALSE_ALARM))
    )
    for rows in (of_truths, of_results):
        # Only the shape that was judged is drawn.
        shown = ("position", "outcome", "label", "score", "box_pixels", "rle", *filter(None, [task.shape]))
        for row in rows.select(shown).iter_rows(named=True):
            judged[ids[row.pop("position")]].append(Judged(**row, skeletons=settings.skeletons))
    return judged

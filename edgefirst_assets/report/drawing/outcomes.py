"""What a detector got right and wrong on a frame: its rows of the table of objects, with their shapes."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from edgefirst_assets.insight.sample import FrameId
from edgefirst_assets.metrics.matching.overlaps import box_pairs
from edgefirst_assets.metrics.matching.truths import rename
from edgefirst_assets.metrics.state.objects import FALSE_POSITIVE, FOUND
from edgefirst_assets.metrics.tasks.instance_task import InstanceTask
from edgefirst_assets.report.drawing.excerpt import Excerpt
from edgefirst_assets.results.tables import ObjectTables
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.columns import FRAME_KEY, Kind
from edgefirst_assets.schema.skeletons import Skeletons

_TOUCHING = 1e-9


@dataclass(frozen=True)
class DrawnObject:
    """A detection at the model's threshold, or a ground-truth object that no detection matched."""

    outcome: Literal["found", "false_alarm", "missed", "ignored"]
    label: str | None
    score: float | None
    box_pixels: list[float]  # left, top, width, height
    rle: str | None
    corners: list[float] | None = None
    keypoints: list[float] | None = None
    skeletons: Skeletons = field(default_factory=Skeletons)


def outcomes_on(
    tables: ObjectTables, excerpt: Excerpt, frames: Iterable[FrameId]
) -> dict[FrameId, list[DrawnObject]]:
    """Return each frame's missed objects, and then its detections from the best score down."""
    if not isinstance(task := excerpt.task, InstanceTask):
        return {}
    ids = {excerpt.positions[frame]: frame for frame in frames if frame in excerpt.positions}
    rows = tables.objects_on(excerpt.model.name, task, ids.values())
    positions = [excerpt.positions[FrameId(*key)] for key in rows.select("session", *FRAME_KEY).iter_rows()]
    rows = rows.with_columns(position=pl.Series(positions, dtype=pl.Int32), box_pixels="box").sort(
        "position", maintain_order=True
    )
    is_detection = pl.col("outcome").is_in([FOUND, FALSE_POSITIVE])
    # Only the shape that was judged is drawn.
    shapes = ["box_pixels", "rle", *filter(None, [task.shape])]
    unfound = _with_shapes(
        rows.filter(~is_detection).with_columns(score=None), excerpt.truths.objects, shapes, ["label"]
    )
    predictions = excerpt.predictions.filter(kind=Kind.OBJECT)
    detections = _with_shapes(rows.filter(is_detection), predictions, shapes, ["label", "score"])
    judged: dict[FrameId, list[DrawnObject]] = defaultdict(list)
    for part in (unfound, detections.sort("score", descending=True, maintain_order=True)):
        for row in part.iter_rows(named=True):
            frame = ids[row.pop("position")]
            judged[frame].append(DrawnObject(**row, skeletons=excerpt.settings[frame.session].skeletons))
    return judged


def _with_shapes(
    rows: pl.DataFrame, sources: pl.DataFrame, shapes: list[str], alike: list[str]
) -> pl.DataFrame:
    """Give each row the shapes of the source row that overlaps it most and has equal `alike` columns."""
    sources = sources.drop_nulls(["label", "box_pixels"])
    pairs = box_pairs(rows, sources, least=_TOUCHING, max_pairs=sys.maxsize)
    ours, theirs = (
        each.select(alike).with_columns(rename(each["label"], class_key)) for each in (rows, sources)
    )
    is_alike = (ours[pairs.detection] == theirs[pairs.truth]).select(pl.all_horizontal("*")).to_series()
    best = pl.DataFrame({"row": pairs.detection, "source": pairs.truth, "iou": pairs.iou}).filter(is_alike)
    best = best.sort("iou", descending=True).unique("row", keep="first")
    chosen = pl.repeat(None, len(rows), dtype=pl.Int64, eager=True).scatter(best["row"], best["source"])
    found = sources.select(pl.col(shapes).gather(chosen)).with_columns(
        pl.col("box_pixels").fill_null(rows["box_pixels"])
    )
    return rows.select("position", "outcome", "label", "score").hstack(found)

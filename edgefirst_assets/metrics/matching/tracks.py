"""Decides which labels and predictions are tracks, and which of their boxes are scored."""

import numpy as np
import polars as pl
from hotcoco import mask as coco_mask

from edgefirst_assets.metrics.matching.overlaps import frames_with_both
from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.metrics.matching.track_matcher import MATCH_IOU, assigned
from edgefirst_assets.metrics.matching.truths import Truths, boxes_of, rename
from edgefirst_assets.schema.classes import class_key

TRACK_KEY = ("name", "key", "object_id")


def with_track_keys(rows: pl.DataFrame, frames: pl.DataFrame) -> pl.DataFrame:
    """Add the TRACK_KEY columns and `frame`. An id is unique only within one class of one sequence."""
    return rows.with_columns(
        *frames.select("name", "frame")[rows["position"]], key=rename(rows["label"], class_key)
    )


def tracked_frames(truths: Truths) -> pl.Expr:
    """Flag the frames whose sequence gives each object its own id. All flags are false if no id recurs."""
    in_sequence, scored = pl.col("frame").is_not_null(), truths.objects.filter(~pl.col("ignored"))
    if not (truths.has_objects and truths.frames["frame"].count()) or scored.is_empty():
        return in_sequence & truths.has_objects
    if not scored["object_id"].count():
        return pl.lit(False)
    rows = with_track_keys(scored.select("position", "label", "object_id"), truths.frames).drop_nulls("frame")
    untracked = rows.filter(pl.col("object_id").is_null() | pl.struct(*TRACK_KEY, "frame").is_duplicated())
    is_tracked = ~pl.col("name").is_in(untracked["name"].implode())
    comes_back = rows.filter(is_tracked).select(TRACK_KEY).is_duplicated().any()
    return in_sequence & is_tracked & comes_back


def true_boxes(truths: Truths) -> pl.DataFrame:
    """Return all labelled boxes, unclipped and sorted by `position`, including those only for tracking."""
    objects = truths.objects.select(
        "position",
        "object_id",
        "label",
        "ignored",
        "crowd",
        "index",
        "area",
        box_pixels=pl.coalesce("whole_box", "box_pixels"),
        is_distractor=pl.col("label").is_null() & ~pl.col("crowd"),
    )
    others = truths.frames.select("track_boxes", position=pl.int_range(pl.len(), dtype=pl.Int32)).drop_nulls()
    others = others.explode("track_boxes", empty_as_null=False).unnest("track_boxes")
    others = others.with_columns(
        ignored=pl.col("ignore") | pl.col("exclude"), crowd=False, is_distractor="exclude"
    )
    rows = pl.concat([objects, others.drop("ignore", "exclude")], how="diagonal").sort(
        "position", maintain_order=True
    )
    next_index = pl.col("index").max().fill_null(0) + pl.int_range(pl.len()) + 1
    return rows.with_columns(pl.col("index").fill_null(next_index.over("position")))


def is_removed_by_trackeval(truths: pl.DataFrame, results: pl.DataFrame) -> Array:
    """Flag the tracker boxes of one class that TrackEval removes: those on a distractor or in a crowd."""
    excused = np.zeros(len(results), bool)
    is_distractor, is_crowd = truths["is_distractor"].to_numpy(), truths["crowd"].to_numpy()
    if not (is_distractor.any() or is_crowd.any()):
        return excused
    true, found = boxes_of(truths), boxes_of(results)
    for t, r in frames_with_both(truths["position"].to_numpy(), results["position"].to_numpy()):
        overlaps = coco_mask.bbox_iou(found[r], true[t], is_crowd[t]).T
        rows, columns = assigned(overlaps * (overlaps >= MATCH_IOU) * ~is_crowd[t, None])
        excused[r] = (overlaps[is_crowd[t]] > 0.5).any(axis=0)
        excused[r.start + columns] = is_distractor[t.start + rows]
    return excused

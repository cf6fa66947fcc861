"""A detector's rows of the objects table. Outcomes come from the records, and causes from box overlaps."""

import sys
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from edgefirst_assets.metrics.matching.overlaps import box_pairs
from edgefirst_assets.metrics.matching.records import ANY_SIZE, IOU_THRESHOLDS, Array, size_range
from edgefirst_assets.metrics.settings import SIZES
from edgefirst_assets.metrics.state.objects import (
    FALSE_POSITIVE,
    FOUND,
    IGNORED,
    MISSED,
    ObjectQuery,
    box_iou,
    class_numbers,
    shown_boxes,
)

NEAR_IOU = 0.1  # as in TIDE, a box with a lower IoU counts as background
_TOUCHING = 1e-9
_MAX_PAIRS_AT_ONCE = 1_000_000
_BOX = pl.Array(pl.Float64, 4)
_SHAPE = "^shape$"  # selects the column `shape` only if it exists


Overlap = Callable[[pl.DataFrame], pl.Series]  # returns the overlap of the two objects in each row


def instance_objects(records: pa.Table, query: ObjectQuery, overlap: Overlap | None = None) -> pl.DataFrame:
    """Return the rows of the objects table for a task's records.

    The columns of `records` are, in order: ground truth, detections, matches, boxes, and optionally the
    shapes of the ground truth and of the detections. Overlap is box IoU, unless `overlap` is given.
    """
    lists = [column.combine_chunks() for column in records.columns]
    detections = _with_shapes(_shipped_detections(*lists[1:4], query=query), lists[5:])
    is_explaining = np.zeros(len(records), bool)
    is_explaining[detections.filter("is_wrong")["position"].to_numpy()] = FALSE_POSITIVE in query.outcomes
    truths = _with_shapes(_truths(lists[0], query, is_explaining), lists[4:5])
    parts = (
        [_false_positives(detections.filter("is_wrong"), truths, overlap)]
        if FALSE_POSITIVE in query.outcomes
        else []
    )
    if set(query.outcomes) - {FALSE_POSITIVE}:
        parts.insert(0, _outcomes(truths.filter("is_wanted"), detections, query, overlap))
    names = pl.Series(query.classes, dtype=pl.String)
    sizes = (pl.when(pl.col("sizes") & (1 << size_range([size])) > 0).then(pl.lit(size)) for size in SIZES)
    rows = pl.concat(parts, how="diagonal_relaxed").sort("position", maintain_order=True)
    return rows.with_columns(
        label=names.gather(rows["class"]),
        predicted_label=names.gather(rows["predicted"]),
        size=pl.coalesce(sizes),
        box=shown_boxes(rows),
        count=1,
    )


def _with_shapes(rows: pl.DataFrame, lists: Sequence[pa.Array]) -> pl.DataFrame:
    """Add `shape` from `lists`, which holds one column or none. `item` indexes that column, flattened."""
    shapes = (
        pl.Series("shape", each.flatten().field("shape").take(rows["item"].to_numpy())) for each in lists
    )
    return rows.with_columns(*shapes).drop("item")


def _shipped_detections(
    detections: pa.Array, matches: pa.Array, boxes: pa.Array, *, query: ObjectQuery
) -> pl.DataFrame:
    """Return the detections of the wanted classes that reach their threshold.

    Rows are selected in Arrow, since most are below the threshold.
    """
    items, bits, starts = detections.flatten(), matches.flatten(), detections.offsets.to_numpy()
    starts = starts - starts[0]
    scores = items.field("score").to_numpy()
    rows = np.flatnonzero(scores >= query.threshold[query.is_wanted].min(initial=np.inf))
    classes = class_numbers(items.field("label").take(rows), query.classes)
    is_kept = np.append(query.is_wanted, False)[classes] & (
        scores[rows] >= np.append(query.threshold, 0)[classes]
    )
    rows, classes = rows[is_kept], classes[is_kept]
    is_settled = np.zeros(len(items), bool)
    owners = starts[pc.list_parent_indices(matches).to_numpy()] + bits.field("detection").to_numpy()
    is_settled[owners] = (bits.field("matched").to_numpy() | bits.field("ignored").to_numpy()) & 1 > 0
    sizes = items.field("sizes").to_numpy()[rows]
    return pl.DataFrame(
        {
            "position": starts.searchsorted(rows, side="right") - 1,
            "item": rows,
            "class": classes,
            "score": scores[rows],
            "sizes": sizes,
            "box": pl.Series(boxes.flatten().field("box_pixels").take(rows)),
            "is_wrong": ~is_settled[rows] & (sizes & (1 << ANY_SIZE) > 0),
        }
    )


def _truths(truths: pa.Array, query: ObjectQuery, is_explaining: Array) -> pl.DataFrame:
    """Return the requested ground truth, and all of it on frames where it may explain a false positive."""
    items, positions = truths.flatten(), pc.list_parent_indices(truths).to_numpy()
    classes = class_numbers(items.field("label"), query.classes)
    is_wanted = np.append(query.is_wanted, False)[classes] & bool(set(query.outcomes) - {FALSE_POSITIVE})
    rows = np.flatnonzero(is_wanted | is_explaining[positions])
    fields = {
        name: pl.Series(items.field(name).take(rows))
        for name in ("index", "sizes", "found", "confused", "box_pixels")
    }
    rival = class_numbers(items.field("confused_label").take(rows), query.classes)
    own = {
        "position": positions[rows],
        "item": rows,
        "class": classes[rows],
        "rival": rival,
        "is_wanted": is_wanted[rows],
    }
    return pl.DataFrame(own | fields).rename({"box_pixels": "box"})


def _near(rows: pl.DataFrame, others: pl.DataFrame, on: list[str], overlap: Overlap | None) -> pl.DataFrame:
    """Join each of `rows` with each of `others` that overlaps it, by descending IoU.

    `row` is the index in `rows`, and the columns of `others` get the suffix `_other`.
    """
    ours, theirs = (each.select("position", box_pixels=pl.col("box").cast(_BOX)) for each in (rows, others))
    # Overlapping shapes have touching boxes. This test is loose, so that the exact overlap below decides.
    touching = box_pairs(ours, theirs, least=_TOUCHING if overlap else NEAR_IOU / 2, max_pairs=sys.maxsize)
    others, rows = others.rename(lambda name: f"{name}_other"), rows.with_row_index("row")
    pairs = []
    for start in range(0, len(touching.iou) or 1, _MAX_PAIRS_AT_ONCE):
        some = slice(start, start + _MAX_PAIRS_AT_ONCE)
        joined = rows[touching.detection[some]].hstack(others[touching.truth[some]])
        joined = joined.filter(pl.col(name) == pl.col(f"{name}_other") for name in on)
        iou = overlap(joined) if overlap else box_iou("box", "box_other").cast(pl.Float64)
        pairs.append(joined.with_columns(iou=iou).filter(pl.col("iou") >= NEAR_IOU))
    return pl.concat(pairs).sort("iou", descending=True, maintain_order=True)


def _false_positives(wrong: pl.DataFrame, truths: pl.DataFrame, overlap: Overlap | None) -> pl.DataFrame:
    pairs = _near(
        wrong,
        truths.filter(pl.col("sizes") > 0).select("position", "class", "found", "box", _SHAPE),
        ["position"],
        overlap,
    )
    is_same, is_on = pl.col("class") == pl.col("class_other"), pl.col("iou") >= IOU_THRESHOLDS[0]
    tests = {
        "duplicate": is_same & is_on & (pl.col("found_other") >= pl.col("score")),
        "wrong_class": ~is_same & is_on,
        "poor_box": is_same,
    }
    explained = pl.concat(
        pairs.filter(test).select("row", "iou", cause=pl.lit(cause)) for cause, test in tests.items()
    )
    rows = wrong.with_row_index("row").join(
        explained.unique("row", keep="first"), on="row", how="left", maintain_order="left"
    )
    return rows.with_columns(
        pl.col("cause").fill_null("background"), outcome=pl.lit(FALSE_POSITIVE), predicted="class"
    )


def _outcomes(
    truths: pl.DataFrame, detections: pl.DataFrame, query: ObjectQuery, overlap: Overlap | None
) -> pl.DataFrame:
    limits = np.append(query.threshold, np.inf)
    is_found = (pl.col("found") >= pl.Series(limits[truths["class"].to_numpy()])).fill_null(False)
    is_confused = (pl.col("confused") >= pl.Series(limits[truths["rival"].to_numpy()])).fill_null(False)
    truths = truths.with_columns(is_found=is_found, is_confused=is_confused)
    pairs = _near(
        truths,
        detections.select("position", "class", "score", "box", "is_wrong", _SHAPE),
        ["position", "class"],
        overlap,
    )
    # Keep the detection that found it, or else a false positive of its class, but no neighbour's match.
    pairs = pairs.filter(
        pl.when("is_found").then(pl.col("score_other") == pl.col("found")).otherwise("is_wrong_other")
    )
    nearest = pairs.unique("row", keep="first").select("row", "iou", "score_other")
    rows = truths.with_row_index("row").join(nearest, on="row", how="left", maintain_order="left")
    is_ignored, is_faint = pl.col("sizes") & (1 << ANY_SIZE) == 0, pl.col("found").is_not_null()
    cause = (
        pl.when(is_ignored | pl.col("is_found"))
        .then(None)
        .when("is_confused")
        .then(pl.lit("wrong_class"))
        .when(is_faint)
        .then(pl.lit("low_score"))
        .when(pl.col("iou").is_not_null())
        .then(pl.lit("poor_box"))
        .otherwise(pl.lit("not_seen"))
    )
    rows = rows.with_columns(cause=cause)
    is_other = pl.col("cause").eq_missing("wrong_class")
    score = pl.when(is_other).then("confused").when(~is_ignored).then(pl.coalesce("found", "score_other"))
    return rows.with_columns(
        outcome=pl.when(is_ignored)
        .then(pl.lit(IGNORED))
        .when("is_found")
        .then(pl.lit(FOUND))
        .otherwise(pl.lit(MISSED)),
        score=score,
        predicted=pl.when(is_other).then("rival").when(score.is_not_null()).then("class"),
        iou=pl.when(~is_ignored & (pl.col("is_found") | pl.col("cause").eq_missing("poor_box"))).then("iou"),
    )

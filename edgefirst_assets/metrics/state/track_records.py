"""Builds the tracking records from a session's labelled tracks and a tracker's output."""

import numpy as np
import polars as pl

from edgefirst_assets.metrics.matching.greedy import NOBODY
from edgefirst_assets.metrics.matching.records import Array, nest
from edgefirst_assets.metrics.matching.track_matcher import (
    HOTA_LEVELS,
    HOTA_SUMS,
    MATCH_IOU,
    Boxes,
    TrackMatcher,
)
from edgefirst_assets.metrics.matching.tracks import is_removed_by_trackeval, true_boxes, with_track_keys
from edgefirst_assets.metrics.matching.truths import Truths, boxes_of
from edgefirst_assets.metrics.state.instance_objects import NEAR_IOU
from edgefirst_assets.metrics.state.objects import FALSE_POSITIVE, FOUND, ID_SWITCH, MISSED

COUNTED = ("truths", "results", "followed", "switches", "identified")
TRACK_SUMS = pl.Schema(
    {
        "label": pl.String(),
        **dict.fromkeys(COUNTED, pl.UInt32()),
        **dict.fromkeys(HOTA_SUMS, pl.Array(pl.Float64, len(HOTA_LEVELS))),
    }
)
TRACK_OBJECT = pl.Schema(
    {
        **dict.fromkeys(("label", "outcome", "cause", "track", "result_track"), pl.String()),
        "index": pl.UInt32(),
        "box": pl.Array(pl.Float32, 4),
        "score": pl.Float64(),
        "iou": pl.Float32(),
    }
)


def track_records(truths: Truths, results: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """Return two lists per frame: TRACK_SUMS per class, and TRACK_OBJECT per box. `results` need ids."""
    is_tracked = pl.lit(truths.frames["labelled_track"]).gather(pl.col("position"))
    true, results = (
        with_track_keys(rows.filter(is_tracked), truths.frames) for rows in (true_boxes(truths), results)
    )
    true_parts, result_parts = (
        rows.partition_by("name", "key", as_dict=True) for rows in (true.with_row_index("row"), results)
    )
    nobody = true.with_row_index("row").clear()
    sums, objects = (
        [pl.DataFrame(schema={"position": pl.Int32(), **each})] for each in (TRACK_SUMS, TRACK_OBJECT)
    )
    for name, key in dict.fromkeys([*true_parts, *result_parts]):
        own, found = true_parts.get((name, key), nobody), result_parts.get((name, key), results.clear())
        found = found.filter(
            ~is_removed_by_trackeval(
                pl.concat([own, true_parts.get((name, None), nobody)]).sort("row"), found
            )
        )
        if key is not None and (len(own := own.filter(~pl.col("ignored"))) or len(found)):
            for parts, rows in zip((sums, objects), _match_sequence(own, found), strict=True):
                parts.append(rows)
    of_sums, of_objects = (
        nest(
            pl.concat(parts, how="diagonal_relaxed").sort("position", maintain_order=True),
            schema,
            len(truths.frames),
        )
        for parts, schema in ((sums, TRACK_SUMS), (objects, TRACK_OBJECT))
    )
    return of_sums, of_objects


def _match_sequence(truths: pl.DataFrame, results: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Match the tracks of one class in one sequence. Return the per-frame sums and the per-box rows."""
    true, found = (
        Boxes(
            rows["position"].to_numpy(),
            boxes_of(rows),
            rows["object_id"].rank("dense").to_numpy().astype(int) - 1,
        )
        for rows in (truths, results)
    )
    matcher, frames = TrackMatcher(true, found), np.union1d(true.position, found.position)
    matches, is_switch = matcher.clear()

    def per_frame(values: Array | None = None, positions: Array = true.position) -> Array:
        return np.bincount(frames.searchsorted(positions), values, minlength=len(frames))

    counts = [per_frame(), per_frame(positions=found.position)]
    counts += map(per_frame, (matches != NOBODY, is_switch, matcher.identified()))
    hota = np.array([[*map(per_frame, sums)] for sums in matcher.hota()], float).transpose(1, 2, 0)
    columns = dict(
        zip((*COUNTED, *HOTA_SUMS), map(pl.Series, (*counts, *map(np.ascontiguousarray, hota))), strict=True)
    )
    sums = pl.DataFrame(
        {"position": frames, "label": (truths if len(truths) else results)["label"][0], **columns}
    )
    return sums, _objects(truths, results, matcher, matches, is_switch)


def _objects(
    truths: pl.DataFrame, results: pl.DataFrame, matcher: TrackMatcher, matches: Array, is_switch: Array
) -> pl.DataFrame:
    pairs, is_found = matcher.overlaps, matches != NOBODY
    is_wrong = ~np.isin(np.arange(len(results)), pairs.result[matches[is_found]])
    is_near = (pairs.iou >= NEAR_IOU) & is_wrong[pairs.result]
    is_beside = np.isin(np.arange(len(truths)), pairs.truth[is_near])
    match = pl.Series(matches).replace(NOBODY, None)
    matched = results.select("score", result_track="object_id").select(
        pl.all().gather(pl.Series(pairs.result).gather(match))
    )
    of_truths = truths.select("position", "label", "index", track="object_id", box="box_pixels").with_columns(
        *matched,
        iou=pl.Series(pairs.iou).gather(match),
        outcome=np.where(is_found, FOUND, MISSED),
        cause=_first_of({ID_SWITCH: is_switch, "": is_found, "poor_box": is_beside}, "not_seen"),
    )
    tests = {"duplicate": is_found[pairs.truth] & (pairs.iou >= MATCH_IOU), "poor_box": is_near}
    flags = {cause: np.isin(np.arange(len(results)), pairs.result[test]) for cause, test in tests.items()}
    of_results = results.select("position", "label", "score", result_track="object_id", box="box_pixels")
    of_results = of_results.with_columns(outcome=pl.lit(FALSE_POSITIVE), cause=_first_of(flags, "background"))
    return pl.concat([of_truths, of_results.filter(is_wrong)], how="diagonal_relaxed")


def _first_of(flags: dict[str, Array], otherwise: str) -> pl.Series:
    """Return, for each row, the first name whose flag is set. An empty name becomes null."""
    return pl.Series(np.select([*flags.values()], [*flags], otherwise), dtype=pl.String).replace("", None)

"""The objects that one model finds and the other does not."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from edgefirst_assets.metrics.pooling.pool import Pool
from edgefirst_assets.metrics.results import GateResult, LostObject

_LOST_SHOWN = 100
_FRAME = ("session", "name", "frame")
_BOX = ("left", "top", "width", "height")


class Outcomes(NamedTuple):
    """Each true object's best `score`, and whether it is `found` at the shipped threshold."""

    frames: pl.DataFrame
    classes: list[str]
    objects: pl.DataFrame  # by the `row` of their frame, and then by their `index` in it


def object_outcomes(pool: Pool) -> Outcomes | None:
    if pool.main_instances is None:
        return None
    _, instances = pool.main_instances
    truths = instances.truths.where(instances.scored_truths())
    sessions = pl.Series([session.name for session in pool.sessions]).gather(pool.frames["session"])
    objects = pl.DataFrame({name: vars(truths)[name] for name in ("index", "label", *_BOX)}).with_columns(
        row=truths.frame,
        score=pl.Series(truths.found).replace(-np.inf, None),
        found=truths.found >= pool.threshold[truths.label],
    )
    return Outcomes(pool.frames.select("name", "frame", session=sessions), pool.classes, objects)


def with_losses(gate: GateResult, candidate: Outcomes | None, baseline: Outcomes | None) -> GateResult:
    """Adds the clearest losses, and how many truths were lost and gained."""
    if candidate is None or baseline is None:
        return replace(gate, lost=[], lost_count=0, gained_count=0, lost_by_class={})
    both = _side_by_side(candidate, baseline)
    lost = both.filter("found", ~pl.col("candidate_found"))
    lost = lost.with_columns(label=pl.Series(baseline.classes, dtype=pl.String).gather(lost["label"]))
    clearest = lost.sort(pl.col("candidate_score").fill_null(0) - pl.col("score"), maintain_order=True)
    shown = clearest.head(_LOST_SHOWN)
    rows = shown.hstack(baseline.frames[shown["row"]]).select(
        *_FRAME, "label", *_BOX, "score", "candidate_score"
    )
    objects = [
        LostObject(session, name, frame, label, (left, top, width, height), score, candidate_score)
        for session, name, frame, label, left, top, width, height, score, candidate_score in rows.iter_rows()
    ]
    gained, by_class = int((both["candidate_found"] & ~both["found"]).sum()), lost["label"].value_counts()
    return replace(
        gate, lost=objects, lost_count=len(lost), gained_count=gained, lost_by_class=dict(by_class.rows())
    )


def _side_by_side(candidate: Outcomes, baseline: Outcomes) -> pl.DataFrame:
    """The baseline's objects that the candidate has too, with its `candidate_score` and `candidate_found`."""
    theirs = candidate.objects.select("row", "index", candidate_score="score", candidate_found="found")
    if not candidate.frames.equals(baseline.frames):
        rows = candidate.frames.join(
            baseline.frames.with_row_index("row"),
            on=_FRAME,
            how="left",
            nulls_equal=True,
            maintain_order="left",
        )["row"]
        theirs = theirs.with_columns(rows.gather(theirs["row"]).cast(theirs["row"].dtype))
    key = ["row", "index"]
    if theirs.select(key).equals(baseline.objects.select(key)):  # as usual, and a join of millions is slow
        return baseline.objects.hstack(theirs.drop(key))
    return baseline.objects.join(theirs, on=key, maintain_order="left")

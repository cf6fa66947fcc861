"""The objects that one model finds and the other does not."""

from dataclasses import replace

import numpy as np
import polars as pl

from edgefirst_assets.metrics.pooling.pool import Pool
from edgefirst_assets.metrics.results import GateResult, LostObject

_LOST_SHOWN = 100
_KEY = ("session", "name", "frame", "index")
_BOX = ("left", "top", "width", "height")


def object_outcomes(pool: Pool) -> pl.DataFrame | None:
    """One row per true object: its best `score`, and whether it is `found` at the shipped threshold."""
    if pool.main_instances is None:
        return None
    _, instances = pool.main_instances
    truths = instances.truths.where(instances.scored_truths())
    frames = pool.frames.select("session", "name", "frame")[truths.frame]
    return frames.with_columns(
        session=pl.Series([session.name for session in pool.sessions]).gather(frames["session"]),
        label=pl.Series(pool.classes, dtype=pl.String).gather(truths.label),
        score=pl.Series(truths.found).replace(-np.inf, None),
        found=truths.found >= pool.threshold[truths.label],
        **{name: vars(truths)[name] for name in ("index", *_BOX)},
    )


def with_losses(
    gate: GateResult, candidate: pl.DataFrame | None, baseline: pl.DataFrame | None
) -> GateResult:
    """Adds the clearest losses, and how many truths were lost and gained."""
    if candidate is None or baseline is None:
        return replace(gate, lost=[], lost_count=0, gained_count=0, lost_by_class={})
    both = baseline.join(
        candidate.select(*_KEY, candidate_score="score", candidate_found="found"),
        on=_KEY,
        nulls_equal=True,
        maintain_order="left",
    )
    lost = both.filter("found", ~pl.col("candidate_found"))
    clearest = lost.sort(pl.col("candidate_score").fill_null(0) - pl.col("score"), maintain_order=True)
    rows = clearest.head(_LOST_SHOWN).select(
        "session", "name", "frame", "label", *_BOX, "score", "candidate_score"
    )
    objects = [
        LostObject(session, name, frame, label, (left, top, width, height), score, candidate_score)
        for session, name, frame, label, left, top, width, height, score, candidate_score in rows.iter_rows()
    ]
    gained, by_class = (
        len(both.filter("candidate_found", ~pl.col("found"))),
        lost["label"].value_counts().rows(),
    )
    return replace(
        gate, lost=objects, lost_count=len(lost), gained_count=gained, lost_by_class=dict(by_class)
    )

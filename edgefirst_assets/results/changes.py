"""The truths that one model finds and the other does not."""

import polars as pl

from edgefirst_assets.metrics.evidence.objects import FOUND, MISSED

CHANGES = LOST, GAINED = "lost", "gained"

_TRUTH = ("session", "name", "frame", "label", "index", "keypoint")


def changes_between(candidate: pl.DataFrame, baseline: pl.DataFrame) -> pl.DataFrame:
    """From the two models' found and missed objects. In a class map, `count` is the net change in pixels."""
    truth = [name for name in _TRUTH if name in candidate]
    is_found = pl.col("outcome") == FOUND
    found = (pl.col("count") * is_found).sum().over(truth).alias("found")
    ours, theirs = (rows.with_columns(found) for rows in (candidate, baseline))
    theirs = theirs.sort("count", descending=True, maintain_order=True).unique(truth, keep="first")
    theirs = theirs.select(*truth, baseline_found="found", baseline_cause="cause", baseline_score="score")
    both = ours.join(theirs, on=truth, nulls_equal=True, maintain_order="left")
    gain = pl.col("found") - pl.col("baseline_found")
    # A class map has several rows for one truth. The largest on the side of the change stands for it.
    both = both.filter(pl.when(gain > 0).then(is_found).when(gain < 0).then(pl.col("outcome") == MISSED))
    both = both.filter(pl.col("count").rank("ordinal", descending=True).over(truth) == 1)
    change = pl.when(gain > 0).then(pl.lit(GAINED)).otherwise(pl.lit(LOST))
    return both.with_columns(change=change, count=gain.abs()).drop("found", "baseline_found")

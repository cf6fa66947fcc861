"""Find suspect boxes. Each model that knows a class has an equal vote on it, weighted by its score."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from edgefirst_assets.insight.boxes import overlapping
from edgefirst_assets.insight.suspects.table import BAD_BOX, MISSING, SPURIOUS, WRONG_CLASS

_NEAR, _SAME_OBJECT, _FITTING = 0.1, 0.5, 0.7  # IoU
_SURE = 0.2  # a detection with this score supports a label of its own class
_SPURIOUS_SHARE = 0.03  # the prior: the share of all labels that mark no object
_ALIKE = 41  # how many labels, in order of area, count as being of about one size
_PART = 0.8  # a detection this far inside a label of its class is part of that object


@dataclass(frozen=True)
class ModelVotes:
    """Tables of boxes, sorted by `position`, with a `key` and how many `voters` know that class."""

    truths: pl.DataFrame  # with their `session`. `scored` is false for a crowd or an ignored object
    votes: pl.DataFrame  # every model's detections, with its `model`, and scores from 0 to 1


def box_suspects(tables: ModelVotes) -> pl.DataFrame:
    """Return `position` and the suspect columns. A label appears once, for its likeliest fault."""
    truths, votes = tables.truths.with_row_index("truth"), tables.votes.with_row_index("vote")
    pairs = _pairs(truths, votes)
    truths = _with_base_rates(_with_support(truths, pairs).filter("scored"))
    # A detection that fits a label of its own class says nothing against any other.
    free = votes.join(
        pairs.filter("same", pl.col("iou") >= _FITTING), on="vote", how="anti", maintain_order="left"
    )
    claims = pairs.join(free, on="vote", how="semi", maintain_order="left")
    faults = pl.concat(
        [_wrong_classes(truths, claims), _bad_boxes(truths, claims), _spurious(truths)], how="diagonal"
    )
    faults = faults.sort("score", descending=True, maintain_order=True).unique(
        "truth", maintain_order=True, keep="first"
    )
    columns = "position", "kind", "label", "suggested", "score", "box_pixels", "suggested_box"
    return pl.concat([faults.select(columns), _missing(free, pairs, faults).select(columns)])


def _pairs(truths: pl.DataFrame, votes: pl.DataFrame) -> pl.DataFrame:
    found = overlapping(votes, truths, _NEAR)
    pairs = votes[found.detection].with_columns(truth=found.truth.astype(np.uint32), iou=found.iou)
    own, true = (_area(rows) for rows in (pairs, truths[found.truth]))
    return pairs.with_columns(
        same=pairs["key"] == truths["key"].gather(found.truth),
        inside=pl.col("iou") * (own + true) / (1 + pl.col("iou")) / own,
    )


def _area(rows: pl.DataFrame) -> pl.Series:
    return rows["box_pixels"].arr.get(2) * rows["box_pixels"].arr.get(3)


def _tally(pairs: pl.DataFrame, *by: str, weight: pl.Expr | None = None) -> pl.DataFrame:
    """Average each voter's best `weight` within each group, keeping the best detection's label and box."""
    ranked = pairs.with_columns(weight=pl.col("score") if weight is None else weight)
    ranked = ranked.sort("weight", descending=True, maintain_order=True)
    best = ranked.unique([*by, "model"], keep="first", maintain_order=True)
    return best.group_by(by, maintain_order=True).agg(
        weight=pl.col("weight").sum() / pl.max_horizontal(pl.col("voters").first(), pl.len()),
        suggested=pl.col("label").first(),
        suggested_box=pl.col("box_pixels").first(),
    )


def _with_support(truths: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """Add the best detection score on each label.

    `named` counts detections of its class, `fitted` those that also fit closely, and `seen` any class.
    """
    score, iou = pl.col("score"), pl.col("iou")
    support = pairs.group_by("truth").agg(
        named=score.filter("same", iou >= _SAME_OBJECT).max(),
        fitted=score.filter("same", iou >= _FITTING).max(),
        seen=(score * (iou / _SAME_OBJECT).clip(0, 1)).filter(pl.col("same") | (iou >= _SAME_OBJECT)).max(),
    )
    joined = truths.join(support, on="truth", how="left", maintain_order="left")
    return joined.with_columns(pl.col("named", "fitted", "seen").fill_null(0))


def _with_base_rates(truths: pl.DataFrame) -> pl.DataFrame:
    """Add how often the models miss, or fit loosely, the session's other labels of a similar size."""

    def share(flag: pl.Expr, among: pl.Expr) -> pl.Expr:
        count, total = (
            each.cast(pl.Float64).rolling_sum(_ALIKE, min_samples=1, center=True).over("session") - each
            for each in (flag & among, among)
        )
        return (count + 0.5) / (total + 1.5)

    rows = truths.with_columns(area=_area(truths)).sort("area", maintain_order=True)
    rows = rows.with_columns(
        usually_unseen=share(pl.col("seen") == 0, pl.col("voters") > 0),
        usually_loose=share(pl.col("fitted") == 0, pl.col("seen") > 0),
    )
    return rows.sort("truth")


def _unsupported(support: str) -> pl.Expr:
    """Return 1 for a label with no score in this column, 0.5 at _SURE, and nearly 0 far above it."""
    return _SURE**2 / (_SURE**2 + pl.col(support) ** 2)


def _wrong_classes(truths: pl.DataFrame, claims: pl.DataFrame) -> pl.DataFrame:
    on_it = claims.filter(~pl.col("same"), pl.col("iou") >= _SAME_OBJECT)
    rivals = _tally(on_it, "truth", "key", weight=pl.col("score") * (pl.col("iou") / _FITTING).clip(0, 1))
    # A model that lacks the labelled class can only give the nearest that it has.
    rows = truths.filter(pl.col("voters") > 0).join(
        rivals.drop("key"), on="truth", maintain_order="left_right"
    )
    # Take the root, since there are two pieces of evidence: its class is not detected, and another is.
    return rows.with_columns(kind=pl.lit(WRONG_CLASS), score=pl.col("weight").sqrt() * _unsupported("named"))


def _bad_boxes(truths: pl.DataFrame, claims: pl.DataFrame) -> pl.DataFrame:
    own = claims.filter("same").filter(pl.col("iou") == pl.col("iou").max().over("vote"))
    # A very low IoU means another object, and a nearly sufficient one is just the model's imprecision.
    misfit = pl.min_horizontal(pl.col("iou") / 0.25, (0.75 - pl.col("iou")) / 0.25, 1)
    rows = truths.join(
        _tally(own, "truth", weight=pl.col("score") * misfit), on="truth", maintain_order="left"
    )
    return rows.with_columns(
        kind=pl.lit(BAD_BOX), score=pl.col("weight") * _unsupported("fitted") * (1 - pl.col("usually_loose"))
    )


def _spurious(truths: pl.DataFrame) -> pl.DataFrame:
    """Score the labels that no model detects, higher if their size and class are usually detected."""
    is_unseen, by_size = pl.col("seen") == 0, pl.col("usually_unseen")
    alike = "session", "key"
    by_class = (is_unseen.sum().over(alike) - is_unseen + by_size) / (pl.len().over(alike) + 2)
    score = _SPURIOUS_SHARE / (_SPURIOUS_SHARE + pl.max_horizontal(by_size, by_class))
    return truths.with_columns(kind=pl.lit(SPURIOUS), score=score).filter(is_unseen, pl.col("voters") > 0)


def _missing(free: pl.DataFrame, pairs: pl.DataFrame, faults: pl.DataFrame) -> pl.DataFrame:
    """Return the detections that match no label. Of overlapping ones, only the best-scoring is listed."""
    misplaced = faults.filter(kind=BAD_BOX)["truth"].implode()
    is_beside = pl.col("same") & (
        (pl.col("iou") >= 0.25) & pl.col("truth").is_in(misplaced) | (pl.col("inside") >= _PART)
    )
    explained = pairs.filter((pl.col("iou") >= _SAME_OBJECT) | is_beside)
    votes = (
        free.join(explained, on="vote", how="anti", maintain_order="left").drop("vote").with_row_index("vote")
    )
    found = overlapping(votes, votes, _SAME_OBJECT)
    others = votes[found.truth].with_columns(leader=found.detection.astype(np.uint32))
    order = votes["score"].rank("ordinal", descending=True).to_numpy()
    outranked = pl.Series(found.detection[order[found.truth] < order[found.detection]], dtype=pl.UInt32)
    others = others.filter(
        others["key"] == votes["key"].gather(found.detection), ~pl.col("leader").is_in(outranked.implode())
    )
    rows = votes.join(_tally(others, "leader"), left_on="vote", right_on="leader", maintain_order="left")
    return rows.with_columns(kind=pl.lit(MISSING), label=pl.lit(None, pl.String), score="weight")

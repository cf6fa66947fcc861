"""Find each session's suspect labels from every model's match records."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.insight.boxes import as_probabilities, by_key, with_keys
from edgefirst_assets.insight.suspects.of_boxes import ModelVotes, box_suspects
from edgefirst_assets.insight.suspects.table import LISTED, SUSPECTS, WRONG_CLASS
from edgefirst_assets.metrics.matching.records import unnest
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.columns import FRAME_KEY

_MIN_SCORE = 0.03  # a lower score is no evidence of an object
_FRAMES_AT_ONCE = 2000
_BOX = pl.col("box_pixels").cast(pl.Array(pl.Float64, 4))


@dataclass(frozen=True)
class Voter:
    records: pa.Table
    classes: Collection[str]  # the model's own, after aliases; empty if they are not known

    def predicts(self, task: str) -> bool:
        return bool(pl.Series(self.records[f"predicts_{task}"]).any())


def find_suspects(
    sessions: Mapping[str, Sequence[Voter]], vocabulary: Collection[str] | None
) -> pl.DataFrame:
    """Return the suspect labels. Sessions are judged separately, but batching small ones is faster.

    Only classes in `vocabulary` are doubted or suggested, since nobody labels the others.
    """
    scored = None if vocabulary is None else [class_key(name) for name in vocabulary]
    frames, box_votes, found, start = [], [], [], 0
    for session, voters in sessions.items():
        shifted = pl.col("position").cast(pl.Int32) + start
        if own := [each for each in voters if each.predicts("box")]:
            truths, votes = (rows.with_columns(shifted) for rows in _labels_and_votes(own, scored))
            box_votes.append((truths.with_columns(session=start), votes))
        if own := [each for each in voters if each.predicts("class")]:
            found.append(_class_suspects(own, scored).with_columns(shifted))
        for first in voters[:1]:
            frames.append(pl.DataFrame(first.records.select(FRAME_KEY)).with_columns(session=pl.lit(session)))
            start += len(first.records)
    if box_votes:
        merged = ModelVotes(*(pl.concat(tables, rechunk=True) for tables in zip(*box_votes, strict=True)))
        found.insert(0, box_suspects(merged).rename({"box_pixels": "box"}))
    if not found:
        return SUSPECTS.to_frame()
    rows = pl.concat(found, how="diagonal").filter(pl.col("score") >= LISTED)
    rows = rows.drop("position").with_columns(*pl.concat(frames)[rows["position"]], pl.col("score").round(6))
    return pl.concat([SUSPECTS.to_frame(), rows], how="diagonal")


def _labels_and_votes(voters: Sequence[Voter], scored: list[str] | None) -> Iterator[pl.DataFrame]:
    """Return a session's ground-truth boxes and the models' votes."""
    # A model's records hold only the ground truth in its window, so use the records that hold the most.
    truths = max((unnest(pl.Series(each.records["box_truths"])) for each in voters), key=len)
    truths = with_keys(truths.select("position", "label", _BOX, scored=pl.col("sizes") > 0))
    votes = pl.concat(_votes(each.records).with_columns(model=index) for index, each in enumerate(voters))
    votes = with_keys(votes.sort("position", maintain_order=True))
    if scored is not None:
        truths = truths.with_columns(pl.col("scored") & pl.col("key").is_in(scored))
        votes = votes.filter(pl.col("key").is_in(scored))
    known = [set(map(class_key, each.classes)) for each in voters]

    def knowing(keys: list[str]) -> list[int]:
        return [sum(not own or key in own for own in known) for key in keys]

    return (rows.with_columns(voters=by_key(rows, knowing)) for rows in (truths, votes))


def _votes(records: pa.Table) -> pl.DataFrame:
    """Return a model's detections, except those on a region that is not scored."""
    scores = pl.concat(each["score"] for each in _in_chunks(records, "box_detections"))
    chances, parts, start = as_probabilities(scores), list[pl.DataFrame](), 0
    tables = (_in_chunks(records, name) for name in ("box_detections", "box_boxes", "box_matches"))
    for detections, boxes, matches in zip(*tables, strict=True):
        positions = detections["position"].to_numpy()
        ignored = matches.filter(pl.col("ignored") & 1 > 0)
        own = chances.slice(start, len(detections))
        is_vote = np.array(own >= _MIN_SCORE)
        frame_starts = positions.searchsorted(ignored["position"].to_numpy())
        is_vote[frame_starts + ignored["detection"].to_numpy()] = False
        rows = detections.select("position", "label", boxes["box_pixels"], score=own).filter(is_vote)
        parts.append(rows.with_columns(_BOX))
        start += len(detections)
    return pl.concat(parts)


def _in_chunks(records: pa.Table, column: str) -> Iterator[pl.DataFrame]:
    """Yield the items of a list column in chunks, each item with its frame's `position`."""
    for start in range(0, len(records), _FRAMES_AT_ONCE):
        rows = unnest(pl.Series(records[column].slice(start, _FRAMES_AT_ONCE)))
        yield rows.with_columns(pl.col("position") + start)


def _class_suspects(voters: Sequence[Voter], scored: list[str] | None) -> pl.DataFrame:
    """Return the suspect classification labels.

    Records hold no class scores, so a vote weighs more the lower the labelled class ranks.
    """

    def votes(voter: Voter) -> pl.DataFrame:
        rows = pl.DataFrame(voter.records.select(["true_class", "top_class", "class_rank"]))
        rows = with_keys(rows.with_row_index("position").rename({"true_class": "label"}).drop_nulls("label"))
        known = [class_key(name) for name in voter.classes]
        return rows.filter(pl.col("key").is_in(known)) if known else rows

    rows = pl.concat(map(votes, voters)).with_columns(voters=pl.len().over("position"))
    rows = with_keys(
        rows.rename({"label": "given", "key": "given_key", "top_class": "label"}).drop_nulls("label")
    )
    if scored is not None:
        rows = rows.filter(pl.col("given_key").is_in(scored), pl.col("key").is_in(scored))
    weight = (pl.col("class_rank") / (pl.col("class_rank") + 2)).fill_null(0.8).clip(0, 0.8)
    rivals = rows.group_by("position", "key", maintain_order=True).agg(
        label=pl.col("given").first(),
        suggested=pl.col("label").first(),
        score=weight.sum() / pl.col("voters").first(),
    )
    best = rivals.sort("score", descending=True, maintain_order=True).unique(
        "position", keep="first", maintain_order=True
    )
    return best.drop("key").with_columns(kind=pl.lit(WRONG_CLASS))

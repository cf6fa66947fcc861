"""Choose frames: those most worth labelling, and a varied set for calibration."""

import itertools
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import cv2
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgefirst_assets.insight.copies import KnownFrames
from edgefirst_assets.insight.profile import doubt_column
from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.metrics.pooling.footage import detections_column
from edgefirst_assets.schema.columns import FRAME_KEY

_ANY_FRAME = 0.5  # errors expected on any frame, since every model may miss an object
_DRIFTED = 2  # the weight of drifted frames, since scores are unreliable in unlabelled conditions
_SHORTLIST = 20_000
# Thumbnail differences in grey levels: the maximum for a near duplicate, and the mean for different scenes.
_REPEAT, _OTHER_SCENE = 8, 12

_CELLS = 8


@dataclass(frozen=True)
class PickableSession:
    """A session to pick from."""

    name: str
    profile: pl.DataFrame  # with each frame's `content`, and whether it is `eligible`
    is_drifted: bool


def small_thumbnails(profile: pl.DataFrame) -> pl.Series:
    """Return the 16 x 16 thumbnail of each frame of a profile, by which copies are recognised."""
    large = profile["large_thumbnail"]
    cells = np.nan_to_num(large.to_numpy()).reshape(-1, 16, 2, 16, 2).sum(axis=(2, 4), dtype=np.uint16) // 4
    small = pl.Series(cells.astype(np.uint8).reshape(-1, 256), dtype=pl.Array(pl.UInt8, 256))
    return pl.select(pl.when(large.is_not_null()).then(small).alias("look")).to_series()


def _take(rows: pl.DataFrame, row: int, known: KnownFrames) -> bool:
    """Add a frame to the known ones. Return False if it is a copy of one of them."""
    content, look = rows["content"][row], rows["look"][row]
    thumbnail = None if look is None else look.to_numpy()
    if is_new := not known.has(content, thumbnail):
        known.add(content, thumbnail)
    return is_new


def disagreements(model: str, baseline: str) -> pl.Expr:
    """Count, for each frame of a profile, the detections that only one of the two models has."""
    ours, theirs = (pl.col(detections_column(name)).list for name in (model, baseline))
    agreed = ours.eval(pl.element().struct.field("agreed")).list.sum()
    return (ours.len() + theirs.len() - 2 * agreed).cast(pl.Int64)


def pick_hardest(
    candidates: Iterable[PickableSession],
    count: int,
    model: str | None,
    baseline: str | None,
    known: KnownFrames,
) -> pl.DataFrame:
    """Return the frames where `model` probably errs most, best first. Each pick devalues similar frames."""
    rows = _shortlist([_rated(each, model, baseline) for each in candidates], count)
    worth, sessions = rows["worth"].to_numpy(), rows["session"].rle_id().to_numpy()
    moments, has_looks = (
        rows["moment"].cast(pl.Float64).to_numpy(),
        rows["thumbnail"].is_not_null().to_numpy(),
    )
    looks = np.nan_to_num(rows["thumbnail"].to_numpy().astype(np.float32))
    if len(rows):
        looks -= looks.mean(axis=1, keepdims=True)
    novelty, taken, picked = np.ones(len(rows)), np.zeros(sessions.max(initial=0) + 1), list[int]()
    fair_gap = rows["stands_for"].sum() / count  # frames between picks, if they were spread evenly
    while len(picked) < count and novelty.any():
        best = int(np.argmax(worth * novelty / np.sqrt(1 + taken[sessions] * len(taken) / count)))
        if not _take(rows, best, known):
            novelty[best] = 0
            continue
        picked.append(best)
        taken[sessions[best]] += 1
        gaps = np.abs(moments - moments[best])  # NaN outside a sequence
        apart = np.minimum(gaps / fair_gap, 1) ** 2
        novelty = np.minimum(novelty, np.where((sessions == sessions[best]) & ~np.isnan(gaps), apart, 1))
        novelty[best] = 0
        if has_looks[best]:
            novelty = np.minimum(novelty, np.where(has_looks, _unlike(looks, looks[best]), 1))
    return rows[picked].select("session", *FRAME_KEY, "doubt", "disagreements", "drifted", "look")


def pick_at_random(
    candidates: Iterable[PickableSession], count: int, seed: int, known: KnownFrames, last: Collection[str]
) -> pl.DataFrame:
    """Return a uniform random sample of the frames that are no copies of `known` ones, or of each other.

    Frames whose content hash is in `last` are taken only once the others have run out.
    """
    rows = pl.concat(
        each.profile.with_columns(small_thumbnails(each.profile), session=pl.lit(each.name))
        .filter("eligible")
        .select("session", *FRAME_KEY, "content", "look")
        for each in candidates
    )
    order = np.random.default_rng(seed).permutation(len(rows))
    is_last = rows["content"].is_in(list(last)).to_numpy()
    order = order[np.argsort(is_last[order], kind="stable")]
    taken = itertools.islice((row for row in order.tolist() if _take(rows, row, known)), count)
    return rows[list(taken)].drop("content")


def _rated(session: PickableSession, model: str | None, baseline: str | None) -> pl.DataFrame:
    """Rate each frame's `worth` for labelling, dropping black frames and duplicates of earlier ones."""
    nothing = pl.lit(None, pl.Int64)
    rows = session.profile.with_row_index("row").select(
        *FRAME_KEY,
        *("row", "moment", "picture", "black", "thumbnail", "content", "eligible"),
        small_thumbnails(session.profile),
        session=pl.lit(session.name),
        doubt=pl.col(doubt_column(model)) if model else nothing,
        disagreements=disagreements(model, baseline) if model and baseline and model != baseline else nothing,
        drifted=session.is_drifted,
    )
    mistakes = pl.sum_horizontal(_ANY_FRAME, "doubt", pl.col("disagreements") / 2)
    rows = rows.with_columns(worth=mistakes * (_DRIFTED if session.is_drifted else 1))
    return rows.filter("eligible", pl.col("row") == pl.col("picture"), pl.col("black").ne_missing(True))


def _shortlist(sessions: list[pl.DataFrame], count: int) -> pl.DataFrame:
    """Keep the best frame of each run of frames, since each pick is compared with all that remain."""
    rows = pl.concat(sessions)
    stretch = max(1, math.ceil(len(rows) / max(_SHORTLIST, 10 * count)))
    within = "session", pl.col("row") // stretch
    rows = rows.with_columns(stands_for=pl.len().over(within))
    return rows.filter(pl.col("worth").rank("ordinal", descending=True).over(within) == 1)


def _unlike(looks: Array, picked: Array) -> Array:
    """Return how much each thumbnail differs from `picked`, from 0 (near duplicate) to 1 (another scene)."""
    change = np.abs(looks - picked)
    return np.where(change.max(axis=1) <= _REPEAT, 0, np.minimum(change.mean(axis=1) / _OTHER_SCENE, 1))


def look_of(rgb: NDArray[np.uint8]) -> Array:
    """Reduce a height x width x 3 RGB frame to a flat 8 x 8 x 3 thumbnail, which reflects scene and light."""
    return np.asarray(cv2.resize(rgb, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA), np.float32).ravel()


def most_varied(looks: Array, count: int) -> list[int]:
    """Choose `count` rows of the N x D `looks` by farthest-point sampling, and return them in order.

    Sampling starts from the row nearest the mean.
    """
    taken = [int(np.abs(looks - looks.mean(axis=0)).sum(axis=1).argmin())]
    distances = np.full(len(looks), np.inf)
    while len(taken) < min(count, len(looks)):
        distances = np.minimum(distances, np.abs(looks - looks[taken[-1]]).sum(axis=1))
        distances[taken[-1]] = -1
        taken.append(int(distances.argmax()))
    return sorted(taken)

"""Scoring one session: its annotations and predictions in, its match records out."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial

import polars as pl

from edgefirst_assets.classes import apply_aliases, class_key
from edgefirst_assets.errors import ModelError, StoreError
from edgefirst_assets.metrics.matching.instance_records import box_records, mask_records
from edgefirst_assets.metrics.matching.overlaps import MAX_PAIRS, TooManyPairsError
from edgefirst_assets.metrics.matching.pixel_records import pixel_records
from edgefirst_assets.metrics.matching.records import RECORDS
from edgefirst_assets.metrics.matching.truths import Truths, in_window, prepare_truths, rename
from edgefirst_assets.metrics.scoring.fingerprints import result_columns, scene_columns
from edgefirst_assets.metrics.settings import TASKS, ScoringSettings
from edgefirst_assets.schema import FRAME_KEY, Kind, frame_position

_MISMATCH = (
    "the stored predictions do not cover exactly the session's frames. "
    "Delete the session's file under `predictions` in the store and run again."
)


def score_session(
    annotations: pl.DataFrame, predictions: Iterable[pl.DataFrame], settings: ScoringSettings
) -> Iterator[pl.DataFrame]:
    """Yield at least one batch of RECORDS. `predictions` are batches of whole frames in canonical order.

    The records do not depend on the vocabulary, the shipped threshold or any other session.
    """
    truths = prepare_truths(annotations, settings)
    truths = replace(truths, frames=truths.frames.hstack(scene_columns(annotations)))
    aliased = cache(partial(apply_aliases, aliases=settings.aliases))
    done = 0
    for batch in predictions:
        if batch.is_empty():
            continue
        rows = batch.with_columns(rename(batch["label"], aliased), position=frame_position())
        frames = rows.select(*FRAME_KEY, "timing").filter(rows["position"].is_first_distinct())
        part = truths.part(done, len(frames))
        if not frames.select(FRAME_KEY).equals(part.frames.select(FRAME_KEY)):
            raise StoreError(_MISMATCH)
        yield _score_in_parts(rows, part, settings).with_columns(frames["timing"]).select(RECORDS.names())
        done += len(frames)
    if done != len(truths.frames):
        raise StoreError(_MISMATCH)
    if not done:
        yield RECORDS.to_frame()


def _score_in_parts(predictions: pl.DataFrame, truths: Truths, settings: ScoringSettings) -> pl.DataFrame:
    """A batch whose overlaps would take too much memory is halved, down to single frames."""
    count = len(truths.frames)
    with contextlib.suppress(TooManyPairsError):
        return _score_batch(predictions, truths, settings)
    if count == 1:
        name = "_".join(str(part) for part in truths.frames.select(FRAME_KEY).row(0) if part is not None)
        raise ModelError(
            f"on the frame {name}, more than {MAX_PAIRS:,} pairs of a result and a truth overlap, which is "
            "the limit. Apply NMS or a score floor to the results, and check the labels for repeats."
        )
    halves = []
    for start, end in ((0, count // 2), (count // 2, count)):
        rows = predictions.filter(pl.col("position").is_between(start, end, closed="left"))
        rows = rows.with_columns(pl.col("position") - start)
        halves.append(
            _score_in_parts(rows, truths.part(start, end - start), settings).select(RECORDS.names())
        )
    return pl.concat(halves)


def _score_batch(predictions: pl.DataFrame, truths: Truths, settings: ScoringSettings) -> pl.DataFrame:
    frames, count = truths.frames, len(truths.frames)
    ranked = (
        predictions.select("position", "kind", "label", "score", "box_pixels", "rle", "size")
        .drop_nulls(["label", "score"])
        .sort("position", "score", descending=[False, True], maintain_order=True)
    )
    detections, class_maps = (
        in_window(ranked.filter(kind=Kind.OBJECT), settings),
        predictions.filter(kind=Kind.SEMANTIC),
    )
    columns = result_columns(ranked, class_maps, count)
    # Truths are recorded even for a task that is not predicted here: imported results may simply be empty.
    for task, score in (("box", box_records), ("mask", mask_records)):
        if frames[f"labelled_{task}"].any():
            columns |= score(detections, truths.objects, count)
    if "semantic" in settings.tasks:
        columns["pixels"] = pixel_records(class_maps, truths, settings)
    if frames["labelled_class"].any():
        columns |= _class_records(ranked.filter(kind=Kind.CLASS), truths.classes, count)
    records = frames.with_columns(
        **columns,
        **{f"predicts_{task}": task in settings.tasks for task in TASKS},
        bare_numbers=settings.session.bare_numbers,
    )
    return records.with_columns(
        pl.lit([] if dtype == pl.List else None, dtype).alias(name)
        for name, dtype in RECORDS.items()
        if name not in records.columns
    )


def _class_records(ranked: pl.DataFrame, truths: pl.DataFrame, frame_count: int) -> dict[str, pl.Series]:
    """A frame with several true classes is judged by the one that the model ranks highest."""
    ranked = ranked.select(
        "position",
        "label",
        key=rename(ranked["label"], class_key),
        rank=pl.int_range(pl.len()).over("position"),
    )
    best = (
        truths.with_columns(key=rename(truths["label"], class_key))
        .join(ranked.drop("label"), on=["position", "key"], how="left", maintain_order="left")
        .sort("rank", nulls_last=True, maintain_order=True)
        .unique("position", keep="first")
    )
    tops = ranked.filter(rank=0).select("position", top_class="label")
    frames = pl.select(position=pl.int_range(frame_count, dtype=pl.Int32))
    for table in (best, tops):
        frames = frames.join(table, on="position", how="left", maintain_order="left")
    return frames.select("top_class", true_class="label", class_rank=pl.col("rank").cast(pl.UInt32)).to_dict()

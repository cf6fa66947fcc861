"""Scoring one session: its annotations and predictions in, its match records out."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np
import polars as pl
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.errors import ModelError, StoreError
from edgefirst_assets.metrics.matching.overlaps import MAX_PAIRS, TooManyPairsError
from edgefirst_assets.metrics.matching.records import zone_column
from edgefirst_assets.metrics.matching.truths import Truths, rename, split_ground_truth
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.metrics.tasks.registry import all_tasks, record_columns, task_columns
from edgefirst_assets.metrics.tasks.task import Batch
from edgefirst_assets.schema.classes import apply_aliases, class_key
from edgefirst_assets.schema.columns import (
    FRAME_KEY,
    OPTIONAL_COLUMNS,
    PREDICTIONS,
    SHAPE_COLUMNS,
    Kind,
    frame_position,
    schema_of,
)

_ROUNDING_PIXELS = 0.5
_MISMATCH = (
    "the stored predictions do not cover exactly the session's frames. "
    "Delete the session's file under `predictions` in the store and run again."
)


def score_session(
    annotations: pl.DataFrame, predictions: Iterable[pl.DataFrame], settings: ScoringSettings
) -> Iterator[pl.DataFrame]:
    """Yield at least one batch of records. `predictions` are batches of whole frames in canonical order.

    The records do not depend on the vocabulary, the shipped threshold or any other session.
    """
    truths = prepare_truths(annotations, settings)
    truths = replace(truths, frames=truths.frames.hstack(scene_columns(annotations)))
    aliased = cache(partial(apply_aliases, aliases=settings.aliases))
    batches = (
        batch.with_columns(rename(batch["label"], aliased), position=frame_position())
        for batch in predictions
        if batch.height
    )
    truths, remaining = _with_sequence_columns(truths, batches, settings)

    def score(part: tuple[pl.DataFrame, Truths]) -> pl.DataFrame:
        timing = part[0]["timing"].filter(part[0]["position"].is_first_distinct())
        return _score_in_parts(*part, settings).with_columns(timing)

    yield from parallel_map(score, _with_their_truths(remaining, truths))
    if truths.frames.is_empty():
        yield schema_of(record_columns()).to_frame()


def score_with_zones(
    annotations: pl.DataFrame, predictions: Iterable[pl.DataFrame], settings: ScoringSettings
) -> Iterator[pl.DataFrame]:
    """Yield the records of `score_session`, with a further column for each named zone.

    A zone is scored as if the frames held nothing else, so its column is a struct of every task's columns.
    """
    if not (names := list(settings.zones.zones)):
        yield from score_session(annotations, predictions, settings)
        return
    scorings = (
        score_session(annotations, own, replace(settings, zone=name))
        for name, own in zip([None, *names], itertools.tee(predictions, len(names) + 1), strict=True)
    )
    for records, *of_zones in zip(*scorings, strict=True):
        yield records.with_columns(
            each.select(list(task_columns())).to_struct(zone_column(name))
            for name, each in zip(names, of_zones, strict=True)
        )


def _with_their_truths(
    batches: Iterable[pl.DataFrame], truths: Truths
) -> Iterator[tuple[pl.DataFrame, Truths]]:
    done = 0
    for rows in batches:
        frames = rows.select(FRAME_KEY).filter(rows["position"].is_first_distinct())
        part = truths.part(done, len(frames))
        if not frames.equals(part.frames.select(FRAME_KEY)):
            raise StoreError(_MISMATCH)
        yield rows, part
        done += len(frames)
    if done != len(truths.frames):
        raise StoreError(_MISMATCH)


def score_in_memory(
    annotations: pl.DataFrame, predictions: Iterable[pl.DataFrame], settings: ScoringSettings
) -> pa.Table:
    """Return the records of `score_session` as one table, with the types that they have in the store."""
    parts = score_session(annotations, predictions, settings)
    return pa.concat_tables(part.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest()) for part in parts)


def label_warnings(annotations: pl.DataFrame, settings: ScoringSettings) -> list[str]:
    truths = cache(partial(split_ground_truth, annotations, settings))
    predicted = (task for task in all_tasks().values() if task.is_predicted(settings.tasks))
    return [warning for task in predicted for warning in task.label_warnings(truths, settings)]


def hidden_objects(annotations: pl.DataFrame, settings: ScoringSettings) -> dict[str, int]:
    """Count the labelled objects that the window and the ignore zones hide, under their keys in Coverage."""
    if not (settings.window or settings.zones.ignore_zones):
        return {}
    truths = split_ground_truth(annotations, settings)
    stages = truths, (seen := truths.in_window(settings)), seen.in_zones(settings)
    labelled, in_window, scored = (len(each.objects.filter(ignored=False)) for each in stages)
    return {"objects_outside_window": labelled - in_window, "objects_in_ignore_zones": in_window - scored}


def prepare_truths(annotations: pl.DataFrame, settings: ScoringSettings) -> Truths:
    """Prepare the ground truth. A session counts as labelled for a task even if all of it is hidden."""
    truths = split_ground_truth(annotations, settings)
    labelled = {f"labelled_{name}": task.labelled(truths) for name, task in all_tasks().items()}
    return (
        replace(truths, frames=truths.frames.with_columns(**labelled)).in_window(settings).in_zones(settings)
    )


def has_unclipped_boxes(predictions: pl.DataFrame) -> bool:
    """Return whether any box extends past its frame, which shows that the model does not clip its boxes."""
    left, top, width, height = (pl.col("box_pixels").arr.get(index) for index in range(4))
    beyond = (-left, -top, left + width - pl.col("size").arr.get(0), top + height - pl.col("size").arr.get(1))
    return bool(predictions.select((pl.max_horizontal(beyond) > _ROUNDING_PIXELS).any()).item())


def _with_sequence_columns(
    truths: Truths, batches: Iterator[pl.DataFrame], settings: ScoringSettings
) -> tuple[Truths, Iterator[pl.DataFrame]]:
    """Add the columns that depend on other frames. Batches are kept in memory only if a task reads them."""
    held: list[pl.DataFrame] = []

    @cache
    def ranked() -> pl.DataFrame:
        held.extend(batches)
        rows = pl.concat(held or [PREDICTIONS.to_frame()]).with_columns(position=frame_position())
        if not rows.select(FRAME_KEY).unique(maintain_order=True).equals(truths.frames.select(FRAME_KEY)):
            raise StoreError(_MISMATCH)
        return _ranked(rows)

    columns: dict[str, pl.Series] = {}
    for name, task in all_tasks().items():
        if truths.frames[f"labelled_{name}"].any():
            columns |= task.score_sequences(truths, ranked, settings)
    return replace(truths, frames=truths.frames.with_columns(**columns)), itertools.chain(held, batches)


def _ranked(predictions: pl.DataFrame) -> pl.DataFrame:
    return (
        predictions.select(
            "position", "kind", "label", "score", "box_pixels", "rle", "size", *OPTIONAL_COLUMNS
        )
        .drop_nulls(["label", "score"])
        .sort("position", "score", descending=[False, True], maintain_order=True)
    )


def _score_in_parts(predictions: pl.DataFrame, truths: Truths, settings: ScoringSettings) -> pl.DataFrame:
    """Score a batch. If its overlaps would take too much memory, halve it, down to single frames."""
    count = len(truths.frames)
    with contextlib.suppress(TooManyPairsError):
        return _score_batch(predictions, truths, settings)
    if count == 1:
        name = "_".join(str(part) for part in truths.frames.select(FRAME_KEY).row(0) if part is not None)
        raise ModelError(
            f"on the frame {name}, more than {MAX_PAIRS:,} pairs of a prediction and a labelled object "
            "overlap, which is the limit. Apply NMS or a score floor to the predictions, and check the "
            "labels for duplicates."
        )
    halves = []
    for start, end in ((0, count // 2), (count // 2, count)):
        rows = predictions.filter(pl.col("position").is_between(start, end, closed="left"))
        rows = rows.with_columns(pl.col("position") - start)
        halves.append(_score_in_parts(rows, truths.part(start, end - start), settings))
    return pl.concat(halves)


def _score_batch(predictions: pl.DataFrame, truths: Truths, settings: ScoringSettings) -> pl.DataFrame:
    ranked = _ranked(predictions)
    batch = Batch(truths, ranked, predictions.filter(kind=Kind.SEMANTIC), settings)
    columns: dict[str, pl.Series | bool] = {**result_columns(ranked, batch.class_maps, len(truths.frames))}
    for name, task in all_tasks().items():
        columns[f"predicts_{name}"] = task.is_predicted(settings.tasks)
        # Score it even if it is not predicted here: this session's imported predictions may be empty.
        if truths.frames[f"labelled_{name}"].any():
            columns |= task.score(batch)
    records = truths.frames.with_columns(**columns, bare_numbers=settings.session.bare_numbers)
    blank = _blank_records(tuple(schema_of(record_columns()).items()), records.height)
    filled = set(records.columns)
    return pl.DataFrame([records[each.name] if each.name in filled else each for each in blank])


@lru_cache(maxsize=8)
def _blank_records(schema: tuple[tuple[str, pl.DataType], ...], count: int) -> pl.DataFrame:
    """Return cached empty records.

    Most columns belong to other tasks, and creating them would take longer than scoring a small session.
    """
    empty = (
        pl.repeat([] if dtype == pl.List else None, count, dtype=dtype).alias(name) for name, dtype in schema
    )
    return pl.select(empty)


def scene_columns(annotations: pl.DataFrame) -> pl.DataFrame:
    """Return `image_id` and `scene` for each frame. `scene` is a hash of the frame's content.

    Blank frames and placeholders look the same in any two sessions. So if content repeats within the session,
    the hash includes the frame's labels.
    """
    rows = annotations.select("image_id", "content", "box_pixels", "label", position=frame_position())
    frames = rows.filter(pl.col("position").is_first_distinct())
    scenes = frames["content"].to_list()
    repeated = frames.filter(pl.col("content").is_not_null(), pl.col("content").is_duplicated())
    for position, box, label in (
        rows.join(repeated, on="position", how="semi", maintain_order="left")
        .select("position", "box_pixels", "label")
        .iter_rows()
    ):
        scenes[position] += f"{label}{box}"
    hashes = [scene and xxh3_64_intdigest(scene.encode()) for scene in scenes]
    return frames.select("image_id", scene=pl.Series(hashes, dtype=pl.UInt64))


def result_columns(ranked: pl.DataFrame, class_maps: pl.DataFrame, frame_count: int) -> dict[str, pl.Series]:
    """Return `shapes_hash` and `scores_hash` for each frame.

    `shapes_hash` covers everything but the scores, and is null without predictions. `ranked` holds the scored
    predictions, by `position` and descending score.
    """
    classes = {name: xxh3_64_intdigest(class_key(name).encode()) >> 11 for name in ranked["label"].unique()}
    numbers = ranked["label"].replace_strict(classes, return_dtype=pl.Int64).cast(pl.Float64).to_numpy()
    boxes = np.nan_to_num(ranked["box_pixels"].to_numpy().reshape(-1, 4))
    rows = np.ascontiguousarray(np.column_stack([numbers, boxes]), np.float64)
    scores = np.ascontiguousarray(ranked["score"].to_numpy())
    starts = ranked["position"].to_numpy().searchsorted(np.arange(frame_count + 1)).tolist()
    spans = list(map(slice, starts, starts[1:]))
    shapes = [xxh3_64_intdigest(rows[span].tobytes()) if span.stop > span.start else None for span in spans]
    for position, content in _beyond_boxes(ranked, class_maps):
        shapes[position] = xxh3_64_intdigest(content, shapes[position] or 0)
    return {
        "shapes_hash": pl.Series(shapes, dtype=pl.UInt64),
        "scores_hash": pl.Series(
            [xxh3_64_intdigest(scores[span].tobytes()) for span in spans], dtype=pl.UInt64
        ),
    }


def _beyond_boxes(ranked: pl.DataFrame, class_maps: pl.DataFrame) -> Iterator[tuple[int, bytes]]:
    """Yield the `position` and bytes of everything besides boxes that a task compares."""
    for name in ("rle", "object_id"):
        yield from ranked.select("position", pl.col(name).cast(pl.Binary)).drop_nulls().iter_rows()
    yield from class_maps.select("position", "mask").drop_nulls().iter_rows()
    for name in (name for name in SHAPE_COLUMNS if ranked[name].count()):
        for (position,), rows in (
            ranked.select("position", name).drop_nulls().partition_by("position", as_dict=True).items()
        ):
            yield position, rows[name].explode(empty_as_null=False).to_numpy().tobytes()

"""Choose a deterministic sample of frames, and score predictions on it in memory."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.metrics.pooling.pool import ScoredModel, ScoredSession, pool_model
from edgefirst_assets.metrics.scoring.session import score_in_memory
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.metrics.state.vocabulary import ClassSettings
from edgefirst_assets.schema.columns import FRAME_KEY, OPTIONAL_COLUMNS, PREDICTIONS, in_groups
from edgefirst_assets.storage.tables import read_batches, read_table

SAMPLED_SESSIONS = 10
RESULT_COLUMNS = ("kind", "label", "score", "box_pixels", "mask", *OPTIONAL_COLUMNS)


class FrameId(NamedTuple):
    session: str
    name: str
    frame: int | None


class Score(NamedTuple):
    metric: str
    value: float


def spaced(total: int, most: int) -> list[int]:
    """Return up to `most` evenly spaced indices below `total`."""
    return [round(place) for place in np.linspace(0, total - 1, min(total, most))]


def spaced_frames(
    annotations: Mapping[str, Path], scores_group: Callable[[str | None], bool], count: int
) -> list[FrameId]:
    """Return evenly spaced frames of evenly spaced sessions. `annotations` is keyed by session.

    Of a partly labelled session, only labelled frames are taken.
    """
    paths, frames = list(annotations.items()), []
    for index in spaced(len(paths), SAMPLED_SESSIONS):
        session, path = paths[index]
        keys = read_table(path, [*FRAME_KEY, "group", "labelled"]).unique(FRAME_KEY, maintain_order=True)
        keys = in_groups(keys, scores_group).filter(pl.col("labelled") | ~pl.col("labelled").any())
        frames.append(keys.select(pl.lit(session).alias("session"), *FRAME_KEY))
    if not frames:
        return []
    pooled = pl.concat(frames)
    return [FrameId(*row) for row in pooled[spaced(len(pooled), count)].iter_rows()]


def rows_of(path: Path, columns: Sequence[str], frames: Collection[FrameId]) -> pl.DataFrame:
    """Read a table's rows for the given frames. Only batches that hold one of them are read in full."""
    names, numbers = list({frame.name for frame in frames}), list({frame.frame for frame in frames})
    is_near = pl.col("name").is_in(names) & pl.col("frame").is_in(
        pl.Series(numbers, dtype=pl.UInt32).implode(), nulls_equal=True
    )
    near = [keys.select(is_near).to_series() for keys in read_batches(path, FRAME_KEY)]
    chosen = [number for number, rows in enumerate(near) if rows.any()] or [0]
    batches = zip(chosen, read_batches(path, columns, only=chosen), strict=True)
    rows = pl.concat(batch.filter(near[number]) for number, batch in batches)
    keys = pl.DataFrame([frame[1:] for frame in frames], rows.select(FRAME_KEY).schema, orient="row")
    return rows.join(keys, on=FRAME_KEY, how="semi", nulls_equal=True, maintain_order="left")


def score_sample(
    truths: Sequence[tuple[pl.DataFrame, ScoringSettings]], results: pl.DataFrame, classes: ClassSettings
) -> Score | None:
    """Return the model's main metric, ignoring instance masks, or None if nothing can be scored.

    `truths` holds each session's annotations, and `results` holds predictions with RESULT_COLUMNS. Both have
    a `position`, which counts the frames across sessions.
    """
    alike: list[tuple[ScoringSettings, list[pl.DataFrame]]] = []  # scored as one session, which is quicker
    for rows, settings in truths:
        if not any(settings == known for known, _ in alike):
            alike.append((settings, []))
        next(tables for known, tables in alike if known == settings).append(rows)
    sessions = [
        ScoredSession(str(number), _records(pl.concat(tables), results, settings), {})
        for number, (settings, tables) in enumerate(alike)
    ]
    pool = pool_model(ScoredModel("", 0, truths[0][1].model_classes, sessions), classes)
    for task, state in pool.states.items():
        metric = next(iter(task.metrics))
        if (value := task.evaluate(state, pool.threshold, [metric])[metric]) is not None:
            return Score(metric, value)
    return None


def _records(annotations: pl.DataFrame, results: pl.DataFrame, settings: ScoringSettings) -> pa.Table:
    blank = {name: pl.lit(None, PREDICTIONS[name]) for name in ("rle", "timing")}
    # Two sessions may have frames of one name.
    annotations = annotations.with_columns(name=pl.col("position").cast(pl.String), rle=blank["rle"])
    frames = annotations.select("position", *FRAME_KEY, "size").unique("position", maintain_order=True)
    rows = frames.join(
        results.select("position", *RESULT_COLUMNS), on="position", how="left", maintain_order="left_right"
    )
    return score_in_memory(
        annotations.drop("position"),
        [rows.drop("position").with_columns(**blank)],
        replace(settings, tasks=settings.tasks - {"mask", "track"}),
    )

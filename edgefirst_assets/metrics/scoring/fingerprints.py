"""Hashes in each frame's record, by which the gate knows copied frames and identical results."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from edgefirst_assets.classes import class_key
from edgefirst_assets.schema import SHAPE_COLUMNS, frame_position


def scene_columns(annotations: pl.DataFrame) -> pl.DataFrame:
    """`image_id` and `scene` for each frame. A scene is its pixels, unless they repeat within the session.

    Blank frames and placeholders are alike in any two sessions, so their labels tell them apart.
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
    """`shapes_hash`, of all but the scores and null without any result, and `scores_hash`, for each frame.

    `ranked` are the scored results by `position` and descending score.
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
    """All else that a task compares, with its `position`."""
    for name in ("rle", "object_id"):
        yield from ranked.select("position", pl.col(name).cast(pl.Binary)).drop_nulls().iter_rows()
    yield from class_maps.select("position", "mask").drop_nulls().iter_rows()
    for name in (name for name in SHAPE_COLUMNS if ranked[name].count()):
        for (position,), rows in (
            ranked.select("position", name).drop_nulls().partition_by("position", as_dict=True).items()
        ):
            yield position, rows[name].explode(empty_as_null=False).to_numpy().tobytes()

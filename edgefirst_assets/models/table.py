"""Predictions as rows of `schema.PREDICTIONS`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgefirst_assets.imaging.geometry import pixels_to_box2d
from edgefirst_assets.models.prediction import FramePrediction
from edgefirst_assets.schema.columns import FRAME_KEY, PREDICTIONS, Kind, conformed, frame_position

POSITION = "position"  # a row's frame, as an index into `frames`

_OF_FRAME = (*FRAME_KEY, "session", "size", "pixels", "timing")


def predictions_table(
    session: str, frames: pl.DataFrame, predictions: Sequence[FramePrediction], classes: Sequence[str]
) -> pl.DataFrame:
    """Build the table from one FramePrediction per row of `frames`, a slice of `schema.frames_of`."""
    parts = [_scored_rows(predictions, classes)] if any(len(each.scores) for each in predictions) else []
    if maps := {index: each.class_map for index, each in enumerate(predictions) if each.class_map}:
        parts.append(
            pl.DataFrame({POSITION: list(maps), "mask": list(maps.values()), "kind": Kind.SEMANTIC.value})
        )
    timing = timing_column([each.timing for each in predictions])
    return on_frames(session, frames.select(*FRAME_KEY, "size", "pixels").with_columns(timing), parts)


def timing_column(nanoseconds: Sequence[Sequence[int]]) -> pl.Series:
    """Build the column `timing` from each frame's times to preprocess, infer and decode."""
    stages = np.array(nanoseconds, np.int64).reshape(-1, 3)
    return pl.DataFrame(stages, ["preprocess", "inference", "decode"], orient="row").to_struct("timing")


def on_frames(session: str, frames: pl.DataFrame, parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Join partial rows to their frames by POSITION. A frame without predictions gets one empty row."""
    taken = np.zeros(len(frames), bool)
    for part in parts:
        taken[part[POSITION].to_numpy()] = True
    empty = pl.DataFrame({POSITION: np.flatnonzero(~taken)})
    rows = pl.concat([*parts, empty], how="diagonal_relaxed").sort(POSITION, maintain_order=True)
    rows = rows.hstack(frames[rows[POSITION]])
    if "box_pixels" in rows.columns:
        box2d = pixels_to_box2d(rows["box_pixels"].to_numpy(), rows["size"].to_numpy())
        has_box = pl.col("box_pixels").is_not_null()
        rows = rows.with_columns(
            box2d=pl.when(has_box).then(pl.Series(box2d)), box2d_score=pl.when(has_box).then("score")
        )
    if "rle" in rows.columns:
        rows = rows.with_columns(mask_score=pl.when(pl.col("rle").is_not_null()).then("score"))
    rows = rows.with_columns(session=pl.lit(session))
    return rows.select(conformed(rows, PREDICTIONS))


def _scored_rows(predictions: Sequence[FramePrediction], classes: Sequence[str]) -> pl.DataFrame:
    class_ids = np.concatenate([each.class_ids for each in predictions])
    boxes = [each.xywh for each in predictions if each.xywh is not None]
    rles = [rle for each in predictions for rle in each.rles or ()]
    return pl.DataFrame(
        {
            POSITION: np.repeat(np.arange(len(predictions)), [len(each.scores) for each in predictions]),
            "label": pl.Series(classes, dtype=pl.String).gather(class_ids),
            "label_index": class_ids,
            "score": np.concatenate([each.scores for each in predictions], dtype=np.float64),
            "kind": (Kind.OBJECT if boxes else Kind.CLASS).value,
            **({"box_pixels": pl.Series(np.concatenate(boxes))} if boxes else {}),
            **({"rle": rles} if rles else {}),
            **{
                name: pl.Series(
                    np.concatenate([each.shapes[name] for each in predictions]).reshape(len(class_ids), -1)
                )
                for name in predictions[0].shapes
            },
        }
    )


def with_boxes(rows: pl.DataFrame, xywh: NDArray[np.float64]) -> pl.DataFrame:
    """Replace both box columns. `xywh` is N x 4: left, top, width and height in source pixels."""
    has_box, box2d = pl.col("box_pixels").is_not_null(), pixels_to_box2d(xywh, rows["size"].to_numpy())
    boxes: dict[str, NDArray[Any]] = {"box_pixels": xywh, "box2d": box2d}
    return rows.with_columns(
        pl.when(has_box).then(pl.Series(each).cast(PREDICTIONS[name])).alias(name)
        for name, each in boxes.items()
    )


def only_rows(rows: pl.DataFrame, keep: pl.Series) -> pl.DataFrame:
    """Keep the predictions that are flagged. A frame that loses all its rows gets an empty one."""
    flagged = rows.with_columns(keep=keep, position=frame_position())
    stands_in = pl.col("position").is_first_distinct() & ~pl.col("keep").any().over("position")
    of_prediction = [name for name in PREDICTIONS if name not in _OF_FRAME]
    kept = flagged.filter(pl.col("keep") | stands_in)
    return kept.with_columns(pl.when("keep").then(name) for name in of_prediction).drop("keep", "position")

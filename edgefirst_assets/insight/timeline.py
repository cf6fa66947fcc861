"""Which frames follow each other in time."""

import re

import numpy as np
import polars as pl

from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.schema.columns import Column

MOMENT = Column(
    pl.Int64(), "Rises by 1 from a frame to the next, and jumps between sequences. Null outside one"
)
SHOT = Column(
    pl.UInt32(),
    "Equal for the frames of a sequence, and for images that each resemble the last. Null for a photo",
)

_LEAP = 1 << 32
_SHORTEST = 3  # images
_MIN_CORRELATION = 0.75  # between the thumbnails of two frames that show one view
_MIN_CONTRAST = 2  # grey levels. A blank image resembles nothing
_NEIGHBOURS = 9  # pairs of frames. If most show one view, so does the pair in the middle
_FRAMES_AT_ONCE = 1024


def moments_of(frames: pl.DataFrame) -> pl.Series:
    """Return the MOMENT column.

    Images form a sequence if their names differ only in their last number, which rises evenly.
    """
    is_numbered = pl.col("frame").is_not_null()
    parts = pl.col("name").str.extract_groups(r"^(.*?)([0-9]{1,18})([^0-9]*)$").struct
    rows = frames.select(
        is_numbered=is_numbered,
        stem=pl.when(is_numbered).then("name").otherwise(parts["1"] + "\0" + parts["3"]),
        number=pl.coalesce(pl.col("frame").cast(pl.Int64), parts["2"].cast(pl.Int64)),
    )
    rows = rows.with_row_index("row").sort("stem", "number", maintain_order=True)
    rows = rows.with_columns(step=pl.col("number").diff().over("stem"))
    # Photos that were drawn from a larger set have a commonest step too, but most of theirs differ from it.
    usual = pl.col("step").drop_nulls().mode().min().over("stem")
    rows = rows.with_columns(is_even=(pl.col("step") == usual).fill_null(False))
    is_regular = 2 * pl.col("is_even").sum().over("stem") >= pl.len().over("stem")
    follows = (
        pl.when("is_numbered").then(pl.col("step").is_not_null()).otherwise(pl.col("is_even") & is_regular)
    )
    rows = rows.with_columns(sequence=(~follows).cum_sum().cast(pl.Int64))
    is_sequence = pl.col("is_numbered") | (pl.len().over("sequence") >= _SHORTEST)
    moment = pl.when(is_sequence).then(pl.col("sequence") * _LEAP + pl.int_range(pl.len()).over("sequence"))
    return rows.with_columns(moment=moment).sort("row")["moment"]


def capture_order(frames: pl.DataFrame) -> Array:
    """Return the rows by name and frame number, with `2.png` before `10.png`."""
    names = frames["name"].unique()
    padded = [re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name) for name in names]
    keys = frames["name"].replace_strict(names, padded, return_dtype=pl.String)
    return frames.select(pl.arg_sort_by(keys, "name", "frame")).to_series().to_numpy()


def shots_of(frames: pl.DataFrame, thumbnails: pl.Series) -> pl.Series:
    """Return the SHOT column. Names cannot tell video frames from numbered photos, but pixels can."""
    rows = frames.select("name", is_image=pl.col("frame").is_null()).with_row_index("row")[
        capture_order(frames)
    ]
    is_alike = np.zeros(len(rows), bool)
    if thumbnails.count() and rows["is_image"].any():
        is_alike[1:] = _resemble_the_last(thumbnails.to_numpy(), rows["row"].to_numpy())
    alike = pl.lit(pl.Series(is_alike))
    is_usual = alike.cast(pl.Float32).rolling_mean(_NEIGHBOURS, center=True, min_samples=1) > 0.5
    are_images = pl.col("is_image") & pl.col("is_image").shift()
    follows = pl.when(are_images).then(alike | is_usual).otherwise(pl.col("name") == pl.col("name").shift())
    rows = rows.with_columns(run=(~follows.fill_null(False)).cum_sum())
    is_shot = ~pl.col("is_image") | (pl.len().over("run") >= _SHORTEST)
    return rows.with_columns(shot=pl.when(is_shot).then(pl.col("row").min().over("run"))).sort("row")["shot"]


def _resemble_the_last(thumbnails: Array, order: Array) -> Array:
    """Return, for each frame in `order` but the first, whether it resembles the frame before."""
    flags = [np.zeros(0, bool)]
    for start in range(0, len(order) - 1, _FRAMES_AT_ONCE):
        levels = thumbnails[order[start : start + _FRAMES_AT_ONCE + 1]].astype(np.float32)
        levels -= levels.mean(axis=1, keepdims=True)
        contrast = levels.std(axis=1)
        covariance = np.vecdot(levels[1:], levels[:-1]) / levels.shape[1]
        is_blank = np.minimum(contrast[1:], contrast[:-1]) < _MIN_CONTRAST
        flags.append((covariance > _MIN_CORRELATION * contrast[1:] * contrast[:-1]) & ~is_blank)
    return np.concatenate(flags)

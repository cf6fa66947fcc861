"""Pixel statistics and thumbnails of cached frames. Sampling a fixed grid costs far less than inference."""

import functools
import itertools
from collections.abc import Iterable, Sequence

import cv2
import numpy as np
import polars as pl
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.imaging.geometry import Fitted, Transform
from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.schema.columns import Column, conformed, schema_of

_GRID, _THUMBNAIL, _LARGE_THUMBNAIL = 40, 8, 32  # points and cells along each side
_POINTS_IN_A_CELL = 4  # along each side of a large thumbnail's cell
_FAR = 8  # pixels: the scale of the detail that a blur leaves
_BATCH_FRAMES = 32  # so that a batch stays in the processor's cache
_BLACK = 20  # of 255. Video's black is 16
# The largest and the mean compression noise between two copies of an image, as fractions of the mean level.
_MAX_NOISE, _MEAN_NOISE = 0.05, 0.004


# Contrast, saturation, warmth and sharpness are ratios, so that a change of exposure moves brightness alone.
PIXEL_MEASURES = {
    "brightness": Column(pl.Float32(), "The mean level, from 0 to 1"),
    "contrast": Column(pl.Float32(), "The levels' standard deviation over their mean"),
    "saturation": Column(pl.Float32(), "The mean gap between a pixel's channels, over the mean level"),
    "warmth": Column(pl.Float32(), "From -1 to 1. Swapping red and blue flips its sign"),
    "sharpness": Column(pl.Float32(), "Detail at 1 pixel over that at 8, in the model's input"),
}
FAULTS = {
    "black": Column(pl.Boolean(), "Too dark to show anything"),
    "frozen": Column(pl.Boolean(), "The same picture as the frame before"),
    "repeated": Column(pl.Boolean(), "The same picture as an earlier frame, and not frozen"),
}
PIXEL_STAT_COLUMNS = {
    **PIXEL_MEASURES,
    **FAULTS,
    "picture": Column(pl.UInt32(), "The row of the first frame that shows this picture"),
    "thumbnail": Column(pl.Array(pl.UInt8, _THUMBNAIL**2), "8 x 8 grey levels, to find near duplicates"),
    "large_thumbnail": Column(
        pl.Array(pl.UInt8, _LARGE_THUMBNAIL**2),
        "32 x 32 grey levels, to find copies and pieces of a recording",
    ),
}


def pixel_stats(frames: Iterable[Fitted]) -> pl.DataFrame:
    """Return PIXEL_STAT_COLUMNS for a session's cached height x width x 3 RGB frames, given in order."""
    remaining = iter(frames)
    batches = iter(lambda: list(itertools.islice(remaining, _BATCH_FRAMES)), [])
    parts = list(
        parallel_map(lambda pair: _of_batch(*pair), itertools.pairwise(itertools.chain([[]], batches)))
    )
    if not parts:
        return schema_of(PIXEL_STAT_COLUMNS).to_frame()
    rows = pl.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    return _with_repeats(rows.with_columns(pl.when(~pl.col("black")).then(pl.col(*list(PIXEL_MEASURES)[1:]))))


def empty_pixel_stats(pixel_ids: Sequence[str] | pl.Series) -> pl.DataFrame:
    """Return PIXEL_STAT_COLUMNS from the hashes of the frames' files, which reveal only exact copies."""
    rows = pl.DataFrame({"hash": pl.Series(pixel_ids, dtype=pl.String)})
    return _with_repeats(rows.with_columns(still=pl.col("hash").eq_missing(pl.col("hash").shift())))


def _with_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_row_index("row").with_columns(run=(~pl.col("still")).cum_sum())
    rows = rows.with_columns(pl.col("hash").first().over("run"))
    rows = rows.with_columns(picture=pl.col("row").min().over("hash"))
    is_lit = ~pl.col("black") if "black" in rows else pl.lit(True)
    rows = rows.with_columns(
        frozen=pl.col("still") & is_lit,
        repeated=(pl.col("picture") != pl.col("row")) & ~pl.col("still") & is_lit,
    )
    return rows.select(conformed(rows, schema_of(PIXEL_STAT_COLUMNS)))


@functools.lru_cache(maxsize=256)
def _places(transform: Transform) -> Array:
    """Return flat offsets of the grid's red, green and blue, then green 1 and _FAR pixels to each side."""
    left, top, width, height = transform.content
    far = min(_FAR, min(width, height) // 4)
    near, row = min(far, 1), 3 * transform.input_size[0]
    across, down = (
        start + far + np.arange(_GRID) * (length - 1 - 2 * far) // (_GRID - 1)
        for start, length in ((left, width), (top, height))
    )
    around = [1 + sign * step * way for step in (near, far) for sign in (-1, 1) for way in (3, row)]
    return np.asarray(np.add.outer([0, 1, 2, *around], np.add.outer(down * row, across * 3).ravel()))


def _of_batch(before: Sequence[Fitted], batch: Sequence[Fitted]) -> dict[str, Array]:
    samples = np.stack(
        [image.reshape(-1).take(_places(transform)) for image, transform in (*before[-1:], *batch)]
    )
    large = np.concatenate([_large_thumbnail(*frame) for frame in batch])
    small = cv2.resize(large, (_THUMBNAIL, len(batch) * _THUMBNAIL), interpolation=cv2.INTER_AREA)
    thumbnails = {
        "thumbnail": small.reshape(len(batch), -1),
        "large_thumbnail": large.reshape(len(batch), -1),
    }
    return _measured(samples[-len(batch) :], samples[0] if before else None) | thumbnails


def _large_thumbnail(image: NDArray[np.uint8], transform: Transform) -> Array:
    left, top, width, height = transform.content
    points = cv2.resize(
        image[top : top + height, left : left + width], (_LARGE_THUMBNAIL * _POINTS_IN_A_CELL,) * 2
    )
    return cv2.resize(
        cv2.cvtColor(points, cv2.COLOR_RGB2GRAY), (_LARGE_THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA
    )


def _measured(samples: NDArray[np.uint8], last: NDArray[np.uint8] | None) -> dict[str, Array]:
    """Measure a batch. `samples` is frames x places x points, and `last` is the previous frame's samples."""
    # Arrays are reused, since allocating one costs more than filling it.
    red, green, blue = (samples[:, channel].astype(np.float32) for channel in range(3))
    middle = cv2.addWeighted(red, 0.5, blue, 0.5, 0)
    grey = cv2.addWeighted(green, 0.5, middle, 0.5, 0)  # the same with red and blue swapped
    mean, brightest = grey.mean(axis=1), grey.max(axis=1)
    level = np.maximum(mean, 1)
    grey -= mean[:, None]
    # Grey and plain blue or orange say little of the channels' order. Skin, brick and leaves say most.
    weight = cv2.absdiff(green, middle, dst=green)
    red -= blue
    red /= 0.1 * level[:, None]
    warm = np.vecdot(weight, np.tanh(red, out=red))
    near, far = (_roughness(samples, first) for first in (3, 7))
    return {
        "brightness": mean / 255,
        "contrast": np.sqrt(np.vecdot(grey, grey) / _GRID**2) / level,
        "saturation": np.ptp(samples[:, :3], axis=1).mean(axis=1, dtype=np.float32) / level,
        "warmth": warm / (weight.sum(axis=1) + 0.01 * _GRID**2 * level),
        "sharpness": np.sqrt(near / np.maximum(far, 1)),
        "black": brightest <= _BLACK,
        "still": _is_still(samples, last, level),
        "hash": np.array([xxh3_64_intdigest(each.data) for each in samples], np.uint64),
    }


def _roughness(samples: NDArray[np.uint8], first: int) -> Array:
    """Return the summed squares of green's horizontal and vertical second differences."""
    curve = np.add(samples[:, first : first + 2], samples[:, first + 2 : first + 4], dtype=np.int16)
    curve -= 2 * samples[:, 1:2].astype(np.int16)
    flat = curve.reshape(len(samples), -1).astype(np.float32)
    return np.asarray(np.vecdot(flat, flat))


def _is_still(samples: NDArray[np.uint8], last: NDArray[np.uint8] | None, level: Array) -> Array:
    before = np.concatenate([[samples[0] if last is None else last], samples[:-1]])
    # Red alone settles it for nearly every frame.
    still = _change(samples[:, 0], before[:, 0]).max(axis=1) <= _MAX_NOISE * level
    if still.any():
        change, level = _change(samples[still], before[still]).reshape(still.sum(), -1), level[still]
        still[still] = (change.max(axis=1) <= _MAX_NOISE * level) & (
            change.mean(axis=1) <= _MEAN_NOISE * level
        )
    still[0] &= last is not None
    return np.asarray(still)


def _change(ones: NDArray[np.uint8], others: NDArray[np.uint8]) -> Array:
    return np.asarray(np.maximum(ones, others) - np.minimum(ones, others))

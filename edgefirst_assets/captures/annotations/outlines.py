"""A column of outlines as flat arrays, so that a million of them need no Python loop."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

_SLICE_ROWS = 4096
_SMALLEST_RING = 6  # three points
_FRACTION_ERROR = 1e-6  # of six decimals, and of float32


def snapped(fractions: NDArray[Any], sides: NDArray[Any]) -> NDArray[np.float64]:
    """Fractions as pixels. Those that were hundredths of a pixel before rounding become exactly that again.

    Otherwise one scene would rasterise differently, and tie differently, from format to format.
    """
    pixels = fractions * sides
    rounded = np.round(pixels, 2) + 0.0
    return np.asarray(np.where(np.abs(pixels - rounded) <= _FRACTION_ERROR * sides, rounded, pixels))


def in_slices(
    rows: pl.DataFrame, compute: Callable[[pl.DataFrame, "Outlines"], pl.DataFrame]
) -> pl.DataFrame:
    """Compute on a few rows and their `rings` at a time, as Outlines takes many times their memory."""
    slices = rows.iter_slices(_SLICE_ROWS) if rows["rings"].count() else [rows]
    return pl.concat([compute(part, Outlines(part["rings"])) for part in slices], rechunk=True)


class Outlines:
    """Each row is a list of rings of x, y, x, y."""

    def __init__(self, column: pl.Series) -> None:
        self._rows = len(column)
        rings = column.rechunk().to_arrow().flatten()
        self._values = rings.flatten().to_numpy(zero_copy_only=False).astype(np.float64)
        self._lengths = rings.value_lengths().fill_null(0).to_numpy().astype(np.int64)
        self._ring_rows = np.repeat(np.arange(self._rows), column.list.len().fill_null(0).to_numpy())
        self._value_rows = np.repeat(self._ring_rows, self._lengths)

    def largest(self) -> pl.Series:
        reach = np.zeros(self._rows)
        np.fmax.at(reach, self._value_rows, np.abs(self._values))
        return pl.Series(reach)

    def malformed(self) -> pl.Series:
        odd = self._any(self._ring_rows[self._lengths % 2 == 1])
        return odd | self._any(self._value_rows[~np.isfinite(self._values)])

    def too_short(self) -> pl.Series:
        return self._any(self._ring_rows[(self._lengths > 0) & (self._lengths < _SMALLEST_RING)])

    def scaled(
        self, normalised: NDArray[Any], widths: NDArray[Any], heights: NDArray[Any]
    ) -> tuple[pl.Series, pl.Series, list[pl.Series]]:
        """The rings of three points or more in pixels, the same as fractions, and their BOX in pixels."""
        kept = self._lengths >= _SMALLEST_RING
        kept_values = np.repeat(kept, self._lengths)
        points, rows = self._values[kept_values].reshape(-1, 2), self._value_rows[kept_values][::2]
        sides = np.stack([widths[rows], heights[rows]], axis=1)
        pixels = np.where(normalised[rows, None], snapped(points, sides), points)
        low, high = np.zeros((self._rows, 2)), np.zeros((self._rows, 2))
        outlined, starts = np.unique(rows, return_index=True)
        low[outlined], high[outlined] = (
            np.minimum.reduceat(pixels, starts),
            np.maximum.reduceat(pixels, starts),
        )
        bounds = [pl.Series(values) for values in (*low.T, *(high - low).T)]
        return self._column(pixels, kept), self._column(pixels / sides, kept), bounds

    def _any(self, rows: NDArray[Any]) -> pl.Series:
        return pl.Series(np.bincount(rows, minlength=self._rows) > 0)

    def _column(self, points: NDArray[Any], kept: NDArray[np.bool_]) -> pl.Series:
        counts = np.bincount(self._ring_rows[kept], minlength=self._rows)
        rings = pa.LargeListArray.from_arrays(np.r_[0, np.cumsum(self._lengths[kept])], points.ravel())
        return pl.Series(
            pa.LargeListArray.from_arrays(np.r_[0, np.cumsum(counts)], rings, mask=pa.array(counts == 0))
        )

"""Convert every form of instance mask to COCO RLE."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import polars as pl
import pyarrow as pa
from hotcoco import mask as coco_mask
from numpy.typing import NDArray

from edgefirst_assets.captures.formats.labels import BOX
from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.imaging.headers import opened
from edgefirst_assets.imaging.masks import as_coco_rle, binarise_mask, encode_rle, polygons_to_rle
from edgefirst_assets.schema.columns import Kind
from edgefirst_assets.storage.tables import table_of_rows

_SLICE_ROWS = 4096
_SMALLEST_RING = 6  # three points
_FRACTION_ERROR = 1e-6  # the rounding error of six decimals, and of float32

_FORMS = ("rings", "mask", "runs", "rle", "exported_rle")
_RESULT = pl.Schema(
    {"row": pl.UInt32(), "rle": pl.String(), "mask_area": pl.Float64(), "fault": pl.String()}
    | {name: pl.Float64() for name in BOX}
)
_BATCH_ROWS = 512


def snapped(fractions: NDArray[Any], sides: NDArray[Any]) -> NDArray[np.float64]:
    """Convert normalised coordinates to pixels, snapping to 0.01 pixel where only rounding error differs.

    `sides` holds the image side for each value, and broadcasts against `fractions`. Without snapping, the
    same labels would rasterise and break ties differently from format to format.
    """
    pixels = fractions * sides
    rounded = np.round(pixels, 2) + 0.0
    return np.asarray(np.where(np.abs(pixels - rounded) <= _FRACTION_ERROR * sides, rounded, pixels))


def in_slices(
    rows: pl.DataFrame, compute: Callable[[pl.DataFrame, "Outlines"], pl.DataFrame]
) -> pl.DataFrame:
    """Apply `compute` to the rows slice by slice, because Outlines needs many times their memory."""
    slices = rows.iter_slices(_SLICE_ROWS) if rows["rings"].count() else [rows]
    return pl.concat([compute(part, Outlines(part["rings"])) for part in slices], rechunk=True)


class Outlines:
    """The polygons of many rows, as flat arrays. Each row is a list of rings, each as x, y, x, y, ..."""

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
        """Return the rings in pixels, the same rings normalised, and the BOX columns of their pixel bounds.

        The arguments have one value for each row. Rings of fewer than three points are dropped.
        """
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

    def to_lists(self) -> list[list[list[float]]]:
        """Return each row's rings. This is several times quicker than polars is."""
        values, ends = self._values.tolist(), np.cumsum(self._lengths).tolist()
        rows: list[list[list[float]]] = [[] for _ in range(self._rows)]
        for row, start, end in zip(self._ring_rows.tolist(), [0, *ends], ends, strict=False):
            rows[row].append(values[start:end])
        return rows

    def _any(self, rows: NDArray[Any]) -> pl.Series:
        return pl.Series(np.bincount(rows, minlength=self._rows) > 0)

    def _column(self, points: NDArray[Any], kept: NDArray[np.bool_]) -> pl.Series:
        counts = np.bincount(self._ring_rows[kept], minlength=self._rows)
        rings = pa.LargeListArray.from_arrays(np.r_[0, np.cumsum(self._lengths[kept])], points.ravel())
        return pl.Series(
            pa.LargeListArray.from_arrays(np.r_[0, np.cumsum(counts)], rings, mask=pa.array(counts == 0))
        )


def with_instance_masks(rows: pl.DataFrame) -> pl.DataFrame:
    """Fill `rle` and `mask_area`, and the box of an object that has only a mask."""
    has_mask = pl.any_horizontal(pl.col(name).is_not_null() for name in _FORMS)
    rows = rows.with_row_index("row")
    wanted = has_mask & (pl.col("kind") == Kind.OBJECT) & pl.col("fault").is_null()
    forms = rows.select("row", "image_width", "image_height", *_FORMS, wanted=wanted)
    batches = (
        part.filter("wanted").drop("wanted")
        for part in forms.iter_slices(_BATCH_ROWS)
        if part["wanted"].any()
    )
    # Rasterising holds the GIL, so threads only help with PNGs.
    measured = (parallel_map if rows["mask"].count() else map)(_measure_batch, batches)
    results = pl.concat([_RESULT.to_frame(), *measured])
    results = rows.select("row").join(results, on="row", how="left", maintain_order="left").drop("row")
    rows = rows.with_columns(
        results["mask_area"], *results.drop("mask_area").select(pl.all().name.suffix("_of_mask"))
    )
    lacks_box = (pl.col("width") * pl.col("height")).fill_null(0).eq(0) & pl.col("mask_area").is_not_null()
    return rows.with_columns(
        *(pl.when(lacks_box).then(f"{name}_of_mask").otherwise(name).alias(name) for name in BOX),
        rle="rle_of_mask",
        fault=pl.coalesce("fault", "fault_of_mask"),
    ).drop("row", "^.*_of_mask$")


def _measure_batch(batch: pl.DataFrame) -> pl.DataFrame:
    results: list[tuple[Any, ...]] = []
    rows = zip(Outlines(batch["rings"]).to_lists(), batch.drop("rings").iter_rows(), strict=True)
    for rings, (row, width, height, png, runs, rle, exported) in rows:
        size = (width, height)
        try:
            if rings:
                rle = polygons_to_rle(rings, size)
            elif png is not None:
                rle = _png_to_rle(png, size)
            else:
                rle = _checked_rle(runs, rle or exported or "", size)
        except ValueError as error:
            results.append((row, None, None, f"Its mask {error}", None, None, None, None))
        else:
            coco_rle = as_coco_rle(rle, size)
            box = map(float, coco_mask.to_bbox(coco_rle))
            results.append((row, rle, float(coco_mask.area(coco_rle)), None, *box))
    return table_of_rows(results, _RESULT)


def _png_to_rle(png: bytes, size: tuple[int, int]) -> str:
    with opened(png) as image:
        values = np.asarray(image.convert("L") if len(image.getbands()) > 1 else image)
        mask = binarise_mask(values, png, "binary" if image.mode == "P" else None)
    if mask.shape != size[::-1]:
        return encode_rle(cv2.resize(mask.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT))
    return encode_rle(mask)


def _checked_rle(runs: list[int] | None, text: str, size: tuple[int, int]) -> str:
    width, height = size
    if runs is not None and min(runs, default=0) >= 0 and sum(runs) == width * height:
        return coco_mask.rle_to_string({"size": [height, width], "counts": runs})
    if runs is None and _fits(text, width * height) and not _fits(text, width * height - 1):
        return text
    raise ValueError(f"has run lengths that do not add up to {width} x {height}")


def _fits(text: str, pixels: int) -> bool:
    try:
        coco_mask.rle_from_string(text, 1, pixels)
    except ValueError:
        return False
    return True

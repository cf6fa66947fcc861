"""Masks of class indices: checked against the class names, and stored as grey PNG."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgefirst_assets.captures.findings import Code, Findings
from edgefirst_assets.captures.formats.labels import Labels, with_fault
from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.imaging.headers import ImageError, opened
from edgefirst_assets.imaging.masks import VOID, WIDE_VOID, encode_class_map
from edgefirst_assets.schema.columns import Kind

_VOC_VOID = (224, 224, 192)


def check_class_maps(
    rows: pl.DataFrame, labels: Labels, findings: Findings
) -> tuple[pl.DataFrame, int | None]:
    """Check the semantic masks and convert them to grey PNG. Return the rows and the void pixel value."""
    is_map = rows["kind"].eq_missing(Kind.SEMANTIC) & rows["mask"].is_not_null()
    if not is_map.any():
        return rows, labels.ignore_index
    masks, void, count = rows["mask"].filter(is_map), labels.ignore_index, len(labels.semantic_labels)
    read = partial(_read_class_map, colours=labels.mask_colours, void=VOID if void is None else void)
    pngs, values, faults = zip(*parallel_map(read, masks), strict=True)
    seen = {value for each in values for value in each}
    if count == 2 and VOID in seen and seen <= {0, VOID} and void != VOID and not labels.mask_colours:
        reading = f"The masks hold only 0 and {VOID}, so {VOID} is read as `{labels.semantic_labels[1]}`"
        findings.add(
            Code.ASSUMED, None, reading, remedy=f"If it is void, set ignore_index = {VOID} in session.toml."
        )
        pngs, values, faults = zip(*parallel_map(partial(read, is_binary=True), masks), strict=True)
    if void is None:
        is_wide = count > VOID or WIDE_VOID in seen or (not count and max(seen, default=0) > VOID)
        void = WIDE_VOID if is_wide else VOID
        # Masks that were just read as binary no longer hold the void value.
        if seen == {0, void} and any(void in each for each in values):
            findings.add(Code.VOID_MASKS, None, f"The masks hold only 0 and {void}, and {void} is not scored")
    beyond = [next((v for v in each if count and v >= count and v != void), None) for each in values]
    places = is_map.arg_true()
    checked = pl.DataFrame(
        {"png": pngs, "problem": faults, "beyond": beyond},
        {"png": pl.Binary, "problem": pl.String, "beyond": pl.Int64},
    ).with_columns(row=places)
    rows = rows.with_row_index("row").join(checked, on="row", how="left", maintain_order="left")
    rows = with_fault(rows, pl.col("problem").is_not_null(), Code.BAD_LABEL, pl.col("problem"))
    cause = pl.format("The mask has the class index {}, but {} classes are declared", "beyond", pl.lit(count))
    rows = with_fault(rows, pl.col("beyond").is_not_null(), Code.UNKNOWN_CLASS, cause)
    return rows.with_columns(mask=pl.coalesce("png", "mask")).drop(checked.columns), void


def _read_class_map(
    png: bytes, *, colours: Mapping[tuple[int, ...], int], void: int, is_binary: bool = False
) -> tuple[bytes | None, list[int], str | None]:
    """Return the mask as a grey PNG (None if it already is one), its distinct values, and any problem."""
    try:
        with opened(png) as image:
            indices = np.asarray(image)
            is_grey = image.mode in ("L", "I;16")
            if image.format != "PNG":
                raise ImageError("is not a PNG")
            if colours and image.mode in ("RGB", "RGBA"):
                indices = _by_colour(indices, colours, void)
            elif indices.ndim == 3:
                if indices.shape[2] > 2 and (indices[..., :3] != indices[..., :1]).any():
                    raise ImageError(
                        "holds colours, not class indices. Add a labelmap.txt with lines like `car:250,50,83`"
                    )
                indices = indices[..., 0]
    except ImageError as error:
        return None, [], f"The mask {error}"
    indices = (indices > 0 if is_binary else indices).astype(np.uint16)
    values = np.flatnonzero(np.bincount(indices.ravel())).tolist()
    return None if is_grey and not is_binary else encode_class_map(indices), values, None


def _by_colour(rgb: NDArray[Any], colours: Mapping[tuple[int, ...], int], void: int) -> NDArray[Any]:
    """Convert an H x W x 3 RGB mask to H x W class indices."""
    packed, places = np.unique(rgb[..., :3].astype(np.uint32) @ (1 << 16, 1 << 8, 1), return_inverse=True)
    found = [tuple(value.to_bytes(3)) for value in packed.tolist()]
    known = {_VOC_VOID: void, **colours}
    if unknown := [colour for colour in found if colour not in known]:
        raise ImageError(f"has the colour {unknown[0]}, which no class has in the names file")
    return np.array([known[colour] for colour in found])[places].reshape(rgb.shape[:2])

"""Masks of class indices: checked against the class names, and stored as grey PNG."""

import numpy as np
import polars as pl

from edgefirst_assets.captures.findings import Code, Findings
from edgefirst_assets.captures.formats.labels import Labels, with_fault
from edgefirst_assets.imaging.headers import ImageError, opened
from edgefirst_assets.imaging.masks import VOID, WIDE_VOID, encode_class_map
from edgefirst_assets.parallel import parallel_map
from edgefirst_assets.schema import Kind


def check_class_maps(
    rows: pl.DataFrame, labels: Labels, findings: Findings
) -> tuple[pl.DataFrame, int | None]:
    """The rows, and the void pixel value."""
    is_map = rows["kind"].eq_missing(Kind.SEMANTIC) & rows["mask"].is_not_null()
    if not is_map.any():
        return rows, labels.ignore_index
    pngs, values, faults = zip(*parallel_map(_read_class_map, rows["mask"].filter(is_map)), strict=True)
    seen = {value for each in values for value in each}
    void, count = labels.ignore_index, len(labels.semantic_labels)
    if void is None:
        is_wide = count > VOID or WIDE_VOID in seen or (not count and max(seen, default=0) > VOID)
        void = WIDE_VOID if is_wide else VOID
        if seen == {0, void}:
            findings.add(Code.VOID_MASKS, None, f"The masks hold only 0 and {void}, and {void} is not scored")
    beyond = [next((v for v in each if count and v >= count and v != void), None) for each in values]
    places = is_map.arg_true()
    checked = pl.DataFrame(
        {"png": pngs, "problem": faults, "beyond": beyond},
        {"png": pl.Binary, "problem": pl.String, "beyond": pl.Int64},
    ).with_columns(row=places)
    rows = rows.with_row_index("row").join(checked, on="row", how="left", maintain_order="left")
    rows = with_fault(rows, pl.col("problem").is_not_null(), Code.BAD_LABEL, pl.col("problem"))
    cause = pl.format("The mask has the class index {}, and {} classes are declared", "beyond", pl.lit(count))
    rows = with_fault(rows, pl.col("beyond").is_not_null(), Code.UNKNOWN_CLASS, cause)
    return rows.with_columns(mask=pl.coalesce("png", "mask")).drop(checked.columns), void


def _read_class_map(png: bytes) -> tuple[bytes | None, list[int], str | None]:
    """A grey PNG if the mask is not one already, the values in it, and what is wrong with it."""
    try:
        with opened(png) as image:
            indices = np.asarray(image)
            is_grey = image.format == "PNG" and image.mode in ("L", "I;16")
            if image.format != "PNG":
                raise ImageError("is not a PNG")
            if indices.ndim == 3:
                if indices.shape[2] > 2 and (indices[..., :3] != indices[..., :1]).any():
                    raise ImageError("holds colours, not class indices. Save it as a grey or palette PNG")
                indices = indices[..., 0]
    except ImageError as error:
        return None, [], f"The mask {error}"
    indices = indices.astype(np.uint16)
    values = np.flatnonzero(np.bincount(indices.ravel())).tolist()
    return None if is_grey else encode_class_map(indices), values, None

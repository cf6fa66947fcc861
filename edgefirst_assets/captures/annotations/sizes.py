"""The size and orientation that a frame's labels refer to."""

import polars as pl

from edgefirst_assets.captures.findings import Code, Findings
from edgefirst_assets.captures.formats.labels import with_fault
from edgefirst_assets.schema import Kind


def with_sizes(rows: pl.DataFrame, findings: Findings) -> pl.DataFrame:
    """Add image_width and image_height: upright, unless the labels' declared size is the stored one."""
    width, height = pl.col("declared_width"), pl.col("declared_height")
    is_declared = (width > 0) & (height > 0)  # Some tools write 0 x 0 for a size that they do not know.
    stored_width, stored_height = pl.col("stored_width"), pl.col("stored_height")
    is_turned = pl.col("orientation") >= 5
    as_stored = is_turned & (width == stored_width) & (height == stored_height) & (width != height)
    rows = rows.with_columns(as_stored=as_stored.any().over("position"))
    for file, source in rows.filter("as_stored").select("file", "source").unique().iter_rows():
        reason = f"{source} declares the size before EXIF rotation, so the image is used as stored"
        findings.add(Code.STORED_ORIENTATION, file, reason)
    rows = rows.with_columns(orientation=pl.when("as_stored").then(1).otherwise("orientation")).with_columns(
        image_width=pl.when(is_turned).then(stored_height).otherwise(stored_width),
        image_height=pl.when(is_turned).then(stored_width).otherwise(stored_height),
    )
    actual_width, actual_height = pl.col("image_width"), pl.col("image_height")
    differs = is_declared & ((width != actual_width) | (height != actual_height))
    is_swapped = (width == actual_height) & (height == actual_width)
    in_pixels = ~pl.col("normalised") & (pl.col("kind") == Kind.OBJECT)
    whole = [side.cast(pl.Int64, strict=False).fill_null(0) for side in (width, height)]
    cause = pl.format("It is for {} x {}, and {} is {} x {}", *whole, "file", actual_width, actual_height)
    rows = with_fault(rows, differs & (in_pixels | is_swapped), Code.SIZE_MISMATCH, cause)
    resized = rows.filter(differs, pl.col("fault").is_null()).unique(
        "position", keep="first", maintain_order=True
    )
    findings.add_counts(Code.RESIZED_IMAGE, resized, "Images of another size than their labels declare")
    return rows

"""Limits on the size of inputs, set well above real use. The limit on pixels is in imaging.headers."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

MAX_IMAGE_BYTES = 1 << 30
MAX_TABLE_BYTES = 4 << 30  # for Arrow and Parquet files
MAX_LABEL_BYTES = 480_000_000  # for text files. COCO's instances_train2017.json has 470 MB.
MAX_LABEL_ENTRIES = 2_000_000  # lines or JSON objects. Reading takes about 1 KB for each.
MAX_FOLDER_DEPTH = 32
MAX_EXPANSION = 200  # compression ratio, for archives that unpack to more than FREE_EXPANSION_BYTES
FREE_EXPANSION_BYTES = 64 << 20
MAX_SEQUENCE_FRAMES = 10_000_000
MAX_OBJECTS_ON_A_FRAME = 50_000
MAX_CLASSES = 25_000  # ImageNet-21k has 21,843


def over(count: int, things: str, limit: int) -> str:
    return f"{count:,} {things}, over the limit of {limit:,}"


def find_crowded_frame(positions: "pl.Series") -> tuple[int, str] | None:
    """Return the position of a frame with too many objects and a phrase that says so, or None.

    `positions` holds the frame position of each object.
    """
    if len(positions) <= MAX_OBJECTS_ON_A_FRAME:
        return None
    counts = positions.drop_nulls().value_counts(sort=True)
    position, count = counts.row(0) if len(counts) else (0, 0)
    if count <= MAX_OBJECTS_ON_A_FRAME:
        return None
    return position, over(count, "objects", MAX_OBJECTS_ON_A_FRAME)

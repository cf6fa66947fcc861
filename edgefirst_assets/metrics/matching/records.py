"""A session's match records: one row per frame, with lists of its ground truth, detections and matches.

COCO matches once for each range of object sizes and each IoU threshold. A record keeps all those outcomes in
one integer. Bit `10 * range + threshold` stands for SIZE_RANGES[range] and IOU_THRESHOLDS[threshold].
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.columns import PREDICTION_COLUMNS, Column, annotation_columns

Array = NDArray[Any]
Records = Path | pa.Table  # one session's records, as a file or in memory
Threshold = Array  # the shipped score threshold of each class of the vocabulary

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
THRESHOLD_BITS = (1 << len(IOU_THRESHOLDS)) - 1
MAX_DETECTIONS = 100  # per class and frame, as COCO counts them

# Areas in square pixels, both ends included. The last two serve rules that name two sizes.
SIZE_RANGES = {
    frozenset({"small", "medium", "large"}): (0, 1e10),
    frozenset({"small"}): (0, 32**2),
    frozenset({"medium"}): (32**2, 96**2),
    frozenset({"large"}): (96**2, 1e10),
    frozenset({"small", "medium"}): (0, 96**2),
    frozenset({"medium", "large"}): (32**2, 1e10),
}
ANY_SIZE = 0

TRUTH = pl.Schema(
    {
        "label": pl.String(),
        "index": pl.UInt32(),  # among the frame's objects, so that two models' records can be joined
        "sizes": pl.UInt8(),  # a bit for each size range that holds it; 0 if only `validator.*` counts it
        "box_pixels": pl.Array(pl.Float32, 4),
        "found": pl.Float64(),  # the score of the detection that matches it at IoU 0.5
        "confused": pl.Float64(),  # the score of a wrong-class detection on it
        "confused_label": pl.String(),
        "validator_found": pl.Float64(),  # the same three by edgefirst-validator's matching
        "validator_confused": pl.Float64(),
        "validator_confused_label": pl.String(),
    }
)
DETECTION = pl.Schema(
    {
        "label": pl.String(),
        "score": pl.Float64(),
        "sizes": pl.UInt8(),
        "rank": pl.UInt8(),  # by score within its frame and class; MAX_DETECTIONS if AP leaves it out
    }
)
DETECTION_BOX = pl.Schema({"box_pixels": pl.Array(pl.Float32, 4)})
SHAPE = pl.Schema({"shape": pl.List(pl.Float32)})  # corners or keypoints

# Most detections match nothing, so these columns are stored only for those that do.
MATCH = pl.Schema(
    {
        "detection": pl.UInt32(),  # its index among the frame's detections
        "matched": pl.UInt64(),  # a true positive
        "ignored": pl.UInt64(),  # matched to ground truth that is not scored
        "validator": pl.UInt16(),  # a true positive by edgefirst-validator's matching; a bit per threshold
    }
)
# Each task adds its own columns to these.
FRAME_COLUMNS = {
    **annotation_columns("name", "frame", "group", "degradation", "image_id"),
    "scene": Column(pl.UInt64(), "A hash of the frame's pixels, used to detect copies"),
    "shapes_hash": Column(pl.UInt64(), "A hash of its predictions without their scores; null if none"),
    "scores_hash": Column(pl.UInt64(), "A hash of its predictions' scores"),
    "timing": PREDICTION_COLUMNS["timing"],
    "bare_numbers": Column(pl.Boolean(), "Whether the labels were indices into the model's classes"),
}


def zone_column(zone: str) -> str:
    """Return the name of the column that holds a named zone's records."""
    return f"zone_{class_key(zone)}"


def size_range(sizes: Iterable[str]) -> int:
    return list(SIZE_RANGES).index(frozenset(sizes))


def size_bits(areas: Array) -> NDArray[np.uint8]:
    """Return a bit mask for each area, in square pixels, of the SIZE_RANGES that contain it."""
    bits = np.zeros(len(areas), np.uint8)
    for index, (low, high) in enumerate(SIZE_RANGES.values()):
        bits |= ((areas >= low) & (areas <= high)).astype(np.uint8) << index
    return bits


def nest(rows: pl.DataFrame, schema: pl.Schema, frame_count: int) -> pl.Series:
    """Group rows into one list of structs per frame. The rows must be sorted by `position`."""
    offsets = np.searchsorted(rows["position"].to_numpy(), np.arange(frame_count + 1))
    structs = rows.select(pl.col(name).cast(dtype) for name, dtype in schema.items()).to_struct().rechunk()
    return pl.Series(pa.LargeListArray.from_arrays(offsets, structs.to_arrow()))


def unnest(lists: pl.Series) -> pl.DataFrame:
    """Undo `nest`: return one row per list item, with its frame's `position`."""
    positions = np.repeat(np.arange(len(lists), dtype=np.int32), lists.list.len().to_numpy())
    return lists.explode(empty_as_null=False).struct.unnest().with_columns(position=positions)

"""COCO's object keypoint similarity (OKS), which is to keypoints what IoU is to boxes."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from edgefirst_assets.errors import ModelError
from edgefirst_assets.metrics.matching.overlaps import Pairs, find_pairs
from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.metrics.matching.truths import boxes_of
from edgefirst_assets.schema.skeletons import Skeletons
from edgefirst_assets.text.wording import counted

HAS_KEYPOINTS = (pl.col("keypoints").list.gather_every(3, offset=2).list.max() > 0).fill_null(False)


@dataclass(frozen=True)
class Poses:
    """The keypoints of N objects, padded with zeros to K, the largest keypoint count."""

    points: Array  # N x K x 3: x and y in source pixels, then a visibility or a score
    counts: Array
    sigmas: Array  # N x K

    @classmethod
    def of(cls, rows: pl.DataFrame, width: int) -> "Poses":
        counts = rows["keypoints"].list.len().fill_null(0).to_numpy() // 3
        points, sigmas = np.zeros((len(rows), width, 3)), np.ones((len(rows), width))
        values = rows["keypoints"].explode(empty_as_null=False, keep_nulls=False).to_numpy()
        points[np.arange(width) < counts[:, None]] = values.reshape(-1, 3)
        if "sigmas" in rows:
            sigmas[np.arange(width) < counts[:, None]] = rows["sigmas"].explode(
                empty_as_null=False, keep_nulls=False
            )
        return cls(points, counts, sigmas)


def with_skeletons(rows: pl.DataFrame, skeletons: Skeletons) -> pl.DataFrame:
    """Add the `sigmas` and the `names` of each row's keypoints."""
    rows = rows.with_columns(count=pl.col("keypoints").list.len() // 3)
    kinds, known = (
        rows.select("label", "count").filter(pl.col("count") > 0).unique().sort("label", "count"),
        [],
    )
    for label, count in kinds.rows():
        skeleton = skeletons.of(label, count)
        if len(skeleton.sigmas) != count:
            raise ModelError(
                f"a `{label}` has {counted(count, 'keypoint')}, but its class has {len(skeleton.sigmas)} "
                f"sigmas. Give one for each keypoint under [keypoints.{label}]."
            )
        known.append((list(skeleton.sigmas), list(skeleton.names)))
    schema = {"sigmas": pl.List(pl.Float64), "names": pl.List(pl.String)}
    kinds = kinds.hstack(pl.DataFrame(known, schema, orient="row"))
    return rows.join(kinds, on=["label", "count"], how="left", maintain_order="left")


def _similarities(offsets: Array, sigmas: Array, areas: Array | float) -> Array:
    """Return the OKS of single keypoints. `offsets` is ... x 2: x and y from the label, in pixels."""
    squares = np.square(offsets).sum(axis=-1)
    return np.asarray(np.exp(-squares / np.square(2 * sigmas) / (areas + np.spacing(1)) / 2))


def poses_of(detections: pl.DataFrame, truths: pl.DataFrame) -> tuple[Poses, Poses]:
    """Return the poses of both tables. Both need a `class` column, and `detections` needs `sigmas`."""
    sizes = [
        rows.select("class", "label", count=pl.col("keypoints").list.len() // 3).unique()
        for rows in (detections, truths)
    ]
    unlike = sizes[0].join(sizes[1], on="class").filter(pl.col("count") != pl.col("count_right"))
    for label, ours, theirs in unlike.select("label", "count", "count_right").sort("label").head(1).rows():
        raise ModelError(
            f"its `{label}` has {counted(ours, 'keypoint')}, but the labels have {theirs}. Check "
            f"`keypoint_shape`, and list the model's keypoints as `names` under [keypoints.{label}]."
        )
    width = max(int(each["count"].fill_null(0).to_numpy().max(initial=0)) for each in sizes)
    return Poses.of(detections, width), Poses.of(truths, width)


def keypoint_pairs(detections: pl.DataFrame, truths: pl.DataFrame) -> Pairs:
    found, true = poses_of(detections, truths)
    boxes, areas = boxes_of(truths), truths["area"].to_numpy()

    def against(d: slice, truth: int) -> Array:
        points, is_scored = found.points[d, :, :2], true.points[truth, :, 2] > 0
        if is_scored.any():
            offsets = points - true.points[truth, :, :2]
            is_scored = is_scored & (found.counts[d, None] == true.counts[truth])
        else:  # without labelled keypoints, COCO only requires the points to lie near the box
            corner, sides = boxes[truth, :2], boxes[truth, 2:]
            offsets = points - points.clip(corner - sides, corner + 2 * sides)
            is_scored = np.arange(points.shape[1]) < found.counts[d, None]
        alike = _similarities(offsets, found.sigmas[d], areas[truth])
        return np.asarray((alike * is_scored).sum(axis=1) / is_scored.sum(axis=1).clip(1))

    return find_pairs(
        detections, truths, lambda d, t: np.column_stack([against(d, at) for at in range(t.start, t.stop)])
    )

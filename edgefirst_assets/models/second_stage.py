"""Name each of a detector's objects with a classifier, which sees its crop of the source frame."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.imaging.geometry import Fitted, Rect, fit_image, xywh_to_xyxy
from edgefirst_assets.models.prediction import FramePrediction
from edgefirst_assets.models.predictor import Predictor
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.models.table import only_rows, timing_column
from edgefirst_assets.schema.columns import Kind, frame_position

Frame = tuple[Callable[[], Fitted], str]  # a function that decodes it at full size, and its name for errors


def with_classes(
    batch: pl.DataFrame, frames: Iterator[Frame], model: ModelSpec, predictor: Predictor
) -> pl.DataFrame:
    """Replace the class of each detection in a batch of predictions, whose frames come next in `frames`.

    Scores and shapes stay the detector's. Each frame's timing gains that of its crops.
    """
    assert model.settings is not None
    recipe, floor = model.settings.recipe, model.config.score_floor
    is_named = (batch["kind"] == Kind.OBJECT.value) & (batch["score"] > (-np.inf if floor is None else floor))
    rows = only_rows(batch, is_named.fill_null(False)).with_columns(position=frame_position())
    objects = rows.filter(kind=Kind.OBJECT)
    windows = crop_windows(objects["box_pixels"].to_numpy(), objects["size"].to_numpy())
    count = rows["position"].n_unique()
    starts = objects["position"].to_numpy().searchsorted(np.arange(count + 1))

    def classify(item: tuple[Frame, tuple[int, int]]) -> list[FramePrediction]:
        (read, name), (start, end) = item
        if start == end:
            return []
        rgb, _ = read()
        crops = (fit_image(rgb, replace(recipe, window=window)) for window in windows[start:end])
        return predictor.predict_batch(crops, [f"a crop of {name}"])

    results = list(parallel_map(classify, zip(islice(frames, count), pairwise(starts), strict=True)))
    best = pl.Series([crop.class_ids[0] for crops in results for crop in crops], dtype=pl.UInt64)
    index = rows["label_index"].clear(len(rows)).scatter(rows["kind"].is_not_null().arg_true(), best)
    timing = timing_column(
        [np.sum([(0, 0, 0), *(crop.timing for crop in crops)], axis=0) for crops in results]
    )
    return rows.with_columns(
        label_index=index,
        label=pl.Series(model.classes, dtype=pl.String).gather(index),
        timing=pl.col("timing") + timing.gather(rows["position"]),
    ).drop("position")


def crop_windows(xywh: NDArray[np.float64], sizes: NDArray[np.uint32]) -> list[Rect]:
    """Round N x 4 boxes to whole pixels inside frames of N x 2 `sizes`. Each keeps at least one pixel."""
    xyxy, ends = np.rint(xywh_to_xyxy(xywh)), sizes.astype(np.int64)
    near = np.clip(xyxy[:, :2], 0, ends - 1)
    far = np.clip(xyxy[:, 2:], near + 1, ends)
    return [Rect(*each) for each in np.hstack([near, far - near]).astype(int).tolist()]

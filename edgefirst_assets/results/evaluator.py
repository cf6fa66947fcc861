"""Score a detector batch by batch, as a training loop does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgefirst_assets.captures.annotations.capture import Capture
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.models.imported.reading import ImportedPredictions
from edgefirst_assets.models.table import POSITION
from edgefirst_assets.results.evaluating import SESSION, BoxFormat, checked_settings, score_tables
from edgefirst_assets.results.results import Results
from edgefirst_assets.schema.columns import ANNOTATIONS, Kind, conformed

_Image = dict[str, NDArray[Any]]  # by column
_ANY_SIZE = [8192, 8192]  # the frames' sizes are unknown, and no box is clipped to them


class Evaluator:
    """Collects boxes with `update`, and scores all of them with `compute`. It writes no file.

    `classes` names the labels 0, 1 and so on; without it, a class is named by its number. `threshold` is the
    score at which precision and recall are measured. Boxes are in pixels, and by default x1, y1, x2, y2.
    """

    def __init__(
        self,
        *,
        classes: Sequence[str] | None = None,
        threshold: float | Mapping[str, float] | None = None,
        box_format: BoxFormat = "xyxy",
    ) -> None:
        if box_format not in ("xyxy", "xywh", "cxcywh"):
            raise ConfigError(f"`box_format` is {box_format!r}. Use one of: xyxy, xywh, cxcywh.")
        self._model, self._config = checked_settings(threshold, classes and list(classes))
        self._box_format = box_format
        self.reset()

    def reset(self) -> None:
        """Discard all images, as at the start of an epoch."""
        self._predictions: list[_Image] = []
        self._targets: list[_Image] = []

    def update(self, predictions: Sequence[Mapping[str, Any]], targets: Sequence[Mapping[str, Any]]) -> None:
        """Add a batch, as torchmetrics takes it: a dictionary of arrays or tensors for each image.

        A prediction has `boxes` (N x 4), `scores` (N) and `labels` (N). A target has `boxes` and `labels`,
        and may have `iscrowd` and `area`.
        """
        if len(predictions) != len(targets):
            raise ConfigError(
                f"Got {len(predictions)} predictions for {len(targets)} targets. Give one of each per image."
            )
        found = [self._read(each, f"predictions[{n}]", ["scores"], []) for n, each in enumerate(predictions)]
        true = [self._read(each, f"targets[{n}]", [], ["iscrowd", "area"]) for n, each in enumerate(targets)]
        self._predictions += found
        self._targets += true

    def compute(self) -> Results:
        """Score all images so far. An image's name is its number, in the order of arrival."""
        if not self._targets:
            raise ConfigError("There is nothing to score. Call `update` first.")
        count = len(self._targets)
        frames = pl.DataFrame(
            {"name": [f"{number:0{len(str(count))}}" for number in range(count)]}
        ).with_columns(frame=pl.lit(None, ANNOTATIONS["frame"]), size=pl.lit(_ANY_SIZE, ANNOTATIONS["size"]))
        found, true = (self._table(each) for each in (self._predictions, self._targets))
        classes = (
            list(self._model.classes) or pl.concat([true["label"], found["label"]]).unique().sort().to_list()
        )
        rows = frames.with_row_index(POSITION).join(
            true, on=POSITION, how="left", maintain_order="left_right"
        )
        rows = rows.with_columns(
            pl.col("iscrowd").cast(pl.Boolean).fill_null(False), ignore=False, exclude=False, difficult=False
        )
        capture = Capture([rows.select(conformed(rows, ANNOTATIONS))], classes=classes, labelled=True)
        read = ImportedPredictions(SESSION, frames, found.rename({"scores": "score"}), classes)
        return score_tables(capture, read, replace(self._model, classes=tuple(classes)), self._config)

    def _read(self, image: Mapping[str, Any], where: str, needed: list[str], optional: list[str]) -> _Image:
        if missing := [key for key in ("boxes", "labels", *needed) if key not in image]:
            raise ConfigError(f"{where} has no `{missing[0]}`. Give it, even if it is empty.")
        boxes = _as_array(image["boxes"])
        if boxes.size and boxes.shape[1:] != (4,):
            raise ConfigError(f"The `boxes` of {where} have the shape {boxes.shape}. Give N x 4.")
        xywh = boxes.reshape(-1, 4)
        if self._box_format == "xyxy":
            xywh[:, 2:] -= xywh[:, :2]
        elif self._box_format == "cxcywh":
            xywh[:, :2] -= xywh[:, 2:] / 2
        defaults = {"iscrowd": np.zeros(len(xywh)), "area": xywh[:, 2] * xywh[:, 3]}
        columns = {
            key: _as_array(image.get(key, defaults.get(key))) for key in ("labels", *needed, *optional)
        }
        for key, values in columns.items():
            if values.shape != (len(xywh),):
                raise ConfigError(
                    f"{where} has {len(xywh)} boxes, and `{key}` of shape {values.shape}. Give one per box."
                )
        if not all(np.isfinite(each).all() for each in (xywh, *columns.values())):
            raise ConfigError(f"{where} holds NaN or infinity. Check whether the training has diverged.")
        # Only targets are checked. An untrained model may predict such boxes, which then match nothing.
        if not needed and (xywh[:, 2:] < 0).any():
            raise ConfigError(
                f"A box of {where} ends before it starts. Check `box_format`, which is {self._box_format}."
            )
        labels, names = columns["labels"], self._model.classes
        if (labels % 1).any() or (names and not ((labels >= 0) & (labels < len(names))).all()):
            raise ConfigError(
                f"The `labels` of {where} must be whole numbers that index `classes`. Correct them."
            )
        xywh[:, 2:] = xywh[:, 2:].clip(0)
        return {"box_pixels": xywh, **columns}

    def _table(self, images: Sequence[_Image]) -> pl.DataFrame:
        rows = pl.DataFrame({key: np.concatenate([each[key] for each in images]) for key in images[0]})
        numbers, names = rows["labels"].cast(pl.Int64), self._model.classes
        positions = np.repeat(
            np.arange(len(images), dtype=np.uint32), [len(each["labels"]) for each in images]
        )
        return rows.drop("labels").with_columns(
            pl.Series(POSITION, positions),
            label=pl.Series(names).gather(numbers) if names else numbers.cast(pl.String),
            kind=pl.lit(Kind.OBJECT.value),
        )


def _as_array(values: Any) -> NDArray[np.float64]:
    """Return a copy. A PyTorch tensor may be on any device, in any precision, and part of a graph."""
    return np.array(
        values.detach().cpu().double().numpy() if hasattr(values, "detach") else values, np.float64
    )

"""Run a model on the frames of a session that have no stored prediction yet."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

import polars as pl

from edgefirst_assets.concurrency.threads import map_in_batches
from edgefirst_assets.config import Config
from edgefirst_assets.imaging.geometry import Fitted
from edgefirst_assets.models.boards.board import kept_open
from edgefirst_assets.models.prediction import FramePrediction
from edgefirst_assets.models.predictor import Predictor
from edgefirst_assets.models.runtimes.portable.engine import cpu_name
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.models.table import predictions_table
from edgefirst_assets.pipeline.pixels import PixelSource
from edgefirst_assets.pipeline.progress import tracked
from edgefirst_assets.pipeline.sources.source import BATCH_FRAMES, Predictions
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.schema.columns import (
    FRAME_COLUMNS,
    FRAME_KEY,
    PREDICTIONS,
    frames_of,
    in_groups,
)
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp, publishing
from edgefirst_assets.storage.tables import read_batches, read_table, verified_stamp, write_table

# Loading a model can take longer than a small session, so a worker keeps the latest of each name.
_predictors: dict[str, tuple[str, Predictor]] = {}

T = TypeVar("T")

_SECONDS = 10


def infer(
    inputs: dict[str, str],
    session: str,
    model: ModelSpec,
    config: Config,
    annotations: Path,
    pixels: PixelSource,
    reuse: Path | None,
    unfinished: Path,
) -> Predictions:
    frames = scored_frames(annotations, config)
    checkpoints = Checkpoints(unfinished, inputs)
    earlier = _EarlierPredictions([*([reuse] if reuse else []), *checkpoints.earlier])
    frames = frames.with_columns(is_new=~pl.col("pixels").is_in(earlier.pixel_ids.implode()))
    due, predictor = frames.filter("is_new"), loaded_predictor(model)

    def predict(batch: list[tuple[Callable[[], Fitted], str]]) -> list[FramePrediction]:
        names = [f"{session}/{file}" for _, file in batch]
        return predictor.predict_batch([fit() for fit, _ in batch], names)

    inferred = map_in_batches(predict, zip(pixels.readers(due), due["file"], strict=True))
    results = tracked(inferred, session, f"running {model.name}", due.height)

    def predicted(batch: pl.DataFrame) -> pl.DataFrame:
        new, known = batch.filter("is_new"), batch.filter(~pl.col("is_new"))
        tables = []
        while new.height:
            some = list(checkpoints.until_due(itertools.islice(results, new.height)))
            tables.append(predictions_table(session, new.head(len(some)), some, model.classes))
            checkpoints.add(tables[-1])
            new = new.slice(len(some))
        if known.is_empty():
            return pl.concat(tables)
        return pl.concat([*tables, earlier.rows_for(known)]).sort(FRAME_KEY, maintain_order=True)

    def batches() -> Iterator[pl.DataFrame]:
        with released(predictor), closing(inferred):
            yield from map(predicted, frames.iter_slices(BATCH_FRAMES))

    summary = {
        "frames": frames.height,
        "runtime": predictor.runtime,
        "cpu": model.audit.get("board") or cpu_name(),
        "classes": list(model.classes),
        "tasks": sorted(model.tasks),
    }
    return Predictions(batches(), summary, work=Work(due.height, frames.height - due.height))


def scored_frames(annotations: Path, config: Config) -> pl.DataFrame:
    return in_groups(frames_of(read_table(annotations, FRAME_COLUMNS)), config.scores_group)


class _EarlierPredictions:
    """Stored predictions, indexed by the hash of each frame's pixels. Batches are read on demand."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        index = [
            batch.unique("pixels").with_columns(table=pl.lit(table), batch=pl.lit(number))
            for table, path in enumerate(paths)
            for number, batch in enumerate(read_batches(path, [*FRAME_KEY, "pixels"]))
        ]
        self._index = pl.concat(index or [PREDICTIONS.to_frame()]).unique("pixels")
        self.pixel_ids = self._index["pixels"]

    def rows_for(self, frames: pl.DataFrame) -> pl.DataFrame:
        """Return the stored rows for `frames`, under the frames' current names."""
        parts = []
        for (table,), wanted in self._index.join(frames, on="pixels", how="semi").group_by("table"):
            rows = pl.concat(read_batches(self._paths[table], only=wanted["batch"].unique().sort()))
            parts.append(rows.join(wanted, on=FRAME_KEY, how="semi", nulls_equal=True, maintain_order="left"))
        rows = pl.concat(parts).drop(*FRAME_KEY, "session")
        renamed = frames.select(*FRAME_KEY, "session", "pixels")
        return renamed.join(rows, on="pixels", maintain_order="left_right").select(list(PREDICTIONS))


def loaded_predictor(model: ModelSpec) -> Predictor:
    recipe, held = model.recipe and model.recipe.name, kept_open if model.board else _predictors
    place = [*map(str, model.files), model.board and [model.board.name, model.board.loading_seconds]]
    key = hash_value([model.inputs, recipe, place, model.timeout_seconds])
    known_key, known = held.get(model.name, (None, None))
    if known is None or known_key != key or known.is_stuck:
        if known is not None:
            known.close()
        held[model.name] = key, Predictor(model)
    predictor: Predictor = held[model.name][1]
    return predictor


@contextmanager
def released(predictor: Predictor) -> Iterator[Predictor]:
    """Unlock the predictor's board after a session. Its model stays loaded until the run ends."""
    try:
        yield predictor
    finally:
        predictor.release()


class Checkpoints:
    """Saves predictions periodically during a long session, so that a kill does not lose them."""

    def __init__(self, folder: Path, inputs: dict[str, str]) -> None:
        self._folder = folder
        self._stamp = Stamp(inputs | {"frames": ""})  # rows are found by their pixels, whatever else changes
        self._unsaved: list[pl.DataFrame] = []
        self._due = time.monotonic() + _SECONDS
        self.earlier = [
            path for path in sorted(folder.glob("*.arrow")) if verified_stamp(path) == self._stamp
        ]

    def until_due(self, results: Iterator[T]) -> Iterator[T]:
        """Yield at least one prediction, and stop once a checkpoint is due. A batch can take minutes."""
        for result in results:
            yield result
            if time.monotonic() >= self._due:
                return

    def add(self, table: pl.DataFrame) -> None:
        self._unsaved.append(table)
        if time.monotonic() >= self._due:
            with publishing(self._folder / f"{time.time_ns()}.arrow") as partial:
                write_table(partial, self._unsaved, self._stamp)
            self._unsaved, self._due = [], time.monotonic() + _SECONDS

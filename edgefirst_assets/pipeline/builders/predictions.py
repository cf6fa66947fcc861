"""Build a session's predictions: infer the frames that are new, or import results made elsewhere."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import polars as pl

from edgefirst_assets.cache.reader import cached_pixels
from edgefirst_assets.config import Config
from edgefirst_assets.errors import ModelError
from edgefirst_assets.metrics.scoring.session import leaves_its_frame
from edgefirst_assets.metrics.tasks.registry import result_warnings, tasks_in
from edgefirst_assets.models.imported.reading import read_imported
from edgefirst_assets.models.predictor import Predictor
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.models.table import predictions_table
from edgefirst_assets.parallel import parallel_map
from edgefirst_assets.pipeline.builders.checkpoints import Checkpoints
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.progress import tracked
from edgefirst_assets.pipeline.stored import StoredFile, Work
from edgefirst_assets.processor import cpu_name
from edgefirst_assets.schema import EDGEFIRST_SCHEMA_VERSION, FRAME_KEY, PREDICTIONS, frames_of, in_groups
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.storage.tables import read_batches, read_table, write_table

_BATCH_FRAMES = 256

# Loading a model can take longer than a small session, so a worker keeps the latest of each name.
_predictors: dict[str, tuple[str, Predictor]] = {}


def infer_predictions(
    target: Path,
    inputs: dict[str, str],
    session: str,
    model: ModelSpec,
    config: Config,
    annotations: Path,
    cache: Path,
    reuse: Path | None,
    unfinished: Path,
) -> tuple[Stamp, Work]:
    frames = in_groups(frames_of(read_table(annotations)), config.scores_group)
    checkpoints = Checkpoints(unfinished, inputs)
    earlier = _EarlierPredictions([*([reuse] if reuse else []), *checkpoints.earlier])
    frames = frames.with_columns(is_new=~pl.col("pixels").is_in(earlier.pixel_ids.implode()))
    new_pixels = frames.filter("is_new")["pixels"]
    predictor = _predictor(model)
    names = (f"{session}/{file}" for file in frames.filter("is_new")["file"])
    named = zip(cached_pixels(cache, new_pixels), names, strict=True)
    inferred = parallel_map(lambda item: predictor.predict(*item[0], item[1]), named)
    results = tracked(inferred, session, f"running {model.name}", len(new_pixels))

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

    cpu = model.audit.get("board") or cpu_name()
    summary = {"frames": frames.height, "runtime": predictor.runtime, "cpu": cpu}
    batches = map(predicted, frames.iter_slices(_BATCH_FRAMES))
    with closing(predictor), closing(inferred):
        stamp = _write(target, batches, inputs, summary, classes=model.classes, tasks=model.tasks)
    return stamp, Work(len(new_pixels), frames.height - len(new_pixels))


def import_predictions(
    target: Path,
    inputs: dict[str, str],
    session: str,
    model: ModelSpec,
    config: Config,
    annotations: StoredFile,
) -> tuple[Stamp, Work]:
    facts = SessionFacts.of(annotations.require())
    summary: dict[str, object] = {"frames": 0, "runtime": "imported"}
    if "imported files" not in inputs:
        return _write(target, [], inputs, summary, classes=(), tasks=()), Work()
    frames = frames_of(read_table(annotations.path))
    frames = frames.with_columns(
        is_scored=pl.col("file").is_in(in_groups(frames, config.scores_group)["file"].implode())
    )
    try:
        imported = read_imported(model, session, frames, facts.category_ids, excluded_ids=facts.excluded_ids)
    except ModelError as error:
        if facts.labelled:
            raise
        summary["warnings"] = [f"Its profile goes without these results. {error}"]
        return _write(target, [], inputs, summary, classes=(), tasks=()), Work()
    numbered = in_groups(frames, config.scores_group).select(FRAME_KEY).with_row_index("position")
    table = imported.table.join(numbered, on=FRAME_KEY, nulls_equal=True, maintain_order="left")
    batches = table.with_columns(pl.col("position") // _BATCH_FRAMES).partition_by(
        "position", include_key=False
    )
    classes = imported.classes or model.classes
    summary |= {
        "frames": numbered.height,
        "warnings": [*imported.warnings, *result_warnings(table)],
        "first_frame": imported.first_frame,
        "overhangs": leaves_its_frame(table),
        **imported.machine,
    }
    labels = table["label"].drop_nulls().unique(maintain_order=True)
    stamp = _write(
        target, batches, inputs, summary, classes=classes, tasks=tasks_in(imported.table), labels=labels
    )
    return stamp, Work(built=numbered.height)


class _EarlierPredictions:
    """The rows of stored tables, by the pixels they were made from. Only the batches asked for are read."""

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
        """The rows for `frames`, under the names that those have now."""
        parts = [PREDICTIONS.to_frame()]  # an older table lacks a column
        for (table,), wanted in self._index.join(frames, on="pixels", how="semi").group_by("table"):
            rows = pl.concat(read_batches(self._paths[table], only=wanted["batch"].unique().sort()))
            parts.append(rows.join(wanted, on=FRAME_KEY, how="semi", nulls_equal=True, maintain_order="left"))
        rows = pl.concat(parts, how="diagonal").drop(*FRAME_KEY, "session")
        renamed = frames.select(*FRAME_KEY, "session", "pixels")
        return renamed.join(rows, on="pixels", maintain_order="left_right").select(list(PREDICTIONS))


def _predictor(model: ModelSpec) -> Predictor:
    if model.board:  # it loads nothing here
        return Predictor(model)
    recipe = model.recipe and model.recipe.name
    key = hash_value([model.inputs, recipe, list(map(str, model.files)), model.timeout_seconds])
    known_key, known = _predictors.get(model.name, (None, None))
    if known is None or known_key != key or known.is_stuck:
        _predictors[model.name] = key, Predictor(model)
    return _predictors[model.name][1]


def _write(
    target: Path,
    batches: Iterable[pl.DataFrame],
    inputs: dict[str, str],
    summary: dict[str, object],
    *,
    classes: Sequence[str],
    tasks: Iterable[str],
    labels: Iterable[str] = (),
) -> Stamp:
    stamp = Stamp(inputs, {**summary, "classes": list(classes), "tasks": sorted(tasks)})
    label_type = pl.Enum(list(dict.fromkeys([*classes, *labels])))
    metadata = {"schema_version": EDGEFIRST_SCHEMA_VERSION, "labels": json.dumps(list(classes))}
    typed = (batch.cast({"label": label_type}) for batch in _at_least_one(batches))
    write_table(target, typed, stamp, metadata)
    return stamp


def _at_least_one(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    remaining = iter(batches)
    yield next(remaining, PREDICTIONS.to_frame())
    yield from remaining

"""Score predictions against ground truth that the caller supplies, with no project, images or store."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import polars as pl
from pydantic import ValidationError

from edgefirst_assets.captures.annotations.capture import Capture
from edgefirst_assets.captures.annotations.without_frames import read_without_frames
from edgefirst_assets.captures.filenames import holds_labels, suffix_of
from edgefirst_assets.captures.findings import UnreadableFileError
from edgefirst_assets.captures.formats.flat_table import roles
from edgefirst_assets.config import Config, ModelConfig
from edgefirst_assets.errors import ConfigError, EdgeFirstError
from edgefirst_assets.insight.suspects.finding import Voter, find_suspects
from edgefirst_assets.insight.suspects.table import likeliest_first
from edgefirst_assets.metrics.pooling.pool import ScoredModel, ScoredSession
from edgefirst_assets.metrics.scoring.session import has_unclipped_boxes, label_warnings, score_in_memory
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.metrics.tasks.registry import result_warnings, tasks_in
from edgefirst_assets.metrics.validation import validate
from edgefirst_assets.models.imported.files import HeldFile, results_at
from edgefirst_assets.models.imported.reading import ImportedPredictions, read_results
from edgefirst_assets.models.resolving import resolve_imported
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.results.results import Results
from edgefirst_assets.results.run_result import RunResult, SessionSummary
from edgefirst_assets.results.tables import ObjectTables
from edgefirst_assets.schema.classes import SessionClasses, apply_aliases
from edgefirst_assets.schema.skeletons import Skeletons

Data = Mapping[str, Any] | Sequence[Mapping[str, Any]] | pl.DataFrame | Path | str

MODEL, SESSION = "model", "truth"
_BATCH_FRAMES = 256
BoxFormat = Literal["xywh", "xyxy", "cxcywh"]


def evaluate(
    truth: Data,
    predictions: Data,
    *,
    threshold: float | Mapping[str, float] | None = None,
    labels: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    aliases: Mapping[str, str] | None = None,
    keypoints: Mapping[str, Mapping[str, Any]] | None = None,
    box_format: BoxFormat | None = None,
) -> Results:
    """Score `predictions` against the ground truth `truth`.

    Each is a COCO dictionary or list, a polars table, or a file. Most keywords are keys of the config.

    `box_format` applies to a table's `box` column, and to `bbox` in a list of COCO results. The default is
    left, top, width and height; with it, a table whose boxes could all be corners is an error.

    Every frame of `truth` is scored, whatever its group. The session is named `truth` and the model `model`.
    """
    truth, predictions = (
        _as_xywh(truth, box_format, "truth"),
        _as_xywh(predictions, box_format, "predictions"),
    )
    model, config = checked_settings(threshold, labels, classes=classes, aliases=aliases, keypoints=keypoints)
    try:
        capture = read_without_frames(SESSION, _label_files(_as_truth(truth)), config)
        read = read_results(
            *_results_file(_as_predictions(predictions)), model, SESSION, capture.frames, capture.category_ids
        )
    except (EdgeFirstError, UnreadableFileError, OSError) as error:
        raise ConfigError(str(error)) from None
    results = score_tables(capture, read, model, config)
    if errors := results.result.validation.models[MODEL].errors:
        raise ConfigError(" ".join(errors))
    return results


def checked_settings(threshold: object, labels: object, **keys: object) -> tuple[ModelSpec, Config]:
    """Check keyword arguments as the config's keys of the same names."""
    try:
        model = ModelConfig.model_validate({"predictions": MODEL, "threshold": threshold, "labels": labels})
        config = Config.model_validate(
            {key: value for key, value in keys.items() if value} | {"max_excluded": 0.0}
        )
    except ValidationError as error:
        raise ConfigError(
            f"`{error.errors()[0]['loc'][0]}`: {error.errors()[0]['msg']}. Correct it."
        ) from None
    if (spec := resolve_imported(MODEL, model)).error:
        raise ConfigError(spec.error)
    return spec, config


def score_tables(capture: Capture, read: ImportedPredictions, model: ModelSpec, config: Config) -> Results:
    """Score one session's predictions against its annotations, in memory."""
    settings = ScoringSettings(
        tasks=frozenset(tasks_in(read.overview)),
        model_classes=tuple(read.classes),
        label_offset=0,
        aliases=config.aliases,
        window=None,
        session=SessionClasses(
            capture.classes, capture.semantic_labels, capture.ignore_index, capture.bare_numbers
        ),
        imported=True,
        overhangs=has_unclipped_boxes(read.overview),
        skeletons=Skeletons(config.skeletons, capture.skeletons),
    )
    records = score_in_memory(capture.annotations, read.batches(_BATCH_FRAMES), settings)
    scored = ScoredModel(
        MODEL,
        model.threshold,
        model.classes,
        [ScoredSession(SESSION, records, {})],
        has_threshold=model.config.threshold is not None,
        class_thresholds=model.thresholds.by_class,
    )
    vocabulary = None if config.classes is None else list(config.classes)  # type: ignore[arg-type]
    validation = validate(
        [scored],
        vocabulary=vocabulary,
        declared=capture.classes,
        aliases=config.aliases,
        gate=None,
        incomplete=(),
    )
    findings = capture.findings.filter(severity="warning").select("cause", "remedy").rows()
    result = RunResult(
        validation=validation,
        sessions=[SessionSummary(name=SESSION, state="current", frames=len(records))],
        warnings=[
            *map(" ".join, findings),
            *read.warnings,
            *result_warnings(read.overview),
            *label_warnings(capture.annotations, settings),
            *validation.warnings,
        ],
    )
    voter = Voter(records, [apply_aliases(name, config.aliases) for name in model.classes])
    return Results(
        result.to_json(),
        ObjectTables.of(validation, [scored]),
        lambda: likeliest_first(find_suspects({SESSION: [voter]}, validation.models[MODEL].classes)),
    )


def _as_xywh(data: Data, box_format: BoxFormat | None, name: str) -> Data:
    if box_format not in (None, *get_args(BoxFormat)):
        raise ConfigError(f"`box_format` is {box_format!r}. Use one of: {', '.join(get_args(BoxFormat))}.")
    if box_format in ("xyxy", "cxcywh") and isinstance(data, list | tuple) and data:
        boxes = pl.DataFrame({"box": [[*map(float, each["bbox"])] for each in data]})
        converted = _converted(boxes, box_format, name)["box"].to_list()
        return [{**each, "bbox": box} for each, box in zip(data, converted, strict=True)]
    return _converted(data, box_format, name) if isinstance(data, pl.DataFrame) and "box" in data else data


def _converted(table: pl.DataFrame, box_format: BoxFormat | None, name: str) -> pl.DataFrame:
    a, b, c, d = _items("box")
    # A box at the origin reads the same either way.
    could_be_corners = table.select(((c > a) & (d > b)).filter((a > 0) | (b > 0))).to_series().drop_nulls()
    if box_format is None and len(could_be_corners) > 1 and could_be_corners.all():
        raise ConfigError(
            f"The boxes of `{name}` look like corners (x1, y1, x2, y2). If they are, pass "
            'box_format="xyxy". If they are left, top, width and height, pass box_format="xywh".'
        )
    if box_format == "xyxy" and table.select(((c < a) | (d < b)).any()).item():
        raise ConfigError(
            f"A box of `{name}` ends before it starts, so these are not corners. "
            'Pass box_format="xywh" or "cxcywh".'
        )
    sides = {"xyxy": (a, b, c - a, d - b), "cxcywh": (a - c / 2, b - d / 2, c, d)}.get(box_format or "")
    return table.with_columns(box=pl.when(a.is_not_null()).then(pl.concat_list(sides))) if sides else table


def _as_truth(truth: Data) -> Data:
    if isinstance(truth, Mapping) and isinstance(truth.get("images"), list):
        # pycocotools needs no file names, so a dictionary made for it may have none.
        images = [
            {"file_name": str(each.get("id"))} | each if isinstance(each, dict) else each
            for each in truth["images"]
        ]
        return {**truth, "images": images}
    if isinstance(truth, pl.DataFrame) and "box" in truth:
        return truth.with_columns(**dict(zip("xywh", _items("box"), strict=True))).drop("box")
    return truth


def _as_predictions(table: Data) -> Data:
    """Convert a table with the plain columns that CSV labels may have into one with `box_pixels`."""
    if not isinstance(table, pl.DataFrame) or {"box2d", "box_pixels"} & set(table.columns):
        return table
    found = {role: pl.col(name) for role, name in roles(table.columns).items()}
    if "box" in table:
        box = _items("box")
    elif found.keys() >= {"xmin", "ymin", "xmax", "ymax"}:
        box = [found["xmin"], found["ymin"], found["xmax"] - found["xmin"], found["ymax"] - found["ymin"]]
    else:
        box = [found[role] for role in "xywh"] if found.keys() >= set("xywh") else []
    named = {new: found[role] for role, new in (("image", "name"), ("label", "label")) if role in found}
    return table.with_columns(
        **named, **({"box_pixels": pl.concat_arr([each.cast(pl.Float64) for each in box])} if box else {})
    )


def _items(column: str) -> list[pl.Expr]:
    return [pl.col(column).cast(pl.List(pl.Float64)).list.get(index, null_on_oob=True) for index in range(4)]


def _label_files(data: Data) -> dict[str, bytes]:
    if not isinstance(data, Path | str):
        return dict([_encoded(data, "truth")])
    path = _existing(data)
    files = (
        [each for each in path.rglob("*") if each.is_file() and holds_labels(each.name)]
        if path.is_dir()
        else [path]
    )
    return {each.relative_to(path.parent).as_posix(): each.read_bytes() for each in files}


def _results_file(data: Data) -> tuple[Path | HeldFile, str]:
    if isinstance(data, Path | str):
        return results_at(_existing(data))
    file = _encoded(data, "predictions")
    return file, suffix_of(file.name)


def _existing(name: Path | str) -> Path:
    if not (path := Path(name).expanduser().absolute()).exists():
        raise ConfigError(f"{path} does not exist. Give a file, a COCO dictionary or a polars table.")
    return path


def _encoded(data: Data, stem: str) -> HeldFile:
    """Encode data as a file would hold it, so that it gets the same checks as a file."""
    if isinstance(data, pl.DataFrame):
        return HeldFile(f"{stem}.arrow", data.write_ipc(None).getvalue())
    return HeldFile(f"{stem}.json", json.dumps(data, default=_plain).encode())


def _plain(value: Any) -> Any:
    """Convert NumPy values, PyTorch tensors and pycocotools' RLE bytes for JSON."""
    if isinstance(value, bytes):
        return value.decode()
    if not hasattr(value, "tolist"):
        raise ConfigError(
            f"A {type(value).__name__} cannot be scored. Give COCO dictionaries, files or polars tables."
        )
    return value.tolist()

"""Score results against truths that the caller holds, with no project, images or store."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import polars as pl
from pydantic import ValidationError

from edgefirst_assets.captures.annotations.reading import Capture
from edgefirst_assets.captures.annotations.without_frames import read_without_frames
from edgefirst_assets.captures.filenames import link_as
from edgefirst_assets.captures.formats.flat_table import roles
from edgefirst_assets.classes import SessionClasses, apply_aliases
from edgefirst_assets.config import Config, ModelConfig
from edgefirst_assets.errors import ConfigError, EdgeFirstError
from edgefirst_assets.insight.suspects.finding import Voter, find_suspects
from edgefirst_assets.insight.suspects.table import likeliest_first
from edgefirst_assets.metrics.pooling.pool import ScoredModel, ScoredSession
from edgefirst_assets.metrics.scoring.session import label_warnings, leaves_its_frame, score_in_memory
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.metrics.tasks.registry import result_warnings, tasks_in
from edgefirst_assets.metrics.validation import validate
from edgefirst_assets.models.imported.reading import read_imported
from edgefirst_assets.models.spec import ModelSpec, resolve_model
from edgefirst_assets.results.history import KeptSession
from edgefirst_assets.results.results import Results
from edgefirst_assets.results.run_record import run_of
from edgefirst_assets.schema import frame_position, frames_of
from edgefirst_assets.skeletons import Skeletons
from edgefirst_assets.storage.memo import Memo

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
    """Each is a COCO dictionary or list, a polars table, or a file. Most keywords are the config's keys.

    `box_format` is that of a table's `box` column, and of the `bbox` in a list of results. By default they
    are left, top, width and height, and a table whose boxes all could be corners is an error.

    Every frame of `truth` is scored, whatever its group, as the session `truth` for the model `model`.
    """
    truth, predictions = (
        _as_xywh(truth, box_format, "truth"),
        _as_xywh(predictions, box_format, "predictions"),
    )
    # The readers take files, so both are written to a temporary folder.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        try:
            model = ModelConfig.model_validate(
                {"predictions": folder / MODEL, "threshold": threshold, "labels": labels}
            )
            config = Config.model_validate(
                {
                    "classes": classes,
                    "aliases": aliases or {},
                    "keypoints": keypoints or {},
                    "max_excluded": 0.0,
                }
            )
        except ValidationError as error:
            raise ConfigError(
                f"`{error.errors()[0]['loc'][0]}`: {error.errors()[0]['msg']}. Correct it."
            ) from None
        try:
            _write(_as_truth(truth), folder / SESSION / "labels")
            _write(_as_predictions(predictions), folder / MODEL / SESSION)
            capture = read_without_frames(folder / SESSION, config)
            return _scored(capture, resolve_model(MODEL, model, Memo(folder / "memo")), config)
        except EdgeFirstError as error:
            raise ConfigError(str(error).replace(f"{scratch}/", "")) from None


def _scored(capture: Capture, model: ModelSpec, config: Config) -> Results:
    imported = read_imported(model, SESSION, frames_of(capture.annotations), capture.category_ids)
    settings = ScoringSettings(
        tasks=frozenset(tasks_in(imported.table)),
        model_classes=tuple(imported.classes),
        label_offset=0,
        aliases=config.aliases,
        window=None,
        session=SessionClasses(
            capture.classes, capture.semantic_labels, capture.ignore_index, capture.bare_numbers
        ),
        imported=True,
        overhangs=leaves_its_frame(imported.table),
        skeletons=Skeletons(config.skeletons, capture.skeletons),
    )
    batches = imported.table.with_columns(batch=frame_position() // _BATCH_FRAMES).partition_by(
        "batch", include_key=False
    )
    records = score_in_memory(capture.annotations, batches, settings)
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
    result = validation.models[MODEL]
    if result.errors:
        raise ConfigError(" ".join(result.errors))
    findings = capture.findings.filter(severity="warning").select("cause", "remedy").rows()
    document = {
        "complete": True,
        "incomplete": [],
        "warnings": [
            *map(" ".join, findings),
            *imported.warnings,
            *result_warnings(imported.table),
            *label_warnings(capture.annotations, settings),
            *validation.warnings,
        ],
        "gate": None,
        "models": {MODEL: result.to_json()},
    }
    kept = {MODEL: {SESSION: KeptSession(records="", records_key="", predictions_key="")}}
    run = run_of(validation, kept, model_hashes={MODEL: ""}, data_hash="", settings={}, complete=True)
    voter = Voter(records, [apply_aliases(name, config.aliases) for name in model.classes])
    return Results(
        document,
        run,
        lambda *_: records,
        lambda: likeliest_first(find_suspects({SESSION: [voter]}, result.classes)),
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
            f"The boxes of `{name}` look like corners, as a cache gives them. If they are, pass "
            'box_format="xyxy". If they are left, top, width and height, pass box_format="xywh".'
        )
    if box_format == "xyxy" and table.select(((c < a) | (d < b)).any()).item():
        raise ConfigError(
            f"A box of `{name}` ends before it starts, so these are no corners. "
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
    """A table with the plain columns that CSV labels may have, as one with `box_pixels`."""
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


def _write(data: Data, stem: Path) -> None:
    stem.parent.mkdir()
    if isinstance(data, pl.DataFrame):
        data.write_ipc(stem.with_suffix(".arrow"))
    elif isinstance(data, Path | str):
        path = Path(data).expanduser().absolute()
        if not path.exists():
            raise ConfigError(f"{path} does not exist. Give a file, a COCO dictionary or a polars table.")
        link_as(stem, path)
    else:
        stem.with_suffix(".json").write_text(json.dumps(data, default=_plain))


def _plain(value: Any) -> Any:
    """Results come with NumPy's numbers and PyTorch's tensors, and pycocotools' run lengths as bytes."""
    if isinstance(value, bytes):
        return value.decode()
    if not hasattr(value, "tolist"):
        raise ConfigError(
            f"A {type(value).__name__} cannot be scored. Give COCO dictionaries, files or polars tables."
        )
    return value.tolist()

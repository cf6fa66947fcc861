"""Resolve a model's config into a ModelSpec. Only a helper process or a board loads the model's file."""

import pkgutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import ValidationError

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import (
    BoardChangedError,
    BoardError,
    ConfigError,
    EdgeFirstError,
    ModelCrashError,
    ModelError,
)
from edgefirst_assets.models.boards.board import Board
from edgefirst_assets.models.isolation import call_isolated
from edgefirst_assets.models.metadata.side_files import side_files
from edgefirst_assets.models.model_info import Decoding, ModelInfo, Record
from edgefirst_assets.models.runtimes.portable.engine import find_library
from edgefirst_assets.models.runtimes.runtime import runtime_for, runtime_name
from edgefirst_assets.models.settings import (
    FROM_CONFIG,
    FROM_DECODER,
    advise,
    resolve_settings,
)
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.plugins import plugin_inputs
from edgefirst_assets.schema.classes import distinct_names, read_names
from edgefirst_assets.schema.limits import MAX_CLASSES, over
from edgefirst_assets.storage.hashing import hash_value, sha256_of
from edgefirst_assets.storage.memo import Memo

# Raise with any change that can alter what a model predicts.
PREDICTION_VERSION = 2
# Raise when more is learnt from a model's file, though its predictions stay the same.
_PROBING_VERSION = 7
# Raise when the same imported files would give other predictions.
_IMPORT_VERSION = 3
# A run resolves its models many times, and must not wait out a hang each time.
_CRASH_REMEMBERED_SECONDS = 600
_SLOW_FAILURE_SECONDS = 20
_PROBING = "edgefirst_assets.models.probing"

R = TypeVar("R", bound=Record)


def resolve_model(name: str, config: ModelConfig, memo: Memo, *, may_start_over: bool = True) -> ModelSpec:
    """Resolve a model that has a file. This never raises: a model that cannot be used has an `error`."""
    spec = ModelSpec(name, config)
    try:
        if config.path is None:
            raise ModelError("it has no file. Set `path`.")
        if config.runner:
            spec = _with_board(spec, config.path, memo)
        spec = _with_model_info(spec, config.path, memo)
        spec = _with_settings(spec)
        spec = _with_classes(spec)
        spec = _with_decoding(spec, config.path, memo)
        return _with_inputs(spec, config.path, memo)
    except OSError as error:
        problem = f"cannot read {error.filename}: {error.strerror}. Point `path` at a readable model."
    except EdgeFirstError as error:
        if isinstance(error, BoardChangedError) and may_start_over:
            return resolve_model(name, config, memo, may_start_over=False)
        problem = str(error)
    return replace(spec, error=spec.explain(problem))


def _with_board(spec: ModelSpec, path: Path, memo: Memo) -> ModelSpec:
    board = Board(path, spec.config, spec.timeout_seconds, memo)
    return replace(
        spec, board=replace(board, machine=board.last_seen() or _call_on_board(board, "identify_board"))
    )


def _with_model_info(spec: ModelSpec, path: Path, memo: Memo) -> ModelSpec:
    content = memo.file_hash(path)
    runtime, machine = runtime_for(path), spec.board and spec.board.machine
    cache_key = [content, [machine.model_dump(), spec.config.providers] if machine else runtime.release]
    cache_key += map(memo.file_hash, side_files(path))
    model_info = _probed(spec, memo, ModelInfo, cache_key, "read_model_info", path)
    companions = [path.parent / name for name in model_info.graph.companions]
    files = {path: content} | {companion: memo.file_hash(companion) for companion in companions}
    audit = {"sha256": model_info.sha256, "bytes": sum(each.stat().st_size for each in files)}
    return replace(spec, model_info=model_info, files=files, audit=audit)


def _with_settings(spec: ModelSpec) -> ModelSpec:
    assert spec.model_info
    settings = resolve_settings(spec.config, spec.model_info)
    return replace(spec, settings=settings, recipe=settings.recipe)


def _with_classes(spec: ModelSpec) -> ModelSpec:
    labels = spec.config.labels
    if isinstance(labels, Path):
        labels = tuple(read_names(labels, setting="labels"))
    classes = labels or (spec.model_info.metadata.classes if spec.model_info else ())
    if len(classes) > MAX_CLASSES:
        raise ModelError(f"it has {over(len(classes), 'classes', MAX_CLASSES)}. Check `labels`.")
    if not classes and not spec.imported:
        raise ModelError(
            "the model holds no class names. Set `labels` to a file with one name per line, or to a list."
        )
    return replace(spec, classes=tuple(distinct_names(classes)))


def _with_decoding(spec: ModelSpec, path: Path, memo: Memo) -> ModelSpec:
    model_info, settings, config = spec.model_info, spec.settings, spec.config
    assert model_info and settings
    runtime_for(path).check(config, model_info.graph)
    cache_key = [
        spec.files[path],
        settings.to_json(),
        spec.classes,
        config.decoder,
        model_info.metadata.model_dump(),
    ]
    arguments = (path, config, model_info, settings, spec.classes)
    decoding = _probed(spec, memo, Decoding, cache_key, "find_decoding", *arguments)
    settings = resolve_settings(config, model_info, decoding)
    spec = replace(spec, settings=settings, recipe=settings.recipe)
    if settings.tiling and (not decoding.detects or "semantic" in decoding.tasks):
        raise ModelError(
            f"only objects can be merged from tiles, and this model predicts `{decoding.tasks[-1]}`. "
            "Set `tiles = false`."
        )
    if not decoding.needs_nms and settings.origins.get("nms") != FROM_CONFIG:
        selection = settings.selection.model_copy(update={"nms": "none"})
        origins = {**settings.origins, "nms": FROM_DECODER}
        spec = replace(spec, settings=replace(settings, selection=selection, origins=origins))
    warnings = (
        *decoding.warnings,
        *advise(model_info, settings, decoding, spec.thresholds.lowest),
    )
    return replace(spec, decoding=decoding, tasks=frozenset(decoding.tasks), warnings=warnings)


def _with_inputs(spec: ModelSpec, path: Path, memo: Memo) -> ModelSpec:
    assert spec.settings and spec.decoding and spec.model_info
    machine = spec.board and spec.board.machine
    runtime = runtime_for(path).describe(spec.config, machine.release if machine else None)
    library = machine.delegate_sha256 if machine else _delegate_sha256(spec.config, memo)
    effective = {"decoder": spec.decoding.decoder, **spec.settings.to_json()}
    inputs = {
        "model file": hash_value(list(spec.files.values())),
        "model classes": hash_value(spec.classes),
        "model settings": hash_value([PREDICTION_VERSION, effective]),
        "runtime": hash_value([runtime, library, spec.config.providers, spec.config.delegate_options]),
        **plugin_inputs("runtimes", runtime_name(path)),
        **plugin_inputs("decoders", spec.decoding.decoder),
        "decoder": str(spec.decoding.version),
    }
    audit = {**spec.audit, "file": path.name, "settings": effective, "runtime": runtime}
    if machine:
        inputs["board"] = hash_value(machine.cpu)
        audit["board"] = machine.cpu
    return replace(spec, inputs=inputs, audit=audit | ({"delegate_sha256": library} if library else {}))


def _delegate_sha256(config: ModelConfig, memo: Memo) -> str | Literal[False]:
    library = find_library(config.delegate) if config.delegate else None
    return library is not None and library.is_file() and memo.of_file("sha256", library, sha256_of)


def resolve_made(name: str, config: ModelConfig, memo: Memo, source: ModelSpec, path: Path) -> ModelSpec:
    """Resolve a model that `quantize` or `convert` makes at `path`, as a file with its source's settings."""
    if source.config.path is None or source.config.from_:
        raise ConfigError(f"`from` is `{source.name}`, which is not one model file. Name the float model.")
    if config.quantize and source.file.suffix.lower() != ".onnx":
        raise ConfigError(
            f"`quantize` needs an ONNX model, and `{source.name}` is {source.file.name}. "
            "Export the float model to ONNX, or use `convert` with a converter for its format."
        )
    # A converter may drop the metadata, so every setting is given.
    inherited = {"tiles": False, **source.audit.get("settings", {}), "labels": source.classes}
    inherited |= source.config.model_dump(include={"threshold", "label_offset", "timeout_seconds"})
    if config.convert:  # a converter may reorder the outputs, so they are settled again
        parts = inherited.get("head", {})
        inherited["head"] = {key: each for key, each in parts.items() if key != "outputs"} or None
    own = {key: value for key, value in config.given().items() if key not in ("from", "quantize", "convert")}
    if isinstance(own.get("tiles"), dict) or own.get("tiles") is True:
        own["tiles"] = (inherited["tiles"] or {}) | ({} if own["tiles"] is True else own["tiles"])
    try:
        as_file = ModelConfig.model_validate(
            inherited | own | {"path": path, "trial_frames": config.trial_frames}
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise ConfigError(": ".join([*map(str, first["loc"][:1]), first["msg"]]) + ".") from None
    if path.exists() and not source.error:
        return replace(resolve_model(name, as_file, memo), is_made=True)
    unmade = replace(source, name=name, config=as_file, is_made=True, board=None, model_info=None)
    return replace(
        unmade, files={}, inputs={}, audit={"settings": source.audit.get("settings", {})}, warnings=()
    )


def resolve_imported(name: str, config: ModelConfig) -> ModelSpec:
    """Resolve a folder of results. This never raises: a model that cannot be used has an `error`."""
    spec = ModelSpec(name, config, imported=True)
    try:
        spec = _with_classes(spec)
    except EdgeFirstError as error:
        return replace(spec, error=spec.explain(error))
    settings = spec.config.model_dump(include={"text_format", "first_frame", "first_class", "keypoint_shape"})
    inputs = {
        "model classes": hash_value(spec.classes),
        "model settings": hash_value([PREDICTION_VERSION, _IMPORT_VERSION, settings]),
    }
    used = {"predictions", "labels", "label_offset", "threshold", "window", "sparse", *settings}
    unused = [f"`{key}`" for key in spec.config.model_dump(exclude_none=True, exclude=used)]
    warnings = [f"Imported predictions are scored as they are. Remove {', '.join(unused)}."] if unused else []
    audit = {"settings": settings, "runtime": "imported"}
    return replace(spec, inputs=inputs, audit=audit, warnings=tuple(warnings))


def _probed(
    spec: ModelSpec, memo: Memo, kind: type[R], cache_key: object, function: str, *arguments: object
) -> R:
    """Call a function of `probing`, and cache its result under `question`."""
    plugins = plugin_inputs("runtimes") | plugin_inputs("decoders")
    name = hash_value([PREDICTION_VERSION, _PROBING_VERSION, plugins, kind.__name__, cache_key])
    known = memo.get("models", name)
    if known is not None:
        return kind.model_validate(known)
    record: R = (
        _call_on_board(spec.board, function, *arguments)
        if spec.board
        else _isolated(spec, memo, name, function, arguments)
    )
    memo.put("models", name, record.model_dump(mode="json"))
    return record


def _isolated(spec: ModelSpec, memo: Memo, name: str, function: str, arguments: tuple[object, ...]) -> Any:
    attempt = hash_value(
        [
            name,
            spec.timeout_seconds,
            spec.config.providers,
            spec.config.delegate,
            spec.config.delegate_options,
        ]
    )
    crash = memo.get("model-crashes", attempt)
    if crash is not None and time.time() - crash["time"] < _CRASH_REMEMBERED_SECONDS:
        raise ModelCrashError(crash["message"])
    try:
        return call_isolated(f"{_PROBING}:{function}", *arguments, seconds=spec.timeout_seconds)
    except ModelCrashError as error:
        memo.put("model-crashes", attempt, {"time": time.time(), "message": str(error)})
        raise


def _call_on_board(board: Board, function: str, *arguments: object) -> Any:
    """Call a `probing` function on the board. After a slow failure, skip the board for twice that time."""
    outage, started = board.memo.get("silent-boards", board.name), time.time()
    if outage is not None and outage["since"] <= started < outage["until"]:
        raise BoardError(outage["message"])
    try:
        return pkgutil.resolve_name(f"{_PROBING}:{function}")(*arguments, board=board)
    except BoardError as error:
        if (now := time.time()) - started > _SLOW_FAILURE_SECONDS:
            outage = {"since": now, "until": now + 2 * (now - started), "message": str(error)}
            board.memo.put("silent-boards", board.name, outage)
        raise

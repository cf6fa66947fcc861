"""All that is known of a model before it runs. Only another process, or its board, opens the model."""

import pkgutil
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from edgefirst_assets.buckets.paths import Place
from edgefirst_assets.classes import distinct_names, read_names
from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import BoardChangedError, BoardError, EdgeFirstError, ModelCrashError, ModelError
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.limits import MAX_CLASSES, over
from edgefirst_assets.models.advice import advise
from edgefirst_assets.models.boards.board import Board
from edgefirst_assets.models.declaration import Declaration, Decoding, Record
from edgefirst_assets.models.isolation import call_isolated
from edgefirst_assets.models.runtimes.portable.engine import find_library
from edgefirst_assets.models.runtimes.registry import runtime_for, runtime_name
from edgefirst_assets.models.settings import (
    DEFAULT_TIMEOUT_SECONDS,
    FROM_CONFIG,
    FROM_DECODER,
    Settings,
    resolve_settings,
)
from edgefirst_assets.plugins import plugin_inputs
from edgefirst_assets.storage.hashing import hash_value, sha256_of
from edgefirst_assets.storage.memo import Memo
from edgefirst_assets.thresholds import Thresholds

# Raise with any change that can alter what a model predicts.
PREDICTION_VERSION = 1
# Raise when more is learnt from a model's file, though its predictions stay the same.
_PROBING_VERSION = 5
# Raise when the same imported files would give other predictions.
_IMPORT_VERSION = 3
# A run resolves its models many times, and must not wait out a hang each time.
_CRASH_REMEMBERED_SECONDS = 600
_SLOW_FAILURE_SECONDS = 20
_PROBING = "edgefirst_assets.models.probing"

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class ModelSpec:
    name: str
    config: ModelConfig
    error: str | None = None  # why the model cannot be used; the fields below hold what was learnt before
    recipe: Recipe | None = None
    classes: tuple[str, ...] = ()  # by output index, not aliased
    tasks: frozenset[str] = frozenset()  # by name; empty if imported
    inputs: dict[str, str] = field(default_factory=dict)  # hashes of what predictions depend on
    audit: dict[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    files: dict[Path, str] = field(default_factory=dict)  # the model and its weights, with their hashes
    declaration: Declaration | None = None
    settings: Settings | None = None
    decoding: Decoding | None = None
    board: Board | None = None  # where its `runner` leads

    @property
    def imported(self) -> bool:
        return self.config.predictions is not None

    @property
    def source(self) -> Place:
        """The model's file, or the folder of its results."""
        source = self.config.path or self.config.predictions
        assert source is not None
        return source

    @property
    def file(self) -> Path:
        """Of a model that is not imported."""
        assert self.config.path is not None
        return self.config.path

    @property
    def label_offset(self) -> int:
        """A source's bare number n means `classes[n + label_offset]`."""
        return self.config.label_offset or 0

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds.of(self.config.threshold)

    @property
    def threshold(self) -> float:
        """That of the classes without one of their own."""
        return self.thresholds.default

    @property
    def timeout_seconds(self) -> float:
        return self.config.timeout_seconds or DEFAULT_TIMEOUT_SECONDS

    @property
    def megabytes(self) -> float | None:
        """Of its files, in millions of bytes."""
        return self.audit.get("bytes") and self.audit["bytes"] / 1e6

    @property
    def has_board_changed(self) -> bool:
        """Whether a run has met another board than the one that this was resolved for."""
        return self.board is not None and self.board.last_seen() not in (None, self.board.machine)

    def explain(self, problem: object) -> str:
        """A problem as a message that names the model and its file."""
        return f"Model `{self.name}` ({self.source}): {problem}"


def resolve_model(name: str, config: ModelConfig, memo: Memo, *, may_start_over: bool = True) -> ModelSpec:
    """Never raises: a model that cannot be used has an `error`."""
    spec = ModelSpec(name, config)
    try:
        if config.path is None:
            return _as_imported(_with_classes(spec))
        if config.runner:
            spec = _with_board(spec, config.path, memo)
        spec = _with_declaration(spec, config.path, memo)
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
    return replace(spec, board=replace(board, machine=board.last_seen() or _asked(board, "identify_board")))


def _with_declaration(spec: ModelSpec, path: Path, memo: Memo) -> ModelSpec:
    content = memo.file_hash(path)
    runtime, machine = runtime_for(path), spec.board and spec.board.machine
    question = [content, [machine.model_dump(), spec.config.providers] if machine else runtime.release]
    declaration = _probed(spec, memo, Declaration, question, "read_declaration", path)
    companions = [path.parent / name for name in declaration.graph.companions]
    files = {path: content} | {companion: memo.file_hash(companion) for companion in companions}
    audit = {"sha256": declaration.sha256, "bytes": sum(each.stat().st_size for each in files)}
    return replace(spec, declaration=declaration, files=files, audit=audit)


def _with_settings(spec: ModelSpec) -> ModelSpec:
    assert spec.declaration
    settings = resolve_settings(spec.config, spec.declaration)
    return replace(spec, settings=settings, recipe=settings.recipe)


def _with_classes(spec: ModelSpec) -> ModelSpec:
    labels = spec.config.labels
    if isinstance(labels, Path):
        labels = tuple(read_names(labels, setting="labels"))
    classes = labels or (spec.declaration.metadata.classes if spec.declaration else ())
    if len(classes) > MAX_CLASSES:
        raise ModelError(f"it has {over(len(classes), 'classes', MAX_CLASSES)}. Check `labels`.")
    if not classes and not spec.imported:
        raise ModelError(
            "the model holds no class names. Set `labels` to a file with one name per line, or to a list."
        )
    return replace(spec, classes=tuple(distinct_names(classes)))


def _with_decoding(spec: ModelSpec, path: Path, memo: Memo) -> ModelSpec:
    declaration, settings, config = spec.declaration, spec.settings, spec.config
    assert declaration and settings
    runtime_for(path).check(config, declaration.graph)
    question = [spec.files[path], settings.to_json(), spec.classes, config.decoder]
    arguments = (path, config, declaration, settings, spec.classes)
    decoding = _probed(spec, memo, Decoding, question, "find_decoding", *arguments)
    settings = resolve_settings(config, declaration, decoding)
    spec = replace(spec, settings=settings, recipe=settings.recipe)
    if not decoding.needs_nms and settings.origins.get("nms") != FROM_CONFIG:
        selection = settings.selection.model_copy(update={"nms": "none"})
        origins = {**settings.origins, "nms": FROM_DECODER}
        spec = replace(spec, settings=replace(settings, selection=selection, origins=origins))
    warnings = (
        *declaration.metadata.warnings,
        *decoding.warnings,
        *advise(declaration, settings, decoding, spec.thresholds.lowest),
    )
    return replace(spec, decoding=decoding, tasks=frozenset(decoding.tasks), warnings=warnings)


def _with_inputs(spec: ModelSpec, path: Path, memo: Memo) -> ModelSpec:
    assert spec.settings and spec.decoding and spec.declaration
    machine = spec.board and spec.board.machine
    runtime = runtime_for(path).describe(spec.config, machine.release if machine else None)
    library = machine.delegate_sha256 if machine else _delegate_sha256(spec.config, memo)
    effective = {"decoder": spec.decoding.decoder, **spec.settings.to_json()}
    inputs = {
        "model file": hash_value(list(spec.files.values())),
        "model classes": hash_value(spec.classes),
        "model settings": hash_value([PREDICTION_VERSION, effective]),
        "runtime": hash_value([runtime, library]),
        **plugin_inputs("runtimes", runtime_name(path)),
        **plugin_inputs("decoders", spec.decoding.decoder),
    }
    if spec.decoding.version > 1:
        inputs["decoder"] = str(spec.decoding.version)
    if spec.declaration.graph.signed_weights:
        inputs["int8 arithmetic"] = "exact"  # predictions stored without this may have saturated
    audit = {**spec.audit, "file": path.name, "settings": effective, "runtime": runtime}
    if machine:
        inputs["board"] = hash_value(machine.cpu)
        audit["board"] = machine.cpu
    return replace(spec, inputs=inputs, audit=audit | ({"delegate_sha256": library} if library else {}))


def _delegate_sha256(config: ModelConfig, memo: Memo) -> str | Literal[False]:
    library = find_library(config.delegate) if config.delegate else None
    return library is not None and library.is_file() and memo.of_file("sha256", library, sha256_of)


def _as_imported(spec: ModelSpec) -> ModelSpec:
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
    spec: ModelSpec, memo: Memo, kind: type[R], question: object, function: str, *arguments: object
) -> R:
    """What a function of `probing` answers, remembered by `question`."""
    plugins = plugin_inputs("runtimes") | plugin_inputs("decoders")
    name = hash_value([PREDICTION_VERSION, _PROBING_VERSION, plugins, kind.__name__, question])
    known = memo.get("models", name)
    if known is not None:
        return kind.model_validate(known)
    record: R = (
        _asked(spec.board, function, *arguments)
        if spec.board
        else _isolated(spec, memo, name, function, arguments)
    )
    memo.put("models", name, record.model_dump(mode="json"))
    return record


def _isolated(spec: ModelSpec, memo: Memo, name: str, function: str, arguments: tuple[object, ...]) -> Any:
    attempt = hash_value([name, spec.timeout_seconds, spec.config.providers, spec.config.delegate])
    crash = memo.get("model-crashes", attempt)
    if crash is not None and time.time() - crash["time"] < _CRASH_REMEMBERED_SECONDS:
        raise ModelCrashError(crash["message"])
    try:
        return call_isolated(f"{_PROBING}:{function}", *arguments, seconds=spec.timeout_seconds)
    except ModelCrashError as error:
        memo.put("model-crashes", attempt, {"time": time.time(), "message": str(error)})
        raise


def _asked(board: Board, function: str, *arguments: object) -> Any:
    """Call a `probing` function on the board. After a slow failure, it is not tried for twice as long."""
    silence, started = board.memo.get("silent-boards", board.name), time.time()
    if silence is not None and silence["since"] <= started < silence["until"]:
        raise BoardError(silence["message"])
    try:
        return pkgutil.resolve_name(f"{_PROBING}:{function}")(*arguments, board=board)
    except BoardError as error:
        if (now := time.time()) - started > _SLOW_FAILURE_SECONDS:
            silence = {"since": now, "until": now + 2 * (now - started), "message": str(error)}
            board.memo.put("silent-boards", board.name, silence)
        raise

"""All that is known of a model before it runs. Only another process opens the model."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from edgefirst_assets.classes import distinct_names, read_names
from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import EdgeFirstError, ModelCrashError, ModelError
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.models.advice import advise
from edgefirst_assets.models.declaration import Declaration, Decoding, Record
from edgefirst_assets.models.isolation import call_isolated
from edgefirst_assets.models.runtimes.registry import runtime_for, runtime_name
from edgefirst_assets.models.settings import (
    DEFAULT_TIMEOUT_SECONDS,
    FROM_CONFIG,
    FROM_DECODER,
    Settings,
    resolve_settings,
)
from edgefirst_assets.plugins import plugin_inputs
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.memo import Memo
from edgefirst_assets.thresholds import Thresholds

# Raise with any change that can alter what a model predicts.
PREDICTION_VERSION = 1
# Raise when more is learnt from a model's file, though its predictions stay the same.
_PROBING_VERSION = 4
# Raise when the same imported files would give other predictions.
_IMPORT_VERSION = 2
# A run resolves its models many times, and must not wait out a hang each time.
_CRASH_REMEMBERED_SECONDS = 600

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

    @property
    def imported(self) -> bool:
        return self.config.predictions is not None

    @property
    def source(self) -> Path:
        """The model's file, or the folder of its results."""
        source = self.config.path or self.config.predictions
        assert source is not None
        return source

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

    def explain(self, problem: object) -> str:
        """A problem as a message that names the model and its file."""
        return f"Model `{self.name}` ({self.source}): {problem}"


def resolve_model(name: str, config: ModelConfig, memo: Memo) -> ModelSpec:
    """Never raises: a model that cannot be used has an `error`."""
    spec = ModelSpec(name, config)
    try:
        if config.path is None:
            return _as_imported(_with_classes(spec))
        spec = _with_declaration(spec, config.path, memo)
        spec = _with_settings(spec)
        spec = _with_classes(spec)
        spec = _with_decoding(spec, config.path, memo)
        return _with_inputs(spec, config.path, memo)
    except OSError as error:
        problem = f"cannot read {error.filename}: {error.strerror}. Point `path` at a readable model."
    except EdgeFirstError as error:
        problem = str(error)
    return replace(spec, error=spec.explain(problem))


def _with_declaration(spec: ModelSpec, path: Path, memo: Memo) -> ModelSpec:
    content = memo.file_hash(path)
    question = [content, runtime_for(path).release]
    declaration = _probed(spec, memo, Declaration, question, "read_declaration", path)
    companions = [path.parent / name for name in declaration.graph.companions]
    files = {path: content} | {companion: memo.file_hash(companion) for companion in companions}
    return replace(spec, declaration=declaration, files=files, audit={"sha256": declaration.sha256})


def _with_settings(spec: ModelSpec) -> ModelSpec:
    assert spec.declaration
    settings = resolve_settings(spec.config, spec.declaration)
    return replace(spec, settings=settings, recipe=settings.recipe)


def _with_classes(spec: ModelSpec) -> ModelSpec:
    labels = spec.config.labels
    if isinstance(labels, Path):
        return replace(spec, classes=tuple(read_names(labels, setting="labels")))
    classes = labels or (spec.declaration.metadata.classes if spec.declaration else ())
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
    runtime = runtime_for(path).describe(spec.config)
    delegate = Path(spec.config.delegate or "")
    effective = {"decoder": spec.decoding.decoder, **spec.settings.to_json()}
    inputs = {
        "model file": hash_value(list(spec.files.values())),
        "model classes": hash_value(spec.classes),
        "model settings": hash_value([PREDICTION_VERSION, effective]),
        "runtime": hash_value([runtime, delegate.is_file() and memo.file_hash(delegate)]),
        **plugin_inputs("runtimes", runtime_name(path)),
        **plugin_inputs("decoders", spec.decoding.decoder),
    }
    if spec.decoding.version > 1:
        inputs["decoder"] = str(spec.decoding.version)
    if spec.declaration.graph.signed_weights:
        inputs["int8 arithmetic"] = "exact"  # predictions stored without this may have saturated
    audit = {**spec.audit, "file": path.name, "settings": effective, "runtime": runtime}
    return replace(spec, inputs=inputs, audit=audit)


def _as_imported(spec: ModelSpec) -> ModelSpec:
    settings = spec.config.model_dump(include={"text_format", "first_frame", "first_class"})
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
    """What a function of `probing` answers in another process, remembered by `question`."""
    plugins = plugin_inputs("runtimes") | plugin_inputs("decoders")
    name = hash_value([PREDICTION_VERSION, _PROBING_VERSION, plugins, kind.__name__, question])
    known = memo.get("models", name)
    if known is not None:
        return kind.model_validate(known)
    attempt = hash_value([name, spec.timeout_seconds, spec.config.providers, spec.config.delegate])
    crash = memo.get("model-crashes", attempt)
    if crash is not None and time.time() - crash["time"] < _CRASH_REMEMBERED_SECONDS:
        raise ModelCrashError(crash["message"])
    try:
        record: R = call_isolated(
            f"edgefirst_assets.models.probing:{function}", *arguments, seconds=spec.timeout_seconds
        )
    except ModelCrashError as error:
        memo.put("model-crashes", attempt, {"time": time.time(), "message": str(error)})
        raise
    memo.put("models", name, record.model_dump(mode="json"))
    return record

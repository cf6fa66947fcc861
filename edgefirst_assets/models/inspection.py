"""A model described in plain text: what it is, and how it would be run."""

import json
import os
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from edgefirst_assets.models.model_info import Graph, TensorInfo
from edgefirst_assets.models.settings import FROM_CONFIG, FROM_DEFAULT, Selection
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.text.wording import toml_key

_CLASSES_SHOWN = 12
_WIDTH = 100


def describe_model(spec: ModelSpec) -> str:
    """Describe a model as text, even one that cannot run. Paths are relative to the working directory."""
    settings = _settings(spec)
    graph = spec.model_info.graph if spec.model_info else Graph(inputs=(), outputs=())
    sections = {
        str(spec.location or spec.name): _columns(_summary(spec)),
        "Inputs": _columns([_tensor(each) for each in graph.inputs]),
        "Outputs": _columns([_tensor(each) for each in (spec.decoding or graph).outputs]),
        "Classes": _classes(spec),
        "Settings": _columns([(key, _shown(value), origin) for key, value, origin in settings]),
        "Warnings": [line for warning in spec.warnings for line in _wrapped(warning)],
        "Cannot be used yet": _wrapped(spec.error or ""),
        "For edgefirst-assets.toml": list(_config_block(spec, settings)),
    }
    return "\n\n".join(
        "\n".join([title, *(f"  {line}" for line in lines)]) for title, lines in sections.items() if lines
    )


def model_facts(spec: ModelSpec) -> dict[str, Any]:
    """Return the facts of `describe_model` as a JSON object."""
    graph = spec.model_info.graph if spec.model_info else Graph(inputs=(), outputs=())
    return {
        "name": spec.name,
        **spec.audit,
        "tasks": sorted(spec.tasks),
        "inputs": [each.model_dump() for each in graph.inputs],
        "outputs": [each.model_dump() for each in (spec.decoding or graph).outputs],
        "classes": spec.classes,
        "warnings": spec.warnings,
        "error": spec.error,
    }


def config_block(spec: ModelSpec) -> str:
    """Return the model's TOML table, with the keys that its config sets."""
    return "\n".join(_config_block(spec, ()))


def _summary(spec: ModelSpec) -> list[tuple[str, ...]]:
    facts = {**spec.audit, "tasks": ", ".join(sorted(spec.tasks))}
    return [(key, facts[key]) for key in ("tasks", "runtime", "board", "sha256") if facts.get(key)]


def _tensor(tensor: TensorInfo) -> tuple[str, ...]:
    quantization = f"scale {tensor.scale:.6g}, zero point {tensor.zero_point}" if tensor.scale else ""
    return tensor.name, tensor.shape_text, tensor.dtype, quantization, tensor.role or ""


def _classes(spec: ModelSpec) -> list[str]:
    if not spec.classes:
        return []
    names = spec.classes
    shown = names if len(names) <= _CLASSES_SHOWN else (*names[: _CLASSES_SHOWN - 1], "...", names[-1])
    origin = "`labels`" if spec.config.labels else "the model"
    return _wrapped(f"{len(names):,} from {origin}: {'; '.join(shown)}")


def _settings(spec: ModelSpec) -> list[tuple[str, Any, str]]:
    """Return the key, value and origin of each setting that affects this model."""
    rows = [("decoder", spec.decoding.decoder, spec.decoding.origin)] if spec.decoding else []
    values = spec.settings.to_json() if spec.settings else {}
    origins = spec.settings.origins if spec.settings else {}
    values |= {"threshold": spec.config.threshold or spec.threshold, "label_offset": spec.label_offset}
    unused = {"fill"} if values.get("fit") in ("crop", "resize") else set()
    unused |= {"crop_fraction"} if values.get("fit") != "crop" else set()
    unused |= {"nms_iou"} if values.get("nms") == "none" else set()
    unused |= {"threshold", *Selection.model_fields} if spec.decoding and not spec.decoding.detects else set()
    if spec.settings and values["normalize"] is None and "int8" not in spec.settings.input.dtype:
        values["normalize"] = "unsigned"
    for key, value in values.items():
        if key not in unused:
            given = FROM_DEFAULT if getattr(spec.config, key) is None else FROM_CONFIG
            rows.append((key, value, origins.get(key, given)))
    return rows


def _config_block(spec: ModelSpec, settings: Sequence[tuple[str, Any, str]]) -> Iterator[str]:
    """Yield the model's TOML lines. Inferred settings are commented out, so they keep following the model."""
    yield f"[models.{spec.name}]"
    given = spec.config.given()
    for key in sorted(given, key=lambda key: key not in ("path", "predictions")):
        is_secret = key == "runner"  # it may hold a password
        yield "# Keep your `runner` here." if is_secret else f"{key} = {toml_value(given[key])}"
    if spec.model_info and not (spec.config.labels or spec.model_info.metadata.classes):
        yield 'labels = "labels.txt"  # needed: one class name per line'
    for key, value, _ in settings:
        if key not in given and value is not None:
            yield f"# {key} = {toml_value(value)}"


def _shown(value: Any) -> str:
    return "none" if value is None else value if isinstance(value, str) else toml_value(value)


def toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{toml_key(key)} = {toml_value(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, Path):
        value = Path(os.path.relpath(value) if value.is_relative_to(Path.cwd()) else value).as_posix()
    return json.dumps(value, ensure_ascii=False)


def _columns(rows: Sequence[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)

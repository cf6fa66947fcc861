"""What the Dagster UI shows about an output, as plain data that a worker can make and the store can keep."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import JsonValue, TypeAdapter

from edgefirst_assets.errors import describe_error
from edgefirst_assets.pipeline.step import Built, Link, Markdown, Plan, Step
from edgefirst_assets.storage.hashing import hash_value

_KINDS: dict[str, type] = {"markdown": Markdown, "link": Link, "path": Path}
_TOPIC = "previews"
_JSON = TypeAdapter[JsonValue](JsonValue)


@dataclass(frozen=True)
class Preview:
    values: dict[str, tuple[str, Any]] = field(default_factory=dict)  # each with its kind, such as "markdown"
    rows: int | None = None
    columns: list[tuple[str, str, str | None]] = field(default_factory=list)  # name, type and meaning
    fault: str | None = None


def preview_of(step: Step, built: Built) -> Preview:
    """Describe a stored output. It is already published, so an error here must not fail its step."""
    try:
        values = {name: _with_kind(value) for name, value in step.preview(built).items()}
        return Preview(values, *_shape(step, built))
    except Exception as error:
        cause = describe_error(error)
        return Preview(fault=f"The preview of {step.name} could not be made ({cause}). The output is intact.")


def remember_previews(plan: Plan, built: Mapping[str, Built]) -> dict[str, Preview]:
    """Return the previews of a session's outputs. They are made again only when an output changes."""
    memo, session = plan.project.store.memo, str(plan.session)
    key = hash_value({name: plan.steps[name].data_version(each.stamp.key) for name, each in built.items()})
    known = memo.get(_TOPIC, session)
    if known and known["key"] == key:
        return {name: Preview(**fields) for name, fields in known["previews"].items()}
    previews = {name: preview_of(plan.steps[name], each) for name, each in built.items()}
    if not any(each.fault for each in previews.values()):
        memo.put(
            _TOPIC, session, {"key": key, "previews": {name: vars(each) for name, each in previews.items()}}
        )
    return previews


def _with_kind(value: Any) -> tuple[str, Any]:
    for kind, value_type in _KINDS.items():
        if isinstance(value, value_type):
            return kind, str(value)
    return "table" if isinstance(value, list) else "plain", _JSON.validate_python(value)


def _shape(step: Step, built: Built) -> tuple[int, list[tuple[str, str, str | None]]]:
    path, memo = step.output.path, step.project.store.memo
    if path.suffix != ".arrow":
        return built.stamp.summary.get("frames", 0), []

    def read(path: Path) -> tuple[int, list[tuple[str, str, str | None]]]:
        from edgefirst_assets.storage.tables import read_shape

        (rows, schema), meanings = read_shape(path), step.column_meanings()
        return rows, [(name, str(dtype), meanings.get(name)) for name, dtype in schema.items()]

    # The shape is remembered, so that a run with nothing to do never loads the table libraries.
    if built.reason is not None:
        memo.put_for_file("shapes", path, read(path))
    return memo.of_file("shapes", path, read)

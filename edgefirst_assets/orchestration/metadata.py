"""What the Dagster UI shows about an output."""

import contextlib
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import dagster as dg

from edgefirst_assets.pipeline.conclusion import Conclusion
from edgefirst_assets.pipeline.failures import describe
from edgefirst_assets.pipeline.step import Built, Link, Markdown, Step

FRAMES_BUILT = "frames_built"
PREVIEW_FAULT = "preview_fault"
_CONCLUSION = "conclusion"


def describe_built(step: Step, built: Built, warn: Callable[[str], None]) -> dict[str, Any]:
    """What matters most comes first. The output is published by now, so a fault in a preview only warns."""
    path, summary = step.output.path, built.stamp.summary
    conclusion = Conclusion.of(built.stamp) if _CONCLUSION in summary else None
    metadata: dict[str, Any] = {"verdict": conclusion.label} if conclusion else {}
    if conclusion and conclusion.verdict:
        metadata["headline"] = conclusion.headline
    if step.scope == "session":
        address = f"{step.project.config.explorer_url}/session?{urlencode({'session': step.session})}"
        metadata["explorer"] = dg.MetadataValue.url(address)
    try:
        metadata |= {name: _as_value(value) for name, value in step.preview(built).items()} | _shape(
            step, built
        )
    except Exception as error:
        fault = f"The preview of {step.name} could not be made ({describe(error)}). The output is whole."
        warn(fault)
        metadata[PREVIEW_FAULT] = fault
    metadata |= {name: summary[name] for name in ("frames", "runtime") if name in summary}
    if step.scope == "session":
        metadata |= {FRAMES_BUILT: built.work.built, "frames_reused": built.work.reused}
    with contextlib.suppress(FileNotFoundError):  # a dropped cache
        metadata |= {"path": _as_value(path), "bytes": path.stat().st_size}
    metadata["key"] = built.stamp.key
    metadata |= {"rebuilt": built.reason is not None, "reason": built.reason or "current"}
    return metadata | ({_CONCLUSION: dg.MetadataValue.json(asdict(conclusion))} if conclusion else {})


def conclusion_of(materialization: dg.AssetMaterialization) -> Conclusion:
    """A run's own conclusion. The stored one may be another run's by now."""
    fields: Any = materialization.metadata[_CONCLUSION].value
    return Conclusion(**fields)


def table(rows: list[dict[str, Any]]) -> dg.MetadataValue[Any]:
    """Rows of plain values. Unlike Markdown, a table shows users' text as it is."""
    if not rows:
        return dg.MetadataValue.text("none")
    columns = [dg.TableColumn(name) for name in rows[0]]
    records = [
        dg.TableRecord({key: "" if value is None else value for key, value in row.items()}) for row in rows
    ]
    return dg.MetadataValue.table(records, dg.TableSchema(columns))


def rows_of(value: Any) -> list[dict[str, Any]]:
    """The inverse of `table`."""
    return [
        {key: None if cell == "" else cell for key, cell in record.data.items()} for record in value.records
    ]


def _as_value(value: Any) -> Any:
    if isinstance(value, Markdown):
        return dg.MetadataValue.md(str(value))
    if isinstance(value, Link):
        return dg.MetadataValue.url(str(value))
    if isinstance(value, Path):
        return dg.MetadataValue.path(value)
    return table(value) if isinstance(value, list) else value


def _shape(step: Step, built: Built) -> dict[str, Any]:
    path, memo = step.output.path, step.project.store.memo
    if path.suffix != ".arrow":
        return {"dagster/row_count": built.stamp.summary.get("frames", 0)}

    def read(path: Path) -> Any:
        from edgefirst_assets.storage.tables import read_shape

        (rows, schema), meanings = read_shape(path), step.column_meanings()
        return rows, [(name, str(dtype), meanings.get(name)) for name, dtype in schema.items()]

    # Remembered, so that a run with nothing to do never loads the table libraries.
    if built.reason is not None:
        memo.put_for_file("shapes", path, read(path))
    rows, columns = memo.of_file("shapes", path, read)
    schema = dg.TableSchema([dg.TableColumn(*column) for column in columns])
    return {"dagster/row_count": rows, "dagster/column_schema": schema}

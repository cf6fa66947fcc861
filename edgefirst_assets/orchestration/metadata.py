"""What the Dagster UI shows about an output."""

import contextlib
from collections.abc import Callable
from dataclasses import asdict
from typing import Any
from urllib.parse import urlencode

import dagster as dg

from edgefirst_assets.pipeline.conclusion import Conclusion
from edgefirst_assets.pipeline.previews import Preview
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.step import Built, Step

FRAMES_BUILT = "frames_built"
PREVIEW_FAULT = "preview_fault"
NOTICE_FAULT = "notice_fault"
_CONCLUSION = "conclusion"


def output_metadata(step: Step, built: Built, preview: Preview) -> dict[str, Any]:
    """Return what the UI shows about a stored output, with what matters most first."""
    path, summary = step.output.path, built.stamp.summary
    conclusion = Conclusion.of(built.stamp) if _CONCLUSION in summary else None
    metadata: dict[str, Any] = {"verdict": conclusion.label} if conclusion else {}
    if conclusion and conclusion.verdict:
        metadata["headline"] = conclusion.headline
        metadata |= {heading.lower(): line for heading, line in conclusion.explanation.items()}
    if step.scope == "session":
        metadata["explorer"] = session_link(step.project, step.session)
    metadata |= {name: _AS_VALUE[kind](value) for name, (kind, value) in preview.values.items()}
    if preview.fault:
        metadata[PREVIEW_FAULT] = preview.fault
    else:
        metadata["dagster/row_count"] = preview.rows
    if preview.columns:
        # Dagster draws its own key above the metadata, which would push the verdict off the first screen.
        key = "columns" if conclusion else "dagster/column_schema"
        metadata[key] = dg.TableSchema([dg.TableColumn(*each) for each in preview.columns])
    metadata |= {name: summary[name] for name in ("frames", "runtime") if name in summary}
    if step.scope == "session":
        metadata |= {FRAMES_BUILT: built.work.built, "frames_reused": built.work.reused}
    with contextlib.suppress(FileNotFoundError):  # a dropped cache
        metadata |= {"path": dg.MetadataValue.path(path), "bytes": path.stat().st_size}
    metadata["key"] = built.stamp.key
    metadata |= {"rebuilt": built.reason is not None, "reason": built.reason or "current"}
    return metadata | ({_CONCLUSION: dg.MetadataValue.json(asdict(conclusion))} if conclusion else {})


def session_link(project: Project, session: str | None) -> dg.MetadataValue[Any]:
    return dg.MetadataValue.url(f"{project.config.explorer_url}/session?{urlencode({'session': session})}")


def conclusion_of(materialization: dg.AssetMaterialization) -> Conclusion:
    """Return the conclusion that this run recorded. Another run may have replaced the stored one."""
    fields: Any = materialization.metadata[_CONCLUSION].value
    return Conclusion(**fields)


def table(rows: list[dict[str, Any]]) -> dg.MetadataValue[Any]:
    """Return rows of plain values as table metadata. Unlike Markdown, a table shows users' text as it is."""
    if not rows:
        return dg.MetadataValue.text("none")
    columns = [dg.TableColumn(name) for name in rows[0]]
    records = [
        dg.TableRecord({key: "" if value is None else value for key, value in row.items()}) for row in rows
    ]
    return dg.MetadataValue.table(records, dg.TableSchema(columns))


def rows_of(value: Any) -> list[dict[str, Any]]:
    """Return the rows of a value that `table` made."""
    return [
        {key: None if cell == "" else cell for key, cell in record.data.items()} for record in value.records
    ]


_AS_VALUE: dict[str, Callable[[Any], Any]] = {
    "markdown": dg.MetadataValue.md,
    "link": dg.MetadataValue.url,
    "path": dg.MetadataValue.path,
    "table": table,
    "plain": lambda value: round(value, 4) if isinstance(value, float) else value,
}

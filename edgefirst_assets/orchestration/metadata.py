"""What the Dagster UI shows about an output."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import dagster as dg

from edgefirst_assets.pipeline.conclusion import Conclusion
from edgefirst_assets.pipeline.failures import describe
from edgefirst_assets.pipeline.pooled_steps import ValidationStep
from edgefirst_assets.pipeline.session_steps import AnnotationsStep, CacheStep, ScoringStep
from edgefirst_assets.pipeline.step import Outcome, Step
from edgefirst_assets.storage.store import Stamp

FRAMES_BUILT = "frames_built"
PREVIEW_FAULT = "preview_fault"

_CONCLUSION = "conclusion"
_SHOWN_FINDINGS = 50


def describe_outcome(step: Step, outcome: Outcome, warn: Callable[[str], None]) -> dict[str, Any]:
    """The output is published by now, so a fault in a preview is passed to `warn` and fails nothing."""
    metadata: dict[str, Any] = {"rebuilt": outcome.reason is not None, "reason": outcome.reason or "current"}
    if step.session is not None:
        metadata |= {FRAMES_BUILT: outcome.work.built, "frames_reused": outcome.work.reused}
    if isinstance(step, ValidationStep):
        metadata |= _verdict(outcome.stamp)
    try:
        metadata = describe_output(step, outcome.stamp) | metadata
        return metadata | _previews(step, outcome)
    except Exception as error:
        fault = f"The preview of {step.name} could not be made ({describe(error)}). The output is whole."
        warn(fault)
        return metadata | {PREVIEW_FAULT: fault}


def _previews(step: Step, outcome: Outcome) -> dict[str, Any]:
    if isinstance(step, CacheStep):
        from edgefirst_assets.report.formats.previews import contact_sheet

        sheet = dg.MetadataValue.md(contact_sheet(step.output.path))
        return {"dagster/row_count": outcome.stamp.summary["frames"], "contact_sheet": sheet}
    previews = _validation_details(step, outcome.stamp) if isinstance(step, ValidationStep) else {}
    # A run with nothing to do never loads the table libraries.
    return previews | (_table_details(step) if step.session is not None or outcome.reason is not None else {})


def describe_output(step: Step, stamp: Stamp) -> dict[str, Any]:
    """What is known without opening the file."""
    path = step.output.path
    metadata = {"path": dg.MetadataValue.path(path), "bytes": path.stat().st_size, "key": stamp.key}
    if "rows" in stamp.summary:
        metadata["dagster/row_count"] = stamp.summary["rows"]
    return metadata | {name: stamp.summary[name] for name in ("frames", "runtime") if name in stamp.summary}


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


def findings_table(step: Step) -> dg.MetadataValue[Any]:
    from edgefirst_assets.pipeline.findings import read_findings

    assert step.session is not None
    findings = read_findings(step.project.store.findings(step.session))
    return table(findings.drop("session").head(_SHOWN_FINDINGS).to_dicts())


def _table_details(step: Step) -> dict[str, Any]:
    from edgefirst_assets.storage.tables import read_shape, read_table

    rows, schema = read_shape(step.output.path)
    columns = [dg.TableColumn(name, str(dtype)) for name, dtype in schema.items()]
    details: dict[str, Any] = {"dagster/row_count": rows, "dagster/column_schema": dg.TableSchema(columns)}
    if isinstance(step, AnnotationsStep):
        from edgefirst_assets.report.formats.previews import class_histogram

        details["classes"] = dg.MetadataValue.md(class_histogram(read_table(step.output.path)))
        details["findings"] = findings_table(step)
    if isinstance(step, ScoringStep):
        from edgefirst_assets.metrics.validation import session_summary

        details |= session_summary(step.output.path, step.model.threshold)
    return details


def _verdict(stamp: Stamp) -> dict[str, Any]:
    conclusion = Conclusion.of(stamp)
    return {
        "verdict": conclusion.label,
        _CONCLUSION: dg.MetadataValue.json(asdict(conclusion)),
        **{
            f"{model} {name}": value
            for model, metrics in conclusion.headlines.items()
            for name, value in metrics.items()
        },
    }


def _validation_details(step: ValidationStep, stamp: Stamp) -> dict[str, Any]:
    folder = step.project.store.validation
    return {
        "summary": dg.MetadataValue.md((folder / "summary.md").read_text(encoding="utf-8")),
        "report": dg.MetadataValue.path(folder / "report.html"),
        "curves": dg.MetadataValue.md(stamp.summary.get("curves", "")),
    }

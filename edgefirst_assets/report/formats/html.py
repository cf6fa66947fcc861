"""The report: one HTML file that needs no network and runs no script."""

import json
from collections.abc import Mapping
from typing import Any

from edgefirst_assets.insight.diagnosis.swaps import PARTS
from edgefirst_assets.insight.session_table import session_table
from edgefirst_assets.metrics.tasks.registry import all_tasks
from edgefirst_assets.report import palette
from edgefirst_assets.report.contents import ReportContents
from edgefirst_assets.report.focus import rules_by_urgency
from edgefirst_assets.report.formats.templating import render
from edgefirst_assets.report.lineup import has_pair, line_up, metric_rows
from edgefirst_assets.report.sections.breakdown import breakdowns, keypoint_breakdowns
from edgefirst_assets.report.sections.charts import curve_images, trade_off_image
from edgefirst_assets.report.sections.confusion import confusion_matrix
from edgefirst_assets.report.sections.findings import finding_groups
from edgefirst_assets.report.sections.frame_details import DETAILED_MODELS, frame_details
from edgefirst_assets.report.sections.gauges import gauges_of
from edgefirst_assets.report.sections.headline import headline_of, ranking_rows
from edgefirst_assets.report.sections.runs import run_trend
from edgefirst_assets.report.sections.timelines import worst_timelines
from edgefirst_assets.results.counts import confusion_cells
from edgefirst_assets.storage.store import FORMAT_VERSION


def render_html(contents: ReportContents) -> str:
    validation = contents.validation
    models, focus = line_up(validation), contents.focus
    key_rows, other_rows = metric_rows(validation)
    return render(
        "report.html",
        format_version=FORMAT_VERSION,
        headline=headline_of(contents),
        gate=validation.gate,
        rules=[(rule, gauges_of(rule)) for rule in rules_by_urgency(validation)],
        ranking=ranking_rows(validation),
        runs=run_trend(contents.runs, validation, models),
        models=models,
        model_count=len(validation.models),
        detailed_models=DETAILED_MODELS,
        paired=has_pair(models),
        key_rows=key_rows,
        other_rows=other_rows,
        look=frame_details(contents, models, focus),
        breakdowns=breakdowns(focus.validation, line_up(focus.validation)),
        keypoints=keypoint_breakdowns(models),
        timelines=worst_timelines(contents, models[:DETAILED_MODELS]),
        focus=focus,
        curves=curve_images(validation),
        matrices=[
            (model, confusion_matrix(task, cells))
            for model in models[:DETAILED_MODELS]
            for task in model.result.tasks
            if not (all_tasks()[task].is_secondary or all_tasks()[task].is_extra)
            if (cells := confusion_cells(contents.objects, model.name, task))
        ],
        timed=[model for model in models if "total" in model.result.latency],
        loss=contents.loss,
        loss_parts=PARTS,
        trade_off=trade_off_image(validation),
        findings=finding_groups(contents.findings),
        sessions=sorted(
            contents.sessions, key=lambda entry: (entry.state != "failed", entry.state == "current")
        ),
        advisories=contents.advisories,
        insight=contents.insight,
        profiles=session_table(contents.insight.profiles, contents.insight.model).to_dicts(),
        release=contents.audit.get("release"),
        audit=_audit_tables(contents.audit, [model.name for model in models]),
        palette=palette,
    )


def _audit_tables(audit: Mapping[str, Any], models: list[str]) -> dict[str, dict[str, str]]:
    records = {"Settings": audit.get("settings")}
    records |= {f"Model {name}": audit.get("models", {}).get(name) for name in models}
    return {
        title: {
            key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for key, value in record.items()
            if value not in (None, {})
        }
        for title, record in records.items()
        if record
    }

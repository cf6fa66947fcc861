"""Pool the current sessions, judge the gate, and publish the metrics and their reports."""

import contextlib
import html
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import polars as pl

from edgefirst_assets.captures.frames.duplicates import identical_frames
from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.errors import describe_error
from edgefirst_assets.metrics.pooling.pool import ScoredModel, ScoredSession
from edgefirst_assets.metrics.state.loading import records_table, without_rows
from edgefirst_assets.metrics.state.shards import ShardCache, forget_other_models
from edgefirst_assets.metrics.statistics.units import Origin
from edgefirst_assets.metrics.tasks.registry import all_metrics
from edgefirst_assets.metrics.validation import validate
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.conclusion import Conclusion
from edgefirst_assets.pipeline.invalidation import path_shortener
from edgefirst_assets.pipeline.names import (
    ANNOTATIONS,
    LABEL_SUSPECTS,
    predictions_name,
    session_metrics_name,
)
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.sources.source import PredictionSource
from edgefirst_assets.pipeline.status import (
    SessionStatus,
    State,
    Statuses,
    StepStatus,
    advisory_notes,
    problems,
)
from edgefirst_assets.pipeline.steps.session_metrics_builder import scoring_settings
from edgefirst_assets.pipeline.stored import StoredFile
from edgefirst_assets.pipeline.validation.advisory import advisories, insight_of
from edgefirst_assets.pipeline.validation.audit import audit_record, record_of
from edgefirst_assets.pipeline.validation.coverage import nothing_to_score, project_coverage
from edgefirst_assets.pipeline.validation.footage import footage_of
from edgefirst_assets.pipeline.validation.leaks import Leaks, find_leaks
from edgefirst_assets.pipeline.validation.origins import find_origins
from edgefirst_assets.pipeline.validation.sample import drop_for_report
from edgefirst_assets.report.contents import ReportContents, SessionEntry
from edgefirst_assets.report.focus import Focus, focus_of
from edgefirst_assets.report.formats.html import render_html
from edgefirst_assets.report.formats.junit import render_junit
from edgefirst_assets.report.formats.markdown import render_summary
from edgefirst_assets.report.sections.charts import curves_markdown
from edgefirst_assets.report.sections.explaining import explain
from edgefirst_assets.report.sections.headline import headline_of, ranking_rows
from edgefirst_assets.results.counts import with_lost_objects
from edgefirst_assets.results.history import History
from edgefirst_assets.results.run_record import repeated_look_warnings
from edgefirst_assets.results.run_result import RunResult
from edgefirst_assets.results.tables import ObjectTables
from edgefirst_assets.schema.columns import FINDINGS
from edgefirst_assets.storage.hashing import hash_bytes, hash_value
from edgefirst_assets.storage.store import Stamp, Store, publish_bytes, publishing
from edgefirst_assets.storage.tables import read_table, write_table


def build_validation(
    target: Path,
    inputs: dict[str, str],
    project: Project,
    statuses: Statuses,
    project_steps: Mapping[str, StepStatus],
    copied_picks: Mapping[str, Sequence[str]],
) -> tuple[Stamp, Callable[[Stamp], Stamp]]:
    """Publish the verdict's files and write `target`.

    Return the stamp, and a function that adds the report afterwards.
    """
    digests = {name: status.digest for name, status in statuses.items()}
    shorten = path_shortener(project.config_path, project.config)
    statuses = {name: status.reworded(shorten) for name, status in statuses.items()}
    project_steps = {name: status.reworded(shorten) for name, status in project_steps.items()}
    departures = [shorten(each) for each in project.departures_from_set]
    leaks = find_leaks(project, statuses, copied_picks)
    origins, unknown_origins = find_origins(project, statuses, leaks)
    incomplete = [
        *departures,
        *problems(statuses.values()),
        *nothing_to_score(project, statuses, leaks),
    ]
    incomplete += [
        f"The step `{name}` is {each.state}: {each.reason or 'it waits for another'}"
        for name, each in project_steps.items()
        if each.step.gates and each.state is not State.CURRENT
    ]
    forget_other_models(project.store.memo, project.config.set, project.models)
    scored = [_scored_model(project, model, statuses, leaks, origins) for model in project.models.values()]
    validation = validate(
        scored,
        vocabulary=project.vocabulary,
        declared=[name for status in statuses.values() if status.facts for name in status.facts.classes],
        aliases=project.config.aliases,
        gate=project.config.gate,
        incomplete=incomplete,
        coverage=(project_coverage(project, statuses) + leaks.coverage + unknown_origins).reworded(shorten),
        memo=project.store.memo,
        voided_by=departures,
        footage=partial(footage_of, project, statuses, origins),
        has_unlabelled=any(status.has_footage(project.config) for status in statuses.values()),
    )
    incomplete += [
        f"`{name}`: {error}" for name, model in validation.models.items() for error in model.errors
    ]
    audit, history = audit_record(project, statuses), History(project.store)
    run, earlier = history.placed(
        record_of(project, statuses, validation, leaks, audit, complete=not incomplete)
    )
    objects = ObjectTables(run.models, ObjectTables.of(validation, scored).records_of, project.store.memo)
    validation, suspects = with_lost_objects(validation, objects), project_steps.get(LABEL_SUSPECTS)
    contents = ReportContents(
        validation=validation,
        run=run.id,
        evidence=validation.coverage.to_json(),
        objects=objects,
        focus=Focus(validation),
        suspects_path=suspects.step.output.path if suspects and suspects.stamp() else None,
        sessions=[_entry(project, status) for status in statuses.values()],
        findings=FINDINGS.to_frame(),
        incomplete=incomplete,
        aliases=project.config.aliases,
        scores_group=project.config.scores_group,
        warnings=[
            *validation.warnings,
            *advisory_notes(statuses, project_steps, State.FAILED),
            *repeated_look_warnings(run, earlier),
        ],
        advisories=advisories(statuses, project_steps),
        insight=insight_of(project, statuses, project_steps),
        audit=audit,
        runs=[*earlier, run],
    )
    focus = focus_of(contents, objects)
    contents = replace(contents, focus=focus, explanation=explain(contents, objects, focus))
    files = {
        "summary.md": render_summary(contents),
        "junit.xml": render_junit(contents),
        "metrics.json": json.dumps(contents.to_json(), indent=1, allow_nan=False) + "\n",
    }
    _check_unchanged(statuses)
    history.keep(run, {name: _encoded(files[name]) for name in ("metrics.json", "summary.md")})
    table = validation.table()
    summary = {
        "run": run.id,
        "conclusion": asdict(_conclusion(contents)),
        "sessions": digests,
        "companions": _publish(project.store, files),
        "rows": table.height,
    }
    stamp = Stamp(inputs, summary)
    write_table(target, [table], stamp)
    return stamp, partial(_with_report, project, statuses, contents, table)


def _with_report(
    project: Project, statuses: Statuses, contents: ReportContents, table: pl.DataFrame, stamp: Stamp
) -> Stamp:
    """Publish the HTML report. If that fails, the stored stamp lists no report, so the next run retries."""
    store, shorten = project.store, path_shortener(project.config_path, project.config)
    try:
        loss = drop_for_report(project, statuses, contents.validation)
        page = render_html(replace(contents, findings=_findings(statuses, shorten), loss=loss))
        History(store).add(stamp.summary["run"], "report.html", _encoded(page))
        companions = stamp.summary["companions"] | _publish(store, {"report.html": page})
        added = {"companions": companions, "curves": curves_markdown(contents.validation)}
        finished = replace(stamp, summary=stamp.summary | added)
        with publishing(store.metrics) as target:
            write_table(target, [table], finished)
        StoredFile(store, store.metrics).remember(finished)
        return finished
    except (Exception, pl.exceptions.PanicException) as error:
        cause = shorten(describe_error(error))
        fault = f"The report could not be made ({cause}). The verdict and the metrics are intact."
        with contextlib.suppress(OSError):
            _publish(
                store, {"report.html": f'<!doctype html><meta charset="utf-8"><p>{html.escape(fault)}</p>'}
            )
        conclusion = Conclusion.of(stamp)
        conclusion = replace(conclusion, warnings=[*conclusion.warnings, fault])
        return replace(stamp, summary=stamp.summary | {"conclusion": asdict(conclusion)})


def _publish(store: Store, files: Mapping[str, str]) -> dict[str, str]:
    """Publish the files, and return the hash of each by its path in the store."""
    hashes = {}
    for name, text in files.items():
        path, content = store.validation / name, _encoded(text)
        publish_bytes(path, content)
        hashes[path.relative_to(store.root).as_posix()] = hash_bytes(content)
    return hashes


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _scored_model(
    project: Project, model: ModelSpec, statuses: Statuses, leaks: Leaks, origins: Mapping[str, Origin]
) -> ScoredModel:
    step, sessions = session_metrics_name(model.name), []
    for name, status in statuses.items():
        if name in leaks.scored and (path := status.current(step)):
            left_out = leaks.left_out.get(name)
            records = without_rows(records_table(path), left_out) if left_out else path
            key, device = hash_value([status.steps[step].key, left_out]), _device(model, status)
            origin, frames = origins.get(name, Origin()), leaks.scored[name]
            zones = tuple(status.zones.zones)
            sessions.append(
                ScoredSession(name, records, status.attributes, key, device, origin, frames, zones)
            )
    return ScoredModel(
        model.name,
        model.threshold,
        model.classes,
        sessions,
        imported=model.imported,
        sparse=bool(model.config.sparse),
        is_a_tracker=bool(model.config.tracker),
        has_threshold=model.config.threshold is not None,
        class_thresholds=model.thresholds.by_class,
        megabytes=model.megabytes,
        max_detections=model.settings.selection.max_detections if model.settings else None,
        cache=ShardCache(project.store.memo, project.config.set, model.name),
    )


def _device(model: ModelSpec, status: SessionStatus) -> tuple[str, str] | None:
    source = status.steps[predictions_name(model.name)].step
    assert isinstance(source, PredictionSource)
    return source.device()


def _entry(project: Project, status: SessionStatus) -> SessionEntry:
    predictions = {name: path for name in project.models if (path := status.current(predictions_name(name)))}
    stamps = {name: StoredFile(project.store, path).require() for name, path in predictions.items()}
    return SessionEntry(
        name=status.name,
        state=status.state,
        reason=status.reason,
        frames=status.frames,
        excluded=status.excluded,
        other_groups=status.frames
        - (status.facts.frames_in_scored_groups(project.config) if status.facts else 0),
        attributes=status.attributes,
        zones=list(status.zones.zones),
        source=project.source(status.name),
        annotations=status.current(ANNOTATIONS),
        predictions=predictions,
        scoring={
            name: scoring_settings(project.config, project.models[name], status.facts, stamp, status.zones)
            for name, stamp in stamps.items()
            if status.facts
        },
    )


def _findings(statuses: Statuses, shorten: Callable[[str], str]) -> pl.DataFrame:
    def frames_in(path: Path) -> pl.DataFrame:
        rows = read_table(path, ["session", "file", "group", "content"])
        return rows.unique("file", maintain_order=True)

    findings = [read_table(status.findings) for status in statuses.values() if status.findings]
    tables = [path for status in statuses.values() if (path := status.current(ANNOTATIONS))]
    frames = list(parallel_map(frames_in, tables))
    rows = pl.concat(
        [FINDINGS.to_frame(), *findings, *([identical_frames(pl.concat(frames))] if frames else [])]
    )
    with_paths = rows["cause"].filter(rows["cause"].str.contains(os.sep, literal=True)).unique()
    return rows.with_columns(pl.col("cause").replace({each: shorten(each) for each in with_paths}))


def _conclusion(result: RunResult) -> Conclusion:
    gate = result.validation.gate
    return Conclusion(
        incomplete=list(result.incomplete),
        verdict=gate.verdict if gate else None,
        headline=headline_of(result).sentence,
        scope=gate.scope if gate else None,
        reasons=gate.reasons if gate else [],
        warnings=result.all_warnings,
        metrics={name: model.metrics for name, model in result.validation.models.items()},
        evidence=result.evidence_line,
        notes=result.insight.lines,
        explanation=dict(result.explanation.lines),
        is_waiting=any(each.state == State.ARRIVING for each in result.sessions),
        ranking=ranking_rows(result.validation),
        headline_metrics=[name for name, metric in all_metrics().items() if metric.prominence == "headline"],
    )


def _check_unchanged(statuses: Statuses) -> None:
    for status in statuses.values():
        for each in status.steps.values():
            if each.step.gates and each.state is State.CURRENT and not each.step.may_be_dropped:
                each.check_read(each.step.output.require())

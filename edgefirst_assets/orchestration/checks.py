"""Asset checks: the sessions' findings, drift, and the two verdict checks that decide a run's exit code."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from edgefirst_assets.errors import StoreError
from edgefirst_assets.orchestration.metadata import NOTICE_FAULT, conclusion_of, session_link, table
from edgefirst_assets.orchestration.names import PARENT_TAG, PARTITION_TAG, PROJECT_RESOURCE, Names
from edgefirst_assets.orchestration.resources import as_failures, resource_of
from edgefirst_assets.pipeline.conclusion import Conclusion
from edgefirst_assets.pipeline.failures import read_failures
from edgefirst_assets.pipeline.names import ANNOTATIONS, DRIFT, VALIDATION_METRICS
from edgefirst_assets.pipeline.notices import announce_verdict
from edgefirst_assets.pipeline.planning import project_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.step import Plan
from edgefirst_assets.pipeline.steps.annotations import AnnotationsStep
from edgefirst_assets.pipeline.steps.drift import drifted_rows
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.text.wording import counted, some_of

_FINDINGS_CHECKS = {
    "usable_frames": "No session has a frame that had to be excluded.",
    "clean_labels": "No session has a warning or an error about its labels.",
}
_SHOWN_SESSIONS = 50

# Faults are cached by parent run, so that each session's run does not read every other session.
# The parent checks them all again once those runs have ended.
_faults_by_parent: dict[str | None, dict[str, dict[str, str]]] = {}


def findings_checks(names: Names) -> dg.AssetChecksDefinition:
    """Define the checks on `annotations`.

    Dagster shows only a check's latest result, so each result covers every session.
    """

    @dg.multi_asset_check(
        name=names.of("session_findings"),
        specs=[
            dg.AssetCheckSpec(name, asset=names.asset(ANNOTATIONS), description=description)
            for name, description in _FINDINGS_CHECKS.items()
        ],
        required_resource_keys={names.of(PROJECT_RESOURCE)},
        can_subset=True,
    )
    def session_findings(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        with as_failures():
            project, tags = resource_of(context, names).load(), context.run.tags
            results = _findings_results(project, tags.get(PARTITION_TAG), tags.get(PARENT_TAG))
        for key in sorted(context.selected_asset_check_keys):
            yield dg.AssetCheckResult(check_name=key.name, **results[key.name])

    return session_findings


def report_findings(instance: dg.DagsterInstance, names: Names, project: Project) -> None:
    """Report the findings checks without a run.

    A session may have been deleted, or may have failed before its own checks ran.
    """
    for name, result in _findings_results(project, None).items():
        instance.report_runless_asset_event(dg.AssetCheckEvaluation(names.asset(ANNOTATIONS), name, **result))


def _findings_results(
    project: Project, session: str | None, parent_run: str | None = None
) -> dict[str, dict[str, Any]]:
    """Return the fields of each check's result, by check name. `session` is the run's partition."""
    own = AnnotationsStep(Plan(project, session))
    if parent_run and session and parent_run in _faults_by_parent:
        faults = _faults_by_parent[parent_run]
        faults[session] = _faults(own)
    else:
        faults = {name: _faults(AnnotationsStep(Plan(project, name))) for name in project.sessions}
        _faults_by_parent.clear()
        _faults_by_parent[parent_run] = faults
    results = {}
    for check, description in _FINDINGS_CHECKS.items():
        failing = {name: found[check] for name, found in faults.items() if check in found}
        metadata: dict[str, Any] = (
            {"session": session, "session_passed": session not in failing} if session else {}
        )
        if failing:
            description = f"{some_of([f'{name}: {fault}' for name, fault in failing.items()])}."
            rows = [{"session": name, "fault": fault} for name, fault in failing.items()]
            metadata["sessions"] = table(rows[:_SHOWN_SESSIONS])
            metadata["explorer"] = session_link(project, session if session in failing else min(failing))
        if session in failing and own.findings.stamp():
            metadata["findings"] = table(own.most_severe_findings())
        severity = dg.AssetCheckSeverity.WARN
        results[check] = {
            "passed": not failing,
            "severity": severity,
            "description": description,
            "metadata": metadata,
        }
    return results


def _faults(step: AnnotationsStep) -> dict[str, str]:
    """Return the checks that the session failed when it was last read, each with its reason."""
    failure, stamp = read_failures(step.project.store, step.session).get(step.name), step.output.stamp()
    if not failure and (stamp is None or not stamp.summary["findings"].keys() & {"error", "warning"}):
        return {}
    findings = step.serious_findings()
    images = [each for each in findings if each["code"] == "bad_image"]
    faults = {}
    if failure:
        faults["usable_frames"] = failure.message.removesuffix(".")
    elif stamp and (excluded := stamp.summary["excluded"]):
        faults["usable_frames"] = f"{excluded:,} of {stamp.summary['frames'] + excluded:,} frames excluded"
    if images and faults:
        files = some_of([str(each["file"]) for each in images])
        remedy = "" if failure else f". {images[0]['remedy']}".removesuffix(".")
        faults["usable_frames"] += f". The bad images are {files}{remedy}"
    if others := len(findings) - len(images):
        faults["clean_labels"] = f"{counted(others, 'finding')} to look at"
    elif failure and not images:
        faults["clean_labels"] = "it could not be read"
    return faults


def verdict_checks(names: Names) -> list[dg.AssetChecksDefinition]:
    blocking = dg.asset_check(
        asset=names.asset(VALIDATION_METRICS),
        blocking=True,
        required_resource_keys={names.of(PROJECT_RESOURCE)},
    )

    @blocking
    def complete(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
        """Every session is current or unlabelled, and every model could be scored."""
        conclusion = _conclusion(context, names)
        problems = conclusion.incomplete
        for warning in conclusion.warnings:
            context.log.warning(warning)
        for problem in problems:
            context.log.error(problem)
        return dg.AssetCheckResult(
            passed=not problems, description=" ".join(problems) or "Nothing is missing."
        )

    @blocking
    def gate(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
        """The gate's verdict is ship, or the config has no gate."""
        conclusion = _conclusion(context, names)
        metadata = {}
        if fault := announce_verdict(resource_of(context, names).path):
            context.log.warning(fault)
            metadata[NOTICE_FAULT] = fault
        if conclusion.verdict is None:
            return dg.AssetCheckResult(passed=True, description="The config has no gate.", metadata=metadata)
        passed = conclusion.verdict == "ship"
        description = " ".join(
            [
                f"Verdict: {conclusion.verdict}.",
                f"{conclusion.headline}.",
                *conclusion.explained,
                *conclusion.reasons,
                conclusion.evidence,
            ]
        )
        (context.log.info if passed else context.log.error)(description)
        return dg.AssetCheckResult(
            passed=passed, description=description, metadata={"verdict": conclusion.verdict, **metadata}
        )

    return [complete, gate]


def drift_check(names: Names) -> dg.AssetChecksDefinition:
    @dg.asset_check(asset=names.asset(DRIFT), required_resource_keys={names.of(PROJECT_RESOURCE)})
    def no_drift(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
        """No unlabelled session has drifted from the labelled sessions that the verdict is based on."""
        stamp = _stamp(context, names, DRIFT, is_fresh=_made_in_run(context, names, DRIFT) is not None)
        return dg.AssetCheckResult(
            passed=not stamp.summary["drifted"],
            severity=dg.AssetCheckSeverity.WARN,
            description=stamp.summary["line"] or "There is nothing to compare.",
            metadata={"sessions": table(drifted_rows(stamp))},
        )

    return no_drift


def _conclusion(context: dg.AssetCheckExecutionContext, names: Names) -> Conclusion:
    made = _made_in_run(context, names, VALIDATION_METRICS)
    return conclusion_of(made) if made else Conclusion.of(_stamp(context, names, VALIDATION_METRICS))


def _made_in_run(
    context: dg.AssetCheckExecutionContext, names: Names, name: str
) -> dg.AssetMaterialization | None:
    entries = context.instance.all_logs(context.run.run_id, dg.DagsterEventType.ASSET_MATERIALIZATION)
    made = (entry.asset_materialization for entry in entries)
    return next((each for each in made if each and each.asset_key == names.asset(name)), None)


def _stamp(
    context: dg.AssetCheckExecutionContext, names: Names, name: str, *, is_fresh: bool = False
) -> Stamp:
    """Return a project step's stamp. Raise if it is stale, so that a check cannot pass on old results."""
    with as_failures():
        step = project_plan(resource_of(context, names).load()).steps[name]
        if not is_fresh and (reason := step.why_stale(step.inputs())):
            raise StoreError(f"`{name}` is stale: {reason}. Materialize it first.")
        return step.output.require()

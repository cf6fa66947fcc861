"""Asset checks: each session's findings, and the two that decide a run's exit code."""

from collections.abc import Iterator

import dagster as dg

from edgefirst_assets.errors import StoreError
from edgefirst_assets.orchestration.metadata import conclusion_of, findings_table
from edgefirst_assets.orchestration.resources import ProjectResource, as_failures
from edgefirst_assets.pipeline.conclusion import Conclusion
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.pooled_steps import VALIDATION_METRICS, ValidationStep
from edgefirst_assets.pipeline.names import ANNOTATIONS, AnnotationsStep
from edgefirst_assets.text import counted


@dg.multi_asset_check(
    name="session_findings",
    specs=[
        dg.AssetCheckSpec("usable_frames", asset=ANNOTATIONS, description="No frame had to be excluded."),
        dg.AssetCheckSpec("clean_labels", asset=ANNOTATIONS, description="No finding is a warning or worse."),
    ],
    can_subset=True,
)
def session_findings(
    context: dg.AssetCheckExecutionContext, edgefirst: ProjectResource
) -> Iterator[dg.AssetCheckResult]:
    with as_failures():
        step = AnnotationsStep(edgefirst.load(), context.run.tags["dagster/partition"])
        facts = SessionFacts.of(step.output.require())
    grave = facts.findings.get("error", 0) + facts.findings.get("warning", 0)
    found, limit = facts.frames + facts.excluded, step.project.config.max_excluded
    results = {
        "usable_frames": (
            facts.excluded == 0,
            f"{facts.excluded} of {found} frames excluded; `max_excluded` is {limit:g}.",
        ),
        "clean_labels": (grave == 0, f"{counted(grave, 'finding')} to look at."),
    }
    for key in sorted(context.selected_asset_check_keys):
        passed, description = results[key.name]
        yield dg.AssetCheckResult(
            check_name=key.name,
            passed=passed,
            severity=dg.AssetCheckSeverity.WARN,
            description=description,
            metadata={"session": step.session, **({} if passed else {"findings": findings_table(step)})},
        )


@dg.asset_check(asset=VALIDATION_METRICS, blocking=True)
def complete(context: dg.AssetCheckExecutionContext, edgefirst: ProjectResource) -> dg.AssetCheckResult:
    """Every session is current or unlabelled, and every model could be scored."""
    conclusion = _conclusion(context, edgefirst)
    problems = conclusion.incomplete
    for warning in conclusion.warnings:
        context.log.warning(warning)
    for problem in problems:
        context.log.error(problem)
    return dg.AssetCheckResult(passed=not problems, description=" ".join(problems) or "Nothing is missing.")


@dg.asset_check(asset=VALIDATION_METRICS, blocking=True)
def gate(context: dg.AssetCheckExecutionContext, edgefirst: ProjectResource) -> dg.AssetCheckResult:
    """The gate's verdict is ship, or the config has no gate."""
    conclusion = _conclusion(context, edgefirst)
    if conclusion.verdict is None:
        return dg.AssetCheckResult(passed=True, description="The config has no gate.")
    passed = conclusion.verdict == "ship"
    description = f"Verdict: {conclusion.verdict}. {' '.join(conclusion.reasons)} {conclusion.evidence}"
    (context.log.info if passed else context.log.error)(description)
    return dg.AssetCheckResult(
        passed=passed, description=description, metadata={"verdict": conclusion.verdict}
    )


def _conclusion(context: dg.AssetCheckExecutionContext, edgefirst: ProjectResource) -> Conclusion:
    for entry in context.instance.all_logs(context.run.run_id, dg.DagsterEventType.ASSET_MATERIALIZATION):
        made = entry.asset_materialization
        if made and made.asset_key == dg.AssetKey(VALIDATION_METRICS):
            return conclusion_of(made)
    # A check that runs by itself must not vouch for old results.
    with as_failures():
        step = ValidationStep(edgefirst.load(), wait_to_settle=False)
        if reason := step.why_stale(step.inputs()):
            raise StoreError(f"`{VALIDATION_METRICS}` is stale: {reason}. Materialize it first.")
        return Conclusion.of(step.output.require())

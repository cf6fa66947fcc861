"""What is stale, and why. The sensor, the schedule, `synced_sessions` and `status` all ask here."""

import time

from edgefirst_assets.errors import BucketError, EdgeFirstError
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.names import ANNOTATIONS
from edgefirst_assets.pipeline.planning.graph import session_plan, with_steps
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.project_step import ProjectPlan
from edgefirst_assets.pipeline.status import (
    SessionStatus,
    State,
    Statuses,
    StepStatus,
    survey_step,
    survey_steps,
)
from edgefirst_assets.pipeline.step import Step
from edgefirst_assets.pipeline.steps.annotations import AnnotationsStep
from edgefirst_assets.storage.store import Stamp


def survey(
    project: Project, *, wait_to_settle: bool, deadline: float | None = None
) -> dict[str, SessionStatus]:
    """Every session's status. Past `deadline` (time.monotonic), it stops with a TimeoutError."""
    statuses: dict[str, SessionStatus] = {}
    for name in project.judged_sessions:
        if deadline is not None and project.config.has_sessions_in_a_bucket and time.monotonic() > deadline:
            raise TimeoutError(f"listed {len(statuses):,} sessions so far")
        statuses[name] = survey_session(project, name, wait_to_settle=wait_to_settle, deadline=deadline)
        if statuses[name].is_absent:
            del statuses[name]
            project.forget(name)
    return statuses


def survey_session(
    project: Project, name: str, *, wait_to_settle: bool, deadline: float | None = None
) -> SessionStatus:
    config, plan = project.config, session_plan(project, name, deadline=deadline)
    annotations = plan.steps[ANNOTATIONS]
    assert isinstance(annotations, AnnotationsStep)
    gating = [step for step in plan.steps.values() if step.gates]
    attributes = {}
    try:
        if annotations.listing.is_absent:
            return SessionStatus(name, State.ARRIVING, ["its folder holds no objects"], is_absent=True)
        if not annotations.listing.ready:
            return SessionStatus(name, State.ARRIVING, [f"it has no {config.ready_marker} file yet"])
        if wait_to_settle and any(step.is_unsettled() and not _is_unchanged(step) for step in gating):
            return SessionStatus(
                name, State.ARRIVING, [f"waiting for {config.settle_seconds:g} quiet seconds"]
            )
        attributes = annotations.attributes
    except BucketError:  # every other session would wait for it in vain, too
        raise
    except EdgeFirstError:
        pass  # the survey of the annotations meets it again, and reports it
    steps = survey_steps(plan, plan.steps.values())
    vars(annotations).pop("listing", None)  # those of a million files would take a gigabyte
    facts = annotations.facts() if steps[ANNOTATIONS].state is State.CURRENT else None
    found = annotations.findings.stamp() or Stamp({})
    is_found = found.key == steps[ANNOTATIONS].key
    return SessionStatus(
        name,
        *_state_of([steps[step.name] for step in gating], facts),
        steps=steps,
        attributes=attributes,
        facts=facts,
        findings=annotations.findings.path if is_found else None,
        excluded=found.summary["excluded"] if is_found else 0,
    )


def project_plan(
    project: Project, statuses: Statuses | None = None, *, wait_to_settle: bool = False
) -> ProjectPlan:
    """The steps that cover all sessions. Without `statuses`, it surveys them when it first needs to."""
    of_sessions = session_plan(project).steps.values()
    gating = [step for step in of_sessions if step.gates]
    plan = ProjectPlan(
        project,
        None,
        wait_to_settle,
        survey=lambda: survey(project, wait_to_settle=wait_to_settle) if statuses is None else statuses,
        final_steps=[
            step.name for step in gating if not any(step.name in other.upstream for other in gating)
        ],
    )
    return with_steps(plan, of_sessions)


def _is_unchanged(step: Step) -> bool:
    """Whether files were only touched. Those of a new session are not hashed while it arrives."""
    return step.output.path.exists() and survey_step(step, None).state is State.CURRENT


def _state_of(steps: list[StepStatus], facts: SessionFacts | None) -> tuple[State, list[str]]:
    for state in (State.FAILED, State.STALE):
        reasons = dict.fromkeys(step.reason for step in steps if step.state is state and step.reason)
        if reasons:
            return state, list(reasons)
    return State.CURRENT if facts and facts.labelled else State.UNLABELLED, []

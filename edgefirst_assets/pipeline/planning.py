"""List the steps that the config calls for, and find which of them are stale.

This imports no array library, which keeps a run with nothing to do quick.
"""

import time
from collections.abc import Mapping
from contextlib import closing
from graphlib import CycleError, TopologicalSorter

from edgefirst_assets.captures.files.listing import ListingSummary
from edgefirst_assets.captures.files.parallel_listing import list_ahead
from edgefirst_assets.captures.files.zones import Zones
from edgefirst_assets.errors import BucketError, EdgeFirstError, PluginError
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.names import ANNOTATIONS
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.project_step import ProjectPlan
from edgefirst_assets.pipeline.status import (
    SessionStatus,
    State,
    Statuses,
    StepStatus,
    get_step_status,
    get_step_statuses,
)
from edgefirst_assets.pipeline.step import Plan, Step
from edgefirst_assets.pipeline.steps.annotations import AnnotationsStep
from edgefirst_assets.plugins import load_plugins, plugin_inputs
from edgefirst_assets.storage.store import Stamp

# Used as a session's name, this gives the plan that all sessions share, with a placeholder in its paths.
ANY_SESSION = "{session}"


def step_kinds() -> dict[str, type[Step]]:
    return load_plugins("steps")


def session_plan(
    project: Project,
    session: str = ANY_SESSION,
    *,
    wait_to_settle: bool = False,
    deadline: float | None = None,
) -> Plan:
    """Return the steps of one session, in the order to run them."""
    plan = Plan(project, session, wait_to_settle, deadline)
    steps = _declare_steps(plan)
    if outside := {name for step in steps.values() for name in step.upstream} - steps.keys():
        declared = _declare_steps(ProjectPlan(project, None, get_statuses=dict, final_steps=[]))
        plan.project_steps = {name: step for name, step in declared.items() if name in outside}
    plan.steps = _in_order(steps, plan.project_steps)
    return plan


def project_plan(
    project: Project, statuses: Statuses | None = None, *, wait_to_settle: bool = False
) -> ProjectPlan:
    """Return the steps that cover all sessions. By default, statuses are checked when first needed."""
    of_sessions = session_plan(project).steps
    gating = [step for step in of_sessions.values() if step.gates]
    plan = ProjectPlan(
        project,
        None,
        wait_to_settle,
        get_statuses=lambda: (
            get_status(project, wait_to_settle=wait_to_settle) if statuses is None else statuses
        ),
        final_steps=[
            step.name for step in gating if not any(step.name in other.upstream for other in gating)
        ],
    )
    plan.steps = _in_order(_declare_steps(plan), of_sessions)
    return plan


def _declare_steps(plan: Plan) -> dict[str, Step]:
    steps: dict[str, Step] = {}
    for entry, kind in step_kinds().items():
        for step in kind.declare(plan) if (kind.scope == "project") == (plan.session is None) else ():
            if step.name in steps:
                raise _name_taken(step)
            step.plugin = plugin_inputs("steps", entry)
            steps[step.name] = step
    return {name: step for name, step in steps.items() if step.gates or plan.project.has_advisory_steps}


def _name_taken(step: Step) -> PluginError:
    return PluginError(f"Two steps are named `{step.name}`. Rename the one in {type(step).__module__}.")


def _in_order(steps: Mapping[str, Step], others: Mapping[str, Step]) -> dict[str, Step]:
    """Check the steps' dependencies, and sort the steps. `others` are the steps of the other scope."""
    for step in steps.values():
        if step.name in others:
            raise _name_taken(step)
        for name in step.upstream:
            upstream = steps.get(name) or others.get(name)
            if upstream is None or (step.gates and not upstream.gates):
                problem = "is advisory" if upstream else "does not exist"
                raise PluginError(
                    f"The step `{step.name}` depends on `{name}`, which {problem}. "
                    f"Correct its `upstream` in {type(step).__module__}."
                )
    links = {name: step.upstream for name, step in {**steps, **others}.items()}
    try:
        order = list(TopologicalSorter(links).static_order())
    except CycleError as error:
        raise PluginError(
            f"The steps {', '.join(error.args[1])} form a cycle. Remove one dependency."
        ) from None
    # Advisory steps come last, so that not even a crash in one can keep the others from being built. Those of
    # plugins come after ours, since the gate reads the profiles.
    ordered = sorted(
        (steps[name] for name in order if name in steps),
        key=lambda step: (False, False) if step.gates else (True, bool(step.plugin)),
    )
    return {step.name: step for step in ordered}


def get_status(
    project: Project, *, wait_to_settle: bool, deadline: float | None = None
) -> dict[str, SessionStatus]:
    """Return every session's status. Raise TimeoutError after `deadline` (from time.monotonic)."""
    statuses: dict[str, SessionStatus] = {}
    names, config = project.evaluated_sessions, project.config
    with closing(list_ahead([project.sessions[name] for name in names], config)) as summaries:
        for name, summary in zip(names, summaries, strict=True):
            if deadline is not None and config.has_sessions_in_a_bucket and time.monotonic() > deadline:
                raise TimeoutError(f"listed {len(statuses):,} sessions so far")
            statuses[name] = get_session_status(
                project, name, wait_to_settle=wait_to_settle, deadline=deadline, summary=summary
            )
            if statuses[name].is_absent:
                del statuses[name]
                project.forget(name)
    return statuses


def get_session_status(
    project: Project,
    name: str,
    *,
    wait_to_settle: bool,
    deadline: float | None = None,
    summary: ListingSummary | None = None,
) -> SessionStatus:
    config, plan = project.config, session_plan(project, name, deadline=deadline)
    annotations = plan.steps[ANNOTATIONS]
    assert isinstance(annotations, AnnotationsStep)
    annotations.prefetched = summary
    gating = [step for step in plan.steps.values() if step.gates]
    attributes, zones = {}, Zones()
    try:
        if annotations.listing_summary.is_absent:
            return SessionStatus(name, State.ARRIVING, ["its folder holds no objects"], is_absent=True)
        if not annotations.listing_summary.ready:
            return SessionStatus(name, State.ARRIVING, [f"it has no {config.ready_marker} file yet"])
        if wait_to_settle and any(step.is_unsettled() and not _is_unchanged(step) for step in gating):
            return SessionStatus(
                name, State.ARRIVING, [f"waiting for {config.settle_seconds:g} quiet seconds"]
            )
        attributes, zones = annotations.attributes, annotations.zones
    except BucketError:  # every other session would wait for the bucket and fail too
        raise
    except EdgeFirstError:
        pass  # the status check of the annotations hits the same error, and reports it
    steps = get_step_statuses(plan, plan.steps.values())
    annotations.forget_listing()
    facts = annotations.facts() if steps[ANNOTATIONS].state is State.CURRENT else None
    found = annotations.findings.stamp() or Stamp({})
    is_found = found.key == steps[ANNOTATIONS].key
    return SessionStatus(
        name,
        *_state_of([steps[step.name] for step in gating], facts),
        steps=steps,
        attributes=attributes,
        zones=zones,
        facts=facts,
        findings=annotations.findings.path if is_found else None,
        excluded=found.summary["excluded"] if is_found else 0,
    )


def _is_unchanged(step: Step) -> bool:
    """Return whether the step's files were only touched. A new session's files are not hashed yet."""
    return step.output.path.exists() and get_step_status(step, None).state is State.CURRENT


def _state_of(steps: list[StepStatus], facts: SessionFacts | None) -> tuple[State, list[str]]:
    for state in (State.FAILED, State.STALE):
        reasons = dict.fromkeys(step.reason for step in steps if step.state is state and step.reason)
        if reasons:
            return state, list(reasons)
    return State.CURRENT if facts and facts.labelled else State.UNLABELLED, []

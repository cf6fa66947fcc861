"""What is stale, and why. The sensor, the schedule, `synced_sessions` and `status` all ask here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from edgefirst_assets.captures.files.settings import read_attributes
from edgefirst_assets.errors import EdgeFirstError, NewerFormatError
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.failures import Failure, read_failures
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.session_steps import ANNOTATIONS, AnnotationsStep, session_steps
from edgefirst_assets.pipeline.step import Output, Step
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.text import some_of


class State(StrEnum):
    CURRENT = "current"
    UNLABELLED = "unlabelled"
    STALE = "stale"
    FAILED = "failed"
    ARRIVING = "arriving"


@dataclass(frozen=True)
class StepStatus:
    step: Step
    state: State  # current, stale or failed
    reason: str | None = None
    key: str | None = None  # what the output should be made from; None while that cannot be known
    failure: Failure | None = None


@dataclass(frozen=True)
class SessionStatus:
    name: str
    state: State
    reasons: Sequence[str] = ()
    steps: dict[str, StepStatus] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)
    facts: SessionFacts | None = None  # only from current annotations
    findings: Path | None = None  # only if they are about the session as it is now
    excluded: int = 0

    @property
    def reason(self) -> str | None:
        return "; ".join(self.reasons) or None

    @property
    def frames(self) -> int:
        return self.facts.frames if self.facts else 0

    def current(self, step: str) -> Path | None:
        """The step's output, if it is current."""
        status = self.steps.get(step)
        return status.step.output.path if status and status.state is State.CURRENT else None

    def to_row(self) -> dict[str, Any]:
        counts = {"frames": self.frames, "excluded": self.excluded}
        return {"session": self.name, "state": self.state.value, **counts, "reason": self.reason}

    def to_line(self) -> dict[str, Any]:
        """The row as people see it. Counts are None until the annotations are current."""
        findings = sum(self.facts.findings.values()) if self.facts else None
        return (
            self.to_row()
            | {"findings": findings}
            | ({} if self.facts else {"frames": None, "excluded": None})
        )

    def due_steps(self, *, retry_all: bool) -> list[Step]:
        """The steps that a run could start on. The sensor leaves alone what is sure to fail again."""
        return [
            status.step
            for status in self.steps.values()
            if status.state is not State.CURRENT and status.key is not None
            if retry_all or status.failure is None or status.failure.worth_retrying
        ]

    @property
    def digest(self) -> str:
        """Changes whenever this session's part in the pooled results does."""
        steps = {name: [status.state, status.key] for name, status in self.steps.items()}
        gap = self.facts and self.facts.coverage.gap
        return hash_value([self.state, self.reason, steps, self.attributes, gap])


def survey(
    project: Project, *, wait_to_settle: bool, deadline: float | None = None
) -> dict[str, SessionStatus]:
    """Every session's status. Past `deadline` (time.monotonic), hashing stops with a TimeoutError."""
    return {
        name: survey_session(project, name, wait_to_settle=wait_to_settle, deadline=deadline)
        for name in project.sessions
    }


def survey_session(
    project: Project, name: str, *, wait_to_settle: bool, deadline: float | None = None
) -> SessionStatus:
    config, annotations = project.config, AnnotationsStep(project, name, deadline=deadline)
    planned = session_steps(annotations)
    try:
        if not annotations.listing.ready:
            return SessionStatus(name, State.ARRIVING, [f"it has no {config.ready_marker} file yet"])
        if wait_to_settle and any(step.is_unsettled() and not _is_unchanged(step) for step in planned):
            reason = f"waiting for {config.settle_seconds:g} quiet seconds"
            return SessionStatus(name, State.ARRIVING, [reason])
        attributes = read_attributes(project.source(name))
    except NewerFormatError:
        raise
    except EdgeFirstError as error:
        return SessionStatus(name, State.FAILED, [str(error)])

    failures, steps, current = read_failures(project.store, name), {}, set[Path]()
    for step in planned:
        if all(output.path in current for output in step.upstream):
            steps[step.name] = _survey_step(step, failures.get(step.name))
        else:
            steps[step.name] = StepStatus(step, State.STALE)
        if steps[step.name].state is State.CURRENT:
            current.add(step.output.path)

    facts = SessionFacts.of(annotations.output.require()) if annotations.output.path in current else None
    findings = Output(project.store, project.store.findings(name))
    found = findings.stamp() or Stamp({})
    is_found = found.key == steps[ANNOTATIONS].key
    return SessionStatus(
        name,
        *_state_of(list(steps.values()), facts),
        steps=steps,
        attributes=attributes,
        facts=facts,
        findings=findings.path if is_found else None,
        excluded=found.summary["excluded"] if is_found else 0,
    )


def problems(statuses: Iterable[SessionStatus]) -> list[str]:
    """A sentence for each thing that keeps sessions out of the results, however many share it."""
    sessions: dict[tuple[State, str], list[str]] = {}
    for status in statuses:
        for reason in status.reasons:
            sessions.setdefault((status.state, reason), []).append(status.name)
    sentences = []
    for (state, reason), names in sessions.items():
        noun, verb = ("Session", "is") if len(names) == 1 else ("Sessions", "are")
        predicate = state if state is State.FAILED else f"{verb} {state}"
        sentences.append(f"{noun} {some_of(names)} {predicate}: {reason.rstrip('.')}.")
    return sentences


def _is_unchanged(step: Step) -> bool:
    """Whether files were only touched. Those of a new session are not hashed while it arrives."""
    return step.output.path.exists() and _survey_step(step, None).state is State.CURRENT


def _survey_step(step: Step, failure: Failure | None) -> StepStatus:
    try:
        inputs = step.inputs()
        reason, key = step.why_stale(inputs), hash_value(inputs)
    except NewerFormatError:
        raise
    except EdgeFirstError as error:
        return StepStatus(step, State.FAILED, str(error))
    if reason is None:
        return StepStatus(step, State.CURRENT, key=key)
    if failure is not None and failure.key == key:
        return StepStatus(step, State.FAILED, failure.message, key, failure)
    return StepStatus(step, State.STALE, f"{step.name}: {reason}", key)


def _state_of(steps: list[StepStatus], facts: SessionFacts | None) -> tuple[State, list[str]]:
    for state in (State.FAILED, State.STALE):
        reasons = dict.fromkeys(step.reason for step in steps if step.state is state and step.reason)
        if reasons:
            return state, list(reasons)
    return State.CURRENT if facts and facts.labelled else State.UNLABELLED, []

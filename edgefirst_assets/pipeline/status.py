"""The status of steps and sessions: how to check a step's status, and how to word it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from edgefirst_assets.captures.files.zones import Zones
from edgefirst_assets.config import Config
from edgefirst_assets.errors import (
    BucketError,
    EdgeFirstError,
    NewerFormatError,
    SessionChangedError,
    describe_error,
)
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.failures import Failure, read_failures
from edgefirst_assets.pipeline.step import Plan, Step
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.text.wording import some_of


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
    key: str | None = None  # the key that the output should have, or None if that is not known yet
    failure: Failure | None = None

    def stamp(self) -> Stamp | None:
        """Return the output's stamp if it is current, or else None."""
        return self.step.output.stamp() if self.state is State.CURRENT else None

    def reworded(self, reword: Callable[[str], str]) -> "StepStatus":
        return replace(self, reason=reword(self.reason)) if self.reason else self

    def check_read(self, stamp: Stamp) -> None:
        """Raise if `stamp` is not the one that the status check saw. Outputs are read without their locks."""
        if stamp.key != self.key:
            raise SessionChangedError(f"Another run replaced {self.step.output.path} meanwhile. Run again.")

    def is_due(self, *, retry_all: bool) -> bool:
        """Return whether the step can and should run. Only `retry_all` retries a failure that will recur."""
        is_hopeless = self.failure is not None and not self.failure.worth_retrying
        return self.state is not State.CURRENT and self.key is not None and (retry_all or not is_hopeless)


@dataclass(frozen=True)
class SessionStatus:
    name: str
    state: State  # the combined state of the gating steps
    reasons: Sequence[str] = ()
    steps: dict[str, StepStatus] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)
    zones: Zones = field(default_factory=Zones)
    facts: SessionFacts | None = None  # None unless the annotations are current
    findings: Path | None = None  # None unless the findings are current
    excluded: int = 0
    is_absent: bool = False  # its S3 prefix is still listed, but is empty

    @property
    def reason(self) -> str | None:
        return "; ".join(self.reasons) or None

    @property
    def frames(self) -> int:
        return self.facts.frames if self.facts else 0

    @property
    def is_labelled(self) -> bool:
        return bool(self.facts and self.facts.labelled)

    def has_footage(self, config: Config) -> bool:
        """Return whether the session is unlabelled, or has unlabelled frames that the models run on."""
        return bool(self.facts and (not self.facts.labelled or self.facts.unlabelled_frames(config)))

    def is_scored(self, config: Config) -> bool:
        """Return whether the session has labelled frames in the scored groups."""
        return bool(self.facts and self.facts.scored_frames(config))

    def current(self, step: str) -> Path | None:
        """Return the path of a step's output if it is current, or else None."""
        status = self.steps.get(step)
        return status.step.output.path if status and status.state is State.CURRENT else None

    def reworded(self, reword: Callable[[str], str]) -> "SessionStatus":
        steps = {name: status.reworded(reword) for name, status in self.steps.items()}
        return replace(self, reasons=[reword(each) for each in self.reasons], steps=steps)

    def to_row(self) -> dict[str, Any]:
        counts = {"frames": self.frames, "excluded": self.excluded}
        return {"session": self.name, "state": self.state.value, **counts, "reason": self.reason}

    def to_line(self) -> dict[str, Any]:
        """Return the row for display. Its counts are None until the annotations are current."""
        findings = sum(self.facts.findings.values()) if self.facts else None
        return (
            self.to_row()
            | {"findings": findings}
            | ({} if self.facts else {"frames": None, "excluded": None})
        )

    def due_steps(self, *, retry_all: bool) -> list[Step]:
        return [status.step for status in self.steps.values() if status.is_due(retry_all=retry_all)]

    @property
    def digest(self) -> str:
        """A hash that changes whenever this session's contribution to the pooled results does."""
        steps = {name: [status.state, status.key, status.reason] for name, status in self.steps.items()}
        gap = self.facts and self.facts.coverage.gap
        return hash_value([self.state, self.reason, steps, self.attributes, gap])


Statuses = Mapping[str, SessionStatus]


def problems(statuses: Iterable[SessionStatus]) -> list[str]:
    """Return one sentence for each reason that keeps sessions out of the results, naming those sessions."""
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


def each_step(
    statuses: Statuses, project_steps: Mapping[str, StepStatus]
) -> Iterator[tuple[str | None, StepStatus]]:
    """Yield each step's status with its session's name, or with None for a project step."""
    for name, status in statuses.items():
        yield from ((name, step) for step in status.steps.values())
    yield from ((None, step) for step in project_steps.values())


def advisory_notes(statuses: Statuses, project_steps: Mapping[str, StepStatus], state: State) -> list[str]:
    """Return one sentence for each advisory step in `state` and each reason, naming the sessions."""
    sessions: dict[tuple[str, str], list[str]] = {}
    for session, status in each_step(statuses, project_steps):
        if not status.step.gates and status.state is state and status.reason:
            reason = status.reason.removeprefix(f"{status.step.name}: ").rstrip(".")
            sessions.setdefault((status.step.name, reason), []).extend([session] if session else [])
    predicate = state if state is State.FAILED else f"is {state}"
    return [
        f"The advisory step `{step}` {predicate}{f' in {some_of(names)}' if names else ''}: {reason}."
        for (step, reason), names in sessions.items()
    ]


def get_step_statuses(plan: Plan, steps: Iterable[Step]) -> dict[str, StepStatus]:
    """Return the status of each of `steps`, which must be in the plan's order."""
    failures, found = read_failures(plan.project.store, plan.session), dict[str, StepStatus]()
    for step in steps:
        absent = [
            name for name in step.upstream if name in plan.project_steps and not step.stored(name).stamp()
        ]
        if any(found[name].state is not State.CURRENT for name in step.upstream if name in found):
            found[step.name] = StepStatus(step, State.STALE)
        elif absent:
            found[step.name] = StepStatus(step, State.STALE, f"{step.name}: it waits for {absent[0]}")
        else:
            found[step.name] = get_step_status(step, failures.get(step.name))
    return found


def get_step_status(step: Step, failure: Failure | None) -> StepStatus:
    try:
        inputs = step.inputs()
        reason, key = step.why_stale(inputs), hash_value(inputs)
    except Exception as error:
        if step.gates and (
            isinstance(error, BucketError | NewerFormatError) or not isinstance(error, EdgeFirstError)
        ):
            raise
        return StepStatus(step, State.FAILED, describe_error(error))
    if reason is None:
        return StepStatus(step, State.CURRENT, key=key)
    if failure is not None and failure.key == key:
        return StepStatus(step, State.FAILED, failure.message, key, failure)
    return StepStatus(step, State.STALE, f"{step.name}: {reason}", key)

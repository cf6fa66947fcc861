"""What a step declares, and the rule of reuse: build only what is absent, damaged or of other inputs."""

import contextlib
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from edgefirst_assets.errors import (
    DiskError,
    ModelError,
    SessionChangedError,
    SessionError,
    StoreError,
    describe_error,
)
from edgefirst_assets.pipeline.failures import Failure, update_failure
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.stored import StoredFile, Work, changed_inputs
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import UNFINISHED_SUFFIX, Stamp, partial_file, publish


class Link(str):
    """A preview that is an address."""


class Markdown(str):
    """In a preview, text that is to be rendered."""


@dataclass(frozen=True)
class Built:
    stamp: Stamp
    reason: str | None  # why it was built; None if it was current
    work: Work


@dataclass(frozen=True)
class Draft:
    """A step's output between `Step.compute` and `Step.store`. It holds the step's lock meanwhile."""

    step: "Step"
    built: Built
    file: Path | None  # the temporary file, or None if the stored output is up to date
    held: contextlib.ExitStack


@dataclass
class Plan:
    """The steps of one session, or those of the whole project."""

    project: Project
    session: str | None
    wait_to_settle: bool = False  # set in runs that nobody asked for
    deadline: float | None = None  # on the clock of time.monotonic, past which hashing raises TimeoutError
    steps: dict[str, "Step"] = field(default_factory=dict)  # by name, in the order to run them
    project_steps: dict[str, "Step"] = field(default_factory=dict)  # those that a session's steps follow


class Step(ABC):
    """One output. Assets, the survey, pruning, work counts and reload advice follow from what it declares."""

    scope: ClassVar[Literal["session", "project"]] = "session"
    gates: ClassVar[bool] = True  # otherwise it is advisory: its faults are shown, and decide nothing
    has_own_section: ClassVar[bool] = False  # in the report, so that only its faults go with the others'
    may_be_dropped: ClassVar[bool] = False  # so that it is current with no file
    group: ClassVar[str] = "insight"  # in Dagster's graph
    work_count: ClassVar[str | None] = None  # the count of `synced_sessions` that its built frames add to
    # Relative to the store. A field is the session, or an attribute of the step.
    path: ClassVar[str] = "outputs/{name}/{session}.arrow"
    side_paths: ClassVar[tuple[str, ...]] = ()  # of the other files that it writes

    name: str
    description: str
    upstream: Sequence[str] = ()  # the steps that must be current before its inputs mean anything

    def __init__(self, plan: Plan) -> None:
        self.plan, self.project, self.session = plan, plan.project, plan.session or ""
        self.plugin: dict[str, str] = {}  # the release of the package that declares it, if that is not ours
        self._attempted: dict[str, str] | None = None  # the inputs of the latest build

    @classmethod
    def declare(cls, plan: Plan) -> Iterable[Self]:
        """The steps of this kind that the config calls for, such as one for each model."""
        return [cls(plan)]

    @classmethod
    def is_plan_incomplete(cls, project: Project) -> bool:
        """Whether a passing fault may hide some from `declare`, so that their files must not be pruned."""
        return False

    def own_inputs(self) -> dict[str, str]:
        """A hash of each thing that the output depends on, by a name that tells a user what changed."""
        return {name: self.stored(name).require().key for name in self.upstream}

    @abstractmethod
    def build(self, target: Path, inputs: dict[str, str]) -> tuple[Stamp, Work]:
        """Write the output to `target`, with a stamp of `inputs`. The earlier output is still in place."""

    def finish(self, stamp: Stamp) -> Stamp:
        """What may follow once the output is published, still under the lock."""
        return stamp

    def column_meanings(self) -> Mapping[str, str]:
        return {}

    def preview(self, built: Built) -> dict[str, Any]:
        """For the Dagster UI: numbers, text, Markdown, links, paths, and lists of rows."""
        return dict(built.stamp.summary.get("figures", {}))

    def data_version(self, key: str) -> str:
        """Changes whenever the output or its preview does."""
        return key

    def explain_crash(self, cause: str) -> str:
        """What to record when the process died while this step was due."""
        return f"{self.name}: {cause}"

    def needs_cache(self) -> bool:
        """Whether the caches that it follows must stay on disk, past `cache_limit`."""
        return True

    def last_change(self) -> float | None:
        """When the user's files that this step reads last changed, if it has to wait for them to settle."""
        return None

    def location(self, template: str | None = None) -> str:
        """The output's path in the store, or another of its paths."""
        return (template or self.path).format_map({"name": self.name, **vars(self)})

    @property
    def output(self) -> StoredFile:
        return StoredFile(self.project.store, self.project.store.root / self.location())

    @property
    def unfinished(self) -> Path:
        """A folder in which a long build may keep what it has done, to go on from there after a kill."""
        return self.output.path.with_name(f".{self.output.path.name}{UNFINISHED_SUFFIX}")

    def stored(self, step: str) -> StoredFile:
        """Return the output of another step."""
        return (self.plan.steps.get(step) or self.plan.project_steps[step]).output

    def inputs(self) -> dict[str, str]:
        return self.own_inputs() | self.plugin

    def is_unsettled(self) -> bool:
        changed = self.last_change()
        return changed is not None and time.time() - changed < self.project.config.settle_seconds

    def why_stale(self, inputs: dict[str, str]) -> str | None:
        stamp = self.output.stamp()
        if stamp is None:
            return "the stored file is damaged" if self.output.path.exists() else "not built yet"
        if stamp.inputs != inputs:
            return changed_inputs(inputs, stamp.inputs)
        # Files that are published just before the output, and are only as good as it says.
        for name, content in stamp.summary.get("companions", {}).items():
            path = self.project.store.root / name
            if not path.is_file() or self.project.store.memo.file_hash(path) != content:
                return f"{name} is missing or damaged"
        return None

    def require_current(self) -> Path:
        """The output, for a step whose own key does not follow this one's."""
        if (reason := self.why_stale(self.inputs())) is not None:
            raise StoreError(f"{self.output.path} is stale: {reason}. Materialize `{self.name}` first.")
        return self.output.path

    def why_build(self, inputs: dict[str, str]) -> str | None:
        """As `why_stale`, but under the lock and about to act on the answer."""
        return self.why_stale(inputs)

    def ensure(self) -> Built:
        """Bring the stored output up to date."""
        return self.store(self.compute())

    def compute(self) -> Draft:
        """Take the lock and, unless the stored output is up to date, build a new one in a temporary file."""
        with self.handling_errors(), contextlib.ExitStack() as held:
            held.enter_context(self.project.store.lock(self.plan.session))
            inputs = self.inputs()
            reason = self.why_build(inputs)
            if reason is None:
                stamp = self.kept(inputs)
                work = Work(reused=stamp.summary.get("frames", 0))
                return Draft(self, Built(stamp, None, work), None, held.pop_all())
            self._attempted = inputs
            if self.plan.wait_to_settle and self.is_unsettled():
                raise SessionChangedError(
                    f"The files of {self.session} are changing again, so it has to wait."
                )
            file = held.enter_context(partial_file(self.output.path))
            stamp, work = self.build(file, inputs)
            return Draft(self, Built(stamp, reason, work), file, held.pop_all())

    def store(self, draft: Draft) -> Built:
        """Publish what `compute` built, and release the lock."""
        built = draft.built
        with self.handling_errors(), draft.held:
            if draft.file is not None:
                publish(draft.file, self.output.path)
                self.output.remember(built.stamp)
                shutil.rmtree(self.unfinished, ignore_errors=True)
                built = replace(built, stamp=self.finish(built.stamp))
        update_failure(self.project.store, self.plan.session, self.name, None)
        return built

    def record_failure(self, message: str, *, transient: bool) -> None:
        """Record a failure for `status` and the sensor. It holds for as long as the inputs stay the same."""
        # Without inputs there is nothing to record, and the status check meets the same error by itself.
        with contextlib.suppress(Exception):
            failure = Failure(hash_value(self._attempted or self.inputs()), message, transient, attempts=1)
            update_failure(self.project.store, self.plan.session, self.name, failure)

    def kept(self, inputs: dict[str, str]) -> Stamp:
        """Return the stamp of the existing, up-to-date output."""
        return self.output.require()

    def reusable(self, inputs: dict[str, str], but_for: str) -> Path | None:
        """The earlier output, if it is whole and was made from the same inputs except that one."""
        earlier = self.output.stamp()
        return self.output.path if earlier and earlier.inputs | {but_for: inputs[but_for]} == inputs else None

    @contextlib.contextmanager
    def handling_errors(self) -> Iterator[None]:
        """Record any error as this step's failure, and explain one that comes from the disk."""
        try:
            yield
        except OSError as error:
            shutil.rmtree(self.unfinished, ignore_errors=True)  # it may be torn, or be what fills the disk
            message = (
                f"{self.output.path} could not be built: {error}. Earlier results are whole. "
                "Free some space or fix the permissions, then run again."
            )
            self.record_failure(message, transient=True)
            raise DiskError(message) from error
        except Exception as error:
            self.record_failure(
                describe_error(error), transient=not isinstance(error, SessionError | ModelError)
            )
            raise

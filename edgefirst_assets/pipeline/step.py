"""The base class of steps. An output is built only if it is missing, damaged or made from other inputs."""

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
from edgefirst_assets.pipeline.stored import StoredFile, Work, changed_inputs, companions_of
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import UNFINISHED_SUFFIX, Stamp, partial_file, publish


class Link(str):
    """A preview value that is shown as a link."""


class Markdown(str):
    """A preview value that is rendered as Markdown."""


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
    wait_to_settle: bool = False  # set in runs that the sensor or the schedule starts
    deadline: float | None = None  # hashing raises TimeoutError once time.monotonic() passes this
    steps: dict[str, "Step"] = field(default_factory=dict)  # by name, in the order to run them
    project_steps: dict[str, "Step"] = field(default_factory=dict)  # those that `steps` depend on


class Step(ABC):
    """The declaration of one output.

    Its asset, status check, pruning, work counts and reload advice all derive from this.
    """

    scope: ClassVar[Literal["session", "project"]] = "session"
    gates: ClassVar[bool] = True  # otherwise it is advisory: its faults are shown, and decide nothing
    has_own_section: ClassVar[bool] = False  # in the report, so the advisory list shows only its faults
    may_be_dropped: ClassVar[bool] = False  # it can be current without its file
    group: ClassVar[str] = "insight"  # in Dagster's graph
    work_count: ClassVar[str | None] = None  # the counter on `synced_sessions` that its built frames add to
    # The path is relative to the store. Each placeholder is `session` or another attribute of the step.
    path: ClassVar[str] = "outputs/{name}/{session}.arrow"
    side_paths: ClassVar[tuple[str, ...]] = ()  # the paths of any other files that it writes

    name: str
    description: str
    upstream: Sequence[str] = ()  # the steps that must be current before its inputs can be computed

    def __init__(self, plan: Plan) -> None:
        self.plan, self.project, self.session = plan, plan.project, plan.session or ""
        self.plugin: dict[str, str] = {}  # the release of the package that declares it, if that is not ours
        self._attempted: dict[str, str] | None = None  # the inputs of the latest build

    @classmethod
    def declare(cls, plan: Plan) -> Iterable[Self]:
        """Return the steps of this kind that the config calls for, such as one for each model."""
        return [cls(plan)]

    @classmethod
    def is_plan_incomplete(cls, project: Project) -> bool:
        """Return whether a transient fault may hide steps from `declare`.

        If so, their files are not pruned.
        """
        return False

    def own_inputs(self) -> dict[str, str]:
        """Return a hash of each thing that the output depends on, under a name that `status` can show."""
        return {name: self.stored(name).require().key for name in self.upstream}

    @abstractmethod
    def build(self, target: Path, inputs: dict[str, str]) -> tuple[Stamp, Work]:
        """Write the output to `target`, with a stamp of `inputs`. The earlier output is still in place."""

    def finish(self, stamp: Stamp) -> Stamp:
        """Do any work that follows publishing, still under the lock. Return the final stamp."""
        return stamp

    def column_meanings(self) -> Mapping[str, str]:
        return {}

    def preview(self, built: Built) -> dict[str, Any]:
        """Return the metadata for the Dagster UI: numbers, text, Markdown, links, paths, or lists of rows."""
        return dict(built.stamp.summary.get("figures", {}))

    def data_version(self, key: str) -> str:
        """Return the Dagster data version, which must change whenever the output or its preview does."""
        return key

    def explain_crash(self, cause: str) -> str:
        """Return the failure message to record if the process died while this step was due."""
        return f"{self.name}: {cause}"

    def needs_cache(self) -> bool:
        """Return whether the caches that this step depends on must stay on disk despite `cache_limit`."""
        return True

    def last_change(self) -> float | None:
        """Return when this step's source files last changed (Unix time), or None if it need not wait."""
        return None

    def location(self, template: str | None = None) -> str:
        """Return the output's path relative to the store, or fill in another path template."""
        return (template or self.path).format_map({"name": self.name, **vars(self)})

    @property
    def output(self) -> StoredFile:
        return StoredFile(self.project.store, self.project.store.root / self.location())

    @property
    def unfinished(self) -> Path:
        """A folder in which a long build may keep checkpoints, in order to resume after a kill."""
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
        # Companion files are published just before the output, whose stamp holds their hashes.
        for name, is_intact in companions_of(self.project.store, stamp).items():
            if not is_intact:
                return f"{name} is missing or damaged"
        return None

    def require_current(self) -> Path:
        """Return the output's path, or raise if it is stale.

        This is for steps whose own key does not include this step's key.
        """
        if (reason := self.why_stale(self.inputs())) is not None:
            raise StoreError(f"{self.output.path} is stale: {reason}. Materialize `{self.name}` first.")
        return self.output.path

    def why_build(self, inputs: dict[str, str]) -> str | None:
        """Return why the output must be built, or None. Unlike `why_stale`, this runs under the lock."""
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
                stamp = self.current_stamp(inputs)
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
        # Without inputs there is nothing to record, and the status check hits the same error by itself.
        with contextlib.suppress(Exception):
            failure = Failure(hash_value(self._attempted or self.inputs()), message, transient, attempts=1)
            update_failure(self.project.store, self.plan.session, self.name, failure)

    def current_stamp(self, inputs: dict[str, str]) -> Stamp:
        """Return the stamp of the existing, up-to-date output."""
        return self.output.require()

    def reusable(self, inputs: dict[str, str], ignoring: str) -> Path | None:
        """Return the existing output's path if it is intact and only the input `ignoring` may differ."""
        earlier = self.output.stamp()
        return (
            self.output.path if earlier and earlier.inputs | {ignoring: inputs[ignoring]} == inputs else None
        )

    @contextlib.contextmanager
    def handling_errors(self) -> Iterator[None]:
        """Record any error as this step's failure, and explain one that comes from the disk."""
        try:
            yield
        except OSError as error:
            # The unfinished work may be half written, or be what fills the disk.
            shutil.rmtree(self.unfinished, ignore_errors=True)
            message = (
                f"{self.output.path} could not be built: {error}. Earlier results are intact. "
                "Free some space or fix the permissions, then run again."
            )
            self.record_failure(message, transient=True)
            raise DiskError(message) from error
        except Exception as error:
            self.record_failure(
                describe_error(error), transient=not isinstance(error, SessionError | ModelError)
            )
            raise
        except BaseException as error:
            if type(error).__name__ != "PanicException":  # polars raises this, and it is no Exception
                raise
            self.record_failure(describe_error(error), transient=True)
            raise RuntimeError(describe_error(error)) from error

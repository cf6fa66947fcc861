"""The one rule of reuse: an output is built only if it is absent, damaged or made from other inputs."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from edgefirst_assets.errors import DiskError, SessionChangedError, StoreError
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.storage.store import Stamp, Store, publishing

_STAMPS = "stamps"


@dataclass(frozen=True)
class Output:
    """A stored file. Nothing is read until it is asked for, which a step does under its lock."""

    store: Store
    path: Path

    def stamp(self) -> Stamp | None:
        """None if the file is absent or damaged."""
        try:
            text = self.store.memo.of_file(_STAMPS, self.path, _verified_stamp)
        except FileNotFoundError:
            return None
        return None if text is None else Stamp.from_json(text, self.path)

    def require(self) -> Stamp:
        stamp = self.stamp()
        if stamp is None:
            raise StoreError(f"{self.path} is missing or damaged. Materialize it, or `synced_sessions`.")
        return stamp


def _verified_stamp(path: Path) -> str | None:
    if path.suffix == ".db":
        from edgefirst_assets.cache.seal import verified_stamp
    else:
        from edgefirst_assets.storage.tables import verified_stamp
    stamp = verified_stamp(path)
    return None if stamp is None else stamp.to_json()


def changed_inputs(now: dict[str, str], before: dict[str, str]) -> str:
    return f"{', '.join(name for name in now | before if now.get(name) != before.get(name))} changed"


@dataclass(frozen=True)
class Work:
    """The frames that a step worked on, and those whose earlier result it kept."""

    built: int = 0
    reused: int = 0


@dataclass(frozen=True)
class Outcome:
    stamp: Stamp
    reason: str | None  # why it was built; None if it was current
    work: Work


class Step(ABC):
    """A lazy output: its inputs, and a way to build it."""

    def __init__(self, project: Project, name: str, session: str | None, path: Path) -> None:
        self.project = project
        self.name = name
        self.session = session
        self.output = Output(project.store, path)
        self.wait_to_settle = False  # set in runs that nobody asked for
        self.attempted: dict[str, str] | None = None  # the inputs of the latest build

    @property
    def upstream(self) -> tuple[Output, ...]:
        """The outputs that must be current before `inputs` means anything."""
        return ()

    @abstractmethod
    def inputs(self) -> dict[str, str]:
        """A hash of each thing that the output depends on, by a name that tells a user what changed."""

    @abstractmethod
    def build(self, target: Path, inputs: dict[str, str], previous: Stamp | None) -> tuple[Stamp, Work]:
        """Write the output to `target`. If there is a `previous`, its file is intact and may be drawn on."""

    def explain_crash(self, cause: str) -> str:
        """What to record when the process died while this step was due."""
        return f"{self.name}: {cause}"

    def last_change(self) -> float | None:
        """When the user's files that this step reads last changed, if it has to wait for them to settle."""
        return None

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

    def why_build(self, inputs: dict[str, str]) -> str | None:
        """As `why_stale`, but under the lock and about to act on the answer."""
        return self.why_stale(inputs)

    def finish(self, stamp: Stamp) -> Stamp:
        """What may follow once the output is published, still under the lock."""
        return stamp

    def ensure(self) -> Outcome:
        """Make the output current."""
        store = self.project.store
        with self._explaining_disk_errors(), store.lock(self.session):
            inputs = self.inputs()
            reason = self.why_build(inputs)
            if reason is None:
                stamp = self.output.require()
                return Outcome(stamp, None, Work(reused=stamp.summary.get("frames", 0)))
            self.attempted = inputs
            if self.wait_to_settle and self.is_unsettled():
                raise SessionChangedError(
                    f"The files of {self.session} are changing again, so it has to wait."
                )
            with publishing(self.output.path) as target:
                stamp, work = self.build(target, inputs, self.output.stamp())
            store.memo.put_for_file(_STAMPS, self.output.path, stamp.to_json())
            return Outcome(self.finish(stamp), reason, work)

    @contextlib.contextmanager
    def _explaining_disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DiskError(
                f"{self.output.path} could not be built: {error}. Earlier results are whole. "
                "Free some space or mend the permissions, then run again."
            ) from error

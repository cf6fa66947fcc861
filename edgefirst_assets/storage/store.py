"""The store's layout and locks, the stamps of outputs, atomic publishing, and the marks of live runs."""

import contextlib
import json
import os
import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from filelock import BaseFileLock, FileLock, Timeout

from edgefirst_assets.errors import NewerFormatError
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.memo import Memo, ReadOnlyMemo

FORMAT_VERSION = 1
PARTIAL_SUFFIX = ".partial"
UNFINISHED_SUFFIX = ".unfinished"
DROPPED_SUFFIX = ".dropped"

_STARTING_SECONDS = 60  # a file that is younger may be about to be locked


def check_format(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade edgefirst-assets, or set `store` to another folder."
        )


@dataclass(frozen=True)
class Stamp:
    """What an output was made from, and the facts about it that later keys need."""

    inputs: dict[str, str]  # a hash for each input, by a name that `status` can show
    summary: dict[str, Any] = field(default_factory=dict)
    format: int = FORMAT_VERSION

    @property
    def key(self) -> str:
        return hash_value(self.inputs)

    def to_json(self) -> str:
        return json.dumps({**vars(self), "key": self.key}, sort_keys=True, default=asdict)

    @classmethod
    def from_json(cls, text: str | bytes, path: Path) -> Self:
        fields = json.loads(text)
        check_format(fields["format"], path)
        return cls(fields["inputs"], fields["summary"], fields["format"])


@dataclass(frozen=True)
class Store:
    """The store's fixed paths and its locks. Each step declares the path of its own output."""

    root: Path
    read_only_memo: ReadOnlyMemo | None = None  # for a reader that must leave no trace

    def failure(self, session: str | None) -> Path:
        return self.root / ("failures.json" if session is None else f"failures/{session}.json")

    def made_model(self, name: str, suffix: str) -> Path:
        return self.root / "made_models" / f"{name}{suffix}"

    @property
    def validation(self) -> Path:
        return self.root / "validation_metrics"

    @property
    def metrics(self) -> Path:
        return self.validation / "metrics.arrow"

    @property
    def history(self) -> Path:
        return self.root / "history"

    @property
    def tuning(self) -> Path:
        return self.root / "tuning"

    @property
    def stash(self) -> Path:
        """The folder that holds the last results while a run checks whether they are still current."""
        return self.memo.folder / "set-aside"

    @property
    def dagster_home(self) -> Path:
        return self.root / "dagster"

    @property
    def memo(self) -> Memo:
        return self.read_only_memo or Memo(self.root / "memo")

    @property
    def locks(self) -> Path:
        return self.root / "locks"

    def mark(self) -> None:
        """Write a marker file, so that `is_marked` can tell if the store is deleted.

        Locks and folders cannot show that, because they are recreated on demand.
        """
        self.locks.mkdir(parents=True, exist_ok=True)
        (self.locks / "present").touch()

    def is_marked(self) -> bool:
        return (self.locks / "present").exists()

    def lock(self, session: str | None) -> BaseFileLock:
        """Return the lock on a session's outputs, or on the project's if `session` is None.

        The OS releases it if its holder dies.
        """
        return self.named_lock("pooled" if session is None else f"session-{hash_value(session)}")

    def named_lock(self, name: str) -> BaseFileLock:
        self.locks.mkdir(parents=True, exist_ok=True)
        return FileLock(self.locks / f"{name}.lock")


def is_dropped(cache: Path) -> bool:
    """Return whether a cache was dropped for `cache_limit`.

    If both the note and the cache exist, the note was left by a killed run and is ignored.
    """
    return cache.with_suffix(DROPPED_SUFFIX).exists() and not cache.exists()


@contextlib.contextmanager
def partial_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and remove it afterwards.

    The temporary name is fixed, so writers of one path must hold its lock.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    partial.unlink(missing_ok=True)
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def publish(partial: Path, path: Path) -> None:
    """Flush `partial` to disk, and then atomically replace `path` with it."""
    _flush(partial, os.O_RDWR)
    partial.replace(path)
    if os.name == "posix":
        _flush(path.parent, os.O_RDONLY)


@contextlib.contextmanager
def publishing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, and publish it as `path` if no error is raised."""
    with partial_file(path) as partial:
        yield partial
        publish(partial, path)


def publish_bytes(path: Path, content: bytes) -> None:
    with publishing(path) as partial:
        partial.write_bytes(content)


def publish_folder(path: Path, files: Mapping[str, bytes]) -> None:
    """Create a folder atomically, so that it appears with all of its files or not at all."""
    partial = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    for name, content in files.items():
        publish_bytes(partial / name, content)
    partial.rename(path)
    if os.name == "posix":
        _flush(path.parent, os.O_RDONLY)


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def marked_alive(store: Store) -> Iterator[None]:
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # the steps will meet the same fault, and explain it
            lock = store.named_lock(f"run-{uuid.uuid4()}")
            held.callback(Path(lock.lock_file).unlink, missing_ok=True)
            held.enter_context(lock)
        yield


def has_live_run(store: Store) -> bool:
    """Return whether any run holds its lock. Old lock files of killed runs are removed on the way."""
    for path in store.locks.glob("run-*.lock"):
        try:
            is_old = time.time() - path.stat().st_mtime > _STARTING_SECONDS
            with FileLock(path, blocking=False):
                if is_old:
                    path.unlink()
        except Timeout:
            return True
        except FileNotFoundError:
            continue
    return False

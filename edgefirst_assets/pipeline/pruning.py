"""Find and remove the stored files that nothing needs any more."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.session_steps import AnnotationsStep, session_steps
from edgefirst_assets.pipeline.step import Output
from edgefirst_assets.storage.store import PARTIAL_SUFFIX, Store

_SESSION_FILES = (
    *("annotations/*.arrow", "findings/*.arrow", "failures/*.json"),
    *("lmdb_cache/*/*.db", "predictions/*/*.arrow", "session_metrics/*/*.arrow"),
)
_POOLED_FILES = ("*.arrow", "validation_metrics/*")


@dataclass(frozen=True)
class Unneeded:
    path: Path
    session: str
    size: int
    reason: str


def find_unneeded(project: Project) -> list[Unneeded]:
    store, needed = project.store, set[Path]()
    for session in project.sessions:
        needed |= {step.output.path for step in session_steps(AnnotationsStep(project, session))}
        needed |= {store.findings(session), store.failure(session)}
    # While a model cannot be read, any cache may be its own.
    keep_caches = any(model.error and not model.imported for model in project.models.values())
    unneeded = []
    for path in sorted(path for pattern in _SESSION_FILES for path in store.root.glob(pattern)):
        is_gone = path.stem not in project.sessions
        if (
            path in needed
            or (keep_caches and path.suffix == ".db" and not is_gone)
            or not _is_ours(store, path)
        ):
            continue
        reason = "its session is gone" if is_gone else f"nothing in the config needs {path.parent.name}"
        unneeded.append(Unneeded(path, path.stem, path.stat().st_size, reason))
    return unneeded


def remove(store: Store, unneeded: Unneeded) -> None:
    with store.lock(unneeded.session):
        unneeded.path.unlink(missing_ok=True)
    if unneeded.path.parent.parent != store.root:
        with contextlib.suppress(OSError):  # still holds other sessions
            unneeded.path.parent.rmdir()


def sweep_partial_files(store: Store) -> None:
    """Remove what killed runs left half written. A writer that is alive holds its lock."""
    for path, session in _partial_files(store):
        with contextlib.suppress(Timeout), store.lock(session).acquire(blocking=False):
            path.unlink(missing_ok=True)


def _partial_files(store: Store) -> Iterator[tuple[Path, str | None]]:
    for pattern in (*_SESSION_FILES, *_POOLED_FILES):
        for path in store.root.glob(str(Path(pattern).with_name(f".*{PARTIAL_SUFFIX}"))):
            yield path, Path(path.stem[1:]).stem if pattern in _SESSION_FILES else None


def _is_ours(store: Store, path: Path) -> bool:
    """Only a stamp proves it: the store may share a folder with the user's own files."""
    if path.suffix == ".json":
        return path.read_bytes().startswith(b'{\n "format":')
    return Output(store, path).stamp() is not None

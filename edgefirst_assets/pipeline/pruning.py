"""Find and remove the stored files that nothing needs any more."""

import contextlib
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from edgefirst_assets.pipeline.planning import project_plan, session_plan, step_kinds
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.project_step import ProjectStep
from edgefirst_assets.pipeline.status import State, Statuses
from edgefirst_assets.pipeline.step import Step
from edgefirst_assets.pipeline.stored import StoredFile, companions_of
from edgefirst_assets.results.history import History
from edgefirst_assets.storage.store import DROPPED_SUFFIX, PARTIAL_SUFFIX, UNFINISHED_SUFFIX, Store

_FAILURES = "failures/{session}.json"


@dataclass(frozen=True)
class UnusedFile:
    path: Path
    session: str | None
    size: int
    reason: str


def find_unused(project: Project) -> list[UnusedFile]:
    store, plans = (
        project.store,
        [*(session_plan(project, name) for name in project.sessions), project_plan(project)],
    )
    needed = {store.failure(name) for name in project.sessions} | {
        store.root / step.location(template)
        for plan in plans
        for step in plan.steps.values()
        for template in (step.path, *step.side_paths)
    }
    in_doubt = {kind.path for kind in step_kinds().values() if kind.is_plan_incomplete(project)}
    unneeded = {}
    for template in _templates():
        for path in store.root.glob(_pattern(template)):
            session = path.stem if "{session}" in template else None
            is_gone = session is not None and session not in project.sessions
            if path not in needed and (is_gone or template not in in_doubt) and _is_ours(store, path):
                output = path.parent.name if session else path.stem
                reason = "its session is gone" if is_gone else f"nothing in the config needs {output}"
                for each in (path, *_companions(store, path)):
                    unneeded[each] = UnusedFile(each, session, each.stat().st_size, reason)
    return [unneeded[path] for path in sorted(unneeded)]


def old_runs(store: Store, keep: int) -> list[UnusedFile]:
    """Return the history folders before the last `keep`. The current result stays, however old it is."""
    history, published = History(store), (store.metrics, store.stash / store.metrics.name)
    current = {stamp.summary.get("run") for path in published if (stamp := StoredFile(store, path).stamp())}
    folders = [history.folder(run.id) for run in history.runs()[: -keep or None] if run.id not in current]
    return [
        UnusedFile(folder, None, sum(each.stat().st_size for each in folder.iterdir()), "an earlier result")
        for folder in folders
    ]


def stored_sessions(store: Store) -> set[str]:
    """Return the names of the sessions that have any file in the store."""
    templates = [template for template in _templates() if "{session}" in template]
    return {path.stem for template in templates for path in store.root.glob(_pattern(template))}


def remove(store: Store, unneeded: UnusedFile) -> None:
    with store.lock(unneeded.session):
        if unneeded.path.parent == store.history:
            History(store).remove(unneeded.path.name)
        else:
            unneeded.path.unlink(missing_ok=True)
    if unneeded.path.parent.parent != store.root:
        with contextlib.suppress(OSError):  # still holds other sessions
            unneeded.path.parent.rmdir()


def sweep_partial_files(store: Store) -> None:
    """Remove what killed runs left half written. A writer that is alive holds its lock."""
    for path, session in _leftovers(store, PARTIAL_SUFFIX):
        with contextlib.suppress(Timeout), store.lock(session).acquire(blocking=False):
            path.unlink(missing_ok=True)


def sweep_unfinished(project: Project, statuses: Statuses) -> None:
    """Remove the checkpoints of stopped builds that no build will resume."""
    for path, session in _leftovers(project.store, UNFINISHED_SUFFIX):
        steps = statuses[session].steps.values() if session and session in statuses else ()
        is_awaited = any(each.step.unfinished == path and each.state is not State.CURRENT for each in steps)
        # A session that is arriving, or outside the frozen set, has no step statuses, so keep its files.
        if not is_awaited and (steps or session not in project.sessions):
            with contextlib.suppress(Timeout), project.store.lock(session).acquire(blocking=False):
                shutil.rmtree(path, ignore_errors=True)


def _templates() -> set[str]:
    """Return every path template, including the defaults, where an uninstalled step may have left files."""
    declared = (template for kind in step_kinds().values() for template in (kind.path, *kind.side_paths))
    return {_FAILURES, Step.path, ProjectStep.path, *declared}


def _pattern(template: str) -> str:
    return re.sub(r"\{.*?\}", "*", template)


def _leftovers(store: Store, suffix: str) -> Iterator[tuple[Path, str | None]]:
    for template in _templates():
        for path in store.root.glob(str(Path(_pattern(template)).with_name(f".*{suffix}"))):
            yield path, Path(path.stem[1:]).stem if "{session}" in template else None


def _companions(store: Store, path: Path) -> list[Path]:
    """Return the files that were published with an output, and are still as they were."""
    stamp = StoredFile(store, path).stamp() if path.suffix == ".arrow" else None
    companions = companions_of(store, stamp) if stamp else {}
    return [store.root / name for name, is_intact in companions.items() if is_intact]


def _is_ours(store: Store, path: Path) -> bool:
    """Return whether we wrote the file, judging by its content. The store may hold the user's files too."""
    if path.suffix in (".json", DROPPED_SUFFIX):
        return path.read_bytes().startswith(b'{\n "format":')
    return StoredFile(store, path).stamp() is not None

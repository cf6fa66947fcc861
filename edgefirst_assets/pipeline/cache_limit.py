"""Measure the store, and keep its caches within `cache_limit`."""

import contextlib
import json
import os
from collections import Counter
from pathlib import Path

from filelock import Timeout

from edgefirst_assets.errors import ConfigError
from edgefirst_assets.pipeline.names import cache_name
from edgefirst_assets.pipeline.planning import project_plan, session_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.steps.lmdb_cache import CacheStep, last_use
from edgefirst_assets.pipeline.stored import StoredFile
from edgefirst_assets.storage.store import DROPPED_SUFFIX, FORMAT_VERSION, Store, publish_bytes

_NOTE = {"format": FORMAT_VERSION, "note": "This session's cache was dropped, to keep within `cache_limit`."}

CACHES = "lmdb_cache"


def keep_cache_limit(project: Project) -> None:
    """Drop the least recently used caches that no step is waiting to read, until the rest fit."""
    store, limit = project.store, project.config.cache_limit
    if limit is None:
        return
    caches = []
    for path in (store.root / CACHES).glob("*/[!.]*.db"):
        with contextlib.suppress(FileNotFoundError):  # another worker has just dropped it
            caches.append((last_use(store, path), path, path.stat().st_size))
    excess = sum(size for _, _, size in caches) - limit
    if excess <= 0:
        return
    of_all_sessions = {name for step in project_plan(project).steps.values() for name in step.upstream}
    for _, path, size in sorted(caches):
        if excess > 0 and cache_name(path.parent.name) not in of_all_sessions:
            with contextlib.suppress(Timeout), store.lock(path.stem).acquire(blocking=False):
                excess -= size if not path.exists() or _drop(project, path) else 0


def restore_cache(project: Project, session: str, recipe: str) -> Path:
    """Rebuild a cache if it is stale or was dropped, and return its path.

    This may take the caches past their limit until the next run.
    """
    step = session_plan(project, session).steps.get(cache_name(recipe))
    if not isinstance(step, CacheStep):
        raise ConfigError(f"Nothing in the config needs `{cache_name(recipe)}`. Reload the code location.")
    step.is_wanted = True
    step.ensure()
    return step.require_current()


def _drop(project: Project, path: Path) -> bool:
    step = session_plan(project, path.stem).steps.get(cache_name(path.parent.name))
    if isinstance(step, CacheStep):
        is_dispensable = step.is_dispensable()
    else:  # its recipe is no longer used, so drop it if its stamp shows that we wrote it
        is_dispensable = not CacheStep.is_plan_incomplete(project) and bool(
            StoredFile(project.store, path).stamp()
        )
    if is_dispensable:
        # Write the note first, so that a status check always finds either the note or the cache.
        publish_bytes(path.with_suffix(DROPPED_SUFFIX), json.dumps(_NOTE, indent=1).encode())
        path.unlink()
    return is_dispensable


def store_sizes(store: Store) -> dict[str, int]:
    """Return the size in bytes of each folder of the store, largest first."""
    sizes: Counter[str] = Counter()
    for part in store.root.glob("*"):
        for parent, _, names in os.walk(part):
            for name in names:
                with contextlib.suppress(FileNotFoundError):  # a run is under way
                    sizes[part.name] += Path(parent, name).lstat().st_size
    return dict(sizes.most_common())


def dropped_caches(store: Store) -> int:
    return len(list((store.root / CACHES).glob(f"*/*{DROPPED_SUFFIX}")))

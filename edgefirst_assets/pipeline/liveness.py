"""Whether any run is working on a store. Each holds a lock, which the system frees if the run is killed."""

import contextlib
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from edgefirst_assets.storage.store import Store

_STARTING_SECONDS = 60  # a file that is younger may be about to be locked


@contextlib.contextmanager
def marked_alive(store: Store) -> Iterator[None]:
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # the steps will meet the same fault, and explain it
            lock = store.named_lock(f"run-{uuid.uuid4()}")
            held.callback(Path(lock.lock_file).unlink, missing_ok=True)
            held.enter_context(lock)
        yield


def has_live_run(store: Store) -> bool:
    """Removes the marks of runs that were killed."""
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

"""A disk that fails under Dagster's own SQLite files, as one sentence in place of its tracebacks."""

import contextlib
import re
import sys
from collections.abc import Iterator
from typing import Any, TextIO, cast

from edgefirst_assets.errors import DiskError
from edgefirst_assets.storage.store import Store

# Dagster prints this, and then raises the same error.
_ECHO = "Exception while writing logger call to event log"
_SQLITE_FAULT = re.compile(
    "database or disk is full|disk I/O error|unable to open database file|readonly database"
)


class _WithoutEchoes:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return len(text) if text.startswith(_ECHO) and "sqlite3" in text else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def explaining_disk_faults(store: Store) -> Iterator[None]:
    """The store must have been marked."""
    try:
        with contextlib.redirect_stderr(cast(TextIO, _WithoutEchoes(sys.stderr))):
            yield
    except Exception as error:
        if not store.is_marked():
            raise DiskError(f"{store.root} was deleted during the run. Run again to rebuild it.") from error
        if not isinstance(error, DiskError) and (cause := _sqlite_fault(error)):
            raise DiskError(
                f"Dagster cannot record the run ({cause}). Free some space, or mend the permissions, in "
                f"{store.root} or DAGSTER_HOME, then run again. Finished work is kept."
            ) from error
        raise


def _sqlite_fault(error: BaseException | None) -> str | None:
    while error is not None:
        # By its text, since a step's failure comes back from Dagster as nothing else.
        if found := _SQLITE_FAULT.search(str(error)):
            return found[0]
        error = error.__cause__ or error.__context__
    return None

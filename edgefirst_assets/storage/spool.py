"""Tables that wait in a temporary file, so that only one of them need be in memory at a time."""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator

import polars as pl


class Spool:
    """A list of tables. Several threads may use it at once."""

    def __init__(self, tables: Iterable[pl.DataFrame] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(max_size=16 << 20)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends, self._lock = [0], threading.Lock()
        for table in tables:
            self.append(table)

    def append(self, table: pl.DataFrame) -> int:
        """Add a table, and return its index."""
        content = table.write_ipc(None).getvalue()
        with self._lock:
            self._file.seek(self._ends[-1])
            self._ends.append(self._ends[-1] + self._file.write(content))
            return len(self) - 1

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> pl.DataFrame:
        with self._lock:
            self._file.seek(self._ends[index])
            content = self._file.read(self._ends[index + 1] - self._ends[index])
        return pl.read_ipc(content)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return map(self.__getitem__, range(len(self)))

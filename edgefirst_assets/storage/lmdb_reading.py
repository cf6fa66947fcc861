"""Read an LMDB file that nobody changes: without locks, from any thread, and after a fork."""

import os
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lmdb
import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.errors import StoreError

_MAX_DATABASES = 16

FileIdentity = tuple[int, int]  # device, inode


def identity_of(path: Path) -> FileIdentity:
    stat = path.stat()
    return stat.st_dev, stat.st_ino


class Environment:
    """An open LMDB file. LMDB allows only one environment per file in a process."""

    def __init__(self, path: Path, *, has_databases: bool) -> None:
        self.lmdb = lmdb.open(str(path), subdir=False, readonly=True, lock=False, max_dbs=_MAX_DATABASES)
        self.users = 0
        try:
            # LMDB maps the pages that the file should have, and touching a missing one kills the process.
            if path.stat().st_size < (self.lmdb.info()["last_pgno"] + 1) * self.lmdb.stat()["psize"]:
                raise lmdb.CorruptedError("the file is cut short")
            with self.lmdb.begin() as transaction:
                names = list(transaction.cursor().iternext(values=False)) if has_databases else []
            self.databases = {bytes(name): self.lmdb.open_db(name, create=False) for name in names}
        except BaseException:
            self.lmdb.close()
            raise


_environments: dict[FileIdentity, Environment] = {}
# Re-entrant, because the garbage collector may release one file while another is being opened.
environments_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=environments_lock.acquire,
        after_in_parent=environments_lock.release,
        after_in_child=environments_lock.release,
    )


def open_shared(path: Path, holder: object, *, has_databases: bool) -> tuple[FileIdentity, Environment]:
    """Open the file that is at `path` now, and keep it open while `holder` lives. May raise lmdb.Error."""
    with environments_lock:
        while True:
            # Held open, so that a replacement cannot take over the inode's number.
            with path.open("rb") as file:
                stat = os.fstat(file.fileno())
                identity = stat.st_dev, stat.st_ino
                if environment := _environments.get(identity):
                    break
                try:
                    environment = Environment(path, has_databases=has_databases)
                except lmdb.Error:
                    if identity_of(path) == identity:
                        raise
                    continue
                if identity_of(path) == identity:
                    break
                environment.lmdb.close()
        environment.users += 1
        _environments[identity] = environment
        # Not at exit: other threads may still be reading their arrays.
        weakref.finalize(holder, _release, identity).atexit = False
        return identity, environment


def _release(identity: FileIdentity) -> None:
    with environments_lock:
        _environments[identity].users -= 1
        if not _environments[identity].users:
            _environments.pop(identity).lmdb.close()


class _Loan:
    """The base of a borrowed array. LMDB's own buffers would not keep their file mapped."""

    def __init__(self, view: NDArray[Any], lender: "LmdbFile") -> None:
        self.__array_interface__ = view.__array_interface__
        self.lender = lender


class LmdbFile:
    """The file that was at `path` on opening. It stays mapped while this or one of its arrays lives."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.identity, self._environment = open_shared(path, self, has_databases=True)
        except lmdb.Error as error:
            reason = str(error).removeprefix(f"{path}: ")
            raise StoreError(
                f"{path} cannot be opened as a cache ({reason}). Build or copy it again."
            ) from error

    @property
    def databases(self) -> set[bytes]:
        return set(self._environment.databases)

    def keys(self, database: bytes) -> Iterator[bytes]:
        with self._environment.lmdb.begin(db=self._environment.databases[database]) as transaction:
            yield from map(bytes, transaction.cursor().iternext(values=False))

    def find(self, database: bytes, key: bytes) -> bytes | None:
        with self._environment.lmdb.begin() as transaction:
            value = transaction.get(key, db=self._environment.databases[database])
        return None if value is None else bytes(value)

    def get(self, database: bytes, key: bytes) -> bytes:
        value = self.find(database, key)
        if value is None:
            raise self._missing(database, key)
        return value

    def borrow(self, database: bytes, key: bytes) -> NDArray[np.uint8]:
        """Return a value as a read-only uint8 array of shape (bytes,), backed by the mapped file."""
        with self._environment.lmdb.begin(buffers=True) as transaction:
            value = transaction.get(key, db=self._environment.databases[database])
            if value is None:
                raise self._missing(database, key)
            return np.asarray(_Loan(np.frombuffer(value, np.uint8), self))

    def _missing(self, database: bytes, key: bytes) -> StoreError:
        return StoreError(f"{self.path} lacks the record {key!r} of {database.decode()}. Build it again.")

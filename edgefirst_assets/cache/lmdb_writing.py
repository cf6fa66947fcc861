"""Stream records into a new LMDB file."""

import contextlib
import errno
import os
from collections.abc import Container, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import lmdb

from edgefirst_assets.storage.lmdb_reading import environments_lock

_FIRST_MAP_BYTES = 1 << 26
_TRANSACTION_BYTES = 1 << 21  # small, so that the decoding threads do not go idle during a commit


class Record(NamedTuple):
    database: bytes
    key: bytes
    value: bytes | memoryview


def write_lmdb(path: Path, databases: Sequence[bytes], records: Iterable[Record]) -> None:
    """Add records to a single-file LMDB, using bounded memory. The caller must do the final fsync."""
    with _opened(path, databases) as environment:
        _write_batches(path, environment, databases, _batched(records))


def keep_only(path: Path, databases: Sequence[bytes], database: bytes, keys: Container[bytes]) -> list[bytes]:
    """Delete every record except those in `database` that have one of `keys`. Return the remaining keys."""
    with _opened(path, databases) as environment:
        # Deleting writes pages too, and a map of the file's own size has no room for them.
        environment.set_mapsize(2 * environment.info()["map_size"])
        handles = {name: environment.open_db(name) for name in databases}
        with environment.begin(write=True) as transaction:
            for name in handles.keys() - {database}:
                transaction.drop(handles[name], delete=False)
            held = list(transaction.cursor(handles[database]).iternext(values=False))
            for key in held:
                if key not in keys:
                    transaction.delete(key, db=handles[database])
    return [key for key in held if key in keys]


@contextlib.contextmanager
def _opened(path: Path, databases: Sequence[bytes]) -> Iterator[lmdb.Environment]:
    path.touch()
    try:
        # LMDB refuses a new file whose inode was that of one that another thread is still closing.
        with environments_lock:
            environment = lmdb.open(
                str(path),
                map_size=_FIRST_MAP_BYTES,
                max_dbs=len(databases),
                subdir=False,
                lock=False,
                sync=False,
                lib_version=0,  # data format 1, which every LMDB release reads
            )
        with environment:
            yield environment
    except lmdb.Error as error:
        # LMDB reports a short write as an I/O error. Writing more makes the OS raise the real cause.
        with path.open("ab") as file:
            file.write(bytes(_TRANSACTION_BYTES))
        cause = errno.ENOSPC if isinstance(error, lmdb.DiskError) else errno.EIO
        raise OSError(cause, str(error), str(path)) from error


def _write_batches(
    path: Path, environment: lmdb.Environment, databases: Sequence[bytes], batches: Iterable[list[Record]]
) -> None:
    handles = {name: environment.open_db(name) for name in databases}
    flush: Future[None] | None = None
    with path.open("r+b") as file, ThreadPoolExecutor(1) as flusher:
        for number, batch in enumerate(batches):
            while True:
                try:
                    with environment.begin(write=True) as transaction:
                        for database, key, value in batch:
                            transaction.put(key, value, db=handles[database])
                    break
                except lmdb.MapFullError:
                    environment.set_mapsize(2 * environment.info()["map_size"])
            # Sync in the background while later frames are decoded, which leaves little for the final fsync.
            if number and (flush is None or flush.done()):
                if flush:
                    flush.result()
                flush = flusher.submit(os.fsync, file.fileno())
        if flush:
            flush.result()


def _batched(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size = 0
    for record in records:
        batch.append(record)
        size += memoryview(record.value).nbytes
        if size >= _TRANSACTION_BYTES:
            yield batch
            batch, size = [], 0
    yield batch

"""A cache of this process's recent downloads, so that hashing, checking and decoding share one copy.

The objects are kept in unnamed temporary files, which the system removes even if the process is killed.
"""

import io
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable
from typing import Any

from edgefirst_assets.buckets.s3 import parts_of
from edgefirst_assets.errors import DiskError

_PACK_BYTES = 256 << 20
_MAX_PACKS = 64
_MIN_FREE_BYTES = 4 << 30  # with less free space in the temporary folder, only the two latest packs are kept


class _Pack:
    """A temporary file of concatenated objects, since one file for each would run out of descriptors."""

    def __init__(self) -> None:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - it lasts as long as any reader does
        weakref.finalize(self, file.close).atexit = False
        self.descriptor, self.size = file.fileno(), 0
        self.offsets: dict[tuple[str, int], int] = {}  # by URL and version

    def write(self, offset: int, parts: Iterable[bytes]) -> None:
        for part in parts:
            while part:
                written = os.pwrite(self.descriptor, part, offset)
                part, offset = part[written:], offset + written


class _Reader(io.RawIOBase):
    def __init__(self, url: str, pack: _Pack, offset: int, size: int) -> None:
        self.name = url  # FFmpeg takes the suffix as a hint
        self._pack, self._offset, self._size, self._position = pack, offset, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("It ends too soon")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        wanted = memoryview(buffer)[: max(0, self._size - self._position)]
        count = os.preadv(self._pack.descriptor, [wanted], self._offset + self._position)
        self._position += count
        return count


_packs: list[_Pack] = []
_lock = threading.Lock()


def open_object(url: str, status: os.stat_result) -> io.BufferedReader:
    """Open an object for reading. It is first downloaded in full, unless that version is cached."""
    key = url, status.st_ino
    try:
        with _lock:
            pack = next((each for each in _packs if key in each.offsets), None) or _latest_pack()
            offset = pack.offsets.get(key, pack.size)
            if is_new := key not in pack.offsets:
                pack.size += status.st_size
        if is_new:
            pack.write(offset, parts_of(url, status))
            pack.offsets[key] = offset
    except OSError as error:
        raise download_error(url, error) from error
    return io.BufferedReader(_Reader(url, pack, offset, status.st_size))


def forget_downloads() -> None:
    with _lock:
        _packs.clear()


def download_error(url: str, error: OSError) -> DiskError:
    return DiskError(
        f"{url} could not be downloaded to {tempfile.gettempdir()}: {error.strerror}. "
        "Free some space there, or set TMPDIR to another folder."
    )


def _latest_pack() -> _Pack:
    if not _packs or _packs[-1].size >= _PACK_BYTES:
        _packs.append(_Pack())
        has_room = shutil.disk_usage(tempfile.gettempdir()).free > _MIN_FREE_BYTES
        while len(_packs) > 2 and not (has_room and _size() <= _MAX_PACKS * _PACK_BYTES):
            del _packs[0]
    return _packs[-1]


def _size() -> int:
    return sum(pack.size for pack in _packs)

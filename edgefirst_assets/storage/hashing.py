"""Content hashes (XXH3, 128 bits, in hex), and the file signatures that let us remember them."""

import json
import os
import time
from pathlib import Path

import xxhash

_CHUNK_BYTES = 1 << 20
_SECOND_NS = 1_000_000_000


def hash_bytes(content: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def hash_value(value: object) -> str:
    """Hash anything that JSON can hold, whatever the order of its keys."""
    return hash_bytes(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def hash_file(path: Path | str, *, length: int | None = None) -> str:
    """Hash a file, or its first `length` bytes."""
    digest = xxhash.xxh3_128()
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path per frame is measurably slow
        remaining = os.fstat(file.fileno()).st_size if length is None else length
        while remaining > 0 and (chunk := file.read(min(_CHUNK_BYTES, remaining))):
            digest.update(chunk)
            remaining -= len(chunk)
    return digest.hexdigest()


def signature(stat: os.stat_result) -> str:
    """Changes whenever the content may have: ctime also moves when an editor restores the mtime."""
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}:{stat.st_ino}"


def is_rememberable(stat: os.stat_result) -> bool:
    """Whether the file's last change is old enough that another one must alter its signature.

    Ask before reading the content. Two writes within one tick of the file system's clock share a
    timestamp, and a timestamp of whole seconds betrays a coarse clock.
    """
    tick_ns = 2 * _SECOND_NS if stat.st_ctime_ns % _SECOND_NS == 0 else _SECOND_NS // 20
    return time.time_ns() - stat.st_ctime_ns > tick_ns

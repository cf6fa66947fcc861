"""Content hashes (XXH3, 128 bits, in hex), and the file signatures that let us remember them."""

import hashlib
import json
import os
import time
from pathlib import Path

import xxhash

from edgefirst_assets.buckets.paths import BucketPath, Place
from edgefirst_assets.buckets.s3 import DEVICE

_CHUNK_BYTES = 1 << 20
_SECOND_NS = 1_000_000_000


def hash_bytes(content: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def hash_value(value: object) -> str:
    """Hash anything that JSON can hold, whatever the order of its keys."""
    return hash_bytes(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def hash_file(path: Place | str, *, length: int | None = None) -> str:
    """Hash a file, or its first `length` bytes."""
    digest = xxhash.xxh3_128()
    # A Path for each frame is measurably slow.
    with path.open("rb") if isinstance(path, BucketPath) else open(path, "rb", buffering=0) as file:  # noqa: PTH123
        remaining = file.seek(0, os.SEEK_END) if length is None else length
        file.seek(0)
        while remaining > 0 and (chunk := file.read(min(_CHUNK_BYTES, remaining))):
            digest.update(chunk)
            remaining -= len(chunk)
    return digest.hexdigest()


def sha256_of(path: Path) -> str:
    """Return a file's SHA-256. Model files use it, so that other tools and boards can check the hash."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def signature(stat: os.stat_result) -> str:
    """Return a string that changes whenever the file's content may have changed.

    It includes ctime, which moves even when an editor restores the mtime.
    """
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}:{stat.st_ino}"


def version_of(stat: os.stat_result) -> str:
    """Return the version of an object in a bucket.

    It stands in for the content hash, and stays the same if identical content is uploaded again.
    """
    return f"{stat.st_size}:{stat.st_ino}"


def is_rememberable(stat: os.stat_result) -> bool:
    """Return whether the file's last change is old enough that another one must alter its signature.

    Call this before reading the content. Two writes within one tick of the file system's clock share a
    timestamp, and a timestamp of whole seconds indicates a coarse clock.
    """
    if stat.st_dev == DEVICE:  # an object's signature holds its version, so no clock matters
        return True
    tick_ns = 2 * _SECOND_NS if stat.st_ctime_ns % _SECOND_NS == 0 else _SECOND_NS // 20
    return time.time_ns() - stat.st_ctime_ns > tick_ns

"""The trailer after a cache's last LMDB page: its stamp, and a checksum of the whole file.

Both can be read without LMDB, which trusts its pages and can crash on damaged ones.
"""

import os
import struct
from dataclasses import dataclass
from pathlib import Path

from edgefirst_assets.storage.hashing import hash_file
from edgefirst_assets.storage.store import Stamp

_MAGIC = b"EFACACHE"
_LENGTH = struct.Struct("<Q")
_CHECKSUM_BYTES = 32
_UNHASHED_BYTES = _CHECKSUM_BYTES + len(_MAGIC)
_FOOTER_BYTES = _LENGTH.size + _UNHASHED_BYTES


@dataclass(frozen=True)
class Seal:
    stamp_json: bytes
    checksum: bytes
    hashed_bytes: int

    def matches(self, path: Path) -> bool:
        return hash_file(path, length=self.hashed_bytes).encode() == self.checksum


def seal(path: Path, stamp: Stamp) -> None:
    """Append the trailer to a closed LMDB file."""
    stamp_json = stamp.to_json().encode()
    with path.open("ab") as file:
        file.write(stamp_json + _LENGTH.pack(len(stamp_json)))
        file.flush()
        file.write(hash_file(path).encode() + _MAGIC)


def read_seal(path: Path) -> Seal | None:
    """Return the trailer without verifying it, or None if the file does not end in one."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(max(0, size - _FOOTER_BYTES))
        footer = file.read()
        if len(footer) < _FOOTER_BYTES or not footer.endswith(_MAGIC):
            return None
        (length,) = _LENGTH.unpack_from(footer)
        if length > size - _FOOTER_BYTES:
            return None
        file.seek(size - _FOOTER_BYTES - length)
        return Seal(file.read(length), footer[_LENGTH.size : -len(_MAGIC)], size - _UNHASHED_BYTES)


def verified_stamp(path: Path) -> Stamp | None:
    """Return the file's stamp, or None if the trailer is missing or the checksum does not match."""
    found = read_seal(path)
    return Stamp.from_json(found.stamp_json, path) if found and found.matches(path) else None

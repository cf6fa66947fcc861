"""A disk cache for slow, repeatable work. Losing an entry costs time and never changes a result."""

import contextlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

from edgefirst_assets.buckets.paths import Place
from edgefirst_assets.storage.hashing import hash_bytes, hash_file, hash_value, is_rememberable, signature

T = TypeVar("T")
P = TypeVar("P", bound=Place)

_SMALL_BYTES = 1 << 17


def _hash_if_small(path: Place, stat: os.stat_result) -> str | None:
    return hash_file(path) if stat.st_size <= _SMALL_BYTES else None


@dataclass(frozen=True)
class Memo:
    """JSON values or bytes, by topic and name. Entries are checksummed, so a torn write reads as absent."""

    folder: Path

    def get(self, topic: str, name: str) -> Any:
        body = self.get_bytes(topic, name)
        return None if body is None else json.loads(body)

    def put(self, topic: str, name: str, value: object) -> None:
        self.put_bytes(topic, name, json.dumps(value).encode())

    def get_bytes(self, topic: str, name: str) -> bytes | None:
        try:
            checksum, _, body = self._path(topic, name).read_bytes().partition(b"\n")
        except OSError:
            return None
        return body if hash_bytes(body).encode() == checksum else None

    def put_bytes(self, topic: str, name: str, body: bytes) -> None:
        path = self._path(topic, name)
        # On a full or read-only disk, the value is simply not cached.
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(hash_bytes(body).encode() + b"\n" + body)

    def of_file(self, topic: str, path: P, compute: Callable[[P], T]) -> T:
        """Return `compute(path)`, cached until the file's signature changes.

        A small file's entry also stays valid for as long as its content is the same.
        """
        stat = path.stat()
        known = self.get(topic, self._name_of(path, stat))
        if known is not None and known["signature"] == signature(stat):
            return cast(T, known["value"])
        rememberable, content = is_rememberable(stat), _hash_if_small(path, stat)
        value = known["value"] if content and known and known.get("content") == content else compute(path)
        if rememberable and signature(path.stat()) == signature(stat):
            entry = {"signature": signature(stat), "content": content, "value": value}
            self.put(topic, self._name_of(path, stat), entry)
        return cast(T, value)

    def put_for_file(self, topic: str, path: Path, value: object) -> None:
        """Store the result of `of_file` for a file that the caller has just written under its lock."""
        stat = path.stat()
        entry = {"signature": signature(stat), "content": _hash_if_small(path, stat), "value": value}
        self.put(topic, self._name_of(path, stat), entry)

    def _name_of(self, path: Place, stat: os.stat_result) -> str:
        """Name small files relative to the store, so that their entries stay valid in a copy of the store."""
        return str(path).removeprefix(str(self.folder.parent) if stat.st_size <= _SMALL_BYTES else "")

    def file_hash(self, path: Place) -> str:
        return self.of_file("hashes", path, hash_file)

    def _path(self, topic: str, name: str) -> Path:
        return self.folder / topic / hash_value(name)


@dataclass(frozen=True)
class ReadOnlyMemo(Memo):
    """A memo that reads the folder, but keeps new entries in memory only."""

    learnt: dict[tuple[str, str], bytes] = field(default_factory=dict, compare=False)

    def get_bytes(self, topic: str, name: str) -> bytes | None:
        return self.learnt.get((topic, name)) or super().get_bytes(topic, name)

    def put_bytes(self, topic: str, name: str, body: bytes) -> None:
        self.learnt[topic, name] = body

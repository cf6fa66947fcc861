"""A file in the store with its stamp, the description of changed inputs, and the count of a build's work."""

from dataclasses import dataclass
from pathlib import Path

from edgefirst_assets.errors import StoreError
from edgefirst_assets.storage.store import Stamp, Store

_STAMPS = "stamps"


@dataclass(frozen=True)
class StoredFile:
    """A file in the store. It is read only on request, so that a step can read it under its lock."""

    store: Store
    path: Path

    def stamp(self) -> Stamp | None:
        """Return the file's stamp, or None if the file is missing or damaged."""
        try:
            text = self.store.memo.of_file(_STAMPS, self.path, _verified_stamp)
        except FileNotFoundError:
            return None
        return None if text is None else Stamp.from_json(text, self.path)

    def require(self) -> Stamp:
        stamp = self.stamp()
        if stamp is None:
            raise StoreError(f"{self.path} is missing or damaged. Materialize it, or `synced_sessions`.")
        return stamp

    def remember(self, stamp: Stamp) -> None:
        """Memoise the stamp of a file that the caller has just written, so that it need not be verified."""
        self.store.memo.put_for_file(_STAMPS, self.path, stamp.to_json())


def _verified_stamp(path: Path) -> str | None:
    if path.suffix == ".db":
        from edgefirst_assets.cache.seal import verified_stamp
    else:
        from edgefirst_assets.storage.tables import verified_stamp
    stamp = verified_stamp(path)
    return None if stamp is None else stamp.to_json()


def changed_inputs(now: dict[str, str], before: dict[str, str]) -> str:
    return f"{', '.join(name for name in now | before if now.get(name) != before.get(name))} changed"


@dataclass(frozen=True)
class Work:
    """The number of frames that a step computed, and the number whose earlier output it reused."""

    built: int = 0
    reused: int = 0


def companions_of(store: Store, stamp: Stamp) -> dict[str, bool]:
    """Return the store paths of the files published with an output, and whether each is still as it was."""
    return {
        name: (path := store.root / name).is_file() and store.memo.file_hash(path) == content
        for name, content in stamp.summary.get("companions", {}).items()
    }

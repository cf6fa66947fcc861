"""A file in the store, and what building one comes to."""

from dataclasses import dataclass
from pathlib import Path

from edgefirst_assets.errors import StoreError
from edgefirst_assets.storage.store import Stamp, Store

_STAMPS = "stamps"


@dataclass(frozen=True)
class StoredFile:
    """Nothing is read until it is asked for, which a step does under its lock."""

    store: Store
    path: Path

    def stamp(self) -> Stamp | None:
        """None if the file is absent or damaged."""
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
        """Spare verifying a file that the caller has just written."""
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
    """The frames that a step worked on, and those whose earlier result it kept."""

    built: int = 0
    reused: int = 0

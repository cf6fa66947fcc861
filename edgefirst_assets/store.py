"""The released import path of the store, whose `Store` also names the steps' files."""

from pathlib import Path

from edgefirst_assets.storage import store
from edgefirst_assets.storage.store import (
    FORMAT_VERSION,
    PARTIAL_SUFFIX,
    Stamp,
    check_format,
    publish_bytes,
    publishing,
)

__all__ = [
    "FORMAT_VERSION",
    "PARTIAL_SUFFIX",
    "Stamp",
    "Store",
    "check_format",
    "publish_bytes",
    "publishing",
]


class Store(store.Store):
    def annotations(self, session: str) -> Path:
        return self.root / "annotations" / f"{session}.arrow"

    def findings(self, session: str) -> Path:
        return self.root / "findings" / f"{session}.arrow"

    def cache(self, recipe: str, session: str) -> Path:
        return self.root / "lmdb_cache" / recipe / f"{session}.db"

    def predictions(self, model: str, session: str) -> Path:
        return self.root / "predictions" / model / f"{session}.arrow"

    def session_metrics(self, model: str, session: str) -> Path:
        return self.root / "session_metrics" / model / f"{session}.arrow"

    @property
    def synced_sessions(self) -> Path:
        return self.root / "synced_sessions.arrow"

"""What the store takes on disk."""

import contextlib
import os
from collections import Counter
from pathlib import Path

from edgefirst_assets.storage.store import DROPPED_SUFFIX, Store

CACHES = "lmdb_cache"


def store_sizes(store: Store) -> dict[str, int]:
    """The bytes in each part of the store, largest first."""
    sizes: Counter[str] = Counter()
    for part in store.root.glob("*"):
        for parent, _, names in os.walk(part):
            for name in names:
                with contextlib.suppress(FileNotFoundError):  # a run is under way
                    sizes[part.name] += Path(parent, name).lstat().st_size
    return dict(sizes.most_common())


def dropped_caches(store: Store) -> int:
    return len(list((store.root / CACHES).glob(f"*/*{DROPPED_SUFFIX}")))

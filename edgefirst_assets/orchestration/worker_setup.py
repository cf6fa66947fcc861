"""What a worker process is told about the run that it works for."""

from dataclasses import dataclass
from pathlib import Path

from edgefirst_assets.storage.store import Store


@dataclass(frozen=True)
class Setup:
    config: Path
    store: Store
    wait_to_settle: bool
    instance: str | None  # a serialised reference to the one that records the runs
    location: tuple[str, str]
    tags: tuple[tuple[str, str], ...]

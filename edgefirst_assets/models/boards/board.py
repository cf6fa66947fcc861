"""A board's configuration and identity. The identity is cached, so planning works while the board is off."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.models.model_info import Record
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.memo import Memo

_LOADING_FACTOR = 10

# The connections that this process keeps open from session to session, by the model's name.
kept_open: dict[str, tuple[str, Any]] = {}


def close_boards() -> None:
    """End the runners that this process has kept for its sessions."""
    while kept_open:
        kept_open.popitem()[1][1].close()


class BoardIdentity(Record):
    """The runtime, CPU and delegate that a board reports."""

    release: str  # the runtime's name and version
    cpu: str
    delegate_sha256: str | None


@dataclass(frozen=True)
class Board:
    path: Path  # the model file on this machine
    config: ModelConfig
    seconds: float  # the timeout for each request
    memo: Memo
    machine: BoardIdentity | None = None  # the identity that goes into the predictions' key

    @property
    def name(self) -> str:
        return hash_value([self.config.runner, self.path.suffix.lower(), self.config.delegate])

    @property
    def loading_seconds(self) -> float:
        """The time limit on loading and warming up, in which an NPU's driver may compile the model."""
        return self.config.load_timeout_seconds or _LOADING_FACTOR * self.seconds

    def last_seen(self) -> BoardIdentity | None:
        known = self.memo.get("boards", self.name)
        return known and BoardIdentity.model_validate(known)

    def remember(self, machine: BoardIdentity) -> None:
        if machine != self.last_seen():
            self.memo.put("boards", self.name, machine.model_dump())

"""A board's configuration and identity. The identity is cached, so planning works while the board is off."""

from dataclasses import dataclass
from pathlib import Path

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.models.model_info import Record
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.memo import Memo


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

    def last_seen(self) -> BoardIdentity | None:
        known = self.memo.get("boards", self.name)
        return known and BoardIdentity.model_validate(known)

    def remember(self, machine: BoardIdentity) -> None:
        if machine != self.last_seen():
            self.memo.put("boards", self.name, machine.model_dump())

"""What planning knows of a board. It is remembered, so that only work needs the board to be on."""

from dataclasses import dataclass
from pathlib import Path

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.models.model_info import Record
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.memo import Memo


class BoardIdentity(Record):
    """What a board says of itself."""

    release: str  # its runtime's
    cpu: str
    delegate_sha256: str | None


@dataclass(frozen=True)
class Board:
    path: Path  # the model's, here
    config: ModelConfig
    seconds: float  # to answer a request
    memo: Memo
    machine: BoardIdentity | None = None  # the one that predictions are keyed by

    @property
    def name(self) -> str:
        return hash_value([self.config.runner, self.path.suffix.lower(), self.config.delegate])

    def last_seen(self) -> BoardIdentity | None:
        known = self.memo.get("boards", self.name)
        return known and BoardIdentity.model_validate(known)

    def remember(self, machine: BoardIdentity) -> None:
        if machine != self.last_seen():
            self.memo.put("boards", self.name, machine.model_dump())

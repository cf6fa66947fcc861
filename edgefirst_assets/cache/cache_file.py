"""What a dataset needs of one file, whichever tool wrote it."""

from typing import NamedTuple, Protocol

from edgefirst_assets.cache.class_ids import ClassIds
from edgefirst_assets.cache.sample import Sample


class FrameEntry(NamedTuple):
    key: bytes  # of the frame's records
    name: str
    group: str | None


class CacheFile(Protocol):
    version: str  # equal for two openings only if the content is
    session: str
    labels: list[str]
    bare_numbers: bool

    def frames(self) -> list[FrameEntry]:
        """In canonical order."""

    def read(self, frame: FrameEntry, class_ids: ClassIds) -> Sample: ...

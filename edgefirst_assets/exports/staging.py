"""Build an export in a hidden folder, so that it appears complete or not at all."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from edgefirst_assets.errors import ConfigError
from edgefirst_assets.storage.store import PARTIAL_SUFFIX

_LONGEST_PART = 100  # bytes of a file's name


@contextlib.contextmanager
def staging(out: Path) -> Iterator[Path]:
    """Yield a hidden folder beside `out`, and remove it with whatever is left in it."""
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".export-", out.parent) as folder:
            yield Path(folder)
    except OSError as error:
        raise ConfigError(f"{out} cannot be written: {error.strerror}. Export to another place.") from error


class FileNames:
    """Makes the stems of image files, which are plain, and distinct even where case is ignored."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def of(self, *parts: object) -> str:
        words = (re.sub(r"[^\w-]", "_", str(part)) for part in parts if part is not None)
        stem = "_".join(word.encode()[-_LONGEST_PART:].decode(errors="ignore") for word in words)
        while stem.casefold() in self._taken:
            stem += f"-{len(self._taken)}"
        self._taken.add(stem.casefold())
        return stem

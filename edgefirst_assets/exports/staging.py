"""Build an export in a hidden folder, so that it appears complete or not at all."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from edgefirst_assets.errors import ConfigError
from edgefirst_assets.storage.store import PARTIAL_SUFFIX


@contextlib.contextmanager
def staging(out: Path) -> Iterator[Path]:
    """Yield a hidden folder beside `out`, and remove it with whatever is left in it."""
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".export-", out.parent) as folder:
            yield Path(folder)
    except OSError as error:
        raise ConfigError(f"{out} cannot be written: {error.strerror}. Export to another place.") from error

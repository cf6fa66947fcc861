"""Build a session's cache, decoding only the frames that the earlier one lacks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from numpy.typing import NDArray

from edgefirst_assets.cache.writer import write_cache
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.names import ANNOTATIONS
from edgefirst_assets.pipeline.pixels import PixelSource
from edgefirst_assets.pipeline.progress import tracked
from edgefirst_assets.pipeline.stored import StoredFile, Work
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.storage.tables import read_table

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")  # on Linux, the boot time moves with the clock


def build_cache(
    target: Path,
    inputs: dict[str, str],
    source: SessionSource,
    recipe: Recipe,
    table: StoredFile,
    reuse: Path | None,
    unfinished: Path,
) -> tuple[Stamp, Work]:
    annotations, facts = read_table(table.path), SessionFacts.of(table.require())

    def render(missing: pl.DataFrame) -> Iterator[NDArray[np.uint8]]:
        images = (image for image, _ in PixelSource(source, recipe).read(missing))
        return tracked(images, source.name, f"decoding for {recipe.name}", missing.height)

    stamp = Stamp(inputs, {"frames": facts.frames})
    draft = _draft_in(unfinished, inputs)
    decoded, _ = write_cache(
        draft,
        session=source.name,
        recipe=recipe,
        annotations=annotations,
        classes=facts.session_classes,
        stamp=stamp,
        reuse=reuse,
        render=render,
    )
    draft.replace(target)
    return stamp, Work(decoded, facts.frames - decoded)


def _draft_in(folder: Path, inputs: dict[str, str]) -> Path:
    """Return the file to write, which a stopped build may have begun.

    LMDB's unsynced commits survive their process, but not a power cut or a copy made during the write. So a
    draft is reused only in the same folder, and only until the machine restarts.
    """
    folder.mkdir(exist_ok=True)
    boot = _BOOT_ID.read_text() if _BOOT_ID.exists() else psutil.boot_time()
    draft = folder / hash_value([inputs | {ANNOTATIONS: None}, boot, folder.stat().st_ino])
    for other in set(folder.iterdir()) - {draft}:
        other.unlink()
    return draft

"""A session's frames, fitted to a recipe, from its cache or straight from its files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from edgefirst_assets.cache.reader import cached_pixels
from edgefirst_assets.cache.session_file import read_pixels
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.captures.frames.loading import frame_refs, load_frames
from edgefirst_assets.concurrency.threads import map_in_batches
from edgefirst_assets.imaging.geometry import Fitted
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.storage.lmdb_reading import LmdbFile


@dataclass(frozen=True)
class PixelSource:
    session: SessionSource
    recipe: Recipe | None  # None for frames at full size
    cache: Path | None = None  # a verified cache of the recipe

    def readers(self, frames: pl.DataFrame) -> Iterator[Callable[[], Fitted]]:
        """Yield a function that returns each row's frame. It does the decoding, on any thread."""
        if self.cache is None:
            return (
                partial(each.fitted, self.recipe) for each in load_frames(self.session, frame_refs(frames))
            )
        file = LmdbFile(self.cache)
        return (partial(read_pixels, file, pixels_id) for pixels_id in frames["pixels"])

    def read(self, frames: pl.DataFrame) -> Iterator[Fitted]:
        """Yield each row's frame, and decode on every core if there is no cache."""
        if self.cache is not None:
            return cached_pixels(self.cache, frames["pixels"])
        return map_in_batches(lambda readers: [read() for read in readers], self.readers(frames))

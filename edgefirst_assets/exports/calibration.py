"""Write preprocessed frames for calibration."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgefirst_assets.captures.frames.loading import SourceFrame
from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.exports.staging import staging
from edgefirst_assets.imaging.decoding import encode_png
from edgefirst_assets.imaging.tensors import to_tensor
from edgefirst_assets.models.probing import tensor_settings
from edgefirst_assets.models.settings import Settings
from edgefirst_assets.models.tiling import tile_recipes
from edgefirst_assets.results.spreadsheet import as_csv


def calibration_images(frames: Iterable[SourceFrame], settings: Settings) -> Iterator[NDArray[np.uint8]]:
    """Fit each frame to a model's input. For a tiled model, each frame gives the next of its tiles."""

    def fit(item: tuple[int, SourceFrame]) -> NDArray[np.uint8]:
        (number, frame), recipe, tiling = item, settings.recipe, settings.tiling
        recipes = tile_recipes(recipe, tiling, frame.ref.size) if tiling else [recipe]
        return frame.fitted(recipes[number % len(recipes)])[0]

    return parallel_map(fit, enumerate(frames))


def write_calibration(
    out: Path,
    listed: pl.DataFrame,
    images: Iterable[NDArray[np.uint8]],
    settings: Settings,
    *,
    as_images: bool,
) -> None:
    """Write fitted frames as input tensors or PNGs. `listed` has a row with each frame's origin."""
    names = [f"{number:06}{'.png' if as_images else '.npy'}" for number in range(len(listed))]
    with staging(out) as scratch:
        folder = scratch / "calibration"
        folder.mkdir()
        for name, rgb in zip(names, images, strict=True):
            if as_images:
                (folder / name).write_bytes(encode_png(rgb))
            else:
                np.save(folder / name, to_tensor(rgb, tensor_settings(settings)))
        (folder / "frames.csv").write_bytes(as_csv(listed.select(pl.Series("file", names), pl.all())))
        folder.replace(out)

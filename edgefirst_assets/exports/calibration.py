"""Write fitted frames for a quantiser: as the model's input tensors, or as images."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from edgefirst_assets.captures.frames.loading import SourceFrame
from edgefirst_assets.exports.staging import staging
from edgefirst_assets.imaging.decoding import encode_png
from edgefirst_assets.imaging.tensors import to_tensor
from edgefirst_assets.models.probing import tensor_settings
from edgefirst_assets.models.settings import Settings
from edgefirst_assets.parallel import parallel_map
from edgefirst_assets.results.spreadsheet import as_csv


def write_calibration(
    out: Path, listed: pl.DataFrame, frames: Iterable[SourceFrame], settings: Settings, *, as_images: bool
) -> None:
    """`listed` has a row for each of `frames`, which says where it came from."""
    names = [f"{number:06}{'.png' if as_images else '.npy'}" for number in range(len(listed))]
    with staging(out) as scratch:
        folder = scratch / "calibration"
        folder.mkdir()

        def write(item: tuple[str, SourceFrame]) -> None:
            rgb, _ = item[1].fitted(settings.recipe)
            if as_images:
                (folder / item[0]).write_bytes(encode_png(rgb))
            else:
                np.save(folder / item[0], to_tensor(rgb, tensor_settings(settings)))

        list(parallel_map(write, zip(names, frames, strict=True)))
        (folder / "frames.csv").write_bytes(as_csv(listed.select(pl.Series("file", names), pl.all())))
        folder.replace(out)

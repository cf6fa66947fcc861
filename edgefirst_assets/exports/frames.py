"""Write frames for other tools: picked frames for labelling, and preprocessed frames for calibration."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.captures.frames.loading import SourceFrame, frame_refs, load_frames
from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.exports.prelabels import LabelledImage, Prelabel, prelabel_files
from edgefirst_assets.exports.staging import staging
from edgefirst_assets.imaging.decoding import encode_png
from edgefirst_assets.imaging.tensors import to_tensor
from edgefirst_assets.models.probing import tensor_settings
from edgefirst_assets.models.settings import Settings
from edgefirst_assets.models.tiling import tile_recipes
from edgefirst_assets.results.spreadsheet import as_csv
from edgefirst_assets.schema.columns import FRAME_KEY, Kind

_LONGEST_PART = 100  # bytes of a file's name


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


@dataclass(frozen=True)
class PickedSession:
    source: SessionSource
    frames: pl.DataFrame  # the picked ones in canonical order, with FRAME_COLUMNS
    boxes: pl.DataFrame | None  # the model's detections, by `position` in `frames`


def write_picks(
    out: Path,
    picks: pl.DataFrame,
    session_of: Callable[[str], PickedSession],
    classes: Sequence[str],
    model: str,
) -> None:
    """Write the picked images with pre-labels.

    The labelling tool offers `classes`, and any others that the pre-labels use.
    """
    images: dict[tuple[object, ...], LabelledImage] = {}
    with staging(out) as scratch:
        folder = scratch / "picks"
        (folder / "images").mkdir(parents=True)
        for name in picks["session"].unique().sort():
            images |= dict(_write_images(folder / "images", session_of(name), images))
        ordered = [images[key] for key in picks.select("session", *FRAME_KEY).iter_rows()]
        used = sorted({each.label for image in ordered for each in image.labels})
        files = prelabel_files(ordered, list(dict.fromkeys([*classes, *used])), model)
        listed = picks.select(pl.Series("file", [image.file for image in ordered], pl.String), pl.all())
        for name, content in (files | {"picks.csv": as_csv(listed)}).items():
            (folder / name).write_bytes(content)
        folder.replace(out)


def _write_images(
    folder: Path, session: PickedSession, written: Mapping[tuple[object, ...], LabelledImage]
) -> Iterator[tuple[tuple[object, ...], LabelledImage]]:
    refs, name = frame_refs(session.frames), session.source.name
    taken = {Path(image.file).stem.casefold() for image in written.values()}
    encoded = parallel_map(lambda frame: frame.encoded(), load_frames(session.source, refs))
    for position, (key, (content, suffix)) in enumerate(
        zip(session.frames.select(FRAME_KEY).rows(), encoded, strict=True)
    ):
        stem = "_".join(_plain(str(part)) for part in (name, *key) if part is not None)
        stem += f"~{len(taken)}" if stem.casefold() in taken else ""
        taken.add(stem.casefold())
        (folder / f"{stem}{suffix}").write_bytes(content)
        rows = [] if session.boxes is None else session.boxes.filter(position=position).to_dicts()
        labels = [
            Prelabel(row["label"], row["score"], row["box_pixels"] if row["kind"] == Kind.OBJECT else None)
            for row in rows
        ]
        yield (name, *key), LabelledImage(f"{stem}{suffix}", refs[position].size, labels)


def _plain(part: str) -> str:
    return re.sub(r"[^\w-]", "_", part).encode()[-_LONGEST_PART:].decode(errors="ignore")

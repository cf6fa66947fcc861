"""Write one session's cache."""

import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgefirst_assets.cache import layout
from edgefirst_assets.cache.lmdb_writing import Record, keep_only, write_lmdb
from edgefirst_assets.cache.seal import seal
from edgefirst_assets.cache.truths import semantic_records, truth_records
from edgefirst_assets.classes import SessionClasses
from edgefirst_assets.errors import SessionError
from edgefirst_assets.imaging.geometry import plan_transform
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.schema import frames_of
from edgefirst_assets.storage.lmdb_reading import LmdbFile
from edgefirst_assets.storage.store import FORMAT_VERSION, Stamp


def write_cache(
    path: Path,
    *,
    session: str,
    recipe: Recipe,
    annotations: pl.DataFrame,
    classes: SessionClasses,
    stamp: Stamp,
    reuse: Path | None,
    render: Callable[[pl.DataFrame], Iterator[NDArray[np.uint8]]],
) -> tuple[int, int]:
    """Stream a session into a file, and return how many frames were rendered and reused.

    Pixels that a stopped call has left at `path` stay. Those that `reuse`, a verified cache of the same
    recipe, holds are copied. `render` gets the other frames, one for each `pixels` id, and yields their
    fitted images in order.
    """
    frames = frames_of(annotations)
    distinct = frames.unique("pixels", keep="first", maintain_order=True)
    transforms = _packed_transforms(distinct, recipe)
    earlier = LmdbFile(reuse) if reuse else None
    held = pl.col("pixels").is_in([key.decode() for key in earlier.keys(layout.PIXELS)] if earlier else [])
    unwritten = distinct
    if path.exists():
        left = keep_only(path, layout.DATABASES, layout.PIXELS, set(map(str.encode, distinct["pixels"])))
        unwritten = distinct.filter(~pl.col("pixels").is_in([key.decode() for key in left]))
    missing = unwritten.filter(~held)

    def pixel_records() -> Iterator[Record]:
        if earlier:
            for key in map(str.encode, unwritten.filter(held)["pixels"]):
                yield Record(layout.PIXELS, key, earlier.borrow(layout.PIXELS, key).data)
        if missing.height:
            for pixels, image in zip(missing["pixels"], render(missing), strict=True):
                if image.shape != (recipe.height, recipe.width, 3) or image.dtype != np.uint8:
                    raise ValueError(f"{recipe.name} cannot hold a {image.dtype} image of {image.shape}")
                yield Record(layout.PIXELS, pixels.encode(), np.ascontiguousarray(image).data)
        for pixels, size in distinct.select("pixels", "size").iter_rows():
            yield Record(layout.TRANSFORMS, pixels.encode(), transforms[tuple(size)])

    labels = _label_records(session, recipe, annotations, frames, classes)
    write_lmdb(path, layout.DATABASES, itertools.chain(pixel_records(), labels))
    seal(path, stamp)
    return missing.height, frames.height - missing.height


def _label_records(
    session: str, recipe: Recipe, annotations: pl.DataFrame, frames: pl.DataFrame, classes: SessionClasses
) -> Iterator[Record]:
    yield from truth_records(annotations, frames, recipe)
    indices_used = 0
    for record, highest in semantic_records(annotations, recipe, classes.ignore_index):
        indices_used = max(indices_used, highest + 1)
        yield record
    semantic = [str(n) for n in range(indices_used)] if classes.bare_numbers else classes.semantic_labels
    header = {
        "format": FORMAT_VERSION,
        "session": session,
        "recipe": recipe.to_json(),
        "classes": list(dict.fromkeys([*classes.names, *annotations["label"].drop_nulls().unique().sort()])),
        "semantic_labels": [None if n == classes.ignore_index else name for n, name in enumerate(semantic)],
        "bare_numbers": classes.bare_numbers,
    }
    index = frames.select("name", "frame", "group").to_dict(as_series=False)
    yield Record(layout.META, layout.HEADER, json.dumps(header).encode())
    yield Record(layout.META, layout.INDEX, json.dumps(index).encode())


def _packed_transforms(frames: pl.DataFrame, recipe: Recipe) -> dict[tuple[int, ...], bytes]:
    """By frame size. Planned first, so that a window outside a frame is refused before any decoding."""
    transforms: dict[tuple[int, ...], bytes] = {}
    sizes = frames.select("size", "file").unique("size", keep="first", maintain_order=True)
    for (width, height), file in sizes.iter_rows():
        try:
            transforms[width, height] = layout.pack_transform(plan_transform(recipe, (width, height)))
        except SessionError as error:
            raise SessionError(f"{file}: {error}") from error
    return transforms

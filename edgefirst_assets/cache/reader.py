"""Open caches."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.cache import layout
from edgefirst_assets.cache.lmdb_reading import LmdbFile
from edgefirst_assets.imaging.geometry import Transform


def cached_pixels(path: Path, pixel_ids: Iterable[str]) -> Iterator[tuple[NDArray[np.uint8], Transform]]:
    """The read-only image and the transform of each id, from a verified cache."""
    file = LmdbFile(path)
    for key in map(str.encode, pixel_ids):
        transform = layout.unpack_transform(file.get(layout.TRANSFORMS, key))
        yield file.borrow(layout.PIXELS, key).reshape(*transform.input_size[::-1], 3), transform

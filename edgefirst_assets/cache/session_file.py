"""Read a cache that the pipeline wrote."""

import functools
import json

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.cache import layout
from edgefirst_assets.cache.cache_file import FrameEntry
from edgefirst_assets.cache.class_ids import NO_CLASS, ClassIds
from edgefirst_assets.cache.sample import Sample
from edgefirst_assets.imaging.fitted_masks import masks_to_input
from edgefirst_assets.imaging.geometry import Transform
from edgefirst_assets.imaging.masks import decode_class_map
from edgefirst_assets.storage.lmdb_reading import LmdbFile


class SessionFile:
    def __init__(self, file: LmdbFile, version: str) -> None:
        header = json.loads(file.get(layout.META, layout.HEADER))
        self._file = file
        self._semantic_labels: list[str | None] = header["semantic_labels"]
        self.version = version
        self.session: str = header["session"]
        self.labels: list[str] = [*header["classes"], *filter(None, self._semantic_labels)]
        self.bare_numbers: bool = header["bare_numbers"]

    def frames(self) -> list[FrameEntry]:
        index = json.loads(self._file.get(layout.META, layout.INDEX))
        rows = zip(index["name"], index["frame"], index["group"], strict=True)
        return [
            FrameEntry(layout.position_key(position), name if frame is None else f"{name}_{frame}", group)
            for position, (name, frame, group) in enumerate(rows)
        ]

    def read(self, frame: FrameEntry, class_ids: ClassIds) -> Sample:
        truth = json.loads(self._file.get(layout.TRUTHS, frame.key))
        image, transform = read_pixels(self._file, truth["pixels"])
        ids_of = functools.partial(class_ids.of, bare_numbers=self.bare_numbers)
        objects = truth["objects"]
        labels = ids_of(found["label"] for found in objects)
        rles = [found["rle"] for found in objects]
        decode_semantic = None
        if png := self._file.find(layout.SEMANTIC, frame.key):
            decode_semantic = functools.partial(_class_map, png, ids_of([*self._semantic_labels, None]))
        return Sample(
            session=self.session,
            name=frame.name,
            group=frame.group,
            image=image,
            boxes=np.array([found["box"] for found in objects], np.float32).reshape(-1, 4),
            labels=labels,
            ignore=np.array([found["ignore"] for found in objects], bool) | (labels == NO_CLASS),
            has_mask=np.array([rle is not None for rle in rles], bool),
            frame_labels=ids_of(truth["frame_labels"]),
            transform=transform,
            decode_masks=functools.partial(masks_to_input, rles, transform),
            decode_semantic=decode_semantic,
        )


def read_pixels(file: LmdbFile, pixels_id: str) -> tuple[NDArray[np.uint8], Transform]:
    """H x W x 3 RGB."""
    key = pixels_id.encode()
    transform = layout.unpack_transform(file.get(layout.TRANSFORMS, key))
    return file.borrow(layout.PIXELS, key).reshape(*transform.input_size[::-1], 3), transform


def _class_map(png: bytes, ids: NDArray[np.int64]) -> NDArray[np.int64]:
    """Void pixels lie beyond the end of `ids`, and take its last entry."""
    return ids.take(decode_class_map(png), mode="clip")

"""Read a cache that edgefirst-validator 4 or 6 wrote."""

import functools
import json
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.cache import validator_layout as layout
from edgefirst_assets.cache.class_ids import NO_CLASS, ClassIds
from edgefirst_assets.cache.layout import FrameEntry
from edgefirst_assets.cache.sample import Sample
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.imaging.geometry import resize_labels
from edgefirst_assets.imaging.tensors import TensorSettings, to_tensor
from edgefirst_assets.storage.lmdb_reading import LmdbFile

_SEQUENCE_FRAME = re.compile(r"(.*)_(\d+)\.camera\.\w+")


class ValidatorFile:
    bare_numbers = False

    def __init__(self, file: LmdbFile, version: str, stored_as: TensorSettings | None) -> None:
        self._file = file
        self._stored_as = stored_as
        self.version = version
        self.session = file.path.stem
        self.labels = [str(name) for name in json.loads(file.get(layout.CLASSES, layout.CLASSES)) or []]

    def frames(self) -> list[FrameEntry]:
        entries = [FrameEntry(key, key.decode(), None) for key in self._file.keys(layout.NAMES)]
        return sorted(entries, key=_canonical_order)

    def read(self, frame: FrameEntry, class_ids: ClassIds) -> Sample:
        get, key = self._file.get, frame.key
        height, width = layout.unpack_shape(get(layout.IMAGES, key + layout.SOURCE_SHAPE))
        transform = layout.unpack_geometry(get(layout.IMAGES, key + layout.GEOMETRY), (width, height))
        boxes = np.frombuffer(get(layout.BOXES, key), "<f4").reshape(-1, 4).copy()
        ids = self._ids(class_ids)
        labels = ids.take(_stored_labels(get(layout.LABELS, key), len(boxes)), mode="clip")
        masks = self._masks(key)
        has_masks = masks.ndim == 3 and len(masks) == len(boxes)
        is_semantic = masks.ndim == 2 and self._holds_class_maps
        return Sample(
            session=self.session,
            name=frame.name,
            group=None,
            image=self._image(key),
            boxes=boxes,
            labels=labels,
            ignore=labels == NO_CLASS,
            has_mask=np.full(len(boxes), has_masks),
            frame_labels=np.empty(0, np.int64),
            transform=transform,
            decode_masks=functools.partial(_at_size, masks if has_masks else [], transform.input_size),
            decode_semantic=functools.partial(np.take, ids, masks, mode="clip") if is_semantic else None,
        )

    def _ids(self, class_ids: ClassIds) -> NDArray[np.int64]:
        """Return the class id for each stored id, then NO_CLASS. The file's own classes keep their ids."""
        if class_ids.names == tuple(self.labels):
            return np.array([*range(len(self.labels)), NO_CLASS], np.int64)
        return class_ids.of([*self.labels, None], bare_numbers=False)

    def _masks(self, key: bytes) -> NDArray[np.uint8]:
        shape = layout.unpack_shape(self._file.get(layout.MASKS, key + layout.MASK_SHAPE))
        return self._file.borrow(layout.MASKS, key).reshape(shape)

    @functools.cached_property
    def _holds_class_maps(self) -> bool:
        """Whether the file has semantic masks. A detection cache also stores maps, but they are all zero."""
        masks = map(self._masks, self._file.keys(layout.NAMES))
        return any(mask.ndim == 2 and mask.any() for mask in masks)

    def _image(self, key: bytes) -> NDArray[np.uint8]:
        if shape := self._file.find(layout.VISUAL, key + layout.SHAPE):
            return self._file.borrow(layout.VISUAL, key).reshape(layout.unpack_shape(shape))[..., :3]
        stored = self._file.borrow(layout.IMAGES, key)
        dimensions = layout.unpack_shape(self._file.get(layout.IMAGES, key + layout.SHAPE))
        settings = self._stored_as
        if (
            settings is None
            or settings.channels not in ("rgb", "bgr", "rgba", "bgra")
            or dimensions[1 if settings.layout == "nchw" else 3] != len(settings.channels)
            or stored.size != np.prod(dimensions) * np.dtype(settings.dtype).itemsize
        ):
            raise ConfigError(
                f"{self._file.path} has no images, only tensors of shape {dimensions} and {stored.size} "
                "bytes. Pass their RGB or BGR settings to open_cache as `stored_as=TensorSettings(...)`."
            )
        return _tensor_to_image(stored.view(settings.dtype).reshape(dimensions), settings)


def _canonical_order(entry: FrameEntry) -> tuple[str, int]:
    found = _SEQUENCE_FRAME.fullmatch(entry.name)
    return (found[1], int(found[2])) if found else (entry.name, -1)


def _stored_labels(packed: bytes, count: int) -> NDArray[np.int64]:
    """Unpack labels. Versions 4 and 6 use different integer widths, so infer it from the box count."""
    version = 4 if len(packed) == count * np.dtype(layout.LABEL_DTYPES[4]).itemsize else 6
    return np.frombuffer(packed, layout.LABEL_DTYPES[version], count).astype(np.int64)


def _at_size(masks: NDArray[np.uint8] | list[Any], size: tuple[int, int]) -> NDArray[np.bool_]:
    """Resize masks to N x H x W at `size` (width, height). Version 6 stores them at a quarter of the size."""
    return np.array([resize_labels(mask, size) for mask in masks], bool).reshape(-1, *size[::-1])


def _tensor_to_image(tensor: NDArray[Any], settings: TensorSettings) -> NDArray[np.uint8]:
    """Invert `to_tensor`: map each value to the pixel value whose tensor value is nearest."""
    ramp = to_tensor(np.repeat(np.arange(256, dtype=np.uint8), 3).reshape(1, 256, 3), settings)
    axis = 1 if settings.layout == "nchw" else 3
    planes = []
    for channel in map(settings.channels.index, "rgb"):
        steps = ramp.take(channel, axis).ravel().astype(np.float64)
        planes.append(np.searchsorted((steps[:-1] + steps[1:]) / 2, tensor.take(channel, axis)[0]))
    return np.stack(planes, axis=-1).astype(np.uint8)

"""One cached frame with its ground truth."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.imaging.geometry import Transform
from edgefirst_assets.imaging.tensors import TensorSettings, to_tensor

# These have one entry for each object, in the same order.
OPTIONAL_KEYS = ("corners", "keypoints", "tracks")
OBJECT_KEYS = ("boxes", "labels", "ignore", "has_mask", "masks", *OPTIONAL_KEYS)
SAMPLE_KEYS = (
    *("session", "name", "group", "image", *OBJECT_KEYS),
    *("semantic", "frame_labels", "original_size", "transform"),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample(Mapping[str, Any]):
    """Read a field as `sample.boxes` or `sample["boxes"]`. Coordinates are pixels of `image`."""

    session: str
    name: str
    group: str | None
    image: NDArray[np.uint8] = field(repr=False)  # H x W x 3 RGB; read-only, since it is the file's memory
    boxes: NDArray[np.float32]  # N x 4: left, top, right, bottom
    labels: NDArray[np.int64]  # N class ids
    ignore: NDArray[np.bool_]  # N: crowds, ignored regions, and objects without a class id
    has_mask: NDArray[np.bool_]  # N
    frame_labels: NDArray[np.int64]  # class ids of the whole frame
    transform: Transform
    # These are None in a session whose labels have none.
    corners: NDArray[np.float32] | None = None  # N x 4 x 2, of turned and of upright boxes; not clipped
    keypoints: NDArray[np.float32] | None = None  # N x K x 3: x, y and a visibility that is 0 out of view
    tracks: NDArray[np.int64] | None = None  # N numbers of the session's tracks, or -1
    # Masks cost far more than the rest, so they are decoded on first use.
    decode_masks: Callable[[], NDArray[np.bool_]] = field(repr=False)
    decode_semantic: Callable[[], NDArray[np.int64]] | None = field(repr=False)

    __eq__ = object.__eq__  # Mapping's would ask arrays for their truth

    @property
    def original_size(self) -> tuple[int, int]:
        """Width and height of the upright source frame."""
        return self.transform.source_size

    @functools.cached_property
    def masks(self) -> NDArray[np.bool_] | None:
        """N x H x W, blank for an object without a mask. None if there are objects and none has one."""
        return None if len(self.boxes) and not self.has_mask.any() else self.decode_masks()

    @functools.cached_property
    def semantic(self) -> NDArray[np.int64] | None:
        """H x W class ids, NO_CLASS on void pixels and on the fill. None if the frame has no such map."""
        return self.decode_semantic() if self.decode_semantic else None

    def tensor(self, settings: TensorSettings) -> NDArray[Any]:
        """The image as a model takes it, with a batch axis."""
        return to_tensor(self.image, settings)

    def __getitem__(self, key: str) -> Any:
        if key not in SAMPLE_KEYS:
            raise KeyError(key)
        return getattr(self, key)

    def __contains__(self, key: object) -> bool:
        return key in SAMPLE_KEYS

    def __iter__(self) -> Iterator[str]:
        return iter(SAMPLE_KEYS)

    def __len__(self) -> int:
        return len(SAMPLE_KEYS)

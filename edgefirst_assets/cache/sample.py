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
    *("session", "name", "group", "labelled", "image", *OBJECT_KEYS),
    *("semantic", "frame_labels", "original_size", "transform"),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample(Mapping[str, Any]):
    """A cached frame. Read a field as `sample.boxes` or `sample["boxes"]`.

    Coordinates are in pixels of `image`.
    """

    session: str
    name: str
    group: str | None
    labelled: bool = True  # if not, the frame has no ground truth, and is no background frame
    image: NDArray[np.uint8] = field(repr=False)  # H x W x 3 RGB; read-only, since it maps the file
    boxes: NDArray[np.float32]  # N x 4: left, top, right, bottom
    labels: NDArray[np.int64]  # N class ids
    ignore: NDArray[np.bool_]  # N: crowds, ignored regions, and objects without a class id
    has_mask: NDArray[np.bool_]  # N
    frame_labels: NDArray[np.int64]  # class ids of the whole frame
    transform: Transform
    # These are None in a session whose labels have none.
    corners: NDArray[np.float32] | None = None  # N x 4 x 2 (x, y), for oriented and upright boxes; unclipped
    keypoints: NDArray[np.float32] | None = None  # N x K x 3: x, y and a visibility that is 0 out of view
    tracks: NDArray[np.int64] | None = None  # N track numbers within the session; -1 if untracked
    # Masks cost far more than the rest, so they are decoded on first use.
    decode_masks: Callable[[], NDArray[np.bool_]] = field(repr=False)
    decode_semantic: Callable[[], NDArray[np.int64]] | None = field(repr=False)

    __eq__ = object.__eq__  # Mapping.__eq__ would take the truth value of arrays

    @property
    def original_size(self) -> tuple[int, int]:
        """Width and height of the upright source frame."""
        return self.transform.source_size

    @functools.cached_property
    def masks(self) -> NDArray[np.bool_] | None:
        """The N x H x W instance masks, blank for an object without one. None if N > 0 and none has one."""
        return None if len(self.boxes) and not self.has_mask.any() else self.decode_masks()

    @functools.cached_property
    def semantic(self) -> NDArray[np.int64] | None:
        """The H x W class ids, with NO_CLASS on void pixels and padding. None without a semantic mask."""
        return self.decode_semantic() if self.decode_semantic else None

    def tensor(self, settings: TensorSettings) -> NDArray[Any]:
        """Return the image as a model input: 1 x C x H x W or 1 x H x W x C, as `settings.layout` says."""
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

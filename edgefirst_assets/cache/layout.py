"""The sub-databases of a session's cache, and the interface that every cache file provides."""

import struct
from typing import NamedTuple, Protocol

from edgefirst_assets.cache.class_ids import ClassIds
from edgefirst_assets.cache.sample import Sample
from edgefirst_assets.imaging.geometry import Rect, Transform

META = b"meta"  # by HEADER and INDEX
PIXELS = b"pixels"  # by pixels id
TRANSFORMS = b"transforms"  # by pixels id
TRUTHS = b"truths"  # by position
SEMANTIC = b"semantic"  # by position
DATABASES = (META, PIXELS, TRANSFORMS, TRUTHS, SEMANTIC)

HEADER = b"header"
INDEX = b"index"

# Marks the source's void pixels and the padding in a stored map of class indices.
VOID_PIXEL = 65535

_TRANSFORM = struct.Struct("<12i")


def position_key(position: int) -> bytes:
    """Encode a position as big-endian bytes, so that LMDB's key order is the canonical order."""
    return position.to_bytes(8, "big")


def pack_transform(transform: Transform) -> bytes:
    return _TRANSFORM.pack(
        *transform.source_size, *transform.input_size, *transform.window, *transform.placed
    )


def unpack_transform(packed: bytes) -> Transform:
    numbers = _TRANSFORM.unpack(packed)
    return Transform(numbers[:2], numbers[2:4], Rect(*numbers[4:8]), Rect(*numbers[8:]))


class FrameEntry(NamedTuple):
    key: bytes  # of the frame's records
    name: str
    group: str | None
    labelled: bool = True


class CacheFile(Protocol):
    version: str  # two opened files have the same version only if they have the same content
    session: str
    labels: list[str]
    bare_numbers: bool

    def frames(self) -> list[FrameEntry]:
        """Return the frames in canonical order."""

    def read(self, frame: FrameEntry, class_ids: ClassIds) -> Sample: ...

"""The sub-databases of a session's cache, and their keys. docs/storage.md describes the values."""

import struct

from edgefirst_assets.imaging.geometry import Rect, Transform

META = b"meta"  # by HEADER and INDEX
PIXELS = b"pixels"  # by pixels id
TRANSFORMS = b"transforms"  # by pixels id
TRUTHS = b"truths"  # by position
SEMANTIC = b"semantic"  # by position
DATABASES = (META, PIXELS, TRANSFORMS, TRUTHS, SEMANTIC)

HEADER = b"header"
INDEX = b"index"

# In a stored map of class indices: the source's void pixels, and the fill.
VOID_PIXEL = 65535

_TRANSFORM = struct.Struct("<12i")


def position_key(position: int) -> bytes:
    """Big-endian, so that LMDB's order is the canonical one."""
    return position.to_bytes(8, "big")


def pack_transform(transform: Transform) -> bytes:
    return _TRANSFORM.pack(
        *transform.source_size, *transform.input_size, *transform.window, *transform.placed
    )


def unpack_transform(packed: bytes) -> Transform:
    numbers = _TRANSFORM.unpack(packed)
    return Transform(numbers[:2], numbers[2:4], Rect(*numbers[4:8]), Rect(*numbers[8:]))

"""Raw dumps of a camera's buffer, whose size and encoding session.toml gives."""

import re

from edgefirst_assets.captures.containers.recordings import RecordedPicture
from edgefirst_assets.captures.filenames import suffix_of
from edgefirst_assets.captures.files.settings import RawFrames
from edgefirst_assets.imaging.headers import ImageError
from edgefirst_assets.imaging.raw import RawImage
from edgefirst_assets.storage.hashing import hash_bytes, hash_value

_ENCODING_OF_SUFFIX = {
    ".nv21": "nv21",
    ".yuyv": "yuyv",
    ".yuy2": "yuyv",
    ".uyvy": "uyvy",
    ".rgb": "rgb8",
    ".bgr": "bgr8",
    ".gray": "mono8",
}


def content_of(dump: bytes, layout: RawFrames) -> str:
    """Hash a frame. The same bytes are another picture under another layout."""
    return hash_value([hash_bytes(dump), layout.model_dump()])


def picture_of(dump: bytes, layout: RawFrames) -> RecordedPicture:
    image = RawImage(*layout.size, layout.encoding, layout.step or 0, dump)
    image.pixels()
    if len(dump) != image.expected_bytes:
        raise ImageError(
            f"has {len(dump):,} bytes, and one frame of `raw_frames` has {image.expected_bytes:,}"
        )
    return RecordedPicture(0, image)


def example_setting(file: str) -> str:
    """Return a line for session.toml, with what the file's name suggests."""
    width, height = sides.groups() if (sides := re.search(r"([0-9]+)x([0-9]+)", file)) else (1920, 1080)
    encoding = _ENCODING_OF_SUFFIX.get(suffix_of(file), "nv12")
    return f'raw_frames = {{ size = [{width}, {height}], encoding = "{encoding}" }}'

"""The version of everything that turns a frame's bytes into pixels."""

import functools
from importlib import metadata

_DECODING_VERSION = 1
_OPENCV_BUILDS = (
    "opencv-python-headless",
    "opencv-python",
    "opencv-contrib-python-headless",
    "opencv-contrib-python",
)


@functools.cache
def decoder_version() -> str:
    """Return the decoder's version. It is read from package metadata, because importing OpenCV is slow."""
    for build in _OPENCV_BUILDS:
        try:
            return f"{_DECODING_VERSION} opencv {metadata.version(build)}"
        except metadata.PackageNotFoundError:
            continue
    import cv2  # A system or conda build has no such metadata.

    return f"{_DECODING_VERSION} opencv {cv2.__version__}"

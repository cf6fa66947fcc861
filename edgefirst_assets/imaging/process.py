"""Set the process up for decoding and fitting many frames on threads."""

import cv2
import numpy as np

_LARGEST_KEPT_BYTES = 31 << 20  # just under the limit of glibc's adaptive threshold


def prepare_for_frames() -> None:
    cv2.setNumThreads(1)  # frames are spread over the cores already
    # glibc returns free memory to the system beyond twice the largest block freed so far. Without this
    # block it does so after each large frame, and the page faults make a 1080p frame 40% slower.
    np.empty(_LARGEST_KEPT_BYTES, np.uint8)

"""Choosing frames that differ from each other, so that a quantiser meets the whole range of its input."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.metrics.matching.records import Array

_CELLS = 8


def look_of(rgb: NDArray[np.uint8]) -> Array:
    """A few cells of colour, which differ with the scene and with its light."""
    return np.asarray(cv2.resize(rgb, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA), np.float32).ravel()


def most_varied(looks: Array, count: int) -> list[int]:
    """Rows, ascending: the most ordinary, then again and again the one least like any that is taken."""
    taken = [int(np.abs(looks - looks.mean(axis=0)).sum(axis=1).argmin())]
    distances = np.full(len(looks), np.inf)
    while len(taken) < min(count, len(looks)):
        distances = np.minimum(distances, np.abs(looks - looks[taken[-1]]).sum(axis=1))
        distances[taken[-1]] = -1
        taken.append(int(distances.argmax()))
    return sorted(taken)

"""Map instance masks from run lengths in source space to arrays in input space."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.imaging.geometry import Transform, resize_labels


def masks_to_input(rles: Sequence[str | None], transform: Transform) -> NDArray[np.bool_]:
    """N x H x W, equal to `labels_to_input` of each decoded mask. Only an object's columns are decoded."""
    window, placed, content = transform.window, transform.placed, transform.content
    columns = window.x + _sampled(window.width, placed.width)[content.x - placed.x :][: content.width]
    rows = window.y + _sampled(window.height, placed.height)[content.y - placed.y :][: content.height]
    height = transform.source_size[1]
    masks = np.zeros((len(rles), *transform.input_size[::-1]), bool)
    for mask, rle in zip(masks, rles, strict=True):
        # Runs go down the columns, and alternate between outside and inside.
        edges = np.cumsum(_run_lengths(rle)) if rle else np.empty(0, np.int64)
        edges = edges[: len(edges) // 2 * 2]
        if not len(edges):
            continue
        first, end = edges[0] // height, (edges[-1] - 1) // height + 1
        runs = np.diff(edges, prepend=first * height, append=end * height)
        strip = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(-1, height)
        left, right = np.searchsorted(columns, (first, end))
        mask[content.slices][:, left:right] = strip[columns[left:right] - first].take(rows, axis=1).T
    return masks


def _sampled(source_length: int, length: int) -> NDArray[np.int64]:
    """The source pixel that each pixel of a resized row takes its label from."""
    return resize_labels(np.arange(source_length)[None], (length, 1)).ravel()


def _run_lengths(rle: str) -> NDArray[np.int64]:
    """Unpack COCO's counts: signed numbers in 5-bit digits, from the fourth on relative to two before."""
    digits = np.frombuffer(rle.encode(), np.uint8).astype(np.int64) - ord("0")
    ends = np.flatnonzero(digits & 0x20 == 0)
    lengths = np.diff(ends, prepend=-1)
    starts = ends - lengths + 1
    shifts = 5 * (np.arange(len(digits)) - np.repeat(starts, lengths))
    counts: NDArray[np.int64] = np.add.reduceat((digits & 0x1F) << shifts, starts)
    counts -= (digits[ends] & 0x10 != 0) << (5 * lengths)
    counts[1::2] = np.cumsum(counts[1::2])
    counts[2::2] = np.cumsum(counts[2::2])
    return counts

"""Instance masks as COCO RLE, and maps of class indices as PNG. Sizes are (width, height)."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np
from hotcoco import mask as coco_mask
from numpy.typing import NDArray
from PIL import Image

from edgefirst_assets.imaging.geometry import Transform, resize_labels
from edgefirst_assets.imaging.headers import PNG_DEPTH

# The conventional values for a pixel without a class, in 8-bit and 16-bit maps.
VOID, WIDE_VOID = 255, 65535


def as_coco_rle(rle: str, size: Sequence[int]) -> dict[str, Any]:
    return {"size": [int(size[1]), int(size[0])], "counts": rle}


def rle_text(coco_rle: dict[str, Any]) -> str:
    return bytes(coco_rle["counts"]).decode()


def encode_rle(mask: NDArray[Any]) -> str:
    """Return the compressed COCO RLE counts of an H x W mask."""
    return rle_text(coco_mask.encode(np.asfortranarray(mask != 0)))


def decode_rle(rle: str, size: Sequence[int]) -> NDArray[np.uint8]:
    """Decode compressed COCO RLE counts to an H x W array of 0 and 1."""
    return np.ascontiguousarray(coco_mask.decode(as_coco_rle(rle, size)))


def polygons_to_rle(pixel_rings: Iterable[Sequence[float]], size: Sequence[int]) -> str:
    """Rasterise polygons (x, y, x, y, ... in pixels) as COCO does, and return their union as RLE."""
    parts = [coco_mask.fr_poly(ring, int(size[1]), int(size[0])) for ring in pixel_rings]
    return rle_text(parts[0] if len(parts) == 1 else coco_mask.merge(parts))


def split_rings(flat: NDArray[Any]) -> list[list[float]]:
    """Split a flat list of coordinates at each NaN. EdgeFirst stored polygons so before schema 2026.04."""
    rings = (part[~np.isnan(part)] for part in np.split(flat, np.flatnonzero(np.isnan(flat))))
    return [ring.tolist() for ring in rings if len(ring)]


def patch_to_rle(patch: NDArray[np.bool_], left: int, top: int, size: Sequence[int]) -> str:
    """Encode a mask that is empty outside the H x W `patch`, at a cost independent of the frame's size.

    `left` and `top` place the patch in a frame of `size`, in pixels.
    """
    width, height = int(size[0]), int(size[1])
    # Flatten the patch column by column, with a blank pixel before each column and one after the last.
    stride = patch.shape[0] + 1
    pixels = np.zeros(patch.shape[1] * stride + 1, bool)
    pixels[:-1].reshape(-1, stride)[:, 1:] = patch.T
    (changes,) = (pixels[1:] != pixels[:-1]).nonzero()
    edges = changes + changes // stride * (height - stride) + (left * height + top)
    if patch.shape[0] == height:
        # A run that ends one column and starts the next is one run.
        edges, repeats = np.unique(edges, return_counts=True)
        edges = edges[repeats == 1]
    bounds = np.concatenate(([0], edges[edges < width * height], [width * height]))
    counts = bounds[1:] - bounds[:-1]
    return coco_mask.rle_to_string({"size": [height, width], "counts": counts.tolist()})


def binarise_mask(values: NDArray[Any], png: bytes, meaning: str | None = None) -> NDArray[np.bool_]:
    """Return the H x W binary mask for the H x W `values` of `png`.

    Confidences are thresholded at half of their range. `meaning` is EdgeFirst's `mask_interpretation`.
    Without it, a mask with several distinct non-zero values is taken to hold confidences.
    """
    is_soft = meaning in ("confidence", "sigmoid", "logits") or (
        meaning != "binary" and ((values > 0) & (values < values.max(initial=0))).any()
    )
    bits = png[PNG_DEPTH] if png.startswith(b"\x89PNG") else 8
    return np.asarray(values >= 1 << (max(bits, 8) - 1) if is_soft and bits > 1 else values != 0)


def encode_class_map(class_map: NDArray[Any]) -> bytes:
    """Encode H x W class indices as a grey PNG, of 8 bits if they fit and otherwise of 16."""
    dtype = np.uint8 if class_map.max(initial=0) <= np.iinfo(np.uint8).max else np.uint16
    return cv2.imencode(".png", class_map.astype(dtype))[1].tobytes()


def decode_class_map(png: bytes) -> NDArray[np.uint16]:
    """Return the H x W indices of a grey or palette PNG. OpenCV would turn a palette into colours."""
    with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
        return np.asarray(image).astype(np.uint16)


def masks_to_input(rles: Sequence[str | None], transform: Transform) -> NDArray[np.bool_]:
    """Decode N source-size RLE masks to N x H x W in input space. None gives a blank mask.

    This equals `labels_to_input` of each decoded mask, but decodes only the columns that an object covers.
    """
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
    """Return the source index that each pixel of a resized row takes its label from."""
    return resize_labels(np.arange(source_length)[None], (length, 1)).ravel()


def _run_lengths(rle: str) -> NDArray[np.int64]:
    """Decode COCO's compressed counts to run lengths.

    Each count is a signed number in 5-bit digits. From the fourth on, it is relative to the count two before.
    """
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

"""The decoder for semantic segmentation: a map of class ids, or of logits in NCHW or NHWC."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.models.decoders.candidates import binary_scores, class_indices
from edgefirst_assets.models.decoders.decoder import Decoded, Decoder
from edgefirst_assets.models.decoders.head import Arrays, Grid, Head, OutputTensor
from edgefirst_assets.models.settings import Selection


def fit(head: Head) -> Decoder | None:
    if len(head.outputs) != 1 or head.outputs[0].info.role == "prototypes":
        return None
    (output,) = head.outputs
    logits = head.grid(output, len(head.classes)) if len(head.classes) > 1 else None
    if logits and logits.count > 1:
        return Decoder(
            lambda arrays, _: Decoded(class_map=_best_classes(logits, arrays, head)), ("semantic",)
        )
    if plane := _one_plane(output, head):
        return Decoder(
            lambda arrays, _: Decoded(class_map=_second_class(plane, arrays, head)),
            ("semantic",),
            has_one_score=True,
        )
    if (shape := _id_map_shape(output, head)) is None:
        return None

    def decode(arrays: Arrays, _: Selection) -> Decoded:
        stored = arrays[output.index].reshape(shape)
        ids = class_indices(output.real(stored) if output.info.scale else stored, len(head.classes))
        return Decoded(class_map=ids.astype(np.uint16))

    return Decoder(decode, ("semantic",))


def _one_plane(output: OutputTensor, head: Head) -> Grid | None:
    """Return the output as a map of one score for each pixel, which tells two classes apart."""
    if len(head.classes) != 2 or output.info.is_plain_integer:
        return None
    if output.shape == (1, *head.size[::-1]):
        return Grid(output.index, output.info, head.size[0] * head.size[1], 1, False, head.size)
    plane = head.grid(output, 1)
    return plane if plane and min(plane.size) > 1 and head.grid(output) else None


def _second_class(plane: Grid, arrays: Arrays, head: Head) -> NDArray[np.uint16]:
    values = cv2.resize(plane.real(plane.read(arrays)).reshape(plane.size[::-1]), max(plane.size, head.size))
    return np.asarray(binary_scores(values, head) > 0.5, np.uint16)


def _id_map_shape(output: OutputTensor, head: Head) -> tuple[int, ...] | None:
    """Return the rows and columns of a map of class ids, or None if the output is not one.

    Only an unscaled integer type or the input's own size distinguishes it from a table of boxes.
    """
    shape = tuple(side for side in output.shape if side != 1)
    if len(shape) != 2 or output.shape[0] != 1:
        return None
    has_input_size = len(output.shape) == 3 and shape == head.size[::-1]
    return shape if output.info.is_plain_integer or has_input_size else None


def _best_classes(logits: Grid, arrays: Arrays, head: Head) -> NDArray[np.uint16]:
    """Return the best class of each pixel. The first class wins a tie.

    Coarse logits are first upsampled to the input size, as in training.
    """
    stored = logits.read(arrays)
    if logits.size[0] >= head.size[0] and not logits.transposed:
        return np.asarray(stored.argmax(axis=1).reshape(logits.size[::-1]), np.uint16)
    size = max(logits.size, head.size)
    best, ids = np.full(size[::-1], -np.inf, np.float32), np.zeros(size[::-1], np.uint16)
    # One class at a time, so that memory does not grow with their number.
    for index, plane in enumerate(stored.T):
        values = cv2.resize(plane.reshape(logits.size[::-1]).astype(np.float32), size)
        np.copyto(ids, index, where=values > best)
        np.maximum(best, values, out=best)
    return ids

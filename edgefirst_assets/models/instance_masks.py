"""Instance masks from prototypes, computed only inside each box."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.imaging.geometry import Transform
from edgefirst_assets.imaging.masks import patch_to_rle

_BILINEAR_FROM_TARGET = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def instance_rles(
    prototypes: NDArray[np.float32],
    coefficients: NDArray[np.float32],
    source_xyxy: NDArray[Any],
    transform: Transform,
) -> list[str]:
    """Each mask: the source pixels with their centre in the box and a positive interpolated logit."""
    grid = np.array(prototypes.shape[1::-1])
    cells_per_input = grid / transform.input_size
    # The centre of source pixel p lies at cell p * step + origin.
    step = transform.scale * cells_per_input
    origin = transform.placed[:2] * cells_per_input + (0.5 - np.array(transform.window[:2])) * step - 0.5
    pixels = np.ceil(source_xyxy - 0.5).astype(int)
    first = np.clip(np.floor(pixels[:, :2] * step + origin), 0, grid - 1)
    last = np.clip(np.ceil((pixels[:, 2:] - 1) * step + origin), first, grid - 1)
    cells = np.concatenate([first, last + 1], axis=1).astype(int)
    shifts = pixels[:, :2] * step + origin - first

    step_x, step_y = step.tolist()
    empty = patch_to_rle(np.zeros((0, 0), bool), 0, 0, transform.source_size)
    rles = []
    for weights, box, cell, shift in zip(
        coefficients, pixels.tolist(), cells.tolist(), shifts.tolist(), strict=True
    ):
        left, top, right, bottom = box
        # A product for each row of cells, too small for BLAS to start threads of its own.
        logits = prototypes[cell[1] : cell[3], cell[0] : cell[2]] @ weights
        if right <= left or bottom <= top or logits.max() <= 0:
            rles.append(empty)
            continue
        # The patch comes out transposed, since run lengths go down columns.
        to_cells = np.array([[0, step_x, shift[0]], [step_y, 0, shift[1]]])
        size = (bottom - top, right - left)
        patch = cv2.warpAffine(logits, to_cells, size, None, _BILINEAR_FROM_TARGET, cv2.BORDER_REPLICATE)
        rles.append(patch_to_rle((patch > 0).T, left, top, transform.source_size))
    return rles

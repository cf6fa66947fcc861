import numpy as np
import pytest
from scipy import ndimage

from edgefirst_assets.imaging.geometry import plan_transform
from edgefirst_assets.imaging.masks import decode_rle
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.models.prediction import instance_rles


@pytest.mark.parametrize("fit", ["letterbox", "pad", "resize", "crop"])
@pytest.mark.parametrize(
    ("size", "window"), [((301, 170), None), ((40, 57), None), ((301, 170), (31, 9, 200, 150))]
)
def test_masks_equal_whole_frame_interpolation_cropped_to_the_box(fit, size, window):
    rng = np.random.default_rng(0)
    transform = plan_transform(Recipe(96, 64, fit, window), size)
    prototypes, weights = rng.normal(size=(16, 24, 4)).astype("f4"), rng.normal(size=(12, 4)).astype("f4")
    corners = np.sort(rng.uniform((-20, -20), (116, 84), (12, 2, 2)), axis=1).reshape(12, 4)
    boxes = transform.boxes_to_source(corners)
    y, x = np.indices(size[::-1]) + 0.5
    rows = ((y - transform.window.y) * transform.scale[1] + transform.placed.y) / 4 - 0.5
    columns = ((x - transform.window.x) * transform.scale[0] + transform.placed.x) / 4 - 0.5
    areas = []
    for rle, weight, box in zip(
        instance_rles(prototypes, weights, boxes, transform), weights, boxes, strict=True
    ):
        logits = ndimage.map_coordinates(prototypes @ weight, [rows, columns], order=1, mode="nearest")
        inside = (x >= box[0]) & (x < box[2]) & (y >= box[1]) & (y < box[3])
        mask = decode_rle(rle, size)
        # OpenCV 4 interpolates at 32nds of a cell, which can flip a logit close to zero.
        clear = ~inside | (np.abs(logits) > 0.2)
        np.testing.assert_array_equal(mask[clear], (inside & (logits > 0))[clear])
        areas.append(mask.sum())
    assert np.count_nonzero(areas) > 5

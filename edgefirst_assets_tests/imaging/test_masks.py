import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pycocotools import mask as oracle

from edgefirst_assets.imaging.masks import (
    decode_class_map,
    decode_rle,
    encode_class_map,
    encode_rle,
    patch_to_rle,
    polygons_to_rle,
)

masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40))
points = st.tuples(*[st.integers(-50, 450).map(lambda tenths: tenths / 10)] * 2)
rings = st.lists(points, min_size=3, max_size=8).map(lambda ring: np.ravel(ring).tolist())
margins = st.sampled_from([0, 1, 7])


def reference_rle(mask):
    return oracle.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()


@given(masks)
def test_run_lengths_are_those_of_pycocotools(mask):
    assert encode_rle(mask) == reference_rle(mask)
    np.testing.assert_array_equal(decode_rle(reference_rle(mask), mask.shape[::-1]), mask)


@given(masks, margins, margins, margins, margins)
def test_a_patch_encodes_as_its_whole_frame_does(patch, left, top, right, bottom):
    frame = np.pad(patch, ((top, bottom), (left, right)))
    assert patch_to_rle(patch, left, top, frame.shape[::-1]) == reference_rle(frame)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0)])
def test_a_patch_without_area_is_an_empty_mask(shape):
    assert patch_to_rle(np.zeros(shape, bool), 1, 0, (5, 3)) == reference_rle(np.zeros((3, 5)))


@given(st.lists(rings, min_size=1, max_size=3))
def test_polygons_are_rasterised_as_pycocotools_does(outline):
    expected = oracle.merge(oracle.frPyObjects(outline, 30, 40))
    assert polygons_to_rle(outline, (40, 30)) == expected["counts"].decode()


@pytest.mark.parametrize(("highest", "mode"), [(255, "L"), (256, "I;16"), (65535, "I;16")])
def test_class_maps_are_kept_whole(highest, mode):
    class_map = np.array([[0, 1], [7, highest]])
    png = encode_class_map(class_map)
    assert Image.open(io.BytesIO(png)).mode == mode
    np.testing.assert_array_equal(decode_class_map(png), class_map)


def test_a_palette_png_gives_indices_not_colours():
    image, png = Image.fromarray(np.array([[0, 2, 1]], np.uint8)).convert("P"), io.BytesIO()
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    image.save(png, "PNG")
    assert decode_class_map(png.getvalue()).tolist() == [[0, 2, 1]]

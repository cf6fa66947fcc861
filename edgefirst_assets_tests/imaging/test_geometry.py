from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgefirst_assets.config import Fit, Interpolation
from edgefirst_assets.errors import SessionError
from edgefirst_assets.imaging.geometry import (
    Rect,
    clip_boxes,
    cxcywh_to_xyxy,
    pixels_to_box2d,
    plan_transform,
    xywh_to_xyxy,
    xyxy_to_xywh,
)
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets_tests.imaging.scenes import assert_covers, scenes

every_fit = pytest.mark.parametrize("fit", get_args(Fit))


@pytest.mark.parametrize(
    ("recipe", "source", "placed"),
    [
        (Recipe(640, 640), (1920, 1080), (0, 140, 640, 360)),
        (Recipe(640, 640), (320, 160), (0, 160, 640, 320)),  # enlarges too
        (Recipe(640, 640), (640, 637), (0, 1, 640, 637)),  # half of a slack of 3 rounds down
        (Recipe(640, 384), (500, 500), (128, 0, 384, 384)),
        (Recipe(416, 416, "pad"), (640, 427), (0, 0, 416, 277)),  # 277.55 is truncated
        (Recipe(320, 240, "resize"), (100, 700), (0, 0, 320, 240)),
        (Recipe(224, 224, "crop"), (512, 256), (-144, -16, 512, 256)),
        (Recipe(100, 100, window=(10, 20, 50, 25)), (640, 480), (0, 25, 100, 50)),
        (Recipe(64, 64), (4000, 1), (0, 31, 64, 1)),
    ],
)
def test_placement(recipe, source, placed):
    assert plan_transform(recipe, source).placed == placed


@pytest.mark.parametrize("window", [(1, 0, 64, 32), (0, 1, 64, 32), (100, 100, 5, 5)])
def test_a_window_outside_the_frame_is_refused(window):
    with pytest.raises(SessionError, match="outside this frame of 64 x 32"):
        plan_transform(Recipe(window=window), (64, 32))


def test_a_box_survives_letterboxing_3775_by_1571_to_1280():
    recipe = Recipe(1280, 1280)
    transform = plan_transform(recipe, (3775, 1571))
    box = np.array([[3000.0, 1200, 3770, 1571]])
    mapped = transform.boxes_to_input(box)
    np.testing.assert_allclose(transform.boxes_to_source(mapped.astype(np.float32)), box, atol=1e-3)
    image = np.zeros((1571, 3775, 3), np.uint8)
    image[1200:, 3000:3770] = 255
    assert_covers(transform.image_to_input(image, recipe)[..., 0] > 127, mapped[0], slack=0.5)


@every_fit
@given(data=st.data())
def test_a_box_maps_back_to_its_visible_part(fit, data):
    scene = data.draw(scenes(fit))
    transform = scene.transform
    seen = transform.boxes_to_source(np.array([transform.content.xyxy], float))[0]
    if fit != "crop":
        np.testing.assert_allclose(seen, transform.window.xyxy, atol=1e-9)
    back = transform.boxes_to_source(transform.boxes_to_input(scene.boxes))
    np.testing.assert_allclose(back, scene.boxes.clip(np.tile(seen[:2], 2), np.tile(seen[2:], 2)), atol=1e-9)


@every_fit
@given(data=st.data())
def test_a_mask_fills_its_box_and_maps_back(fit, data):
    scene = data.draw(scenes(fit))
    transform = scene.transform
    mask, box = transform.labels_to_input(scene.mask, fill=0), transform.boxes_to_input(scene.boxes)
    assert mask.shape == (scene.recipe.height, scene.recipe.width)
    assert_covers(mask, box[0], slack=0)
    back = transform.labels_to_source(mask, fill=0)
    assert_covers(back, transform.boxes_to_source(box)[0], slack=0.5 / np.array(transform.scale))


@every_fit
@pytest.mark.parametrize("interpolation", get_args(Interpolation))
@settings(max_examples=40)
@given(data=st.data())
def test_a_box_lies_on_its_objects_pixels(fit, interpolation, data):
    scene = data.draw(scenes(fit, interpolation))
    transform = scene.transform
    image = transform.image_to_input(scene.image, scene.recipe)
    outside = np.ones(image.shape[:2], bool)
    outside[transform.content.slices] = False
    assert (image[outside] == scene.recipe.fill).all()
    assert_covers(image[..., 0] > 127, transform.boxes_to_input(scene.boxes)[0], slack=scene.blur)


def test_a_map_of_another_size_is_stretched_over_the_frame():
    transform = plan_transform(Recipe(4, 4), (8, 4))
    mapped = transform.labels_to_input(np.array([[1, 2]], np.uint16), fill=9)
    assert mapped.tolist() == [[9] * 4, [1, 1, 2, 2], [1, 1, 2, 2], [9] * 4]
    assert (
        transform.labels_to_source(np.array([[1, 2]], np.uint16), fill=9).tolist() == [[1] * 4 + [2] * 4] * 4
    )


def test_what_the_model_did_not_see_gets_the_fill():
    transform = plan_transform(Recipe(2, 2, "crop", (1, 0, 4, 2), crop_fraction=1), (6, 2))
    assert transform.labels_to_source(np.ones((2, 2), np.uint8), fill=9).tolist() == [[9, 9, 1, 1, 9, 9]] * 2


def test_box_forms():
    xywh, xyxy = np.array([[10.0, 20, 30, 40]]), np.array([[10.0, 20, 40, 60]])
    np.testing.assert_array_equal(xywh_to_xyxy(xywh), xyxy)
    np.testing.assert_array_equal(xyxy_to_xywh(xyxy), xywh)
    np.testing.assert_array_equal(cxcywh_to_xyxy(np.array([[25.0, 40, 30, 40]])), xyxy)
    np.testing.assert_allclose(pixels_to_box2d(xywh, np.array([100, 80])), [[0.25, 0.5, 0.3, 0.5]])
    np.testing.assert_array_equal(clip_boxes(xyxy, Rect(15, 0, 100, 50)), [[15, 20, 40, 50]])

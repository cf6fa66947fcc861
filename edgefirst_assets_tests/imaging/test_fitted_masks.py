from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgefirst_assets import open_cache
from edgefirst_assets.config import Fit, Interpolation
from edgefirst_assets.imaging.masks import masks_to_input
from edgefirst_assets_tests.cache.sessions import Frame, build
from edgefirst_assets_tests.imaging.scenes import assert_covers, scenes
from edgefirst_assets_tests.imaging.test_masks import reference_rle

pytestmark = pytest.mark.parametrize("fit", get_args(Fit))


@settings(max_examples=50)
@given(data=st.data(), density=st.sampled_from([0, 0.01, 0.5, 1]))
def test_masks_equal_a_full_decode(fit, data, density):
    scene = data.draw(scenes(fit))
    mask = scene.mask & (np.random.default_rng(0).random(scene.mask.shape) < density)
    mapped, blank = masks_to_input([reference_rle(mask), None], scene.transform)
    np.testing.assert_array_equal(mapped, scene.transform.labels_to_input(mask, fill=0))
    assert not blank.any()


@settings(max_examples=25)
@given(data=st.data(), interpolation=st.sampled_from(get_args(Interpolation)))
def test_cached_truth_lies_on_its_objects_cached_pixels(fit, tmp_path_factory, data, interpolation):
    scene, path = data.draw(scenes(fit, interpolation)), tmp_path_factory.mktemp("scene") / "s.db"
    frame = Frame("a", objects=[("car", scene.rectangle)], masks=True, size=scene.size)
    build(path, [frame], recipe=scene.recipe)
    [sample] = open_cache(path)
    [box] = scene.transform.boxes_to_input(scene.boxes)
    assert_covers(sample.image[..., 0] > 127, box, slack=scene.blur)
    assert len(sample.boxes) == len(sample.masks) == (box[2:] > box[:2]).all()
    for cached_box, mask in zip(sample.boxes, sample.masks, strict=True):
        np.testing.assert_allclose(cached_box, box, atol=1e-4)
        assert_covers(mask, box, slack=0)

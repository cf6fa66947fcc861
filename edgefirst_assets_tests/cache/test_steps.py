import pickle

import numpy as np
import pytest

from edgefirst_assets import (
    NO_CLASS,
    CropResize,
    Keep,
    Normalize,
    Rename,
    TensorSettings,
    ToDevice,
    ToNumpy,
    collate,
    open_cache,
)
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets_tests.cache.sessions import Frame, build, named

SIGNED = Normalize(TensorSettings(normalize="signed"))
HALVE = CropResize(size=(32, 16))


@pytest.fixture
def cache(tmp_path):
    objects = [("car", (40, 8, 16, 8)), ("bus", (0, 0, 8, 8))]
    frames = [Frame("a", 0, objects, masks=True, class_map=np.array([[0, 255]])), Frame("b", 9)]
    build(tmp_path / "s.db", frames, named(semantic=["bus"], ignore_index=255), recipe=Recipe(64, 32))
    return open_cache(tmp_path)


@pytest.mark.parametrize(
    ("step", "keys"),
    [
        (Rename({"boxes": "bbox"}), {"bbox", "labels"}),
        (Rename({"boxes": "bbox"}, keep=True), {"bbox", "boxes", "labels"}),
        (Rename({"boxes": "labels", "labels": "boxes"}), {"boxes", "labels"}),
    ],
)
def test_rename_gives_what_it_declares(cache, step, keys):
    dataset = pickle.loads(pickle.dumps(cache.transformed(Keep("boxes", "labels"), step)))
    assert set(dataset[0]) == set(dataset.chain.gives) == keys
    np.testing.assert_array_equal(dataset["a"][step.gives[0]], cache[0].boxes)


@pytest.mark.parametrize(("interpolation", "blends"), [("bilinear", True), ("nearest", False)])
def test_annotations_follow_a_crop(cache, interpolation, blends):
    crop = CropResize(window=(24, 0, 24, 32), size=(48, 16), interpolation=interpolation)
    dataset = cache.transformed(crop)
    sample, background = dataset
    assert set(sample) == set(dataset.chain.gives)
    assert (sample["boxes"].tolist(), sample["labels"].tolist()) == ([[32, 4, 48, 8]], [1])
    np.testing.assert_array_equal(sample["masks"], [sample["image"][..., 0] > 127])
    assert (len(np.unique(sample["image"])) > 2) == blends
    assert sample["semantic"][0].tolist() == [0] * 16 + [NO_CLASS] * 32
    fit, stage = sample["transforms"]
    assert fit.boxes_to_source(stage.boxes_to_source(sample["boxes"])).tolist() == [[40, 8, 48, 16]]
    assert background["masks"].shape == (0, 16, 48)


def test_normalize(cache):
    sample = cache.transformed(SIGNED)[0]
    np.testing.assert_allclose(sample["tensor"], cache[0].image.transpose(2, 0, 1) / 127.5 - 1, atol=1e-6)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([Keep("boxes"), SIGNED], "Step 2, Normalize, needs `image`, but by then a sample has only: boxes"),
        ([Rename({"image": "x"}), Keep("image")], "Step 2, Keep, needs `image`"),
        ([Rename({"boxes": "labels"})], "two values under one key"),
        ([Rename({"boxes": "bbox"}), HALVE], "would leave `bbox` as it is"),
        ([SIGNED, HALVE], "would leave `tensor` as it is"),
        ([ToDevice("cpu", "boxes"), HALVE], "would leave `boxes` as it is"),
        ([ToDevice("cpu", "image"), SIGNED], "uint8 pixels in NumPy"),
        ([ToNumpy("tensor")], "needs `tensor`"),
    ],
)
def test_a_wrong_chain_fails_when_it_is_built(cache, steps, message):
    with pytest.raises(ConfigError, match=message):
        cache.transformed(*steps)


@pytest.mark.parametrize(
    "arguments",
    [{}, {"size": (0, 4)}, {"window": (-1, 0, 4, 4)}, {"size": (4, 4), "interpolation": "lanczos"}],
)
def test_an_impossible_crop_is_refused(arguments):
    with pytest.raises(ConfigError, match="CropResize"):
        CropResize(**arguments)


def test_a_window_beyond_the_image_is_refused(cache):
    with pytest.raises(ConfigError, match="reaches outside"):
        cache.transformed(CropResize(window=(60, 0, 8, 8)))[0]


def test_collate_stacks_images_and_lists_ragged_targets(cache):
    batch = collate(list(cache))
    assert batch["image"].shape == (2, 32, 64, 3)
    assert ([len(boxes) for boxes in batch["boxes"]], batch["name"]) == ([2, 0], ["a", "b"])
    alike = collate([cache[0], cache[0]])
    assert (type(alike["boxes"]), alike["semantic"].shape) == (list, (2, 32, 64))
    with pytest.raises(ConfigError, match="`image` differs in shape"):
        collate([cache[0], HALVE(cache[0])])

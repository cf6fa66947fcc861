import json
import shutil

import lmdb
import numpy as np
import polars as pl
import pytest

from edgefirst_assets import TensorSettings, open_cache
from edgefirst_assets.cache.validator_layout import pack_geometry, unpack_geometry
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.imaging.geometry import cxcywh_to_xyxy, plan_transform
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets_tests.imaging.scenes import assert_covers


@pytest.fixture
def folder(shared):
    return shared / "data/edgefirst/validator"


@pytest.fixture
def source(folder):
    """For each frame, its labels and its boxes in source pixels. The outlines are the boxes' rectangles."""
    frames = pl.read_ipc(folder / "ds/dataset.arrow").partition_by("frame")
    return [
        (rows["label"].to_list(), cxcywh_to_xyxy(rows["box2d"].to_numpy()) * (128, 64, 128, 64))
        for rows in frames
    ]


@pytest.mark.parametrize("task", ["det", "seg"])
@pytest.mark.parametrize(("version", "mask_step"), [("4.2.1", 1), ("6.0.9", 4)])
def test_objects_are_those_of_the_source(folder, source, tmp_path, task, version, mask_step):
    original = folder / f"cache-{version}/{task}.db"
    path = shutil.copyfile(original, tmp_path / "val.db")
    cache = open_cache(path)
    assert [sample.name for sample in cache] == [f"s_{n}.camera.jpeg" for n in (1, 2, 3)]
    for sample, (labels, boxes) in zip(cache, source, strict=True):
        assert [cache.classes[label] for label in sample.labels] == labels
        np.testing.assert_array_equal(sample.transform.boxes_to_source(sample.boxes), boxes)
        assert (sample.image.shape, sample.original_size, sample.semantic) == ((64, 64, 3), (128, 64), None)
        if task == "det":
            assert sample.masks is None
        else:
            for mask, box in zip(sample.masks, sample.boxes, strict=True):
                assert_covers(mask, box, slack=mask_step)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [original.read_bytes()]


def test_a_class_map_is_that_of_the_source(folder, source):
    cache = open_cache(folder / "cache-6.0.9/sem.db")
    assert cache.classes == ("cat", "dog", "background")
    for sample, (labels, boxes) in zip(cache, source, strict=True):
        for label, box in zip(labels, sample.transform.boxes_to_input(boxes), strict=True):
            assert_covers(sample.semantic == cache.classes.index(label), box, slack=1)


def test_without_images_they_are_recovered_from_the_tensors(folder, tmp_path):
    original = folder / "cache-6.0.9/det.db"
    path = shutil.copyfile(original, tmp_path / "val.db")
    with lmdb.open(str(path), subdir=False, lock=False, max_dbs=10) as environment:
        visual = environment.open_db(b"visual")
        with environment.begin(write=True) as transaction:
            transaction.drop(visual, delete=False)
    for wrong in (None, TensorSettings(dtype="uint8"), TensorSettings(layout="nhwc")):
        with pytest.raises(ConfigError, match="stored_as"):
            open_cache(path, stored_as=wrong)[0]
    recovered = open_cache(path, stored_as=TensorSettings(normalize="unsigned"))[0]
    np.testing.assert_array_equal(recovered.image, open_cache(original)[0].image)


@pytest.mark.parametrize("size", [(640, 480), (640, 630), (333, 500), (640, 640)])
@pytest.mark.parametrize("fit", ["letterbox", "pad", "resize", "crop"])
def test_geometry_reads_back(fit, size):
    transform = plan_transform(Recipe(640, 640, fit), size)
    assert unpack_geometry(pack_geometry(transform), size) == transform


def test_the_validators_own_form_for_pad_is_understood():
    packed = json.dumps([[416, 416], [[277 / 416, 1.0], [0, 138]]]).encode()
    assert unpack_geometry(packed, (640, 427)).placed == (0, 0, 416, 277)

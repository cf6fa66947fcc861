import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from edgefirst_assets.captures.containers.caffe import CaffeLmdb
from edgefirst_assets_tests.captures.building import PHOTO, boxes, codes


@pytest.fixture
def read(project, shared):
    def link_and_read(*paths, files=None, name="s"):
        folder = project.add(files or {}, name)
        for path in paths:
            (folder / path.rpartition("/")[2]).symlink_to(shared / "data" / path)
        return project.read(name=name)

    return link_and_read


def test_voc_100_is_the_same_in_three_formats(read):
    assert "`format` in session.toml" in read("voc_100").failure
    captures = [
        read("voc_100", files={"session.toml": f'format = "{f}"'}, name=f) for f in ("voc", "yolo", "coco")
    ]
    expected = sorted(boxes(captures[0]))
    assert (len(expected), captures[0].annotations["difficult"].sum()) == (273, 38)
    for capture in captures[1:]:
        found = sorted(boxes(capture))
        assert [row[:2] for row in found] == [row[:2] for row in expected]
        np.testing.assert_allclose([row[2:] for row in found], [row[2:] for row in expected], atol=0.1)


def test_coco_is_exact_and_its_arrow_twin_agrees(read, shared):
    capture = read("coco_val2017_129")
    document = json.loads((shared / "data/coco_val2017_129/instances.json").read_text())
    rows = {row["object_id"]: row for row in capture.annotations.filter(kind="object").to_dicts()}
    assert (len(rows), codes(capture)) == (1196, [])
    for entry in document["annotations"]:
        row = rows[str(entry["id"])]
        rle = coco_mask.frPyObjects(entry["segmentation"], *row["size"][::-1])
        rle = rle if entry["iscrowd"] else coco_mask.merge(rle)
        assert (row["box_pixels"], row["area"], row["rle"]) == (
            entry["bbox"],
            entry["area"],
            rle["counts"].decode(),
        )
    twin = read("coco_val2017_129/images", "edgefirst/coco_val2017_129.arrow", name="t")
    same = ("name", "label", "box_pixels", "rle", "ignore", "iscrowd")
    assert twin.annotations.select(same).rows() == capture.annotations.select(same).rows()
    assert (twin.classes, twin.category_ids) == (capture.classes, capture.category_ids)


@pytest.mark.parametrize(
    ("folder", "table", "bare"),
    [("cifar10_200", "trainLabels.csv", False), ("imagenet_100", "labels.csv", True)],
)
def test_every_image_gets_its_own_label(read, shared, folder, table, bare):
    capture = read(folder)
    lines = (shared / "data" / folder / table).read_text().splitlines()[bare:]
    found = {
        f"{file.rpartition('/')[2]},{label}"
        for file, label in capture.annotations.select("file", "label").rows()
    }
    assert (found, capture.bare_numbers) == (set(lines), bare)
    assert capture.annotations["group"].is_null().all()


def test_caffe_records_are_photographs(read, project, shared):
    capture = read("caffe_lmdb")
    database = CaffeLmdb(shared / "data/caffe_lmdb")
    assert capture.annotations["label_index"].to_list() == database.labels()
    assert (len(database), set(database.labels())) == (20, {0, 1})
    pictures = np.stack([frame.rgb() for frame in project.frames(capture)]).astype(int)
    assert pictures.shape == (20, 227, 227, 3)
    # A wrong layout would scatter neighbouring pixels, and colour these grey photos.
    assert max(np.abs(np.diff(pictures, axis=axis)).mean() for axis in (1, 2)) < 15
    assert (pictures == pictures[..., :1]).all()
    assert pictures.std(axis=(1, 2, 3)).min() > 30


def test_every_client_table_loads(read, shared):
    tables = sorted(path for path in shared.glob("data/edgefirst/client-*/*.*"))
    assert len(tables) == 9
    generated = dict.fromkeys(
        ["s1/s1_1.camera.jpeg", "s1/s1_2.camera.jpeg", "IMG_0042.jpg", "solo.jpg"], PHOTO
    )
    source = read("edgefirst/source_coco").annotations.filter(name="a").select("label", "box_pixels", "rle")
    for index, path in enumerate(tables):
        table = str(path.relative_to(shared / "data"))
        if path.stem == "generated":
            capture = read(table, files=generated, name=str(index))
            assert capture.annotations["frame"].to_list() == [42, 1, 2, None]
        else:
            capture = read(table, "edgefirst/source_coco/images", name=str(index))
            assert capture.annotations.filter(name="a").select(source.columns).equals(source)
        assert capture.failure is None


@pytest.mark.parametrize(
    ("folder", "kinds"),
    [
        ("voc_palette_masks", ["semantic"] * 3),
        ("edgefirst/client-2.19.0/ade", ["semantic"]),
        ("edgefirst/client-2.19.0/staged", ["object", "object", None, "object"]),
        ("edgefirst/client-2.19.0/vd", ["object", None, "object", "object", "object"]),
        ("edgefirst/validator/ds", ["object"] * 6),
        ("edgefirst/validator/mix", ["object"] * 4),
    ],
)
def test_datasets_work_as_they_stand(read, folder, kinds):
    capture = read(folder)
    assert (capture.annotations["kind"].to_list(), codes(capture)) == (kinds, [])


def test_regions_without_a_class_keep_their_flags(read):
    rows = read("edgefirst/client-2.19.0/vd").annotations.filter(name="v1")
    assert rows.select("label", "ignore", "exclude", "truncation").rows() == [
        ("pedestrian", False, False, 0),
        (None, True, False, 0),
        (None, False, True, 1),
    ]

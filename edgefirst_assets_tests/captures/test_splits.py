"""However a split is declared, its frames get their group."""

import pytest

from edgefirst_assets_tests.captures.building import PHOTO, coco, finding, voc, warnings

YOLO = {
    name: content
    for stem in "abc"
    for name, content in ((f"images/{stem}.jpg", PHOTO), (f"labels/{stem}.txt", "0 .5 .5 .1 .1"))
}
YOLO["classes.txt"] = "cat"
VOC = {
    name: content
    for stem in "abc"
    for name, content in ((f"JPEGImages/{stem}.jpg", PHOTO), (f"Annotations/{stem}.xml", voc()))
}
PHOTOS = {f"{stem}.jpg": PHOTO for stem in "abc"}
LISTS = {"first.txt": "./images/a.jpg\r\nimages\\b.jpg\r\n", "second.txt": "/mnt/old/images/c.jpg"}


def in_folders(*folders):
    return {
        name: content
        for folder, stem in zip(folders, "abc", strict=True)
        for name, content in ((f"{folder}/{stem}.jpg", PHOTO), (f"{folder}/{stem}.txt", ""))
    }


def groups(capture):
    return dict(capture.annotations.select("name", "group").rows())


DECLARATIONS = {
    "lists in data.yaml": YOLO | LISTS | {"data.yaml": "train: first.txt\nval: second.txt"},
    "folders in data.yaml": in_folders("x", "y", "z") | {"data.yaml": "path: ../set\ntrain: [x, y]\nval: z"},
    "another machine's paths": in_folders("p/img", "p/img", "q/img")
    | {"cfg/d.yaml": "train: C:\\d\\p\\img\nval: /d/q/img"},
    "data.yaml over the folders' names": in_folders("val", "val", "train")
    | {"data.yaml": "train: val\nval: train"},
    "Darknet's .data": YOLO
    | LISTS
    | {"obj.data": "classes = 1\ntrain = data/first.txt\nvalid = data/second.txt"},
    "plain lists": YOLO | {"train.txt": "a.jpg\nb.jpg", "valid.txt": "c.jpg"},
    "CVAT's subsets": in_folders("obj_Train_data", "obj_Train_data", "obj_Validation_data"),
    "ImageSets": VOC
    | {
        "ImageSets/Main/train.txt": "a\nb",
        "ImageSets/Main/val.txt": "c",
        "ImageSets/Main/trainval.txt": "a\nb\nc",
        "ImageSets/Main/cat_val.txt": "a -1",
        "ImageSets/Segmentation/val.txt": "a",
    },
    "trainval less val": VOC | {"ImageSets/Main/trainval.txt": "a\nb\nc", "ImageSets/Main/val.txt": "c"},
    "a COCO file each": PHOTOS
    | {
        "instances_train2017.json": coco(images=["a.jpg", "b.jpg"]),
        "instances_val2017.json": coco(images=["c.jpg"]),
    },
    "a CSV file each": PHOTOS
    | {"trainLabels.csv": "file,label\na.jpg,x\nb.jpg,x", "val.csv": "file,label\nc.jpg,x"},
    "a column of any name": PHOTOS | {"l.csv": "file,label,usage\na.jpg,x,train\nb.jpg,x,train\nc.jpg,x,val"},
    "the labels' folders": PHOTOS
    | {"labels/train/a.txt": "", "labels/train/b.txt": "", "labels/val/c.txt": ""},
    "a class called train": {"train/bus/a.jpg": PHOTO, "train/train/b.jpg": PHOTO, "val/train/c.jpg": PHOTO},
}


@pytest.mark.parametrize("way", DECLARATIONS)
def test_a_declared_split_is_followed(project, way):
    capture = project.read(DECLARATIONS[way])
    assert groups(capture) == {"a": "train", "b": "train", "c": "val"}
    assert warnings(capture) == []


def test_training_frames_are_known_beside_any_others(project):
    assert groups(project.read(in_folders("train", "train", "holdout"))) == {
        "a": "train",
        "b": "train",
        "c": None,
    }


def test_with_nothing_held_out_train_is_only_a_name(project):
    capture = project.read(YOLO | {"train.txt": "a.jpg\nb.jpg\nc.jpg", "data.yaml": "train: train.txt"})
    assert (set(groups(capture).values()), warnings(capture)) == ({None}, [])
    capture = project.read({"data.yaml": "train: train.txt\nval: ../valid/images"})
    assert "only training frames" in finding(capture, "doubtful")["cause"]


def test_a_frame_in_no_list_is_left_out_and_holds_the_verdict(project):
    capture = project.read(YOLO | {"train.txt": "a.jpg", "val.txt": "c.jpg\ngone.jpg"})
    assert (groups(capture), warnings(capture)) == (
        {"a": "train", "c": "val"},
        ["unlisted_image", "doubtful"],
    )
    assert "1 frame in no split's list" in capture.coverage.gap
    capture = project.read({"session.toml": 'group = "val"'})
    assert (groups(capture), capture.coverage.gap) == ({"a": "train", "b": "val", "c": "val"}, None)


def test_a_frame_in_both_lists_is_a_training_frame_unless_all_are(project):
    capture = project.read(YOLO | {"train.txt": "a\nb", "val.txt": "b\nc"})
    assert (groups(capture)["b"], warnings(capture)) == ("train", ["identical_images"])
    capture = project.read({"data.yaml": "train: images\nval: images"})
    assert (set(groups(capture).values()), warnings(capture)) == ({"val"}, ["identical_images"])

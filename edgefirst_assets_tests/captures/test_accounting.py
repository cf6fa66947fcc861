"""Every file and field is read, known to be harmless, or named in a finding. Guesses rest on evidence."""

import gzip

import numpy as np
import polars as pl
import pytest
from PIL import Image

from edgefirst_assets.imaging.masks import decode_class_map
from edgefirst_assets_tests.captures.building import (
    PHOTO,
    SIZE,
    boxes,
    coco,
    encoded,
    finding,
    table_bytes,
    voc,
    warnings,
)
from edgefirst_assets_tests.captures.test_containers import video

BOX = "0 0.2 0.25 0.2 0.3"
YOLO = {"a.jpg": PHOTO, "a.txt": BOX, "classes.txt": "cat"}
CAT = voc(("cat", 20, 10, 60, 40, 0))
BLOB = np.zeros(SIZE[::-1], np.uint8)
BLOB[10:40, 20:60] = 1
PAGES = encoded(Image.new("L", SIZE), "TIFF", save_all=True, append_images=[Image.new("L", SIZE, 9)])


def in_voc(extra):
    return {"a.jpg": PHOTO, "a.xml": CAT.replace("</object>", f"{extra}</object>")}


def in_coco(entry):
    return {"a.jpg": PHOTO, "l.json": coco(entry)}


@pytest.mark.parametrize(
    ("files", "named", "remedy"),
    [
        (YOLO | {"clip.xyz": b"?"}, "clip.xyz", 'ignore_files = "*.xyz"'),
        (YOLO | {"more.tar.gz": b"?"}, "more.tar.gz", 'ignore_files = "more.*"'),
        (YOLO | {"corrections.json": {"a": 1}}, "corrections.json", 'ignore_files = "corrections.json"'),
        (YOLO | {"a.json": {"bbox": [1]}}, "a.json", 'ignore_files = "*.json"'),
        (YOLO | {"b.tif": PAGES, "b.txt": ""}, "first of 2 pages", 'ignore_files = "b.*"'),
        (in_coco({"void": True}), "`void`", 'ignore_fields = "void"'),
        (in_coco({"score": 0.4}), "may be predictions", 'ignore_fields = "score"'),
        (in_coco({"attributes": {"second_label": "dog"}}), "`second_label`", 'ignore_fields = "second_*"'),
        (in_voc("<deleted>1</deleted>"), "`deleted`", 'ignore_fields = "deleted"'),
        (
            {"a.jpg": PHOTO, "l.csv": "file,label,x,y,w,h,angle\na.jpg,cat,2,2,9,9,30"},
            "`angle`",
            'ignore_fields = "angle"',
        ),
        (
            {
                "a.jpg": PHOTO,
                "l.arrow": table_bytes(pl.DataFrame({"name": ["a"], "label": ["x"], "keep": [True]})),
            },
            "`keep`",
            'ignore_fields = "keep"',
        ),
        (
            {"a.jpg": PHOTO, "l.json": [{"image_name": "a.jpg", "annotations": [], "flip": True}]},
            "`flip`",
            'ignore_fields = "flip"',
        ),
        ({"masks/a.png": encoded(BLOB)}, "look like masks", 'format = "images"'),
        (
            {"out/a.png": encoded(BLOB), "out/b.png": encoded(BLOB * 2)},
            "look like masks",
            'format = "images"',
        ),
        (
            {f"{outer}/{inner}/a.jpg": PHOTO for outer in ("ripe", "rotten") for inner in ("ann", "bo")},
            "and not ann, bo",
            "class_level = 1",
        ),
        (
            {f"{folder}/a.jpg": PHOTO for folder in ("cat", "dog", "unsorted")},
            "`unsorted`",
            'ignore_files = "unsorted/*"',
        ),
    ],
)
def test_what_is_not_read_is_named_and_its_remedy_works(project, files, named, remedy):
    (found,) = project.read(files).findings.filter(severity="warning").to_dicts()
    assert named in found["cause"]
    assert remedy.split()[0] in found["remedy"]
    capture = project.read({"session.toml": remedy})
    assert (warnings(capture), capture.failure) == ([], None)


def test_what_changes_nothing_is_no_warning(project):
    entry = {
        "attributes": {"occluded": True, "rotation": 0.0},
        "score": 1.0,
        "created_by_user": "x",
        "void": False,
    }
    document = coco(entry) | {"info": {"year": 2026}, "licenses": [{}]}
    document["images"][0] |= {"date_captured": "x", "flickr_url": "x", "license": 1, "extra": {"name": "x"}}
    beside = dict.fromkeys(
        ["README.roboflow.txt", "LICENSE", "calib.yaml", "gps.csv", "a.lidar.pcd", "run.log"], "x"
    )
    assert warnings(project.read({"a.jpg": PHOTO, "l.json": document} | beside)) == []


def test_a_new_unknown_file_is_noticed(project):
    project.add(YOLO)
    before = project.fingerprint()
    project.add({"notes.md": "x"})
    assert project.fingerprint() == before
    project.add({"clip.xyz": "x"})
    assert project.fingerprint() != before


@pytest.mark.parametrize(
    "files",
    [
        in_coco({"bbox": [60, 40, 80, 20], "attributes": {"rotation": 90.0, "track_id": 3}}),
        {
            "a.jpg": PHOTO,
            "a.xml": voc(("cat", 60, 40, 140, 60, 0)).replace(
                "</object>",
                "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes></object>",
            ),
        },
        {
            "a.jpg": PHOTO,
            "a.xml": "<annotation><object><name>cat</name><robndbox><cx>100</cx><cy>50</cy>"
            "<w>80</w><h>20</h><angle>1.5707963268</angle></robndbox></object></annotation>",
        },
        {"a.jpg": PHOTO, "a.txt": "0 .55 .1 .55 .9 .45 .9 .45 .1", "data.yaml": "task: obb\nnames: [cat]"},
    ],
)
def test_a_turned_box_is_scored_by_its_bounds_and_keeps_its_angle(project, files):
    capture = project.read(files)
    assert boxes(capture) == [("a", "cat", 90, 10, 20, 80)]
    assert (capture.annotations.select("rotation", "rle").row(0), warnings(capture)) == ((90, None), [])


def test_two_boxes_in_one_voc_object(project):
    assert "several <bndbox>" in project.read(in_voc("<bndbox></bndbox>")).failure


def test_keypoints_without_visibility(project):
    files = YOLO | {"a.txt": "0 0.7 0.6 0.2 0.4 0.65 0.5 0.75 0.7"}
    assert "kpt_shape: [2, 2]" in finding(project.read(files), "doubtful")["remedy"]
    capture = project.read({"data.yaml": "kpt_shape: [2, 2]"})
    assert capture.annotations.select("box_pixels", "keypoints").row(0) == (
        [120, 40, 40, 40],
        [130, 50, 2, 150, 70, 2],
    )
    capture = project.read({"data.yaml": "task: segment"})
    assert (capture.annotations["rle"].count(), warnings(capture)) == (1, [])


def test_coco_keypoints_are_kept_with_their_names(project):
    document = coco({"keypoints": [25, 15, 2, 0, 0, 0], "num_keypoints": 1})
    document["categories"][0]["keypoints"] = ["nose", "tail"]
    table = project.read({"a.jpg": PHOTO, "l.json": document}).annotations
    assert table.select("keypoints", "keypoint_names").row(0) == ([25, 15, 2, 0, 0, 0], ["nose", "tail"])


def test_panoptic_json_is_named(project):
    document = coco() | {"annotations": [{"image_id": 1, "file_name": "a.png", "segments_info": []}]}
    assert "COCO panoptic" in project.read({"a.jpg": PHOTO, "panoptic.json": document}).failure


def test_frames_that_cvat_calls_by_number_are_the_only_videos(project):
    labels = {f"obj_train_data/frame_{n:06}.txt": BOX for n in (0, 1)}
    capture = project.read(
        labels
        | {"clip.mp4": video(), "obj.names": "cone", "train.txt": "data/obj_train_data/frame_000000.PNG"}
    )
    assert capture.annotations.filter(kind="object").select("frame", "group").rows() == [(0, None), (1, None)]


def notes(**ids):
    return {"categories": [{"id": number, "name": name} for name, number in ids.items()]}


@pytest.mark.parametrize(
    ("names", "used", "is_doubtful"),
    [
        ({"classes.txt": "cone\nvan\nbus", "notes.json": notes(cone=1, van=2, bus=3)}, (1, 2), False),
        ({"classes.txt": "cone\nvan", "notes.json": notes(cone="1", van="0")}, (1, 0), False),
        ({"data.yaml": "classes:\n  4: cone\n  7: van"}, (4, 7), False),
        ({"data.yaml": "classes: {cone: 4, van: 7}"}, (4, 7), False),
        ({"data.yaml": "nc: 3\nnames: [cone, van]"}, (0, 1), True),
        ({"classes.txt": "0 cone\n1 van"}, (0, 1), False),
        ({"classes.txt": "1: cone\n2: van"}, (1, 2), False),
        ({"classes.txt": "1: cone\n2: van"}, (0, 1), False),
        ({"classes.txt": "1: cone\n2: van\n3: bus"}, (1, 2), True),
    ],
)
def test_class_ids_come_from_the_evidence(project, names, used, is_doubtful):
    capture = project.read(
        {"a.jpg": PHOTO, "a.txt": "\n".join(f"{each} .5 .5 .1 .1" for each in used)} | names
    )
    assert capture.annotations["label"].to_list() == ["cone", "van"]
    assert warnings(capture) == ["doubtful"] * is_doubtful


def test_names_that_start_with_a_number_stay_whole(project):
    assert project.read(YOLO | {"classes.txt": "20 mph\n30 mph"}).classes == ["20 mph", "30 mph"]


@pytest.mark.parametrize(
    "path", ["{}/monday/a.jpg", "{}/split_1/a.jpg", "2026-03-01/{}/a.jpg", "val/{}/images/a.jpg"]
)
def test_classes_are_the_level_of_folders_that_is_not_filing(project, path):
    paths = {path.format(name) for name in ("ripe", "rotten")}
    paths |= {each.replace("monday", "friday").replace("_1", "_2").replace("-01", "-02") for each in paths}
    capture = project.read(dict.fromkeys(paths, PHOTO))
    assert (capture.classes, warnings(capture)) == (["ripe", "rotten"], [])


@pytest.mark.parametrize("cell", ["mould crack", "mould|crack", '"mould, crack"', "\"['mould', 'crack']\""])
def test_a_cell_that_lists_classes(project, cell):
    files = {f"{name}.jpg": PHOTO for name in "abc"}
    capture = project.read(files | {"l.csv": f"image,labels\na.jpg,mould\nb.jpg,{cell}\nc.jpg,crack"})
    assert (capture.classes, finding(capture, "several_classes")["line"]) == (["crack", "mould"], 3)


@pytest.mark.parametrize(
    ("mask", "names"),
    [
        (BLOB * 255, {"classes.txt": "background\ncrack"}),
        (
            np.array([(0, 0, 0), (250, 50, 83)], np.uint8)[BLOB],
            {"labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncrack:250,50,83::"},
        ),
    ],
)
def test_masks_in_white_or_in_colours(project, mask, names):
    capture = project.read({"images/a.jpg": PHOTO, "masks/a.png": encoded(mask)} | names)
    np.testing.assert_array_equal(decode_class_map(capture.annotations["mask"][0]), BLOB)
    assert (capture.semantic_labels, warnings(capture)) == (["background", "crack"], [])


@pytest.mark.parametrize(("suffix", "pack"), [(".json", bytes), (".json.gz", gzip.compress)])
def test_side_files_of_frames_are_not_taken_for_a_table(project, suffix, pack):
    readings = pack(b'{"schema_version": 1, "samples": [{"accel": 9.8}]}')
    capture = project.read(YOLO | {"b.jpg": PHOTO, f"a{suffix}": readings, f"b{suffix}": readings})
    assert (capture.failure, capture.format) == (None, "darknet")

"""Keypoints and turned boxes as each tool writes them."""

import pytest

from edgefirst_assets.config import Config, config_from
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.schema.skeletons import COCO_PERSON, Skeleton
from edgefirst_assets_tests.captures.building import PHOTO, Project, coco, finding, warnings
from edgefirst_assets_tests.captures.tool_files import (
    cvat,
    cvat_box,
    cvat_image,
    labelme,
    labelme_shape,
    studio_box,
    studio_task,
    tag,
)

TURNED = [60, 10, 60, 50, 40, 50, 40, 10]
DOTA = "60 10 60 50 40 50 40 10 small-vehicle 0\n"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize(
    "files",
    [
        {"labelTxt/a.txt": f"imagesource:GoogleEarth\ngsd:0.14\n{DOTA}"},
        {"a.txt": "60.0,10.0,60.0,50.0,40.0,50.0,40.0,10.0,small-vehicle"},
        {"a.txt": "0 0.3 0.1 0.3 0.5 0.2 0.5 0.2 0.1", "classes.txt": "small-vehicle"},
        {"labels.xml": cvat(cvat_image("a.jpg", cvat_box("small-vehicle", 30, 20, 40, 20, rotation=90)))},
        {"labels.json": [studio_task("a.jpg", studio_box("small-vehicle", 60, 10, 40, 20, rotation=90))]},
    ],
    ids=["dota", "dota with commas", "yolo", "cvat", "label studio"],
)
def test_a_turned_box_is_the_same_in_every_format(project, files):
    capture = project.read({"a.jpg": PHOTO, **files})
    assert capture.annotations["corners"].to_list() == [pytest.approx(TURNED)]
    assert (capture.classes, warnings(capture)) == (["small-vehicle"], [])


def test_dota_has_difficult_objects_empty_files_and_faults_by_line(project):
    files = {
        "labelTxt/a.txt": DOTA + "1 1 9 1 9 9 1 9 ship 1",
        "labelTxt/b.txt": "",
        "labelTxt/c.txt": DOTA + "1 2 3 ship 0",
    }
    capture = project.read(files | {f"images/{name}.jpg": PHOTO for name in "abc"}, max_excluded=0.5)
    assert capture.annotations.select("name", "difficult").rows() == [("a", False), ("a", True), ("b", False)]
    fault = finding(capture, "bad_label")
    assert (fault["file"], fault["line"]) == ("labelTxt/c.txt", 2)


def clicked(label, **points):
    box = labelme_shape(label, "rectangle", [0, 0], [100, 100], group_id=1)
    return labelme(
        "a.jpg", box, *(labelme_shape(name, "point", point, group_id=1) for name, point in points.items())
    )


def test_clicked_points_take_the_configs_order(project):
    hand = {"Hand": {"names": ["wrist", "thumb", "index"]}}
    capture = project.read(
        {"a.jpg": PHOTO, "a.json": clicked("hand", Index=[5, 6], wrist=[1, 2])}, keypoints=hand
    )
    assert capture.annotations.select("keypoints", "keypoint_area").rows() == [
        ([1, 2, 2, 0, 0, 0, 5, 6, 2], 5300)
    ]
    capture = project.read({"a.json": clicked("hand", wrst=[1, 2])}, keypoints=hand)
    assert "Its keypoint `wrst` is not in its class's skeleton" in capture.failure


def test_a_persons_points_take_cocos_order(project):
    rows = project.read(
        {"a.jpg": PHOTO, "a.json": clicked("person", right_ankle=[5, 6], nose=[1, 2])}
    ).annotations
    assert rows["keypoints"].to_list() == [[1, 2, 2, *[0] * 45, 5, 6, 2]]
    assert rows["keypoint_names"].to_list() == [list(COCO_PERSON.names)]


def test_cvat_declares_its_skeleton(project):
    def label(name, kind, more=""):
        return tag("label", tag("name", name) + tag("type", kind) + more)

    drawing = tag("svg", '&lt;line x1="1" data-type="edge" data-node-from="2" data-node-to="1"&gt;')
    labels = label("hand", "skeleton", drawing) + "".join(
        label(name, "points", tag("parent", "hand")) for name in ("wrist", "thumb")
    )
    points = tag("points", label="thumb", points="50,60", occluded=1) + tag(
        "points", label="wrist", points="10,20"
    )
    document = cvat(cvat_image("a.jpg", tag("skeleton", points, label="hand")), meta=tag("labels", labels))
    capture = project.read({"a.jpg": PHOTO, "labels.xml": document})
    assert capture.annotations["keypoints"].to_list() == [[10, 20, 2, 50, 60, 1]]
    assert capture.skeletons == {"hand": Skeleton(("wrist", "thumb"), (), ((1, 0),))}


def test_data_yaml_declares_names_and_sigmas(project):
    settings = (
        "names: [hand]\nkpt_shape: [2, 2]\nkpt_names:\n  0: [wrist, thumb]\nkpt_oks_sigmas: [0.1, 0.2]\n"
    )
    files = {"a.jpg": PHOTO, "a.txt": "0 0.5 0.5 0.5 0.5 0.4 0.4 0.6 0.6", "data.yaml": settings}
    assert project.read(files).skeletons["hand"] == Skeleton(("wrist", "thumb"), (0.1, 0.2))
    assert "`kpt_oks_sigmas`" in project.read({"data.yaml": settings.replace(", 0.2", "")}).failure


def test_cocos_two_files_are_joined_by_their_ids(project):
    instances = coco({"bbox": [0, 0, 50, 50], "area": 900}, {"bbox": [60, 0, 50, 50]})
    first, category = instances["annotations"][0], instances["categories"][0]
    poses = instances | {
        "annotations": [first | {"keypoints": [1, 2, 2, 0, 0, 0]}],
        "categories": [category | {"keypoints": ["a", "b"], "skeleton": [[1, 2]], "sigmas": [0.1, 0.2]}],
    }
    capture = project.read(
        {"a.jpg": PHOTO, "instances_val.json": instances, "person_keypoints_val.json": poses}
    )
    assert capture.annotations.select("keypoints", "keypoint_area").rows() == [
        ([1, 2, 2, 0, 0, 0], 900),
        (None, None),
    ]
    assert capture.skeletons == {category["name"]: Skeleton(("a", "b"), (0.1, 0.2), ((0, 1),))}


def test_a_skeletons_edges_are_names_or_places():
    table = {"names": ["a", "b", "c"], "skeleton": [["a", "c"], [2, 3]]}
    assert Config(keypoints={"x": table}).skeletons["x"].edges == ((0, 2), (1, 2))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"names": ["a", "b"], "sigmas": [0.1]}, "2 names and 1 sigmas"),
        ({"sigmas": [0.0]}, "above 0"),
        ({"names": ["a", "A"]}, "one keypoint twice"),
        ({"names": ["a", "b"], "skeleton": [["a", "c"]]}, "joins `c`"),
        ({"names": ["a", "b"], "skeleton": [[1, 3]]}, "joins `3`"),
    ],
)
def test_a_skeleton_that_cannot_be_is_refused(tmp_path, table, message):
    with pytest.raises(ConfigError, match=f"`keypoints.x`: .*{message}"):
        config_from({"keypoints": {"x": table}}, tmp_path, "config")


def test_a_long_outline_with_commas_is_not_dota(project):
    capture = project.read({"a.jpg": PHOTO, "a.txt": "0," + "0.1,0.1,0.9,0.1,0.5,0.9," * 60})
    assert (capture.format, capture.annotations["corners"].count()) == ("darknet", 0)

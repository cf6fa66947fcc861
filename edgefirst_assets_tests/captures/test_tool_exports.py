"""Sessions as labelling tools, Kaggle and spreadsheets write them."""

import io
import zipfile

import numpy as np
import pytest

from edgefirst_assets.captures.files.settings import read_attributes
from edgefirst_assets_tests.captures.building import PHOTO, boxes, coco, codes, encoded, finding, photo

BOX = "1 0.5 0.5 0.2 0.2"


def labels(capture):
    return capture.annotations.select("file", "label").rows()


@pytest.mark.parametrize(("used", "classes"), [(1, ["fish"]), (0, ["Fish", "fish (2)"])])
def test_roboflows_project_is_no_class_unless_it_is_used(project, used, classes):
    document = coco({"category_id": used})
    document["categories"] = [
        {"id": 0, "name": "Fish", "supercategory": "none"},
        {"id": 1, "name": "fish", "supercategory": "Fish"},
    ]
    capture = project.read({"a.jpg": PHOTO, "_annotations.coco.json": document})
    assert (capture.classes, labels(capture)) == (classes, [("a.jpg", classes[0])])


@pytest.mark.parametrize("name", ["_darknet.labels", "_classes.txt"])
def test_roboflows_names_files(project, name):
    assert labels(project.read({"a.jpg": PHOTO, "a.txt": BOX, name: "cat\ndog"})) == [("a.jpg", "dog")]


def test_roboflows_mask_values(project):
    names = "Pixel Value, Class\r\n0, background\r\n1, road\r\n"
    mask = encoded(np.ones((100, 200), np.uint8))
    capture = project.read({"a.jpg": PHOTO, "a_mask.png": mask, "_classes.csv": names})
    assert (capture.format, capture.semantic_labels) == ("masks", ["background", "road"])


def test_names_that_were_not_found_are_reported(project):
    capture = project.read({"a.jpg": PHOTO, "a.txt": BOX, "my names.txt": "cat\ndog"})
    assert "names_file" in finding(capture, "assumed")["remedy"]


def test_a_list_of_images_is_not_taken_for_names_nor_a_readme_for_labels(project):
    capture = project.read({"a.jpg": PHOTO, "labels.txt": "a.jpg 3\n", "README.roboflow.txt": "Pets"})
    assert finding(capture, "unread_file")["cause"] == "No label format fits labels.txt."


def test_cvats_painted_masks_are_reported(project):
    mask = {"iscrowd": 1, "segmentation": {"counts": [2010, 30, 17960], "size": [100, 200]}}
    assert codes(project.read({"a.jpg": PHOTO, "i.json": coco(mask)})) == []
    assert codes(project.read({"i.json": coco(mask | {"attributes": {"occluded": False}})})) == [
        "crowd_masks"
    ]


def test_run_lengths_with_swapped_sides_are_refused(project):
    mask = {"segmentation": {"counts": [2010, 30, 17960], "size": [200, 100]}}
    assert "height and width" in project.read({"a.jpg": PHOTO, "i.json": coco(mask)}).failure


@pytest.mark.parametrize("keypoints", [" .4 .4 2 .6 .6 1", " .4 .4 2 0 0 0 .6 .6 2"])
def test_pose_labels_without_their_yaml_give_the_box(project, keypoints):
    capture = project.read({"a.jpg": PHOTO, "a.txt": BOX + keypoints})
    assert boxes(capture) == [("a", "1", 80, 40, 40, 20)]


def test_kaggles_sample_submission_is_not_truth(project):
    tables = {"trainLabels.csv": "id,label\n1,frog\n", "sampleSubmission.csv": "id,label\n1,cat\n2,cat\n"}
    capture = project.read(dict.fromkeys(["train/1.png", "test/1.png", "test/2.png"], PHOTO) | tables)
    assert (labels(capture), capture.failure) == ([("train/1.png", "frog")], None)


def test_file_names_go_before_row_numbers(project):
    capture = project.read(
        {"1.jpg": PHOTO, "2.jpg": PHOTO, "t.csv": "id,photo,label\n1,2.jpg,cat\n2,1.jpg,dog"}
    )
    assert labels(capture) == [("1.jpg", "dog"), ("2.jpg", "cat")]


def test_centres_under_the_headings_of_a_corner_are_refused(project):
    files = {"a.jpg": PHOTO, "t.csv": "image,class,x,y,w,h\na.jpg,cat,.9,.9,.2,.2"}
    assert "cx and cy" in project.read(files).failure
    assert boxes(project.read(columns={"x": "cx", "y": "cy"})) == [("a", "cat", 160, 80, 40, 20)]


def test_a_class_may_start_with_a_digit_in_a_table_without_a_header(project):
    capture = project.read({"a.jpg": PHOTO, "_annotations.csv": "a.jpg,1,2,31,42,50kmh\n"})
    assert boxes(capture) == [("a", "50kmh", 1, 2, 30, 40)]


@pytest.mark.parametrize("name", ["labels.csv", "Mappe1.csv"])
def test_windows_1252_is_named_with_its_remedy(project, name):
    capture = project.read({"a.jpg": PHOTO, name: "file;label\r\na.jpg;Fußgänger\r\n".encode("cp1252")})
    assert all(part in capture.failure for part in (f"{name}, line 2", "Windows-1252", '"CSV UTF-8"'))


def test_names_in_windows_1252_matter_only_where_they_are_needed(project):
    files = {"a.jpg": PHOTO, "classes.txt": "Bär\nKäfer".encode("cp1252")}
    assert project.read(files | {"i.json": coco({})}).failure is None
    assert "classes.txt, line 1" in project.read(files | {"a.txt": BOX}, "t").failure


def test_a_log_in_windows_1252_is_no_obstacle(project):
    log = "time;°C\r\n0.5;21\r\n".encode("cp1252")
    assert project.read({"a.jpg": PHOTO, "a.txt": BOX, "weather.csv": log}).failure is None


@pytest.mark.parametrize("key", ["unlabeled_images", "Unlabelled-Images", "unlabelled_image"])
def test_a_misspelt_setting_is_no_attribute(project, key):
    assert "`unlabelled_images`" in project.read({"a.jpg": PHOTO, "session.toml": f'{key} = "skip"'}).failure


def test_an_attribute_is_one_slice_however_its_accents_are_stored(project):
    project.add({"session.toml": 'site = "Zu\u0308rich"'})
    assert read_attributes(project.discover()["s"]) == {"site": "Z\u00fcrich"}


def test_settings_inside_an_archive_are_reported(project):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("x/a.jpg", photo())
        archive.writestr("x/session.toml", 'group = "train"')
    assert (
        finding(project.read({"x.zip": buffer.getvalue()}), "unread_file")["file"] == "x.zip/x/session.toml"
    )

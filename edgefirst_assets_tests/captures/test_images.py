"""Frames: found, named, checked and loaded."""

import io
import unicodedata
import zipfile

import numpy as np
import polars as pl
import pytest
from PIL import Image

from edgefirst_assets.captures.annotations.reading import read_session
from edgefirst_assets.captures.frames.duplicates import identical_frames
from edgefirst_assets.errors import SessionChangedError
from edgefirst_assets.schema.columns import ANNOTATIONS, FINDINGS, frames_of
from edgefirst_assets_tests.captures.building import (
    PHOTO,
    boxes,
    coco,
    codes,
    finding,
    photo,
    table_bytes,
    write,
)
from edgefirst_assets_tests.captures.test_discovery import zipped

LINE = "0 0.5 0.5 0.2 0.2"


@pytest.mark.parametrize(
    ("declared", "orientation", "expected_codes"),
    [((100, 200), 6, []), ((200, 100), 1, ["stored_orientation"])],
)
def test_labels_refer_to_the_upright_image_unless_their_size_says_otherwise(
    project, declared, orientation, expected_codes
):
    capture = project.read({"a.jpg": photo(orientation=6), "l.json": coco({}, size=declared)})
    assert capture.annotations.select("size", "orientation").row(0) == (list(declared), orientation)
    assert codes(capture) == expected_codes
    (frame,) = project.frames(capture)
    assert frame.rgb().shape == (*declared[::-1], 3)
    exported = Image.open(io.BytesIO(frame.encoded()[0]))
    assert not exported.getexif()
    np.testing.assert_array_equal(exported, frame.rgb())


def test_pixel_labels_for_another_size_exclude_the_frame(project):
    capture = project.read({"a.jpg": PHOTO, "l.json": coco({}, size=(400, 200))})
    assert "400 x 200" in finding(capture, "size_mismatch")["cause"]
    assert capture.failure


@pytest.mark.parametrize("content", [photo()[:1200], b"", b"<html>"], ids=["cut", "empty", "text"])
def test_a_broken_image_is_excluded_and_counted(project, content):
    files = {"a.jpg": PHOTO, "b.jpg": content, "l.json": coco({}, {"image_id": 2}, images=["a.jpg", "b.jpg"])}
    capture = project.read(files, max_excluded=0.5)
    assert (capture.excluded, capture.excluded_ids, capture.failure) == (1, ["2", "b"], None)
    assert capture.annotations["name"].to_list() == ["a"]
    assert finding(capture, "bad_image")["file"] == "b.jpg"
    failure = project.read().failure
    assert "b.jpg" in failure
    assert "max_excluded" in failure


def test_a_link_to_nowhere_is_excluded(project):
    (project.add({"a.jpg": PHOTO}) / "b.jpg").symlink_to("gone.jpg")
    assert finding(project.read(), "bad_image")["file"] == "b.jpg"


@pytest.mark.parametrize(("on_disk", "in_labels"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_names_in_any_script_and_form(project, on_disk, in_labels):
    name = "café 東 1"
    image, reference = (unicodedata.normalize(form, f"{name}.jpg") for form in (on_disk, in_labels))
    project.add({image: PHOTO, "l.json": coco({}, images=[reference])}, unicodedata.normalize(on_disk, name))
    capture = project.read(name=name)
    assert capture.annotations.select("session", "name").rows() == [(name, name)]
    assert project.frames(capture, name)[0].encoded() == (
        (project.discover()[name].path / image).read_bytes(),
        ".jpeg",
    )


def test_side_files_and_clutter_are_not_frames(project):
    table = pl.DataFrame({"name": ["s"], "frame": [1], "label": ["cat"], "box2d": [[0.5, 0.5, 0.2, 0.2]]})
    others = ["s_1.depth.png", "s_1.mask.png", "s_1.radar.png", "s_1.lidar.jpeg", "._s_001.camera.jpeg"]
    files = dict.fromkeys(["s_001.camera.jpeg", "__MACOSX/s_1.jpg", *others], PHOTO)
    capture = project.read(files | {"s_1.json": {"gps": 1}, "t.arrow": table_bytes(table)})
    assert capture.annotations.select("name", "frame", "file").rows() == [("s", 1, "s_001.camera.jpeg")]
    assert codes(capture) == []


@pytest.mark.parametrize("images", [("a.jpg", "a.png"), ("x/a.jpg", "y/a.jpg")])
def test_two_images_for_one_label_are_both_named(project, images):
    capture = project.read(dict.fromkeys(images, PHOTO) | {"labels/a.txt": LINE})
    assert all(image in finding(capture, "ambiguous_image")["cause"] for image in images)
    assert (capture.annotations.height, capture.excluded) == (0, 2)


@pytest.mark.parametrize("pattern", ["{kind}/{split}/1", "{split}/{kind}/1"])
def test_folders_tell_equal_stems_apart(project, pattern):
    files = {}
    for index, split in enumerate(["train", "val"]):
        files[pattern.format(kind="images", split=split) + ".jpg"] = PHOTO
        files[pattern.format(kind="labels", split=split) + ".txt"] = f"{index} 0.5 0.5 0.2 0.2"
    assert project.read(files).annotations.select("name", "group", "label").rows() == [
        (pattern.format(kind="images", split="train"), "train", "0"),
        (pattern.format(kind="images", split="val"), "val", "1"),
    ]


def test_a_label_does_not_move_to_a_namesake_in_another_folder(project):
    capture = project.read({"cat/2.png": PHOTO, "dog/1.png": PHOTO, "l.csv": "cat/1.png,cat\ncat/2.png,cat"})
    assert capture.annotations["file"].to_list() == ["cat/2.png"]
    assert finding(capture, "missing_image")["line"] == 1


def test_a_path_in_a_label_cannot_leave_the_session(project):
    write(project.root, {"outside.jpg": PHOTO})
    references = ["../../outside.jpg", str(project.root / "outside.jpg"), "C:\\data\\a.jpg"]
    capture = project.read({"a.jpg": PHOTO, "l.json": coco(images=references)})
    assert capture.annotations["file"].to_list() == ["a.jpg"]
    assert codes(capture) == ["missing_image"] * 2


def test_an_unlabelled_session(project):
    capture = project.read({"cam0/10.jpg": PHOTO, "cam1/2.jpg": PHOTO})
    assert (capture.labelled, capture.failure, capture.format) == (False, None, "images")
    assert capture.annotations.schema == ANNOTATIONS
    assert capture.annotations.select("name", "kind").rows() == [("10", None), ("2", None)]


def test_a_session_without_frames_fails(project):
    assert "no frames" in project.read({"notes.md": "x"}).failure


def test_identical_images_across_groups_and_sessions(project):
    first = project.read({"train/a.jpg": photo(), "val/b.jpg": photo(), "val/c.jpg": photo(1)})
    assert "train/a.jpg" in finding(first, "identical_images")["cause"]
    second = project.read({"d.jpg": photo(1), "e.jpg": photo(2)}, "t")
    found = identical_frames(pl.concat([frames_of(each.annotations) for each in (first, second)]))
    assert found.schema == FINDINGS
    assert found.select("session", "file").rows() == [("t", "d.jpg")]
    assert "val/c.jpg" in found["cause"][0]


def test_a_change_while_reading_is_noticed(project):
    capture = project.read({"a.jpg": PHOTO, "a.txt": LINE})
    listing = project.listing()
    project.add({"a.jpg": photo(5), "a.txt": LINE + "\n"})
    with pytest.raises(SessionChangedError):
        project.frames(capture)[0].rgb()
    with pytest.raises(SessionChangedError):
        read_session(project.discover()["s"], listing, project.config(), project.memo)


def test_an_archive_is_read_in_place(project):
    files = {"d\\é.jpg": photo(), "d/é.txt": LINE, "__MACOSX/d/._é.jpg": "x", "d/.DS_Store": "x"}
    write(project.sessions, {"s.zip": zipped(files)})
    capture = project.read()
    assert boxes(capture) == [("é", "0", 80, 40, 40, 20)]
    assert project.frames(capture)[0].encoded() == (photo(), ".jpeg")


def swollen():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.jpg", bytes(65 << 20))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: zipped({"../a.jpg": photo()}), "outside the archive"),
        (lambda: zipped({"a.jpg": photo()})[:500], "not a valid ZIP"),
        (swollen, "limit of 200"),
    ],
)
def test_a_bad_archive_is_refused(project, build, message):
    assert message in project.read({"d.zip": build()}).failure


def test_an_image_over_the_size_limit_is_not_read(project, monkeypatch):
    monkeypatch.setattr("edgefirst_assets.captures.files.session_files.MAX_IMAGE_BYTES", 100)
    assert "limit of 100" in finding(project.read({"a.jpg": PHOTO}), "bad_image")["cause"]

"""CVAT, labelme, Label Studio and MOTChallenge, shape by shape."""

import base64
import gzip
import math

import numpy as np
import pytest

from edgefirst_assets.imaging.masks import decode_rle
from edgefirst_assets_tests.captures.building import PHOTO, SIZE, boxes, encoded, finding, warnings
from edgefirst_assets_tests.captures.test_containers import FRAMES, video
from edgefirst_assets_tests.captures.tool_files import (
    cvat,
    cvat_box,
    cvat_image,
    labelme,
    labelme_shape,
    seqinfo,
    studio_box,
    studio_result,
    studio_task,
    tag,
)

STAIRS = np.array([[1, 0, 0], [1, 1, 0]], bool)


def only(capture, *columns):
    (row,) = capture.annotations.filter(kind="object").select(columns).rows()
    return row


def assert_stairs_at(capture, left, top):
    expected = np.zeros(SIZE[::-1], bool)
    expected[top : top + 2, left : left + 3] = STAIRS
    np.testing.assert_array_equal(decode_rle(*only(capture, "rle"), SIZE), expected)


def cvat_session(project, *shapes):
    return project.read({"a.jpg": PHOTO, "annotations.xml": cvat(cvat_image("a.jpg", *shapes))})


class TestCvat:
    def test_a_box_turns_about_its_centre(self, project):
        capture = cvat_session(project, cvat_box("cone", 60, 40, 80, 20, rotation=90))
        corners = [110, 10, 110, 90, 90, 90, 90, 10]
        assert only(capture, "box_pixels", "rotation", "corners", "rle") == (
            [90, 10, 20, 80],
            90,
            corners,
            None,
        )

    def test_a_mask_runs_along_the_rows_of_its_box(self, project):
        mask = tag("mask", label="cone", rle="0, 1, 2, 2, 1", left=7, top=5, width=3, height=2)
        assert_stairs_at(cvat_session(project, mask), 7, 5)

    def test_an_ellipse(self, project):
        capture = cvat_session(
            project, tag("ellipse", label="ball", cx=100, cy=50, rx=40, ry=20, rotation=90)
        )
        assert only(capture, "box_pixels", "area") == (
            [80, 10, 40, 80],
            pytest.approx(math.pi * 800, rel=0.02),
        )

    def test_grouped_outlines_are_one_object_and_grouped_boxes_are_not(self, project):
        parts = [tag("polygon", label="sofa", group_id=1, points=f"{x},0;{x + 9},0;{x},9") for x in (0, 50)]
        cars = [cvat_box("car", x, 50, 9, 9, group_id=2) for x in (0, 50)]
        assert boxes(cvat_session(project, *parts, *cars)) == [
            ("a", "sofa", 0, 0, 59, 9),
            ("a", "car", 0, 50, 9, 9),
            ("a", "car", 50, 50, 9, 9),
        ]

    def test_a_skeleton_gives_its_keypoints_to_the_box_of_its_group(self, project):
        joints = [("head", "20,10", 0, 0), ("hand", "30,40", 1, 0), ("foot", "0,0", 0, 1)]
        points = (
            tag("points", label=name, points=at, occluded=hidden, outside=out)
            for name, at, hidden, out in joints
        )
        skeleton = tag("skeleton", "".join(points), label="person", group_id=1)
        capture = cvat_session(project, skeleton, cvat_box("person", 10, 5, 40, 80, group_id=1))
        assert only(capture, "box_pixels", "keypoints", "keypoint_names") == (
            [10, 5, 40, 80],
            [20, 10, 2, 30, 40, 1, 0, 0, 0],
            ["head", "hand", "foot"],
        )
        assert warnings(capture) == []

    def test_attributes_are_applied_or_named(self, project):
        values = {"ignore": "true", "colour": "red", "parked": "yes", "towed": "false"}
        attributes = "".join(tag("attribute", value, name=name) for name, value in values.items())
        capture = cvat_session(
            project, cvat_box("car", 0, 0, 9, 9, attributes), tag("polyline", label="lane")
        )
        assert only(capture, "ignore") == (True,)
        assert "`parked`" in finding(capture, "unread_field")["cause"]
        assert "`polyline`" in finding(capture, "unread_shape")["cause"]
        assert warnings(project.read({"session.toml": 'ignore_fields = ["parked", "polyline"]'})) == []

    def test_subsets_and_gzip(self, project):
        images = (cvat_image(f"{name}.jpg", subset=name) for name in ("Train", "Validation"))
        files = {
            "Train.jpg": PHOTO,
            "Validation.jpg": PHOTO,
            "l.xml.gz": gzip.compress(cvat(*images).encode()),
        }
        assert project.read(files).annotations["group"].to_list() == ["train", "val"]

    @pytest.mark.parametrize("names", [None, "frame_{:06}.PNG", "day_{:02}.jpg"])
    def test_tracks_are_on_the_sessions_video_or_its_frames(self, project, names):
        def box(frame, outside=0):
            return tag("box", frame=frame, outside=outside, keyframe=1, xtl=frame, ytl=1, xbr=20, ybr=9)

        track = tag("track", box(2) + box(3) + box(4, outside=1), id=7, label="car")
        meta = f"<start_frame>0</start_frame><stop_frame>{FRAMES - 1}</stop_frame>"
        frames = (
            {f"images/{names.format(n)}": PHOTO for n in range(FRAMES)} if names else {"clip.mp4": video()}
        )
        capture = project.read(frames | {"annotations.xml": cvat(track, meta=meta)})
        objects = capture.annotations.filter(kind="object").select("frame", "object_id", "box_pixels")
        assert objects.rows() == [(2, "7", [2, 1, 18, 8]), (3, "7", [3, 1, 17, 8])]
        assert (capture.annotations.height, warnings(capture)) == (FRAMES, [])
        gap = tag("track", box(2) + box(6), id=7, label="car")
        assert "no shape on frame 3" in project.read({"annotations.xml": cvat(gap)}).failure


class TestLabelme:
    def read(self, project, *shapes, **more):
        return project.read({"a.jpg": PHOTO, "a.json": labelme("..\\old name.jpg", *shapes, **more)})

    def test_a_mask_starts_at_its_first_point(self, project):
        png = base64.b64encode(encoded(STAIRS.astype(np.uint8))).decode()
        assert_stairs_at(self.read(project, labelme_shape("cone", "mask", [7, 5], [9, 6], mask=png)), 7, 5)

    def test_a_circle_a_region_to_ignore_and_a_class(self, project):
        circle = labelme_shape("ball", "circle", [50, 50], [53, 54])
        ignored = labelme_shape("__ignore__", "rectangle", [0, 0], [9, 9])
        capture = self.read(project, circle, ignored, flags={"day": True, "night": False})
        assert capture.annotations.select("kind", "label", "ignore", "box_pixels").rows() == [
            ("class", "day", False, None),
            ("object", "ball", False, [45, 45, 10, 10]),
            ("object", None, True, [0, 0, 9, 9]),
        ]

    def test_points_in_a_group_are_keypoints_and_others_are_named(self, project):
        capture = self.read(
            project,
            labelme_shape("dog", "rectangle", [10, 10], [50, 50], group_id=0),
            labelme_shape("nose", "point", [20, 30], group_id=0),
            labelme_shape("fly", "point", [90, 90]),
        )
        assert only(capture, "object_id", "keypoints", "keypoint_names") == ("0", [20, 30, 2], ["nose"])
        assert warnings(capture) == ["unread_shape"]

    def test_a_cut_off_file_costs_only_its_frame(self, project):
        project.add({"b.jpg": PHOTO, "b.json": '{"version": "5.'})
        assert finding(self.read(project), "unreadable_file")["file"] == "b.json"


def packed_brush(mask):
    """A header, and then one run of 8-bit values for each pixel."""
    bits = f"{mask.size * 4:032b}{7:05b}" + "".join(f"{width - 1:04b}" for width in (3, 4, 8, 16))
    bits += "".join(f"100{3:03b}{255 * int(value):08b}" for value in mask.ravel())
    return list(int(bits + "0" * (-len(bits) % 8), 2).to_bytes(math.ceil(len(bits) / 8)))


class TestLabelStudio:
    def read(self, project, *tasks):
        return project.read({"images/a b.jpg": PHOTO, "project-1.json": list(tasks)})

    @pytest.mark.parametrize(
        "address",
        [
            "/data/upload/1/0f3a9c21-a b.jpg",
            "/data/local-files/?d=mnt/images/a%20b.jpg",
            "s3://bucket/a%20b.jpg?sig=1",
        ],
    )
    def test_a_box_turns_about_its_corner(self, project, address):
        capture = self.read(project, studio_task(address, studio_box("cone", 110, 10, 80, 20, rotation=90)))
        assert only(capture, "box_pixels", "rotation") == ([90, 10, 20, 80], 90)

    def test_a_brush(self, project):
        mask = np.zeros(SIZE[::-1], bool)
        mask[5:7, 7:10] = STAIRS
        brush = studio_result("brushlabels", "cone", {"format": "rle", "rle": packed_brush(mask)})
        assert_stairs_at(self.read(project, studio_task("a b.jpg", brush)), 7, 5)

    def test_a_label_and_a_keypoint_that_refer_to_a_region(self, project):
        box = studio_box("x", 20, 10, 40, 30, id="r")
        bare = box | {
            "type": "rectangle",
            "value": {k: v for k, v in box["value"].items() if "labels" not in k},
        }
        nose = studio_result("keypointlabels", "nose", {"x": 15, "y": 20, "width": 0.5}, id="k", parentID="r")
        capture = self.read(
            project, studio_task("a b.jpg", bare, studio_result("labels", "dog", bare["value"], id="r"), nose)
        )
        assert only(capture, "label", "box_pixels", "keypoints") == ("dog", [20, 10, 40, 30], [30, 20, 2])

    def test_ground_truth_goes_before_the_latest_and_a_skipped_task_is_unlabelled(self, project):
        task = studio_task("a b.jpg", studio_box("old", 0, 0, 9, 9), updated_at="2025")
        task["annotations"] += studio_task("", studio_box("new", 0, 0, 9, 9), updated_at="2026")[
            "annotations"
        ]
        capture = self.read(project, task)
        assert (only(capture, "label"), warnings(capture)) == (("new",), ["doubtful"])
        task["annotations"][0]["ground_truth"] = True
        project.add({"images/c.jpg": PHOTO})
        capture = self.read(project, task, studio_task("c.jpg", was_cancelled=True))
        assert (only(capture, "label"), warnings(capture)) == (("old",), ["unlabelled_image"])

    def test_json_min(self, project):
        region = studio_box("cone", 20, 10, 40, 30)["value"] | {"original_width": 200, "original_height": 100}
        task = {"image": "a b.jpg", "id": 1, "label": [region], "annotator": 1, "annotation_id": 4}
        assert boxes(self.read(project, task)) == [("a b", "cone", 20, 10, 40, 30)]

    def test_a_videos_box_moves_between_its_keys(self, project):
        size = {"y": 0, "width": 25, "height": 50}
        keys = [
            {"frame": 2, "enabled": True, "x": 0, **size},
            {"frame": 4, "enabled": False, "x": 50, **size},
        ]
        track = {"id": "t", "type": "videorectangle", "from_name": "box"}
        track["value"] = {"framesCount": FRAMES, "sequence": keys, "labels": ["car"]}
        task = studio_task("", track) | {"data": {"video": "/data/upload/1/0f3a9c21-clip.mp4"}}
        capture = project.read({"clip.mp4": video(), "project.json": [task]})
        rows = capture.annotations.filter(kind="object").select("frame", "object_id", "box_pixels").rows()
        assert rows == [(frame, "t", [16 * (frame - 1), 0, 16, 24]) for frame in (1, 2, 3)]
        assert capture.annotations.height == FRAMES


class TestMot:
    def test_frame_one_is_a_videos_first(self, project):
        capture = project.read(
            {"walk.mp4": video(), "gt/gt.txt": "1,4,-5,2,20,30,1,-1,-1,-1", "det/det.txt": "1,-1,0,0,5,5,9"}
        )
        assert only(capture, "frame", "object_id", "label", "box_pixels", "whole_box") == (
            0,
            "4",
            "person",
            [0, 2, 15, 30],
            [-5, 2, 20, 30],
        )
        assert (capture.annotations.height, warnings(capture)) == (FRAMES, [])

    def test_classes_and_flags_from_mot16_on(self, project):
        lines = [
            f"2,{track},{track},0,9,9,{flag},{kind},0.5"
            for track, (flag, kind) in enumerate([(1, 1), (0, 1), (0, 7), (0, 3)])
        ]
        frames = {f"img1/{n:06}.jpg": PHOTO for n in (1, 2)}
        capture = project.read(frames | {"gt/gt.txt": "\n".join(lines), "seqinfo.ini": seqinfo(2)})
        assert capture.annotations.select("name", "frame", "label", "ignore", "exclude").rows() == [
            ("walk", 1, None, False, False),
            ("walk", 2, "person", False, False),
            ("walk", 2, "person", True, False),
            ("walk", 2, None, False, True),
        ]
        assert (capture.classes, warnings(capture)) == (["person"], [])

    def test_each_sequence_of_a_download_has_its_own_frames(self, project):
        for name in ("a", "b"):
            project.add({f"{name}/img1/000001.jpg": PHOTO, f"{name}/gt/gt.txt": f"1,1,{ord(name)},0,9,9"})
        assert boxes(project.read()) == [("a", "person", 97, 0, 9, 9), ("b", "person", 98, 0, 9, 9)]

    def test_a_missing_image_shifts_no_other(self, project):
        files = {"img1/000001.jpg": PHOTO, "img1/000003.jpg": PHOTO, "seqinfo.ini": seqinfo(3)}
        capture = project.read(files | {"gt/gt.txt": "2,1,0,0,9,9\n3,1,5,0,9,9"})
        assert only(capture, "file", "box_pixels") == ("img1/000003.jpg", [5, 0, 9, 9])
        assert warnings(capture) == ["missing_image", "doubtful"]

    def test_an_empty_cell_shifts_no_other_and_an_empty_row_is_nothing(self, project):
        capture = project.read({"walk.mp4": video(), "gt/gt.txt": ",,,,,,\n1,1,,5,9,9,1,-1,-1,-1"})
        assert finding(capture, "bad_label")["line"] == 2

    def test_a_frame_zero_is_refused(self, project):
        assert "counts from 1" in project.read({"walk.mp4": video(), "gt/gt.txt": "0,1,0,0,9,9"}).failure

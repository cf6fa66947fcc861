"""Real exports of labelling tools, real sequences and real recordings."""

import gzip
import json
import shutil
from xml.etree import ElementTree

import pytest
from PIL import Image

from edgefirst_assets_tests.captures.building import encoded, warnings


def blank(width, height):
    return encoded(Image.new("1", (int(width), int(height))))


def counts(capture):
    objects = capture.annotations.filter(kind="object")
    frames = capture.annotations["file"].n_unique()
    return frames, objects.height, objects["rle"].count(), objects["rotation"].count()


@pytest.mark.parametrize(
    ("file", "expected", "tracks"),
    [
        ("images_street.xml", (12, 125, 0, 0), 0),
        pytest.param("images_rle_masks.xml.gz", (20, 313, 245, 20), 0, marks=pytest.mark.slow),
        ("video_tracks_traffic.xml", (221, 1740, 0, 0), 20),
    ],
)
def test_cvat(shared, project, file, expected, tracks):
    content = (shared / "data/exports/cvat" / file).read_bytes()
    root = ElementTree.fromstring(gzip.decompress(content) if file.endswith("gz") else content)
    frames = {each.get("name"): blank(each.get("width"), each.get("height")) for each in root.iter("image")}
    frames = frames or dict.fromkeys((f"frame_{n:06}.png" for n in range(221)), blank(1280, 720))
    capture = project.read(frames | {file: content})
    assert (counts(capture), warnings(capture)) == (expected, [])
    assert capture.annotations["object_id"].drop_nulls().n_unique() == tracks


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("bbox_detection", (3, 9, 0, 0)),
        ("instance_segmentation", (3, 14, 14, 0)),
        ("primitives", (1, 5, 3, 0)),
        ("video_annotation", (5, 15, 15, 0)),
    ],
)
def test_labelme(shared, project, folder, expected):
    for path in (shared / "data/exports/labelme" / folder).glob("*.json"):
        document = json.loads(path.read_text())
        project.add(
            {
                path.name: document,
                document["imagePath"]: blank(document["imageWidth"], document["imageHeight"]),
            }
        )
    assert counts(project.read()) == expected


@pytest.mark.parametrize(
    ("file", "expected"),
    [("data.json", (2, 4, 0, 0)), ("data_obb.json", (3, 25, 0, 25)), ("data_polygons.json", (1, 1, 1, 0))],
)
def test_label_studio(shared, project, file, expected):
    tasks = json.loads((shared / "data/exports/label_studio" / file).read_text())
    for task in tasks:
        region = task["annotations"][0]["result"][0]
        project.add(
            {f"{task['data']['image'][1:]}.png": blank(region["original_width"], region["original_height"])}
        )
    assert counts(project.read({file: tasks})) == expected


@pytest.mark.parametrize("name", ["TUD-Campus", "TUD-Campus-images"])
def test_motchallenge(shared, project, name):
    shutil.copytree(shared / "data/video" / name, project.sessions / "s")
    capture = project.read()
    assert (counts(capture), warnings(capture)) == ((71, 359, 0, 0), [])


@pytest.mark.parametrize(
    ("file", "topic", "frames"),
    [
        ("roboto_tiny.mcap", "/dvs/image_raw", 4),
        ("roboto_tiny.mcap", "/dvs1/image_raw", 3),
        ("aruco_images.bag", "", 1),
    ],
)
def test_recordings(shared, project, file, topic, frames):
    settings = {"session.toml": f'camera_topic = "{topic}"'} if topic else {}
    capture = project.read({file: (shared / "data/recordings" / file).read_bytes()} | settings)
    assert [frame.rgb().std() > 5 for frame in project.frames(capture)] == [True] * frames

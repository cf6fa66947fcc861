"""Public datasets and tools' output, as they are downloaded."""

import contextlib
import io
import json
import os
import re

import av
import cv2
import numpy as np
import pytest
from PIL import Image

import edgefirst_assets as ea
from edgefirst_assets.captures.files.listing import list_session
from edgefirst_assets.captures.frames.loading import FrameLoader, frame_refs
from edgefirst_assets.imaging.masks import decode_class_map
from edgefirst_assets.schema.columns import frames_of
from edgefirst_assets_tests.captures.building import SIZE, boxes, coco, codes, voc, warnings, write
from edgefirst_assets_tests.captures.tool_files import seqinfo

WIDTH, HEIGHT = SIZE


def png(values=None, seed=0):
    values = np.random.default_rng(seed).integers(256, size=(HEIGHT, WIDTH, 3)) if values is None else values
    Image.fromarray(np.uint8(values)).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def video(count, rate):
    with av.open(buffer := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("libx264", rate, {"g": "10"}, width=WIDTH, height=HEIGHT)
        for number in range(count):
            frame = av.VideoFrame.from_ndarray(np.full((HEIGHT, WIDTH, 3), 4 * number, np.uint8))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return buffer.getvalue()


def test_kitti(project):
    lines = "Car 0.00 0 -1.5 10 12 50 44 1.5 1.6 3.9 1 1.5 20 -1.5\r"
    lines += "DontCare -1 -1 -10 80 10 120 50 -1 -1 -1 -1000 -1000 -1000 -10\n"
    images = {
        f"training/image_{side}/00000{at}.png": png(seed=side + 9 * at) for side in (2, 3) for at in (0, 1)
    }
    labels = {"training/label_2/000000.txt": lines, "training/label_2/000001.txt": ""}
    capture = project.read(images | labels | {"training/calib/000000.txt": "P0: 7.2e+02 0 6.0e+02 0\n"})
    assert [each[1:] for each in boxes(capture)] == [("Car", 10, 12, 40, 32), (None, 80, 10, 40, 40)]
    assert capture.frames["file"].to_list() == [f"training/image_2/00000{at}.png" for at in (0, 1)]
    assert capture.annotations["ignore"].to_list() == [False, True, False] and capture.coverage.gap is None


def test_bdd100k(project):
    box = {"x1": 10, "y1": 20, "x2": 49, "y2": 59}
    labels = [
        {"id": "1", "category": name, "box2d": box, "attributes": {"occluded": True}}
        for name in ("car", "trailer")
    ]
    frames = [
        {"name": "a.png", "attributes": {"weather": "clear"}, "timestamp": 10000, "labels": labels},
        {"name": "b.png"},
    ]
    capture = project.read(
        {"images/100k/val/a.png": png(), "images/100k/val/b.png": png(seed=1), "labels/det_val.json": frames}
    )
    assert boxes(capture) == [("a", "car", 10, 20, 40, 40), ("a", "truck", 10, 20, 40, 40)]
    assert (capture.annotations["iscrowd"].to_list(), warnings(capture)) == ([False, True, False], [])


@pytest.mark.parametrize("kind", ["labelIds", "labelTrainIds"])
def test_cityscapes(project, kind):
    ids = np.tile(np.resize([7, 26, 0, 1] if kind == "labelIds" else [0, 13, 255, 255], WIDTH), (HEIGHT, 1))
    files = {}
    for seed, city in enumerate(("ulm", "jena")):
        stem = f"gtFine/val/{city}/{city}_000000_000019_gtFine"
        files |= {
            f"{stem}_{kind}.png": png(ids),
            f"{stem}_color.png": png(),
            f"{stem}_polygons.json": {"objects": []},
        }
        files[f"leftImg8bit/val/{city}/{city}_000000_000019_leftImg8bit.png"] = png(seed=seed + 1)
    capture = project.read(files)
    road, car, *void = decode_class_map(capture.annotations["mask"][0])[0, :4]
    assert [capture.semantic_labels[road], capture.semantic_labels[car], *void] == ["road", "car", 255, 255]
    assert (len(capture.frames), warnings(capture)) == (2, [])


def test_folders_are_no_classes_beside_a_file_that_may_hold_labels(project):
    files = {"ulm/a.png": png(), "jena/b.png": png(seed=1), "truth.xml": "<frames><frame/></frames>"}
    capture = project.read(files)
    assert not capture.labelled and 'format = "folders"' in capture.coverage.gap
    assert project.read({"session.toml": 'format = "folders"'}).classes == ["jena", "ulm"]


def test_edge_impulse(project):
    box, name = {"label": "van", "x": 24, "y": 16, "width": 32, "height": 30}, "a.jpg.4abc.ingestion-7d9f.png"
    files = {
        f"testing/{name}": png(),
        "testing/bounding_boxes.labels": json.dumps({"version": 1, "boundingBoxes": {name: [box]}}),
    }
    assert [each[1:] for each in boxes(project.read(files))] == [("van", 24, 16, 32, 30)]
    entries = [
        {
            "path": f"testing/{name}",
            "category": "testing",
            "label": {"type": "label", "label": "van"},
            "boundingBoxes": [box],
        },
        {"path": "training/b.png", "category": "training", "label": {"type": "label", "label": "bus"}},
    ]
    capture = project.read(
        {"training/b.png": png(seed=1), "info.labels": json.dumps({"version": 1, "files": entries})}
    )
    assert capture.annotations.select("kind", "label", "group").rows() == [
        ("object", "van", "test"),
        ("class", "bus", "train"),
    ]
    assert warnings(capture) == []
    assert "info.labels, line 1: It is not valid JSON" in project.read({"info.labels": ""}).failure


def test_hugging_face(project):
    lines = [
        {"file_name": "a.png", "objects": {"bbox": [[1, 2, 30, 40], [5, 6, 7, 8]], "categories": [1, 0]}},
        {"file_name": "b.png", "objects": {"bbox": [], "categories": []}},
    ]
    files = {
        "test/a.png": png(),
        "test/b.png": png(seed=1),
        "test/metadata.jsonl": "\n".join(map(json.dumps, lines)),
    }
    capture = project.read(files | {"classes.txt": "cat\ndog\n"})
    assert (
        boxes(capture) == [("a", "dog", 1, 2, 30, 40), ("a", "cat", 5, 6, 7, 8)] and len(capture.frames) == 2
    )
    assert (
        "metadata.jsonl, line 2"
        in project.read({"test/metadata.jsonl": f"{json.dumps(lines[0])}\n{{"}).failure
    )


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_caption_with_a_unicode_line_separator_stays_one_line(project, ending):
    entries = [
        {"file_name": name, "label": "cat", "caption": "A cat.\u2028Asleep\x85"}
        for name in ("a.png", "b.png")
    ]
    lines = ending.join(json.dumps(each, ensure_ascii=False) for each in entries)
    capture = project.read({"a.png": png(), "b.png": png(seed=1), "metadata.jsonl": lines.encode()})
    assert (capture.failure, capture.annotations["label"].to_list()) == (None, ["cat", "cat"])


def suggested(message):
    """The last setting that a message suggests."""
    return re.findall(r'(\w+ = (?:"[^"]+"|\{[^}]+\}))', message)[-1]


def test_raw_dumps_are_read_with_the_setting_that_the_error_suggests(project):
    rgb = np.zeros((HEIGHT, WIDTH, 3), np.uint8) + np.uint8([200, 40, 90])
    planes = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420).ravel()
    luma, chroma = np.split(planes, [WIDTH * HEIGHT])
    name = f"f_{WIDTH}x{HEIGHT}"
    files = {
        f"{name}.nv12": luma.tobytes() + chroma.reshape(2, -1).T.tobytes(),
        f"{name}.txt": "0 0.5 0.5 0.2 0.2\n",
    }
    capture = project.read({"session.toml": suggested(project.read(files).failure)})
    assert len(boxes(capture)) == 1
    np.testing.assert_allclose(project.frames(capture)[0].rgb(), rgb, atol=3)
    wrong = project.read({"session.toml": 'raw_frames = { size = [100, 50], encoding = "nv12" }'})
    assert "one frame of `raw_frames` has 7,500" in wrong.failure


def test_a_table_that_repeats_the_labels_gives_their_splits(project):
    rows = "filename,width,height,class,xmin,ymin,xmax,ymax\n{}.png,200,100,fox,24,16,56,48\n"
    files = {f"images/{name}.png": png(seed=ord(name)) for name in "ab"}
    files |= {f"annotations/{name}.xml": voc(("fox", 24, 16, 56, 48, 0)) for name in "ab"}
    capture = project.read(
        files | {"data/train_labels.csv": rows.format("a"), "data/test_labels.csv": rows.format("b")}
    )
    assert (capture.format, capture.frames["group"].to_list(), warnings(capture)) == (
        "voc",
        ["train", "test"],
        [],
    )
    failure = project.read({"data/test_labels.csv": rows.format("b").replace("24", "25")}).failure
    assert len(boxes(project.read({"session.toml": suggested(failure)}))) == 2


def test_label_studio_s_prefixes_and_a_script_are_harmless(project):
    files = {
        "images/gate.png": png(),
        "labels/3fa85f60-gate.txt": "0 0.5 0.5 0.2 0.2\n",
        "classes.txt": "cone\n",
    }
    capture = project.read(files | {"to_coco.py": "print('annotations')"})
    assert (len(boxes(capture)), codes(capture)) == (1, [])


def test_label_studio_s_video_labels_are_placed_by_time(project):
    keys = [
        {"frame": frame, "time": frame / 24, "enabled": True, "x": x, "y": 0, "width": 10, "height": 50}
        for frame, x in ((1, 0), (48, 58.75))
    ]
    value = {"framesCount": 48, "duration": 2.0, "labels": ["van"], "sequence": keys}
    result = {"id": "r", "type": "videorectangle", "from_name": "box", "to_name": "video", "value": value}
    tasks = [{"data": {"video": "/data/upload/1/clip.mp4"}, "annotations": [{"result": [result]}]}]
    capture = project.read({"clip.mp4": video(60, 30), "export.json": tasks})
    assert [each[2] for each in boxes(capture)] == pytest.approx([*range(0, 118, 2), 117.5])


def test_browsing_a_video_in_any_order_gives_the_frames_that_playing_it_does(project, monkeypatch):
    monkeypatch.setattr("edgefirst_assets.captures.frames.loading._RECENT_PIXELS", 3 * WIDTH * HEIGHT)
    capture = project.read({"clip.mp4": video(45, 30)})
    played, refs = (
        [each.rgb() for each in project.frames(capture)],
        frame_refs(frames_of(capture.annotations)),
    )
    loader = FrameLoader(project.discover()["s"], browses=True)
    for number in [*range(44, -1, -1), 30, 31, 9, 10, 44]:
        assert (loader.load(refs[number]).rgb() == played[number]).all()


def test_labels_and_imported_results_need_no_images(tmp_path):
    truth = "".join(f"{frame},1,{10 + frame},20,30,40,1,1,1\n" for frame in range(1, 6))
    write(tmp_path / "sessions/walk", {"gt/gt.txt": truth, "seqinfo.ini": seqinfo(6)})
    write(tmp_path / "sessions/photos", {"labels.json": coco({}, categories={1: "person"})})
    found = [{"image_id": 1, "category_id": 1, "bbox": [20, 10, 40, 30], "score": 0.9}]
    write(
        tmp_path / "results", {"walk.txt": truth.replace("1,1,1\n", "0.9,-1,-1,-1\n"), "photos.json": found}
    )
    config = '[models.m]\npredictions = "results"\n[gate]\ncandidate = "m"\n'
    config += 'rules = [{ metric = "box.ap", min = 0.5 }]\n'
    (tmp_path / "edgefirst-assets.toml").write_text(config)
    results = ea.run(tmp_path)
    assert (results["box.ap"], results.result.validation.models["m"].frames) == (pytest.approx(1), 7)
    assert not results.result.incomplete and "could not be made" not in results.report.read_text()
    (tmp_path / "edgefirst-assets.toml").write_text("caches = [{ size = 64 }]\n" + config)
    assert "has no image" in ea.run(tmp_path).result.incomplete[0]


def test_a_listing_without_inodes_is_still_stable(project, monkeypatch):
    """On Windows, a directory entry's status has the inode 0."""

    class Entry:
        def __init__(self, entry):
            self.name, self.path, self._entry = entry.name, entry.path, entry

        def __getattr__(self, name):
            return getattr(self._entry, name)

        def stat(self, **options):
            status = self._entry.stat(**options)
            times = {name: getattr(status, name) for name in ("st_mtime_ns", "st_ctime_ns")}
            return os.stat_result((status[0], 0, *status[2:]), times)

    project.add({"a.jpg": png(), "labels.json": coco({})})
    source, scandir = project.discover()["s"], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: contextlib.nullcontext([*map(Entry, scandir(path))]))
    assert list_session(source, project.config()).files["a.jpg"].st_ino and project.read().failure is None

"""A tracker on another model's detections."""

import numpy as np
import pytest
from edgefirst.tracker import ByteTrack

from edgefirst_assets.errors import ConfigError
from edgefirst_assets.pipeline.planning import session_plan
from edgefirst_assets_tests.deployed.walks import IMPORTED, add_video, add_walks, along, predictions_of
from edgefirst_assets_tests.models.graphs import constant_model
from edgefirst_assets_tests.toy import MODEL

pytestmark = pytest.mark.usefixtures("no_report")

TRACKED = '[models.tracked]\nfrom = "m"\ntracker = "bytetrack"\n'
VIDEOS = ("KITTI-17", "MOT16-09", "PETS09-S2L1", "TUD-Campus", "TUD-Stadtmitte")


def tracked_directly(shared, name):
    """The library's tracks for a sequence's public detections, as rows of frame, id and box."""
    source = shared / "data/video" / name
    info = dict(line.split("=") for line in (source / "seqinfo.ini").read_text().split() if "=" in line)
    size = np.tile([int(info["imWidth"]), int(info["imHeight"])], 2)
    detections = np.loadtxt(source / "det/det.txt", delimiter=",")
    tracker, numbers, rows = ByteTrack(high_conf=0.5, lifespan_ns=15), {}, []
    for frame in range(1, int(info["seqLength"]) + 1):
        own = detections[(detections[:, 0] == frame) & (detections[:, 6] >= 0.1)]
        xyxy = np.hstack([own[:, 2:4], own[:, 2:4] + own[:, 4:6]]) / size
        arrays = xyxy.astype(np.float32), own[:, 6].astype(np.float32), np.zeros(len(own), np.uintp)
        for row, track in zip(own, tracker.update(*arrays, frame), strict=True):
            if track:
                rows.append([frame, numbers.setdefault(track.uuid, len(numbers) + 1), *row[2:6]])
    return np.array(rows)


def test_ids_survive_a_gap_and_a_batch_and_new_parameters_redo_only_the_tracker(toy):
    steps = [20 + index / 2 for index in range(300)]
    true = {1: along(30, *steps), 2: along(70, *reversed(steps))}
    add_walks(toy, "a", true, {1: along(30, *steps[:50], *[None] * 5, *steps[55:]), 2: true[2]})
    toy.configure(models=IMPORTED + TRACKED)
    toy.run_steps()
    assert (toy.metric("track.id_switches", "tracked"), toy.metric("track.mota", "tracked")) == (0, 595 / 600)
    assert "predictions_m" in session_plan(toy.project()).steps["predictions_tracked"].upstream

    before = toy.files()
    toy.configure(
        models=IMPORTED + TRACKED.replace('"bytetrack"', '{ name = "bytetrack", lifespan_frames = 2 }')
    )
    toy.run_steps()
    assert toy.metric("track.id_switches", "tracked") == 1
    assert toy.files()["predictions/m/a.arrow"] == before["predictions/m/a.arrow"]


def test_frames_whose_detections_join_no_track_are_still_scored(toy):
    walks = {1: along(30, 20, 21, 22)}
    add_walks(toy, "a", walks, walks)
    toy.configure(
        models=IMPORTED + TRACKED.replace('"bytetrack"', '{ name = "bytetrack", high_conf = 0.95 }')
    )
    assert toy.run_steps()["models"]["tracked"]["frames"] == 3
    assert predictions_of(toy, "tracked", "a")["score"].to_list() == [None] * 3
    assert toy.metric("box.recall", "tracked") == 0


def test_single_images_keep_their_detections(toy):
    toy.add_session("a")
    toy.configure(models=MODEL + TRACKED.replace('"m"', '"toy"'))
    assert any("has no sequence" in each for each in toy.run_steps()["warnings"])
    assert toy.metric("box.recall", "tracked") == 1


@pytest.mark.parametrize(
    ("models", "said"),
    [
        (MODEL + 'tracker = "bytetrack"', "name the detector in `from`"),
        (IMPORTED + TRACKED + "nms_iou = 0.5", "`nms_iou` has no effect on a tracker"),
        (IMPORTED + TRACKED.replace("bytetrack", "sort"), "should be 'bytetrack'"),
        (TRACKED + TRACKED.replace("tracked", "m", 1).replace('"m"', '"tracked"'), "forms a cycle"),
        ('[models.m]\npath = "model.onnx"\nlabels = ["a", "b"]\n' + TRACKED, "predicts `class` and no boxes"),
    ],
)
def test_mistakes_in_the_config(toy, models, said):
    constant_model(toy.folder, [np.zeros(2)])
    toy.configure(models=models)
    with pytest.raises(ConfigError, match=said):
        toy.project().model("tracked")


@pytest.mark.slow
def test_the_tracks_of_the_reference_videos_are_the_librarys(toy, shared):
    for name in VIDEOS:
        add_video(toy, shared, name)
    toy.configure(models=IMPORTED + TRACKED)
    toy.run_steps()
    for name in VIDEOS:
        rows = predictions_of(toy, "tracked", name)
        first = rows["frame"].min()
        ours = [
            [frame - first + 1, int(track), *box]
            for frame, track, box in rows.select("frame", "object_id", "box_pixels").drop_nulls().rows()
        ]
        np.testing.assert_allclose(ours, tracked_directly(shared, name), err_msg=name)

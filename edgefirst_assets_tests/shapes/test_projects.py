"""Keypoints, turned boxes and tracks all the way: through a board, the cache, the pages and an export."""

import json
import math

import numpy as np
import polars as pl
import pytest

import edgefirst_assets as ea
from edgefirst_assets.commands.export import export_sessions
from edgefirst_assets_tests.boards.bench import Bench, predictions
from edgefirst_assets_tests.captures.building import photo, write
from edgefirst_assets_tests.explorer.conftest import exploring, links
from edgefirst_assets_tests.models.graphs import constant_model, table
from edgefirst_assets_tests.shapes.sequences import random_sequence, write_sequence
from edgefirst_assets_tests.toy import Toy

HANDS = '[keypoints.hand]\nnames = ["wrist", "<thumb>"]\nsigmas = [0.1, 0.05]\nskeleton = [[1, 2]]\n'
MODEL = '[models.m]\npath = "model.onnx"\nlabels = ["hand"]\n'
IMPORTED = '[models.m]\npredictions = "m"\n'
POSE, TURNED = "0 0.5 0.5 0.25 0.25 0.25 0.25 2 0.75 0.75 2", "0 0.5 0.25 0.75 0.5 0.5 0.75 0.25 0.5"


def labelled(folder, line, models, size=(192, 128)):
    project = Toy(folder, models=models)
    write(
        project.sessions / "s",
        {"a.jpg": photo(1, size), "a.txt": line, "b.jpg": photo(2, size), "classes.txt": "hand"},
    )
    return project


@pytest.fixture
def posed(tmp_path):
    """The model puts the thumb 20 pixels off."""
    constant_model(tmp_path, [table(50, 11, {0: [48, 32, 24, 16, 0.9, 24, 16, 1, 62, 48, 1]}).T])
    return labelled(tmp_path, POSE, f"{HANDS}{MODEL}keypoint_shape = [2, 3]\n")


@pytest.fixture
def turned(tmp_path):
    side = 16 * math.sqrt(2)
    constant_model(
        tmp_path, [table(50, 6, {0: [32, 32, side, side, 0.9, math.pi / 4]}).T], shape=(1, 3, 64, 64)
    )
    return labelled(tmp_path, TURNED, f'{MODEL}decoder = "yolo_obb"\n', (128, 128))


@pytest.fixture
def tracked(tmp_path):
    project, rng = (
        Toy(tmp_path, models=IMPORTED + '[models.detector]\npredictions = "d"\n'),
        np.random.default_rng(4),
    )
    for name in "ab":
        labels, results = random_sequence(rng, 30)
        write_sequence(project.sessions / name, labels, 30)
        without_ids = "".join("{},-1,{}\n".format(*line.split(",", 2)[::2]) for line in results.splitlines())
        write(tmp_path, {f"m/{name}.txt": results, f"d/{name}.txt": without_ids})
    return project


def report_of(project):
    return (project.store / "validation_metrics/report.html").read_text()


@pytest.mark.parametrize(
    ("line", "result", "metric"), [(POSE, POSE, "pose.ap"), (TURNED, TURNED, "obb.ap")], ids=["pose", "obb"]
)
def test_ultralytics_text_is_imported(tmp_path, no_report, line, result, metric):
    project = labelled(tmp_path, line, HANDS + IMPORTED + "keypoint_shape = [2, 3]\n" * (line == POSE))
    write(tmp_path, {"m/s/a.txt": f"{result} 0.9\n"})
    assert project.run_steps()["models"]["m"]["metrics"][metric] == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["posed", "turned"])
def test_a_board_gives_the_same_shapes(request, tmp_path, no_report, kind):
    project = request.getfixturevalue(kind)
    project.run_steps()
    here = predictions(tmp_path, "m")
    project.config.write_text(project.config.read_text() + Bench(tmp_path / "board").key)
    project.run_steps()
    assert here["corners"].count() + here["keypoints"].count() == 2
    assert predictions(tmp_path, "m").equals(here)


def test_new_sigmas_only_score_again(posed, no_report):
    assert posed.run_steps()["models"]["m"]["metrics"]["keypoint.recall"] == 0.5
    before = posed.files()
    posed.config.write_text(posed.config.read_text().replace("0.05", "0.5"))
    assert posed.run_steps()["models"]["m"]["metrics"]["keypoint.recall"] == 1
    changed = {
        name.partition("/")[0] for name, identity in posed.files().items() if identity != before.get(name)
    }
    assert "session_metrics" in changed and not changed & {"annotations", "lmdb_cache", "predictions"}


def test_the_cache_and_its_transforms_move_keypoints(posed, no_report):
    posed.run_steps()
    sample, blank = ea.open_cache(next((posed.store / "lmdb_cache").iterdir()))
    assert sample.keypoints.tolist() == [[[24, 16, 2], [72, 48, 2]]]
    assert (blank.keypoints.shape, sample.corners, sample.tracks) == ((0, 2, 3), None, None)
    cropped = ea.CropResize(window=(8, 8, 44, 28), size=(88, 56))(sample)
    assert cropped["keypoints"].tolist() == [[[32, 16, 2], [128, 80, 0]]]
    assert ea.Chain(ea.Rename({"boxes": "corners"}))(sample)["corners"] is sample.boxes


def test_the_cache_moves_corners_and_the_pages_turn_them(turned):
    assert turned.run_steps()["models"]["m"]["metrics"]["obb.recall"] == 1
    sample = ea.open_cache(next((turned.store / "lmdb_cache").iterdir()))[0]
    assert sample.corners.tolist() == [[[32, 16], [48, 32], [32, 48], [16, 32]]]
    assert ea.CropResize(window=(20, 0, 40, 64))(sample)["corners"][0, :, 0].tolist() == [12, 28, 12, -4]
    assert 'd="M270.0 135.0 405.0 270.0 270.0 405.0 135.0 270.0z"' in report_of(turned)
    with exploring(turned.config) as client:
        assert (
            client.get("/frame?session=s&name=a").text.count('class="oriented" d="M64.0 32.0 96.0 64.0') == 2
        )
        assert "64.0 32.0 96.0 64.0" in client.get("/objects.csv?outcome=found").text


def test_a_keypoint_leads_to_its_pixels(posed):
    posed.run_steps()
    report = report_of(posed)
    assert 'class="skeleton"' in report and "&lt;thumb&gt;" in report and "<thumb>" not in report
    missed = ea.open_results(posed.folder).objects(task="keypoint", outcome="missed")
    assert missed.select("keypoint", "cause", "distance").rows() == [("<thumb>", "poor_box", 20)]
    with exploring(posed.config) as client:
        (address,) = (
            address for text, address in links(client.get("/?task=keypoint").text) if text == "<thumb>"
        )
        grid = client.get(address).text
        assert ">1 object<" in grid and "20.0 pixels off" in grid
        frame = client.get(next(address for _, address in links(grid) if address.startswith("/frame"))).text
        assert (
            'class="bones" d="M48.0 32.0 144.0 96.0"' in frame
            and 'class="bones" d="M48.0 32.0 124.0 96.0"' in frame
        )
        assert 'class="skeleton"' in client.get("/objects?task=pose").text
        assert client.get("/objects?task=pose&keypoint=wrist").status_code == 400
        assert client.get("/tracks").status_code == 404


def test_a_switch_leads_to_its_frame(tracked):
    rule = '[gate]\ncandidate = "m"\n[[gate.rules]]\n'
    rule += 'metric = "track.id_switches"\nmax = 0\nwhere = { session = "a" }\n'
    tracked.config.write_text(tracked.config.read_text() + rule)
    models, results = tracked.run_steps()["models"], ea.open_results(tracked.folder)
    switches = models["m"]["slices"]["session=a"]["metrics"]["track.id_switches"]
    assert switches > 0 and results.verdict == "block"
    assert 'class="switch"' in report_of(tracked)
    with exploring(tracked.config) as client:
        by_text = dict(links(client.get("/").text))
        assert "track.hota" in client.get("/").text.replace("<wbr>", "")  # the failed rule's task
        assert f">{switches} objects<" in client.get(by_text["Objects that it counts"]).text
        page = client.get(by_text["Timelines"] + "&session=a").text
        assert page.count('class="switch"') == switches
        row = results.tracks("m", session="a").filter(cause="id_switch").row(0, named=True)
        address = next(
            address
            for text, address in links(page)
            if text == f"From frame {row['frame']}: found as id {row['result_track']}"
        )
        assert f"person #{row['result_track']} " in client.get(address).text
        for path in (
            "/tracks?model=detector",
            "/?model=detector&task=pickup",
            "/objects?task=pickup",
            "/?task=track",
            "/session?session=a",
        ):
            assert client.get(path).status_code == 200


def test_a_detectors_tracks_add_up_to_its_metrics(tracked, no_report):
    metrics, results = tracked.run_steps()["models"]["detector"]["metrics"], ea.open_results(tracked.folder)
    frames = results.tracks("detector")
    by_hand = frames.group_by("session", "track").agg(
        delay=(pl.col("outcome") == "found").arg_true().first()
    )["delay"]
    for delays in (by_hand, results.objects("detector", task="pickup")["frames_to_first_detection"]):
        assert metrics["track.objects_found"] == pytest.approx(delays.count() / len(delays))
        assert metrics["track.frames_to_first_detection"] == pytest.approx(delays.mean())
    assert by_hand.max() > 0


def test_an_exported_dataset_keeps_its_tracks_and_their_distractors(tracked, no_report):
    before = tracked.run_steps()["models"]["m"]["metrics"]
    assert pl.read_ipc(tracked.store / "annotations/*.arrow")["track_boxes"].count()
    export_sessions(tracked.project(), tracked.folder / "all/out", None)
    tracked.configure('sessions = "all/out"\nstore = "other"', IMPORTED)
    tracked.run_steps()
    after = json.loads((tracked.folder / "other/validation_metrics/metrics.json").read_text())["models"]["m"][
        "metrics"
    ]
    assert after == pytest.approx(before)


def test_an_exported_dataset_keeps_its_keypoints_and_their_sigmas(posed, no_report):
    (posed.sessions / "s/classes.txt").unlink()
    write(posed.sessions / "s", {"data.yaml": "names: [hand]\nkpt_shape: [2, 3]\nkpt_oks_sigmas: [0.1, 0.2]"})
    posed.configure(models=f"{MODEL}keypoint_shape = [2, 3]\n")
    before = posed.run_steps()["models"]["m"]["metrics"]
    export_sessions(posed.project(), posed.folder / "all/out", None)
    posed.configure('sessions = "all/out"', f"{MODEL}keypoint_shape = [2, 3]\n")
    assert posed.run_steps()["models"]["m"]["metrics"] == pytest.approx(before)
    assert 0 < before["pose.ap"] < 1


def test_the_cache_numbers_tracks(tmp_path, no_report):
    project = Toy(tmp_path, "[[caches]]\nsize = 32", "")
    write_sequence(
        project.sessions / "s", "1,7,0,0,20,20,1,1,1\n2,3,50,0,20,20,1,1,1\n2,7,5,0,20,20,1,1,1\n", 2
    )
    project.run_steps()
    assert [
        each.tracks.tolist() for each in ea.open_cache(next((project.store / "lmdb_cache").iterdir()))
    ] == [[0], [1, 0]]

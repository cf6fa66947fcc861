"""Tracking metrics against TrackEval's stored scores, and by hand. `interop` runs TrackEval itself."""

import configparser
import json

import pytest

import edgefirst_assets as ea
from edgefirst_assets.metrics.pooling.pool import ScoredModel
from edgefirst_assets_tests.metrics.builders import A, B, found, result, run, session, truth
from edgefirst_assets_tests.shapes.sequences import text_of, write_sequence
from edgefirst_assets_tests.toy import Toy

NAMES = {
    "HOTA": "hota",
    "DetA": "deta",
    "AssA": "assa",
    "MOTA": "mota",
    "IDSW": "id_switches",
    "IDF1": "idf1",
}
TRACKER = {"tasks": frozenset({"box", "track"}), "imported": True}
IMPORTED = '[models.m]\npredictions = "m"\n'


@pytest.mark.parametrize(
    ("benchmark", "folder", "files"),
    [
        ("MOT15", "motmetrics", ("gt.txt", "test.txt")),
        pytest.param("MOT17", "MOT17", ("gt.txt.gz", "tracker_mott.txt.gz"), marks=pytest.mark.slow),
    ],
)
def test_real_trackers_score_as_in_trackeval(shared, tmp_path, no_report, benchmark, folder, files):
    project, root = Toy(tmp_path, models=IMPORTED), shared / "data/mot"
    (tmp_path / "m").mkdir()
    for source in (root / folder).iterdir():
        info = configparser.ConfigParser()
        info.read(root / benchmark / source.name / "seqinfo.ini")
        length, *size = (info.getint("Sequence", key) for key in ("seqLength", "imWidth", "imHeight"))
        write_sequence(project.sessions / source.name, text_of(source / files[0]), length, size)
        (tmp_path / f"m/{source.name}.txt").write_text(text_of(source / files[1]))
    model = project.run_steps()["models"]["m"]
    references = json.loads((root / "reference_scores.json").read_text())
    references = {
        key.partition("/")[2]: each for key, each in references.items() if key.startswith(benchmark)
    }
    assert len(references) == 3
    for name, reference in references.items():
        metrics = (model if name == "COMBINED_SEQ" else model["slices"][f"session={name}"])["metrics"]
        assert {key: metrics[f"track.{ours}"] for key, ours in NAMES.items()} == pytest.approx(
            reference, abs=1e-6
        )
    objects = ea.open_results(tmp_path).objects(task="track")
    truths, mistakes = objects["track"].count(), objects["cause"].count()
    assert 1 - mistakes / truths == pytest.approx(model["metrics"]["track.mota"])
    assert (objects["cause"] == "id_switch").sum() == model["metrics"]["track.id_switches"]


def clip(folder, labels, results, name="s", **changes):
    def numbered(frames):
        return [
            [{"name": "clip", "frame": at, **row} for row in rows or [{}]] for at, rows in enumerate(frames)
        ]

    return session(folder, numbered(labels), numbered(results), name, batch=2, **changes)


def cat(track, box=A, **columns):
    return truth("cat", box, object_id=track, **columns)


def seen(track=None, box=A, score=0.9, label="cat"):
    return found(label, box, score, object_id=track)


def test_one_switch_half_way(tmp_path):
    metrics = result(clip(tmp_path, [[cat("1")]] * 4, [[seen(each)] for each in "aabb"], **TRACKER)).metrics
    expected = {
        "hota": 0.5**0.5,
        "deta": 1,
        "assa": 0.5,
        "mota": 0.75,
        "id_switches": 1,
        "idf1": 0.5,
        "asspr": 1,
    }
    assert {name: metrics[f"track.{name}"] for name in expected} == pytest.approx(expected)


def test_classes_are_followed_apart_and_then_summed(tmp_path):
    labels = [[cat("1"), truth("dog", B, object_id="1")]] * 4
    scored = result(clip(tmp_path, labels, [[seen("a"), seen("b", B)]] * 4, **TRACKER))
    by_class = {part.value: part.metrics["track.mota"] for part in scored.slices if part.key == "label"}
    assert (by_class, scored.metrics["track.mota"]) == ({"cat": 0, "dog": 0}, 0)
    assert scored.metrics["track.idf1"] == 0.5


def test_results_inside_a_crowd_are_no_false_alarms(tmp_path):
    labels = [[cat("1"), cat(None, [50, 0, 100, 100], iscrowd=True)]] * 2
    metrics = result(clip(tmp_path, labels, [[seen("a"), seen("b", B)]] * 2, **TRACKER)).metrics
    assert metrics["track.mota"] == 1


def test_a_session_without_results_is_all_missed_and_one_without_ids_is_named(tmp_path):
    labels, without = [[cat("1")]] * 2, {"imported": True}
    tracked = clip(tmp_path, labels, [[seen("a")]] * 2, "a", **TRACKER)
    assert result(tracked, clip(tmp_path, labels, [[], []], "b", **without)).metrics["track.mota"] == 0.5
    scored = result(tracked, clip(tmp_path, labels, [[seen()]] * 2, "b", **without))
    assert "track.mota" not in scored.metrics
    assert "`track.*` is not scored, because the results for `b`" in scored.warnings[0]


def test_a_detector_picks_up_a_track_at_its_first_score_over_the_threshold(tmp_path):
    labels = [[cat("1")], *[[cat("1"), cat("2", B)]] * 4]
    results = [[], [seen(score=0.3)], [seen(score=0.2), seen(box=B, score=0.4)], [], [seen(score=0.8)]]
    records = clip(tmp_path, labels, results)
    for threshold, expected in {0.25: (1, 1), 0.35: (1, 2.5), 0.5: (0.5, 4), 0.9: (0, None)}.items():
        metrics = result(records, threshold=threshold).metrics
        assert (metrics["track.objects_found"], metrics["track.frames_to_first_detection"]) == expected


@pytest.mark.parametrize("ids", [("1", "2", "3", "4"), ("1", "1", "1", "1"), ("1", "2", "1", None)])
def test_labels_whose_ids_are_no_tracks_are_scored_as_before_without_a_word(tmp_path, ids):
    labels = [[cat(ids[at]), cat(ids[at + 1], B)] for at in (0, 2)]
    scored = result(clip(tmp_path, labels, [[seen()]] * 2))
    assert (scored.tasks, scored.warnings) == (["box"], [])


def gate_of(folder, rule, ids, extra=()):
    def model(name, given, more):
        results = [[seen(each), *more] for each in given]
        sessions = [clip(folder, [[cat("1")]] * len(given), results, f"s{at}", **TRACKER) for at in range(5)]
        return ScoredModel(name, 0.25, (), sessions)

    models = [model("new", ids, extra), model("old", "a" * len(ids), ())]
    return run(models, {"candidate": "new", "baseline": "old", "rules": [rule]})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "limit"), [("hota", 0.1), ("idf1", 0.1), ("mota", 0.1), ("id_switches", 5)]
)
def test_the_gate_blocks_a_tracker_that_differs_only_in_its_ids(tmp_path, metric, limit):
    validation = gate_of(tmp_path, {"metric": f"track.{metric}", "max_drop": limit}, "ab" * 10)
    assert validation.gate.verdict == "block"
    assert not [each for each in validation.warnings if "identical" in each]


def test_a_negative_mota_has_an_interval(tmp_path):
    rule = {"metric": "track.mota", "min": 0.5, "with_interval": True}
    (judged,) = gate_of(tmp_path, rule, "a" * 20, [seen("x", B), seen("y", B)]).gate.rules
    assert judged.outcome == "fail"
    assert judged.low < judged.value == -1 < judged.high < 0.5


def test_an_id_twice_on_a_frame_is_named(tmp_path, no_report):
    project = Toy(tmp_path, models=IMPORTED)
    write_sequence(project.sessions / "s", "1,1,0,0,20,20,1,-1,-1,-1\n2,1,0,0,20,20,1,-1,-1,-1\n", 2)
    (tmp_path / "m").mkdir()
    (tmp_path / "m/s.txt").write_text("1,4,0,0,20,20,0.9\n2,5,0,0,20,20,0.9\n2,5,50,0,20,20,0.9\n")
    results = project.run_steps()
    assert results["models"]["m"]["tasks"] == ["box", "pickup"]
    assert "Its id 5 occurs twice on frame 2" in json.dumps(results)

"""A model's results that are not the ones that were meant, and evidence that is less than it looks."""

import json
import shutil

import numpy as np
import pytest

from edgefirst_assets_tests.gate.rivals import DROP, FRAMES, Rivals, scenes_of
from edgefirst_assets_tests.toy import MODEL, cell_box

AP = '{ metric = "box.ap", max_drop = 0.1 }'
FLOOR = '{ metric = "box.recall", min = 0.5 }'


def rescored(change):
    return lambda rows: [row | {"score": change(row["score"])} for row in rows]


def without_dogs(rows):
    return [row for row in rows if row["category_id"] == 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "cut",
    [
        lambda rows: rows[: len(rows) // 2],
        lambda rows: rows[len(rows) // 2 :],
        lambda rows: rows[:9] + rows[-9:],
        lambda rows: [],
    ],
    ids=["the end", "the start", "the middle", "all"],
)
@pytest.mark.parametrize("sessions", ["b", "abc"])
def test_a_baseline_whose_results_are_cut_short(rivals, cut, sessions):
    rivals.edit_results("old", cut, sessions)
    verdict, reasons = rivals.judged()
    assert (verdict, "sparse = true under [models.old]" in reasons) == ("inconclusive", True)
    rivals.gate(DROP, old="sparse = true")
    assert "sparse" not in rivals.judged()[1]
    assert rivals.explained()["frames_without_results"] >= FRAMES // 2
    assert rivals.results()["warnings"] == []


def test_sparse_results_ship_where_they_are_expected(rivals):
    rivals.edit_results("old", lambda rows: rows[: len(rows) // 2])
    rivals.gate(DROP, old="sparse = true")
    assert rivals.verdict() == "ship"


def test_a_candidate_cannot_shed_false_alarms_by_stopping(rivals):
    rivals.edit_results("new", lambda rows: rows[: len(rows) // 2], "a")
    rivals.gate('{ metric = "box.false_alarms_per_frame", max = 0.5 }')
    assert rivals.verdict() == "inconclusive"


def test_frames_that_a_model_misses_here_and_there_are_no_gap(rivals):
    random = np.random.default_rng(0)
    for name in "def":
        scenes = rivals.add(name, frames=60)
        rivals.write_results(
            "old", name, {key: scene for key, scene in scenes.items() if random.random() < 0.7}
        )
    assert rivals.run_steps()["evidence"]["unexplained"] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "rule"),
    [
        (lambda rows: [row | {"bbox": [60, 60, 2, 2]} for row in rows[:-1]] + rows[-1:], AP),
        (rescored(lambda score: 0.3 * score - 0.1), DROP),
        (without_dogs, '{ metric = "box.ap", max_drop = 0.1, where = { label = "dog" } }'),
    ],
    ids=["everywhere", "at its threshold", "on the slice"],
)
def test_a_baseline_that_gets_next_to_nothing_right_is_no_yardstick(rivals, spoil, rule):
    rivals.edit_results("old", spoil)
    rivals.gate(rule)
    verdict, reasons = rivals.judged()
    assert (verdict, "any candidate would pass" in reasons) == ("inconclusive", True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "more", "verdict"),
    [
        ("toy.onnx", "", "inconclusive"),
        ("./sessions/../toy.onnx", "nms_iou = 0.7", "inconclusive"),
        ("link.onnx", "", "inconclusive"),
        ("toy.onnx", "nms_iou = 0.6", "ship"),
        ("copy.onnx", "", "ship"),
    ],
)
def test_one_model_is_not_its_own_baseline_but_its_copy_may_be(rivals, path, more, verdict):
    shutil.copy(rivals.folder / "toy.onnx", rivals.folder / "copy.onnx")
    (rivals.folder / "link.onnx").symlink_to("toy.onnx")
    twin = MODEL.replace("models.toy", "models.twin").replace("toy.onnx", path)
    gate = '[gate]\ncandidate = "twin"\nbaseline = "toy"\nrules = [{ metric = "box.recall", max_drop = 0.0 }]'
    rivals.configure(models=f"{MODEL}{twin}{more}\n{gate}")
    assert rivals.verdict() == verdict
    assert ("identical results" in " ".join(rivals.results()["warnings"])) == (verdict == "ship")


def test_pointing_the_baseline_at_the_candidate_changes_a_stored_verdict(rivals):
    shutil.rmtree(rivals.folder / "old")
    shutil.copytree(rivals.folder / "new", rivals.folder / "old")
    assert rivals.verdict() == "ship"
    rivals.config.write_text(rivals.config.read_text().replace('predictions = "old"', 'predictions = "new"'))
    assert rivals.verdict() == "inconclusive"


@pytest.mark.slow
@pytest.mark.parametrize("how", ["copy", "link", "renamed frames", "one more frame"])
@pytest.mark.parametrize("rule", [DROP, FLOOR])
def test_copies_of_a_session_are_one_unit(tmp_path, no_report, how, rule):
    rivals = Rivals(tmp_path / "project", "a")
    for name in "bc":
        scenes, folder = scenes_of(FRAMES), rivals.sessions / name
        folder.symlink_to("a") if how == "link" else shutil.copytree(rivals.sessions / "a", folder)
        if how == "renamed frames":
            scenes = {
                (folder / f"{key}.png").rename(folder / f"{name}{key}.png").stem: scenes[key]
                for key in scenes
            }
        if how == "one more frame":
            scenes["more"] = {0: "cat"}
            rivals.write_frame(name, "more", scenes["more"])
        rivals.write_labels(name, scenes)
        for model in ("new", "old"):
            rivals.write_results(model, name, scenes)
    rivals.gate(rule)
    verdict, reasons = rivals.judged()
    assert (verdict, "only 1 recording" in reasons, rivals.explained()) == (
        "inconclusive",
        True,
        {"copied_units": 2},
    )


def test_sessions_of_placeholder_images_are_told_apart_by_their_labels(rivals):
    blank = (rivals.sessions / "a/f0.png").read_bytes()
    for shift, name in enumerate("abc"):
        scenes = {f"f{index}": {shift: "cat", 4 + index: "dog"} for index in range(FRAMES)}
        for key in scenes:
            (rivals.sessions / name / f"{key}.png").write_bytes(blank)
        rivals.write_labels(name, scenes)
        for model in ("new", "old"):
            rivals.write_results(model, name, scenes)
    assert (rivals.verdict(), rivals.explained()) == ("ship", {})


@pytest.mark.slow
@pytest.mark.parametrize("rule", [DROP, FLOOR, '{ metric = "box.precision", min = 0.1 }'])
def test_sessions_without_objects_are_no_units(rivals, rule):
    for name in "bc":
        rivals.write_labels(name, {key: {} for key in scenes_of(FRAMES)})
    rivals.gate(rule)
    verdict, reasons = rivals.judged()
    assert (verdict, "only 1 session" in reasons) == ("inconclusive", True)


@pytest.mark.slow
@pytest.mark.parametrize(("score", "threshold"), [(3, 2.5), (-5, -6.0)])
@pytest.mark.parametrize("model", ["new", "old"])
def test_scores_off_the_usual_scale_need_a_threshold(rivals, score, threshold, model):
    rivals.edit_results(model, rescored(lambda _: score))
    rivals.gate(DROP, AP)
    verdict, reasons = rivals.judged()
    assert (verdict, "Set `threshold`" in reasons) == ("inconclusive", True)
    assert [rule["outcome"] for rule in rivals.results()["gate"]["rules"]] == ["inconclusive", "pass"]
    rivals.gate(DROP, AP, **{model: f"threshold = {threshold}"})
    assert (rivals.verdict(), rivals.metric("box.recall", model)) == ("ship", 1)


def test_setting_the_threshold_to_its_default_is_a_change(rivals):
    rivals.edit_results("new", rescored(lambda _: 3))
    assert rivals.verdict() == "inconclusive"
    rivals.gate(DROP, new="threshold = 0.25")
    assert rivals.verdict() == "ship"


def test_a_candidate_that_finds_nothing_at_its_threshold_does_not_ship_on_ap_alone(rivals):
    rivals.edit_results("new", rescored(lambda score: 0.3 * score))
    rivals.gate(AP, '{ metric = "box.false_alarms_per_frame", max = 1 }')
    verdict, reasons = rivals.judged()
    assert (verdict, "`box.recall` is 0.0000" in reasons) == ("inconclusive", True)
    rivals.gate(AP, '{ metric = "box.recall", min = 0.0 }')
    assert rivals.verdict() == "ship"
    rivals.gate(AP, new="threshold = 0.1")
    assert rivals.verdict() == "ship"


def test_the_advice_on_a_window_works_for_imported_results(rivals):
    gate = '[gate]\ncandidate = "new"\nbaseline = "toy"\nrules = [{ metric = "box.f1", max_drop = 0.2 }]'
    models = f'{MODEL}window = [0, 0, 64, 32]\nfit = "pad"\nfill = 0\n[models.new]\npredictions = "new"\n'
    rivals.configure(models=models + gate)
    verdict, reasons = rivals.judged()
    assert (verdict, "window = [0, 0, 64, 32]" in reasons) == ("inconclusive", True)
    rivals.configure(models=f"{models}window = [0, 0, 64, 32]\n{gate}")
    assert (rivals.verdict(), rivals.results()["warnings"]) == ("ship", [])
    assert "36 objects outside the `window`" in rivals.results()["evidence"]["line"]
    assert (rivals.metric("box.precision", "new"), rivals.metric("box.recall", "new")) == (1, 1)


def test_an_unscorable_third_model_keeps_ship_out_of_the_files(rivals):
    third = '[models.third]\npredictions = "old"\nlabels = ["x", "y"]\n'
    rivals.config.write_text(rivals.config.read_text() + third)
    assert (rivals.verdict(), rivals.results()["complete"]) == ("inconclusive", False)


@pytest.mark.slow
def test_what_is_left_out_stands_beside_the_verdict_everywhere(tmp_path):
    rivals = Rivals(tmp_path / "project")
    rivals.gate(DROP, top="max_excluded = 0.2")
    rivals.add("d", format="darknet")
    rivals.add("training", frames=4, settings='group = "train"')
    rivals.write_frame("fresh", "f0", {})
    (rivals.sessions / "a/f0.png").write_bytes(b"")
    for index in range(5):
        (rivals.sessions / f"d/labels/f{index}.txt").unlink()
    finished = rivals.cli("run")
    line = (
        "Evidence: 47 frames in 4 sessions. Left out: 1 unlabelled session, 4 training frames, "
        "1 excluded frame. 5 images without labels taken as background."
    )
    assert (finished.returncode, line in finished.stdout) == (0, True), finished.stdout
    for name in ("summary.md", "report.html", "metrics.json"):
        assert line in (rivals.store / "validation_metrics" / name).read_text(), name


def test_deeply_nested_results_name_their_file_and_are_not_retried(rivals):
    for text in ("[" * 200_000 + "]" * 200_000, '[{"bbox":' + "[" * 200_000 + "]" * 200_000 + "}]"):
        rivals.results_file("new", "a").write_text(text)
        verdict, reasons = rivals.judged()
        assert (verdict, "a.json" in reasons, "Recursion" in reasons) == ("inconclusive", True, False)
        assert rivals.get_status()["a"].due_steps(retry_all=False) == []


def test_a_frame_with_too_many_overlaps_is_refused_by_name(rivals):
    many = 1500
    document = json.loads(rivals.labels("a").read_text())
    pile = [{"id": 100 + n, "image_id": 1, "category_id": 0, "bbox": cell_box(0)} for n in range(many)]
    rivals.labels("a").write_text(json.dumps(document | {"annotations": document["annotations"] + pile}))
    rivals.edit_results("new", lambda rows: rows + [rows[0] | {"file_name": "f1.png"}] * many, "a")
    reasons = rivals.judged()[1]
    assert "Model `new`" in reasons
    assert "on the frame f1, more than 2,000,000 pairs" in reasons

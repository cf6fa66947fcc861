"""What each kind of change costs, as (frames decoded, frames inferred), and what it does to the metrics."""

import json
import os
import shutil
import time

import pytest

from edgefirst_assets.errors import ConfigError
from edgefirst_assets_tests.toy import MODEL, Toy, cell_box, numbers, write_detector


@pytest.fixture
def scenes(toy, run):
    """Sessions a and b, of two frames and four objects each, already run. Returns a's scenes."""
    scenes = toy.add_session("a")
    toy.add_session("b")
    assert run(toy) == (4, 4)
    assert (toy.metric("box.ap"), toy.metric("box.recall")) == (1, 1)
    return scenes


def rewritten(before, after):
    return {name for name in after if before.get(name) != after[name] and "validation_metrics" not in name}


def test_nothing_is_rewritten_when_files_are_only_touched_or_copied(toy, run, scenes):
    before = toy.files()
    shutil.copytree(toy.sessions, toy.folder / "copy", copy_function=shutil.copyfile)
    shutil.rmtree(toy.sessions)
    (toy.folder / "copy").rename(toy.sessions)
    (toy.sessions / "a/.DS_Store").write_text("left by an operating system")
    (toy.folder / "toy.onnx").touch()
    assert run(toy) == (0, 0)
    assert toy.files() == before


def test_a_moved_project_is_still_current(toy, run, scenes, tmp_path):
    moved = Toy(tmp_path / "elsewhere")
    shutil.copytree(toy.folder, moved.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("memo"))
    before = moved.files()
    assert run(moved) == (0, 0)
    assert moved.files() == before


def test_a_new_session_costs_that_session(toy, run, scenes):
    before = toy.files()
    toy.add_session("c", frames=3)
    assert run(toy) == (3, 3)
    assert toy.results()["models"]["toy"]["frames"] == 7
    others = {name for name in rewritten(before, toy.files()) if "/c." not in name}
    assert others == {"outputs/drift.arrow", "outputs/label_suspects.arrow", "synced_sessions.arrow"}


def test_an_added_frame_costs_one_decode_and_one_inference(toy, run, scenes):
    toy.write_frame("a", "f000b", {3: "cat"})
    toy.write_labels("a", scenes | {"f000b": {3: "cat", 4: "dog"}})
    assert run(toy) == (1, 1)
    assert toy.metric("box.recall") == pytest.approx(9 / 10)


def test_a_renamed_frame_costs_nothing(toy, run, scenes):
    (toy.sessions / "a/f000.png").rename(toy.sessions / "a/z.png")
    toy.write_labels("a", {"z": scenes["f000"], "f001": scenes["f001"]})
    assert run(toy) == (0, 0)
    assert toy.metric("box.ap") == 1


def test_a_label_edited_with_size_and_mtime_unchanged_is_rescored(toy, run, scenes):
    before = toy.labels("a").stat()
    toy.write_labels("a", scenes | {"f000": {0: "dog", 8: "dog"}})
    os.utime(toy.labels("a"), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert toy.labels("a").stat().st_size == before.st_size
    assert toy.get_status()["a"].reason == "annotations: labels changed"
    assert run(toy) == (0, 0)
    assert toy.metric("box.recall") == 7 / 8


def test_a_shortened_class_list_and_an_alias_are_rescored(toy, run, scenes):
    toy.write_labels("a", scenes | {"f000": {0: "cat", 8: "hound"}})
    assert (run(toy), toy.metric("box.recall")) == ((0, 0), 7 / 8)
    toy.configure('classes = ["cat"]')
    assert (run(toy), toy.metric("box.recall"), toy.metric("box.precision")) == ((0, 0), 1, 1)
    toy.configure('aliases = { hound = "dog" }')
    assert (run(toy), toy.metric("box.ap")) == ((0, 0), 1)


def test_a_new_class_in_one_session_leaves_the_others_current(toy, run, scenes):
    toy.write_labels("a", scenes | {"f000": {0: "cat", 8: "fox"}})
    assert toy.states() == {"a": "stale", "b": "current"}


def test_content_going_a_b_a_ends_current(toy, run, scenes):
    first, frame = numbers(toy.results()), (toy.sessions / "a/f000.png").read_bytes()
    toy.write_frame("a", "f000", {})
    assert (run(toy), toy.metric("box.recall")) == ((1, 1), 6 / 8)
    (toy.sessions / "a/f000.png").write_bytes(frame)
    assert (run(toy), numbers(toy.results())) == ((1, 1), first)


def test_a_failed_session_is_left_out_until_it_is_mended(toy, run, scenes):
    first = numbers(toy.results())
    toy.labels("a").write_text('{"images": [')
    assert run(toy) == (0, 0)
    results = toy.results()
    assert (results["complete"], results["models"]["toy"]["frames"]) == (False, 2)
    assert results["sessions"]["a"]["state"] == "failed"
    assert "labels.json" in results["sessions"]["a"]["reason"]
    assert toy.get_status()["a"].due_steps(retry_all=False) == []
    toy.write_labels("a", scenes)
    assert (run(toy), numbers(toy.results())) == ((0, 0), first)


def test_a_half_copied_session_is_not_published_until_it_settles(toy, run, scenes, monkeypatch):
    toy.write_frame("c", "f000", {0: "cat"})
    assert run(toy, wait_to_settle=True) == (0, 0)
    assert toy.states(wait_to_settle=True) == {"a": "current", "b": "current", "c": "arriving"}
    assert not (toy.store / "annotations/c.arrow").exists()
    toy.write_frame("c", "f001", {})
    toy.write_labels("c", {"f000": {0: "cat"}, "f001": {1: "cat"}})
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert (run(toy, wait_to_settle=True), toy.metric("box.recall")) == ((2, 2), 9 / 10)


def test_a_session_without_its_marker_is_arriving_for_commands_too(toy, run):
    toy.configure('ready_marker = "READY"')
    toy.add_session("a")
    assert (run(toy), toy.states(), toy.results()["complete"]) == ((0, 0), {"a": "arriving"}, False)
    (toy.sessions / "a/READY").touch()
    assert (run(toy, wait_to_settle=True), toy.metric("box.ap")) == ((2, 2), 1)


@pytest.mark.parametrize("remake", [False, True], ids=["unmounted", "empty"])
def test_a_vanished_sessions_folder_is_an_error_and_deletes_nothing(toy, run, scenes, remake):
    before = toy.files()
    toy.sessions.rename(toy.folder / "away")
    if remake:
        toy.sessions.mkdir()
    with pytest.raises(ConfigError, match="sessions"):
        run(toy)
    assert toy.files() == before
    (toy.folder / "away").replace(toy.sessions)
    assert (run(toy), toy.metric("box.ap")) == ((0, 0), 1)


def test_a_deleted_session_leaves_the_metrics(toy, run, scenes):
    shutil.rmtree(toy.sessions / "b")
    assert run(toy) == (0, 0)
    assert (list(toy.results()["sessions"]), toy.results()["models"]["toy"]["frames"]) == (["a"], 2)


def test_a_replaced_or_added_model_reuses_the_cache(toy, run, scenes):
    write_detector(toy.folder / "toy.onnx", channels=(0, 2))
    assert toy.get_status()["a"].reason == "predictions_toy: model file changed"
    assert (run(toy), toy.metric("box.recall")) == ((0, 4), 0.5)
    toy.configure(models=MODEL + MODEL.replace("models.toy", "models.twin"))
    assert (run(toy), toy.metric("box.recall", "twin")) == ((0, 4), 0.5)


def test_a_threshold_or_an_attribute_only_pools_again(toy, run, scenes):
    before = toy.files()
    toy.configure(models=MODEL + "threshold = 0.95")
    (toy.sessions / "a/session.toml").write_text('site = "north"')
    assert (run(toy), toy.metric("box.recall")) == ((0, 0), 0)
    assert toy.results()["models"]["toy"]["slices"]["site=north"]["frames"] == 2
    # A profile holds what reaches the threshold.
    assert rewritten(before, toy.files()) == {
        "outputs/drift.arrow",
        *(f"session_profile/{name}.arrow" for name in "ab"),
    }


def test_an_unlabelled_session_is_predicted_once_and_scored_when_its_labels_come(toy, run, scenes):
    toy.write_frame("c", "f000", {0: "cat"})
    assert (run(toy), toy.states()["c"], toy.results()["complete"]) == ((1, 1), "unlabelled", True)
    assert toy.metric("box.precision") == 1
    toy.write_labels("c", {"f000": {}})
    assert (run(toy), toy.metric("box.precision")) == ((0, 0), 8 / 9)


def test_when_groups_leave_nothing_to_score_the_error_names_the_setting(toy, run):
    toy.configure('groups = ["val"]')
    toy.add_session("a")
    assert run(toy) == (2, 0)
    assert "`groups`" in toy.results()["incomplete"][0]
    assert toy.results()["sessions"]["a"]["other_groups"] == 2


def test_an_unreadable_model_leaves_the_other_models_results_whole(toy, run, scenes):
    (toy.folder / "bad.onnx").write_text("not a model")
    toy.configure(models=MODEL + '[models.bad]\npath = "bad.onnx"')
    assert (run(toy), toy.metric("box.ap")) == ((0, 0), 1)
    assert toy.states() == {"a": "failed", "b": "failed"}
    assert ["bad.onnx" in problem for problem in toy.results()["incomplete"]] == [True]


def test_imported_results_follow_their_files_and_a_missing_one_is_incomplete(toy, run, scenes):
    toy.configure(models='[models.device]\npredictions = "device"')
    (toy.folder / "device").mkdir()
    cat = {"image_id": 0, "category_id": 0, "bbox": cell_box(0), "score": 0.9}
    (toy.folder / "device/a.json").write_text(json.dumps([cat]))
    assert (run(toy), toy.states()) == ((0, 0), {"a": "current", "b": "failed"})
    assert not toy.results()["complete"]
    (toy.folder / "device/b.json").write_text("[]")
    assert (run(toy), toy.metric("box.recall", "device"), toy.results()["complete"]) == ((0, 0), 1 / 8, True)
    (toy.folder / "device/b.json").write_text(json.dumps([cat]))
    assert (run(toy), toy.metric("box.recall", "device")) == ((0, 0), 2 / 8)
    (toy.folder / "device/b.json").write_text(json.dumps([cat | {"image_id": 77}]))
    assert (run(toy), toy.states()["b"]) == ((0, 0), "failed")

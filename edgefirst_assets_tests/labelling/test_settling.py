import json
import shutil

import polars as pl
import pytest

import edgefirst_assets as ea
from edgefirst_assets.demo.project import create_demo
from edgefirst_assets_tests.labelling.tools import contents, export_cvat, shown
from edgefirst_assets_tests.toy import cell_box


def listed(command, *options):
    return {row["kind"]: row for row in json.loads(command("suspects", "--json", *options)[1])}


@pytest.fixture
def wrong(toy, no_report, monkeypatch):
    """A session whose labels lack a dog, and call a cat a dog."""
    monkeypatch.chdir(toy.folder)
    scenes = toy.add_session("a", frames=8)
    toy.write_labels("a", scenes | {"f001": {1: "cat"}, "f002": {2: "dog", 10: "dog"}})
    toy.run_steps()
    return toy


def test_a_suspect_names_its_label_and_the_change_in_the_file_s_units(wrong, command):
    row = listed(command)["wrong_class"]
    assert (row["file"], row["annotation_id"]) == ("labels.json", "4")
    assert row["change"] == "Change dog (class 1) at bbox = 32.0 0.0 16.0 16.0 to cat (class 0)"
    assert (
        f"{row['id']}  wrong_class" in (printed := command("suspects")[1]) and "labels.json, id 4" in printed
    )

    document = json.loads(wrong.labels("a").read_text())
    wrong.labels("a").unlink()
    for each in document["annotations"]:
        x, y = each["bbox"][:2]
        with (wrong.sessions / f"a/f{each['image_id']:03}.txt").open("a") as file:
            print(each["category_id"], (x + 8) / 64, (y + 8) / 64, 0.25, 0.25, file=file)
    wrong.run_steps()
    again = listed(command)
    assert [again["wrong_class"][key] for key in ("id", "file", "line")] == [row["id"], "f002.txt", 1]
    assert again["missing"]["change"] == "Add dog (class 1) at x y w h = 0.3750 0.6250 0.2500 0.2500"
    assert command("suspects", *(f"--accept={each['id']}" for each in again.values()))[0] == 0
    wrong.run_steps()
    assert wrong.metric("box.ap") == pytest.approx(1)


def test_accepting_and_dismissing_empty_the_list(wrong, command):
    found, sessions = listed(command), contents(wrong.sessions)
    assert (
        "No suspect has the id" in command("suspects", "--accept", found["missing"]["id"], "--accept", "x")[1]
    )
    assert not (wrong.folder / "corrections").exists()
    assert (
        command("suspects", "--accept", found["missing"]["id"], "--dismiss", found["wrong_class"]["id"])[0]
        == 0
    )
    assert "accepted before" in command("suspects", "--accept", found["missing"]["id"])[1]
    wrong.run_steps()
    assert listed(command) == {} and not any("wrong" in each for each in ea.open_results().notes)
    assert pl.read_ipc(wrong.store / "annotations/a.arrow")["kind"].count() == 16
    assert contents(wrong.sessions) == sessions


def test_a_label_that_changed_after_the_run_is_not_accepted(wrong, command):
    found = listed(command)
    wrong.write_labels("a", {f"f{index:03}": {index: "cat", 8 + index: "dog"} for index in range(8)})
    for each in found.values():
        code, printed = command("suspects", "--accept", each["id"])
        assert code == 2 and "has changed since the last run" in printed


def test_sent_frames_keep_what_the_tool_did_not_change(wrong, command):
    document = json.loads(wrong.labels("a").read_text())
    for each in document["annotations"]:
        x, y = each["bbox"][:2]
        each["segmentation"] = [[x, y, x + 16, y, x, y + 7], [x, y + 16, x + 16, y + 16, x, y + 9]]
    wrong.labels("a").write_text(json.dumps(document))
    wrong.run_steps()
    assert "Use --send" in command("suspects", "--accept", listed(command)["missing"]["id"])[1]
    folder = wrong.folder / "review"
    assert "Wrote 2 frames" in command("suspects", "--send", folder)[1]
    labels = shown(folder)
    assert labels["a_f002.png"] == [("dog", cell_box(2)), ("dog", cell_box(10))]
    assert "2 unchanged" in command("import-labels", folder, export_cvat(folder, labels))[1]
    untouched = shutil.copy(export_cvat(folder, labels), wrong.folder / "untouched.zip")
    labels["a_f002.png"][0] = ("cat", cell_box(2))
    labels["a_f001.png"].append(("dog", cell_box(9)))
    assert "Labels: 1 added; 1 changed." in command("import-labels", folder, export_cvat(folder, labels))[1]
    wrong.run_steps()
    rows = pl.read_ipc(wrong.store / "annotations/a.arrow")
    assert listed(command) == {} and wrong.metric("box.ap") == pytest.approx(1)
    assert (rows["corrected"].sum(), rows["rle"].count(), rows["object_id"].count()) == (2, 15, 15)
    command("import-labels", folder, untouched)
    assert json.loads((wrong.folder / "corrections/labels/a.json").read_text()).get("frames", []) == []


def test_an_old_batch_does_not_undo_a_later_change(wrong, command):
    folder = wrong.folder / "review"
    command("suspects", "--send", folder)
    command("suspects", "--accept", listed(command)["missing"]["id"])
    printed = command("import-labels", folder, export_cvat(folder, shown(folder)))[1]
    assert "the labels of f001.png in a have changed since it was sent" in printed


@pytest.mark.slow
def test_accepting_the_demo_s_suspects_scores_only_their_sessions_again(
    tmp_path, command, monkeypatch, no_report
):
    create_demo(tmp_path / "demo")
    monkeypatch.chdir(tmp_path / "demo")
    before, store = ea.run("."), tmp_path / "demo/store"
    suspects = before.suspects()
    assert sorted(suspects["kind"]) == ["bad_box", "missing", "wrong_class"]

    def versions():
        outputs = (
            path for step in ("predictions", "session_metrics") for path in (store / step).rglob("*.arrow")
        )
        return {(path.parts[-3], path.stem, path.stat().st_mtime_ns) for path in outputs}

    earlier = versions()
    assert command("suspects", *(f"--accept={each}" for each in suspects["id"]))[0] == 0
    after = ea.run(".")
    assert after.suspects().is_empty() and after["box.ap"] > before["box.ap"]
    assert {each[:2] for each in versions() - earlier} == {
        ("session_metrics", name) for name in suspects["session"]
    }

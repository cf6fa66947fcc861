import shutil
import sys

import numpy as np
import polars as pl
import pytest
from PIL import Image

import edgefirst_assets as ea
from edgefirst_assets.pipeline.planning import project_plan
from edgefirst_assets.pipeline.validation.step import validation_of
from edgefirst_assets_tests.labelling.tools import (
    batch_of,
    contents,
    export_cvat,
    export_label_studio,
    export_yolo,
    shown,
)
from edgefirst_assets_tests.toy import MODEL, run_command

GATE = '[gate]\ncandidate = "toy"\nscope = "recorded"\nrules = [{ metric = "box.recall", min = 0.1 }]\n'


def picked(toy, command, name, *options, count=2):
    code, printed = command("pick", "--count", count, *options, name)
    assert code == 0, printed
    return toy.folder / name


def annotations(toy, session="raw"):
    return pl.read_ipc(toy.store / f"annotations/{session}.arrow").cast(
        {"label": pl.String, "group": pl.String}
    )


def labelled_as_shown(toy, command, name, *options, count=2):
    folder = picked(toy, command, name, *options, count=count)
    assert command("import-labels", folder, export_cvat(folder, shown(folder)))[0] == 0
    return folder


@pytest.mark.parametrize("export", [export_cvat, export_label_studio, export_yolo])
def test_random_picks_come_back_as_scored_labels(raw, command, export):
    sessions, folder = contents(raw.sessions), picked(raw, command, "batch", "--random", count=3)
    first, second, _ = (labels := shown(folder))
    labels[first].append(("cat", [3, 3, 9, 9]))
    labels[second][0] = ("dog", labels[second][0][1])
    del labels[_]
    path = export(folder, labels)
    code, printed = command("import-labels", folder, path)
    assert code == 0 and "2 newly labelled, for scoring; 1 without usable labels" in printed
    assert "5 added; 3 of them pre-labels" in printed
    written = contents(raw.folder / "corrections")
    assert "The corrections are unchanged" in command("import-labels", folder, path)[1]
    assert contents(raw.folder / "corrections") == written and contents(raw.sessions) == sessions

    results = raw.run_steps()
    assert results["models"]["toy"]["frames"] == 5
    assert raw.metric("box.recall") < 1
    assert results["evidence"]["explained"]["model_labels"] == 3
    assert "2 scored frames began as pre-labels of `toy`" in " ".join(ea.open_results().warnings)
    rows = annotations(raw)
    assert (rows["name"].n_unique(), rows["corrected"].sum(), rows.filter(labelled=False).height) == (8, 5, 6)


@pytest.mark.parametrize("settings", ["", 'groups = ["val", "train"]'])
def test_hard_picks_train_and_random_picks_are_scored_whatever_the_groups(raw, command, settings):
    (raw.sessions / "a/session.toml").write_text('group = "val"')
    raw.configure(settings)
    raw.run_steps()
    labelled_as_shown(raw, command, "hard")
    assert raw.run_steps()["models"]["toy"]["frames"] == 3
    assert raw.states()["raw"] == "unlabelled"
    labelled_as_shown(raw, command, "fair", "--random", "--no-prelabels", count=1)
    assert raw.run_steps()["models"]["toy"]["frames"] == 4
    assert not any("pre-labels" in each for each in ea.open_results().warnings)


def test_no_frame_or_copy_is_picked_twice(raw, command):
    shutil.copytree(raw.sessions / "raw", raw.sessions / "same")
    (raw.sessions / "encoded").mkdir()
    for path in [*(raw.sessions / "raw").iterdir(), *(raw.sessions / "a").glob("*.png")]:
        Image.open(path).save(raw.sessions / f"encoded/{path.stem}.jpg", quality=98, subsampling=0)
    raw.run_steps()
    labelled_as_shown(raw, command, "first", count=3)
    raw.run_steps()
    picked(raw, command, "second", "--random")
    picked(raw, command, "third", "--random", count=99)
    names = [
        each["file"][:2] for name in ("first", "second", "third") for each in batch_of(raw.folder / name)
    ]
    assert sorted(names) == [f"f{index}" for index in range(8)]
    code, printed = command("pick", "--count", 1, "fourth")
    assert code == 2 and "delete their file in" in printed
    next((raw.folder / "corrections/picks").glob("second-*")).unlink()
    assert len(batch_of(picked(raw, command, "fourth", "--random", count=9))) == 2


def test_the_rest_of_a_partly_labelled_session_is_footage(raw, command):
    for index in range(6):
        raw.write_frame("a", f"night{index}", {index: "cat", 9: "dog"}, brightness=70)
    assert raw.run_steps()["models"]["toy"]["frames"] == 3
    assert ea.open_results().profiles().filter("drifted")["session"].to_list() == ["a"]
    path = next((raw.store / "lmdb_cache").iterdir())
    assert [each.labelled for each in ea.open_cache(path)] == [True] * 3
    assert [each.labelled for each in ea.open_cache(path, unlabelled=True)] == [True] * 3 + [False] * 14
    assert len(ea.open_cache(path, sessions="raw")) == 8
    assert all("night" in each["file"] for each in batch_of(picked(raw, command, "batch", "--session", "a")))
    command("export", "calibration", "--model", "toy", "--count", 4, "--session", "a", "calibration")
    taken = pl.read_csv(raw.folder / "calibration/frames.csv")
    assert len(taken) == 4 and not taken["scored"].any()


def test_picks_are_not_offered_for_calibration_or_scored_as_a_session(raw, command):
    folders = [picked(raw, command, "hard"), picked(raw, command, "fair", "--random")]
    command("export", "calibration", "--model", "toy", "--count", 4, "calibration")
    taken = {f"{name}.png" for name in pl.read_csv(raw.folder / "calibration/frames.csv")["name"]}
    assert len(taken) == 4 and not taken & {each["file"] for folder in folders for each in batch_of(folder)}
    shutil.copytree(folders[0] / "images", raw.sessions / "added")
    shutil.unpack_archive(export_cvat(folders[0], shown(folders[0])), raw.sessions / "added")
    assert raw.run_steps()["models"]["toy"]["frames"] == 3


def test_a_pick_withdraws_the_verdict_only_if_its_images_are_scored(raw, command):
    def staleness():
        return validation_of(project_plan(raw.project(), raw.get_status())).what_changed()

    folder = picked(raw, command, "hard")
    assert staleness() is None
    shutil.copytree(folder / "images", raw.sessions / "added")
    shutil.unpack_archive(export_cvat(folder, shown(folder)), raw.sessions / "added")
    record = (raw.folder / "corrections/picks").rename(raw.folder / "not-pulled-yet")
    assert raw.run_steps()["models"]["toy"]["frames"] == 5
    record.rename(raw.folder / "corrections/picks")
    assert staleness() == "picks changed"
    assert raw.run_steps()["models"]["toy"]["frames"] == 3


@pytest.mark.parametrize("change", ["frame", "labels", "gone"])
def test_a_correction_for_something_that_changed_is_a_finding(raw, command, change):
    raw.configure(models=MODEL + GATE)
    name = batch_of(labelled_as_shown(raw, command, "batch", "--random", count=1))[0]["file"][:2]
    assert raw.run_steps()["gate"]["verdict"] == "ship"
    if change == "frame":
        raw.write_frame("raw", name, {0: "dog"})
    elif change == "labels":
        raw.write_labels("raw", {name: {0: "dog"}})
    else:
        (raw.sessions / f"raw/{name}.png").unlink()
    assert raw.run_steps()["gate"]["verdict"] == "inconclusive"
    assert not annotations(raw)["corrected"].any()
    assert "Its correction is not applied" in command("status", "raw")[1]
    (raw.folder / "corrections/labels/raw.json").unlink()
    assert raw.run_steps()["gate"]["verdict"] == "ship"


def test_corrections_follow_a_renamed_frame_and_are_part_of_a_frozen_set(raw, command):
    folder = labelled_as_shown(raw, command, "batch", "--random", count=1)
    (raw.sessions / "raw" / batch_of(folder)[0]["file"]).rename(raw.sessions / "raw/renamed.png")
    command("freeze", "one")
    raw.configure('set = "one"')
    path = raw.folder / "corrections/labels/raw.json"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert raw.run_steps()["models"]["toy"]["frames"] == 4
    assert (
        "1 changed"
        in command("import-labels", folder, export_cvat(folder, dict.fromkeys(shown(folder), ())))[1]
    )
    assert "its corrections differ" in raw.project().departures_from_set[0]


def test_what_cannot_be_placed_is_named_and_the_rest_is_kept(raw, command):
    folder = picked(raw, command, "batch", "--random", count=3)
    bare = picked(raw, command, "bare", "--no-prelabels")
    labels, (changed, faulty, _) = shown(folder), batch_of(folder)
    raw.write_frame("raw", changed["file"][:2], {})
    labels[faulty["image"]] = [("cat", [30, 30, -9, 9])]
    code, printed = command("import-labels", folder, export_cvat(folder, labels))
    assert code == 0 and "1 newly labelled" in printed
    assert (
        f"{changed['file']} of raw has changed" in printed and f"This excludes {faulty['image']}" in printed
    )
    for export, message in (
        (folder / "cvat.xml", "nobody has checked"),
        (bare / "cvat.xml", "nobody has checked"),
        (folder / "label_studio.json", "no usable labels"),
        (bare / "label_studio.json", "holds no labels"),
    ):
        code, printed = command("import-labels", export.parent, export)
        assert code == 2 and message in printed and "edgefirst-import" not in printed
    assert "has no frames.json" in command("import-labels", raw.sessions, folder)[1]


def test_images_that_an_export_omits_are_background_only_on_request(raw, command):
    folder = picked(raw, command, "batch", "--random")
    export = export_yolo(folder, dict([*shown(folder).items()][:1]))
    assert "--background" in command("import-labels", folder, export)[1]
    assert raw.run_steps()["models"]["toy"]["frames"] == 4
    command("import-labels", folder, export, "--background")
    assert raw.run_steps()["models"]["toy"]["frames"] == 5


def test_classes_and_class_maps_come_back_too(raw, command):
    folder = picked(raw, command, "tags", "--random")
    for name, frame in zip(("cat", "dog"), batch_of(folder), strict=True):
        (raw.folder / "sorted" / name).mkdir(parents=True)
        shutil.copy(folder / "images" / frame["image"], raw.folder / "sorted" / name)
    assert command("import-labels", folder, "sorted")[0] == 0
    raw.run_steps()
    assert sorted(annotations(raw).filter(kind="class")["label"]) == ["cat", "dog"]

    folder, class_map = picked(raw, command, "maps", count=1), np.tri(64, dtype=np.uint8)
    class_map[:3] = 255
    (raw.folder / "painted/masks").mkdir(parents=True)
    Image.fromarray(class_map).save(raw.folder / "painted/masks" / batch_of(folder)[0]["image"])
    (raw.folder / "painted/classes.txt").write_text("road\nsky\n")
    assert "1 newly labelled" in command("import-labels", folder, "painted")[1]
    assert "unchanged" in command("import-labels", folder, "painted")[1]
    raw.run_steps()
    cache = ea.open_cache(next((raw.store / "lmdb_cache").iterdir()), groups="train")
    assert [cache.classes[cache[0].semantic[at]] for at in ((10, 60), (60, 10))] == ["road", "sky"]
    assert (cache[0].semantic[:3] == ea.NO_CLASS).all()


def test_a_damaged_corrections_file_fails_its_session_by_name(raw, command):
    labelled_as_shown(raw, command, "batch", "--random")
    path = raw.folder / "corrections/labels/raw.json"
    text = path.read_text()
    for damaged, cause in (
        (f"<<<<<<< HEAD\n{text}", "not valid JSON"),
        (text.replace('"box"', '"bbox"'), "bbox"),
    ):
        path.write_text(damaged)
        reason = raw.run_steps()["sessions"]["raw"]["reason"]
        assert "raw.json" in reason and cause in reason


def test_corrections_are_never_written_into_a_session(raw, command):
    raw.configure('corrections = "sessions/raw/fixes"')
    code, printed = command("pick", "--count", 1, "batch")
    assert code == 2 and "Set `corrections`" in printed


@pytest.mark.slow
@pytest.mark.parametrize("call", ["Path.write_bytes", "Path.replace"])
def test_a_kill_during_an_import_leaves_the_earlier_corrections(raw, command, call):
    labelled_as_shown(raw, command, "first", "--random")
    raw.run_steps()
    path, folder = raw.folder / "corrections/labels/raw.json", picked(raw, command, "second", "--random")
    before, export = path.read_bytes(), export_cvat(folder, shown(folder))
    script = f"""
import os, signal
from pathlib import Path
from edgefirst_assets.cli import main
original = {call}
def dying(self, other):
    if "corrections" in self.parts:
        if isinstance(other, bytes):
            original(self, other[:100])
        os.kill(os.getpid(), signal.SIGKILL)
    return original(self, other)
{call} = dying
main()
"""
    killed = run_command([sys.executable, "-c", script, "import-labels", folder, export], raw.folder)
    assert killed.returncode == -9 and path.read_bytes() == before
    assert raw.run_steps()["models"]["toy"]["frames"] == 5
    assert command("import-labels", folder, export)[0] == 0
    assert raw.run_steps()["models"]["toy"]["frames"] == 7 and [*path.parent.iterdir()] == [path]


@pytest.mark.parametrize("edit", ["", '"label": " ", '])
def test_a_correction_without_a_class_fails_its_session(raw, command, edit):
    labelled_as_shown(raw, command, "batch", "--random")
    path = raw.folder / "corrections/labels/raw.json"
    path.write_text(path.read_text().replace('"label": "cat", ', edit))
    session = raw.run_steps()["sessions"]["raw"]
    assert session["state"] == "failed" and "raw.json adds a label without a class" in session["reason"]

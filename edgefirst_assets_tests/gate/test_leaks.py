"""Frames that a model has seen before they are scored."""

import shutil

import pytest

import edgefirst_assets as ea
from edgefirst_assets.commands.export import export_calibration
from edgefirst_assets.config import is_training
from edgefirst_assets_tests.gate.rivals import DROP
from edgefirst_assets_tests.gate.test_units import recode
from edgefirst_assets_tests.toy import MODEL


def train_on(rivals, *frames, session="old_data"):
    (rivals.sessions / session).mkdir()
    for frame in frames:
        shutil.copy(rivals.sessions / frame, rivals.sessions / session / frame.replace("/", "_"))
    rivals.settle(session, 'group = "train"')


def test_a_frame_that_is_also_a_training_frame_is_not_scored_but_counted(rivals):
    rivals.edit_results("new", lambda rows: rows[3:], sessions="a")
    assert rivals.run_steps()["models"]["new"]["metrics"]["box.recall"] == 105 / 108
    train_on(rivals, "a/f0.png", "b/f11.png")
    results = rivals.run_steps()
    assert (results["models"]["new"]["metrics"]["box.recall"], results["models"]["new"]["frames"]) == (1, 34)
    assert "34 frames in 3 sessions" in results["evidence"]["line"]
    assert "2 frames also in the training data" in results["evidence"]["line"]
    assert ea.open_results(rivals.folder).objects()["outcome"].to_list() == ["found"] * 102


def test_a_model_does_not_ship_on_its_training_frames_alone(rivals):
    train_on(rivals, *(f"{name}/f{index}.png" for name in "abc" for index in range(12)))
    for scope in ("field", "recorded"):
        rivals.gate(DROP, gate=f'scope = "{scope}"')
        verdict, reasons = rivals.judged()
        assert (verdict, "each is also a training frame" in reasons) == ("inconclusive", True)


def test_a_placeholder_that_stands_for_many_frames_is_no_training_frame(rivals):
    for index in range(1, 12):
        shutil.copy(rivals.sessions / "a/f0.png", rivals.sessions / f"a/f{index}.png")
    train_on(rivals, "a/f0.png")
    assert rivals.run_steps()["models"]["new"]["frames"] == 36


def test_a_training_session_in_another_encoding_holds_the_verdict_back(rivals):
    recode(rivals.sessions / "a", rivals.sessions / "old_data")
    rivals.settle("old_data", 'group = "train"')
    verdict, reasons = rivals.judged()
    assert (verdict, "a holds a copy of the training session old_data" in reasons) == ("inconclusive", True)


@pytest.mark.parametrize(
    "group", ["train_set", "train-1", "train_aug", "Training Data", "aug_train", "trainval"]
)
def test_the_names_of_training_groups(group):
    assert is_training(group) and not any(map(is_training, ["val", "rain", "terrain", "trains", None]))


@pytest.mark.parametrize(
    ("name", "settings"), [("d", 'group = "train_aug"'), ("train_aug", ""), ("train", "")]
)
def test_a_training_session_is_known_by_its_group_or_its_name(rivals, name, settings):
    rivals.add(name, settings=settings)
    assert (rivals.run_steps()["models"]["new"]["frames"], rivals.explained()) == (
        36,
        {"training_frames": 12},
    )
    rivals.settle(name, 'group = "val"')
    assert rivals.run_steps()["models"]["new"]["frames"] == 48


def test_one_split_for_training_and_validation_holds_the_verdict_back(rivals):
    rivals.add("d", format="darknet")
    (rivals.sessions / "d/data.yaml").write_text("train: .\nval: .")
    verdict, reasons = rivals.judged()
    assert (verdict, 'set group = "val"' in reasons) == ("inconclusive", True)
    rivals.settle("d", 'group = "val"')
    assert rivals.verdict() == "ship"


def test_scored_frames_that_were_exported_for_calibration_are_counted(toy, no_report):
    toy.add_session("a", frames=4)
    toy.write_frame("raw", "f0", {1: "cat"})
    assert "calibration" not in toy.run_steps()["evidence"]["line"]
    export_calibration(toy.project(), toy.folder / "first", "toy", 3, None, as_images=True)
    assert "2 scored frames exported for calibration" in toy.run_steps()["evidence"]["line"]
    export_calibration(toy.project(), toy.folder / "second", "toy", 1, None, as_images=True)
    assert "calibration" not in toy.run_steps()["evidence"]["line"]


def test_scored_frames_that_proposed_the_thresholds_are_counted(toy, no_report):
    toy.add_session("a", frames=4)
    toy.run_steps()
    proposal = ea.open_results(toy.folder).thresholds()
    assert "thresholds" not in toy.run_steps()["evidence"]["line"]
    toy.add_session("later", frames=3)
    toy.configure(models=MODEL + proposal.toml)
    assert "4 scored frames used to propose the thresholds" in toy.run_steps()["evidence"]["line"]

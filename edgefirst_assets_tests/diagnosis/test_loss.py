"""Faults are planted in a real detector's results, one kind at a time."""

import json

import numpy as np
import pytest

from edgefirst_assets.commands.diagnose import diagnose
from edgefirst_assets.commands.sampling import sample_of
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.insight.diagnosis.swaps import PARTS, Pairing
from edgefirst_assets_tests.gate.rivals import Rivals
from edgefirst_assets_tests.photos import deal_photos, deal_results
from edgefirst_assets_tests.toy import MODEL, Toy

FAULTS = {
    "coarse boxes": lambda row, _: row | {"bbox": [max(20, round(side / 20) * 20) for side in row["bbox"]]},
    "other classes": lambda row, chance: row | {"category_id": 1} if chance.random() < 0.4 else row,
    "noisy scores": lambda row, chance: row | {"score": chance.random()},
    "floored": lambda row, _: row if row["score"] > 0.4 else None,
    "clipped scores": lambda row, _: row | {"score": min(row["score"], 0.05)},
    "coarse scores": lambda row, _: row | {"score": np.ceil(row["score"] * 2) / 2},
    "clipped boxes": lambda row, _: (
        row | {"bbox": [*row["bbox"][:2], *(min(side, 0.3 * row["longer"]) for side in row["bbox"][2:])]}
    ),
    "nothing": lambda row, _: row,
}


@pytest.fixture(scope="module")
def planted(shared, tmp_path_factory):
    toy = Toy(tmp_path_factory.mktemp("planted") / "project")
    sessions = deal_photos(shared, toy.folder, 2)
    rows = json.loads(next((shared / "data/detections").glob("yolox*.json")).read_text())
    images = json.loads((shared / "data/coco_val2017_129/instances.json").read_text())["images"]
    longer = {image["id"]: max(image["width"], image["height"]) for image in images}
    rows = [row | {"longer": longer[row["image_id"]]} for row in rows if row["score"] > 0.01]
    names = {"sound": "nothing"} | {fault.replace(" ", "_"): fault for fault in FAULTS}
    for name, fault in names.items():
        chance = np.random.default_rng(0)
        deal_results(
            [*filter(None, (FAULTS[fault](row, chance) for row in rows))], toy.folder / name, sessions
        )
    toy.configure(models="".join(f'[models.{name}]\npredictions = "{name}"\n' for name in names))
    return toy


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause", "signs"),
    [
        ("coarse_boxes", "boxes", []),
        ("other_classes", "classes", []),
        ("noisy_scores", "scores", []),
        ("floored", "objects", [("objects", "floored")]),
        ("clipped_scores", "scores", [("scores", "clipped")]),
        ("coarse_scores", "scores", [("scores", "coarse")]),
        ("clipped_boxes", "boxes", [("boxes", "clipped")]),
        ("nothing", None, []),
    ],
)
def test_each_fault_is_named(planted, fault, cause, signs):
    loss, ranking = diagnose(planted.project(), fault, "sound")
    assert (loss.cause, [(each.part, each.kind) for each in loss.signs]) == (cause, signs)
    assert ranking.layers == [] and "ONNX" in ranking.note


@pytest.mark.slow
def test_the_sample_scores_as_a_run_does_and_all_swaps_together_give_the_baseline(planted, no_report):
    project, models = planted.project(), planted.run_steps()["models"]
    sample, (ours, theirs) = sample_of(project, 300), map(project.model, ("coarse_boxes", "sound"))
    results = [sample.stored_predictions(model).drop_nulls("score") for model in (ours, theirs)]
    assert sample.score(ours, results[0]).value == pytest.approx(models["coarse_boxes"]["metrics"]["box.ap"])
    mended = sample.score(ours, Pairing(*results).swapped(*PARTS)).value
    assert mended == pytest.approx(models["sound"]["metrics"]["box.ap"], abs=1e-4)


def test_the_command_names_different_preprocessing(toy):
    toy.configure(models=MODEL + MODEL.replace("models.toy", "models.swapped") + 'channels = "bgr"')
    toy.add_session("a", frames=8)
    finished = toy.cli("diagnose", "swapped", "toy.onnx", "--json")
    found = json.loads(finished.stdout[finished.stdout.index("{") :])
    assert found["preprocessing"] == {"channels": {"candidate": "bgr", "baseline": "rgb"}}
    assert found["layers"] == [] and found["candidate_value"] < found["baseline_value"] == 1
    for names, words in ((("toy", "toy"), "twice"), (("toy", "tyo"), "Its models: toy, swapped")):
        with pytest.raises(ConfigError, match=words):
            diagnose(toy.project(), *names)


@pytest.mark.slow
def test_the_report_gives_the_cause_only_when_the_gate_does_not_ship(tmp_path):
    rivals = Rivals(tmp_path / "project")
    report = rivals.store / "validation_metrics/report.html"
    assert rivals.verdict() == "ship" and 'id="loss"' not in report.read_text()
    rivals.edit_results("new", lambda rows: [row | {"category_id": 0} for row in rows])
    assert rivals.verdict() == "block"
    assert "Most of the drop comes from the classes that the candidate predicts" in report.read_text()

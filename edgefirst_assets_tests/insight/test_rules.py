"""Rules on `agreement.f1` and `flicker.rate`."""

import shutil

import pytest

from edgefirst_assets.errors import ConfigError
from edgefirst_assets.pipeline.steps import session_profile_builder as building
from edgefirst_assets_tests.gate.rivals import DROP
from edgefirst_assets_tests.photos import materialize, model_block
from edgefirst_assets_tests.toy import Toy

AGREE = '{ metric = "agreement.f1", min = 0.9 }'
STEADY, PATCHY = list(range(1, 11)), [1, 2, 4, 5, 7, 8, 9, 10]


@pytest.fixture
def unlabelled(footage):
    for name in "abc":
        footage.add_raw(name)
    footage.gate(AGREE)
    return footage


def test_a_model_is_held_to_its_twin_with_no_labels_at_all(unlabelled):
    assert unlabelled.verdict() == "ship"
    assert "36 frames judged by the rules that need no labels" in unlabelled.results()["evidence"]["line"]
    unlabelled.add_raw("d", misses=["cat"])
    unlabelled.gate(AGREE.replace("0.9", "0.95"))
    assert unlabelled.verdict() == "block"
    (rule,) = unlabelled.results()["gate"]["rules"]
    assert rule["value"] == unlabelled.metric("agreement.f1", "new") == pytest.approx(2 * 120 / (120 + 144))
    assert (rule["units"], rule["frames"]) == (4, 48)
    assert rule["low"] < rule["value"] < rule["high"]


def test_unlabelled_footage_blocks_only_under_such_a_rule(footage):
    for name in "abc":
        footage.add(name)
    footage.add_raw("night", misses=["cat", "dog"])
    assert footage.verdict() == "inconclusive"
    footage.gate('{ metric = "box.recall", max_drop = 0.1 }', AGREE)
    assert footage.verdict() == "block"


def test_slices_by_class_and_attribute(unlabelled):
    unlabelled.add_raw("d", misses=["dog"])
    unlabelled.settle("d", 'light = "night"')
    rules = [
        AGREE.replace("}", f", where = {{ {where} }} }}") for where in ('label = "*"', 'light = "night"')
    ]
    unlabelled.gate(*rules)
    values = {rule["slice"]: rule["value"] for rule in unlabelled.run_steps()["gate"]["rules"]}
    assert values == pytest.approx({"label=cat": 1, "label=dog": 72 / 84, "light=night": 48 / 60})


def test_an_interval_needs_sessions_and_copies_are_none(footage):
    for name in "ab":
        footage.add_raw(name)
    shutil.copytree(footage.sessions / "a", footage.sessions / "copy")
    for model in ("new", "old"):
        shutil.copy(footage.results_file(model, "a"), footage.results_file(model, "copy"))
    footage.gate(AGREE)
    verdict, reasons = footage.judged()
    assert verdict == "inconclusive" and "only 2 recordings" in reasons


@pytest.mark.parametrize("model", ["new", "old"])
def test_a_session_without_results_holds_the_verdict_back(unlabelled, model):
    unlabelled.add_raw("d", misses=["cat"])
    unlabelled.results_file(model, "d").unlink()
    verdict, reasons = unlabelled.judged()
    assert verdict == "inconclusive" and f"`{model}` has no boxes or classes for d" in reasons


def test_a_profile_that_fails_holds_back_only_a_gate_that_needs_it(footage, monkeypatch):
    for name in "abc":
        footage.add(name)
    monkeypatch.setattr(building, "profile_of", None)
    footage.gate(DROP, gate='scope = "recorded"')
    assert footage.verdict() == "ship"
    for rule, scope in ((AGREE, "recorded"), (DROP, "field")):
        footage.gate(rule, gate=f'scope = "{scope}"')
        verdict, reasons = footage.judged()
        assert verdict == "inconclusive" and "no current profile of a, b, c" in reasons


def test_two_blind_models_do_not_agree_their_way_to_ship(unlabelled):
    for model in ("new", "old"):
        unlabelled.edit_results(model, lambda rows: [])
    assert unlabelled.verdict() == "inconclusive"


def test_percentages_need_a_threshold(unlabelled):
    unlabelled.edit_results("new", lambda rows: [row | {"score": 80} for row in rows])
    assert "are not from 0 to 1" in unlabelled.judged()[1]
    unlabelled.gate(AGREE, new="threshold = 50")
    assert unlabelled.verdict() == "ship"


def test_flicker_is_limited_by_itself_and_against_the_baseline(footage):
    for name in "abcd":
        footage.add_clip(name, 10, new=[STEADY, PATCHY, PATCHY], old=[STEADY] * 3)

    def limit(words):
        footage.gate(f'{{ metric = "flicker.rate", {words} }}')
        footage.config.write_text(
            footage.config.read_text().replace(', "dog"', "")
        )  # MOT lines name no class

    limit("max = 0.2, with_interval = false")
    assert (footage.verdict(), footage.metric("flicker.rate", "new")) == ("ship", pytest.approx(4 / 26))
    limit("max_drop = 0.01")
    assert footage.verdict() == "block"
    assert footage.results()["gate"]["rules"][0]["comparison"]["baseline"] == 0


def test_flicker_without_a_sequence_is_inconclusive(footage):
    footage.add_raw("a", frames=2)
    footage.gate('{ metric = "flicker.rate", max = 0.2 }')
    verdict, reasons = footage.judged()
    assert verdict == "inconclusive" and "No frame is part of a sequence" in reasons


@pytest.mark.parametrize(
    ("baseline", "rule", "message"),
    [
        ("", AGREE, "Set `baseline`"),
        ('baseline = "old"', '{ metric = "agreement.f1", max_drop = 0.1 }', "Use `min`"),
        ("", '{ metric = "flicker.rate", max = 5 }', "Write 40% as 0.4"),
        ("", '{ metric = "flicker.rate", max = 0.1, where = { size = "small" } }', "no object sizes"),
    ],
)
def test_rules_that_could_not_work_are_refused(tmp_path, baseline, rule, message):
    models = "".join(f'[models.{name}]\npredictions = "{name}"\n' for name in ("new", "old"))
    toy = Toy(tmp_path, models=f'{models}[gate]\ncandidate = "new"\n{baseline}\nrules = [{rule}]')
    with pytest.raises(ConfigError, match=message):
        toy.project()


@pytest.mark.slow
def test_agreement_ranks_the_real_pairs_as_their_labels_do(shared, tmp_path):
    for index, photo in enumerate(sorted((shared / "data/coco_val2017_129/images").iterdir())[:60]):
        (folder := tmp_path / f"sessions/s{index % 3}").mkdir(parents=True, exist_ok=True)
        (folder / photo.name).symlink_to(photo)

    def agreement(candidate, baseline, exit_code):
        models = model_block(shared, "new", candidate) + model_block(shared, "old", baseline)
        gate = f'[gate]\ncandidate = "new"\nbaseline = "old"\nscope = "recorded"\nrules = [{AGREE}]'
        return materialize(tmp_path, models + gate, exit_code=exit_code)["gate"]["rules"][0]["value"]

    assert agreement("yolox_nano_float16_quantize.tflite", "yolox_nano.onnx", 0) > 0.98
    assert 0 < agreement("yolov8n-seg-combined-int8.tflite", "yolov8n-seg-int8.tflite", 1) < 0.9

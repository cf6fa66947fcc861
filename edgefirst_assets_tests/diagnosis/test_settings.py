import json
import tomllib

import pytest

from edgefirst_assets.commands.inspect import find_settings
from edgefirst_assets.errors import ConfigError, ModelError
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets_tests.toy import MODEL, run_command, write_detector


@pytest.mark.slow
def test_wrong_settings_are_replaced_and_right_ones_stay(toy):
    toy.add_session("a", frames=8)
    write_detector(toy.folder / "toy.onnx", channels=(2, 1))
    toy.configure(models=f'{MODEL}normalize = "raw"\nfit = "pad"\nthreshold = 0.4')
    finished = toy.cli("inspect", "toy", "--find-settings")
    assert "refused" in finished.stdout and finished.stdout.count("outputs = [") == 1
    toy.config.write_text(finished.stdout[finished.stdout.index("[models.toy]") :])
    table = tomllib.loads(toy.config.read_text())["models"]["toy"]
    assert (table["channels"], table["fit"], table["threshold"]) == ("bgr", "pad", 0.4)
    spec, search, frames = find_settings(toy.project(), "toy")
    assert (search.chosen.score, frames, spec.config) == (
        ("box.ap", 1),
        8,
        toy.project().model("toy").config,
    )


def test_the_warning_about_a_hopeless_model_points_here(toy, no_report):
    toy.add_session("a", frames=8)
    toy.configure(models=MODEL.replace('"cat", "dog"', '"dog", "cat"') + "score_floor = 0.5\nthreshold = 0.5")
    assert "`edgefirst-assets inspect toy --find-settings`" in toy.run_steps()["models"]["toy"]["warnings"][0]


def test_what_is_missing_is_named(toy):
    toy.write_frame("a", "f", {0: "cat"})
    with pytest.raises(ConfigError, match="has labels"):
        find_settings(toy.project(), "toy")
    toy.add_session("b")
    toy.configure(models="")
    with pytest.raises(ModelError, match="holds no class names"):
        find_settings(toy.project(), str(toy.folder / "toy.onnx"))


@pytest.mark.slow
def test_path_and_labels_are_enough_for_yolox(shared, tmp_path):
    (tmp_path / "sessions").mkdir()
    (tmp_path / "sessions/coco").symlink_to(shared / "data/coco_val2017_129")
    config = tmp_path / "edgefirst-assets.toml"
    config.write_text(
        f'[models.m]\npath = "{shared}/models/yolox_nano.onnx"\nlabels = "{shared}/models/coco_labels.txt"'
    )

    def printed(*words):
        text = run_command(["edgefirst-assets", *words, "--json"], tmp_path).stdout
        return json.loads(text[text.index("{") :])

    found = printed("inspect", "m", "--find-settings")
    assert found["settings"] == {"decoder": "yolox", "normalize": "raw", "channels": "bgr", "fit": "pad"}
    config.write_text(found["toml"])
    assert Project(config).model("m").warnings == ()
    score = printed("val", "m", "sessions/coco", "--config", ".")["metrics"]["m"]["box.ap"]
    assert score == pytest.approx(0.3009, abs=0.01)

"""`quantize` in a project."""

import shutil

import dagster as dg
import numpy as np
import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16

from edgefirst_assets.errors import ConfigError
from edgefirst_assets.pipeline.planning import project_plan
from edgefirst_assets.pipeline.pruning import find_unused
from edgefirst_assets_tests.labelling.tools import batch_of, export_cvat, shown
from edgefirst_assets_tests.orchestration.driving import Sensor, stale
from edgefirst_assets_tests.photos import deal_photos
from edgefirst_assets_tests.processes import running, wait_for
from edgefirst_assets_tests.quantization.conftest import (
    INT8,
    add_convolutions,
    add_footage,
    made_file,
    rebuilt,
)
from edgefirst_assets_tests.test_docs import ROOT, blocks
from edgefirst_assets_tests.toy import MODEL, STOCK_COMMAND, gate, read_results, run_command, write_detector


def weight_types(path):
    graph = onnx.load(path).graph
    producers = {node.output[0]: node for node in graph.node}
    types = {
        each.name: onnx.helper.tensor_dtype_to_np_dtype(each.data_type).name for each in graph.initializer
    }
    weights = (node.input[1] for node in graph.node if node.op_type == "Conv")
    return [types[producers[name].input[0] if name in producers else name] for name in weights]


def test_two_lines_make_a_model_that_new_sessions_leave_alone(workshop, no_report, command):
    results = workshop.run_steps()
    assert results["complete"] and workshop.metric("box.ap", "int8") == 1
    assert weight_types(made_file(workshop)) == ["int8", "int8"]
    assert ("author", "the tests") in [
        (each.key, each.value) for each in onnx.load(made_file(workshop)).metadata_props
    ]
    made = results["made_models"]["int8"]
    assert (made["calibration_frames"], results["models"]["int8"]["frames"], made["drifted"]) == (32, 8, {})
    assert ["equalisation" in each["method"] for each in made["trials"] if each["chosen"]] == [True]

    before = workshop.files()
    shutil.rmtree(workshop.sessions / "footage")
    add_footage(workshop, "night", 32, brightness=60)
    made = workshop.run_steps()["made_models"]["int8"]
    assert rebuilt(workshop, before).isdisjoint({"made_models", "calibration"})
    assert "are unlike `night` (darker)" in made["lines"][-1]

    assert command("recalibrate", "int8", "--config", workshop.config)[0] == 0
    assert list(workshop.run_steps()["made_models"]["int8"]["drifted"]) == ["a"]
    assert {"made_models", "predictions/int8"} <= rebuilt(workshop, before)

    workshop.configure()
    assert made_file(workshop) in [each.path for each in find_unused(workshop.project())]


def test_scored_frames_that_calibrate_are_left_out_for_every_model(toy, no_report):
    add_convolutions(toy.folder / "toy.onnx")
    scenes = toy.add_session("later", 4)
    toy.labels("later").unlink()
    toy.add_session("a", 8)
    toy.configure(models=MODEL + INT8)
    results = toy.run_steps()
    assert [each["frames"] for each in results["models"].values()] == [6, 6]
    assert "2 frames used to calibrate" in results["evidence"]["line"]
    toy.write_labels("later", scenes)
    results = toy.run_steps()
    assert (
        results["models"]["toy"]["frames"],
        results["evidence"]["explained"]["frames_used_to_calibrate"],
    ) == (6, 6)


@pytest.mark.slow
def test_layers_stay_in_float_only_as_far_as_the_aim_needs_and_the_limit_allows(workshop, no_report):
    write_detector(workshop.folder / "toy.onnx")
    add_convolutions(workshop.folder / "toy.onnx", (4000, 1, 1), "Abs")  # no equalisation passes through it
    limited = INT8.replace("int8", "npu").replace("true", "{ max_float_layers = 0 }")
    loose = INT8.replace("int8", "loose").replace("true", "{ max_drop = 1 }")
    workshop.configure(models=MODEL + INT8 + limited + loose + gate("int8").replace("0.3", "0.004"))
    made = workshop.run_steps()["made_models"]
    assert (made["int8"]["aim"], workshop.metric("box.ap", "int8")) == (0.002, 1)
    assert "first" in made["int8"]["float_nodes"] and workshop.metric("box.ap", "npu") < 1
    for name in ("npu", "loose"):
        assert weight_types(made_file(workshop, f"{name}.onnx")) == ["int8", "int8"]
    remedy = made["npu"]["lines"][0].split("`")[-2]
    workshop.configure(models=MODEL + INT8.replace("true", f"{{ max_drop = 0.002, {remedy} }}"))
    assert "meets the aim" in workshop.run_steps()["made_models"]["int8"]["lines"][0]


@pytest.mark.slow
@pytest.mark.parametrize("options", ['activations = "uint8"', 'activations = "int16"', "per_channel = false"])
def test_options_on_a_tiled_float16_model(workshop, no_report, options):
    path = workshop.folder / "toy.onnx"
    onnx.save(convert_float_to_float16(onnx.load(path)), path)
    workshop.configure(
        models=MODEL + "tiles = true\nthreshold = 0.4\n" + INT8.replace("true", f"{{ {options} }}")
    )
    results = workshop.run_steps()
    assert workshop.metric("box.ap", "int8") == 1
    assert results["audit"]["models"]["int8"]["settings"] == results["audit"]["models"]["toy"]["settings"]
    assert results["models"]["int8"]["threshold"] == 0.4
    graph = onnx.load(made_file(workshop)).graph
    points = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    types = {points[node.input[2]].dtype.name for node in graph.node if node.op_type == "QuantizeLinear"}
    assert types == {options.split('"')[1] if '"' in options else "int8"}
    assert (np.size(points["up_scale"]) == 1) == ("per_channel" in options)


@pytest.mark.parametrize(
    ("models", "said"),
    [
        (MODEL + "quantize = true", "name the float model in `from`"),
        (MODEL + INT8 + 'path = "toy.onnx"', "cannot have `path`"),
        (MODEL + INT8.replace("true", "{ max_float_layer = 1 }"), "Did you mean `max_float_layers`"),
        (MODEL + INT8 + "threshold = 25", "threshold: Input should be less than or equal to 1"),
        (MODEL.replace(".onnx", ".tflite") + INT8, "needs an ONNX model"),
        ('[models.toy]\npredictions = "m"\n' + INT8, "is not one model file"),
        (
            MODEL + INT8.replace("quantize = true", 'convert = { command = "cp a b", suffix = ".onnx" }'),
            "has no {target}",
        ),
    ],
)
def test_mistakes_in_the_config(toy, models, said):
    toy.configure(models=models)
    with pytest.raises(ConfigError, match=said):
        toy.project().model("int8")


@pytest.mark.slow
def test_sources_that_cannot_be_quantised(workshop, no_report):
    def reasons():
        return " ".join(workshop.run_steps()["incomplete"])

    workshop.configure(models=MODEL + INT8 + INT8.replace("int8", "twice").replace("toy", "int8"))
    assert "int8.onnx is already quantised" in reasons()
    workshop.configure(models=MODEL + INT8)
    earlier = made_file(workshop).read_bytes()
    write_detector(workshop.folder / "toy.onnx")
    assert "has no layer with weights" in reasons() and made_file(workshop).read_bytes() == earlier
    shutil.rmtree(workshop.store)
    for image in workshop.sessions.rglob("*.png"):
        image.unlink()
    assert "no frames to calibrate on" in reasons()


@pytest.mark.slow
def test_commands_take_the_judged_file(workshop, command, tmp_path):
    def call(*words):
        return command(*words, "--config", workshop.config)

    out = tmp_path / "device.onnx"
    for words in (
        ("export", "model", "int8", out),
        ("val", "int8", workshop.sessions / "a"),
        ("inspect", "int8"),
    ):
        code, said = call(*words)
        assert code == 2 and "has not been made yet" in said
    assert "The step `calibration_int8` is stale" in call("status")[1]
    workshop.run_steps()
    assert "min-max ranges, equalisation" in (workshop.store / "validation_metrics/report.html").read_text()
    assert [call("export", "model", "int8", out)[0] for _ in range(2)] == [0, 0]
    assert out.read_bytes() == made_file(workshop).read_bytes()
    assert "Evidence: 8 frames" in call("val", "int8", workshop.sessions / "a")[1]
    assert "`quantize` has searched" in call("diagnose", "int8", "toy")[1]
    assert "which no command changes" in call("export", "model", "int8", workshop.folder / "toy.onnx")[1]
    out.write_text("mine")
    assert "is not the same model" in call("export", "model", "int8", out)[1]
    shutil.copy(workshop.folder / "toy.onnx", made_file(workshop))
    assert "No current result covers" in call("export", "model", "int8", tmp_path / "other.onnx")[1]


@pytest.mark.slow
def test_dagster_shows_the_lineage_and_the_sensor_makes_the_model(workshop, no_report, command):
    workshop.configure("settle_seconds = 0", MODEL + INT8)
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        sensor = Sensor(workshop, instance)
        assert (sensor.settle(), stale(workshop, instance)) == (["validate_sessions"], set())
        workshop.add_session("b")
        workshop.configure("settle_seconds = 0", MODEL + INT8.replace("true", "{ max_drop = 0.1 }"))
        sensor.settle()
        assert stale(workshop, instance) == set()
    graph = sensor.definitions.resolve_asset_graph()
    for asset, parent in {"predictions_int8": "model_int8", "model_int8": "calibration_int8"}.items():
        assert dg.AssetKey(parent) in graph.get(dg.AssetKey(asset)).parent_keys


@pytest.mark.slow
def test_a_kill_during_the_search_keeps_the_model_and_the_same_inputs_give_the_same_bytes(workshop, tmp_path):
    assert run_command(STOCK_COMMAND, workshop.folder, PYTHONHASHSEED="1").returncode == 0
    earlier = made_file(workshop).read_bytes()
    workshop.configure(models=MODEL + INT8.replace("true", "{ max_drop = 0 }"))
    searching = project_plan(workshop.project()).steps["model_int8"].unfinished
    with running(["edgefirst-assets", "run"], workshop.folder, tmp_path / "log") as process:
        wait_for(searching.exists, "the search")
        for each in (process, *process.children(recursive=True)):
            each.kill()
    assert searching.exists() and made_file(workshop).read_bytes() == earlier
    assert workshop.cli("run").returncode == 0 and not searching.exists()

    shutil.rmtree(workshop.store)
    workshop.configure(models=MODEL + INT8)
    assert workshop.cli("run", PYTHONHASHSEED="2").returncode == 0
    assert made_file(workshop).read_bytes() == earlier


def test_random_picks_avoid_calibration_frames_or_say_how_to_free_them(
    workshop, no_report, command, monkeypatch
):
    monkeypatch.chdir(workshop.folder)
    workshop.run_steps()
    add_footage(workshop, "later", 3)
    workshop.run_steps()
    assert "recalibrate" not in command("pick", "--random", "--count", 2, "first")[1]
    assert [each["session"] for each in batch_of(workshop.folder / "first")] == ["later"] * 2
    printed = " ".join(command("pick", "--random", "--count", 5, "second")[1].split())
    assert "calibrated on 4 of these frames" in printed and "edgefirst-assets recalibrate int8" in printed
    add_footage(workshop, "latest", 4)
    for folder in (workshop.folder / "first", workshop.folder / "second"):
        assert command("import-labels", folder, export_cvat(folder, shown(folder)))[0] == 0
    assert workshop.run_steps()["models"]["int8"]["frames"] == 8 + 3
    assert command("recalibrate", "int8")[0] == 0
    assert workshop.run_steps()["models"]["int8"]["frames"] == 8 + 7


@pytest.mark.slow
def test_the_tutorial_on_yolox(shared, tmp_path):
    tutorial = ROOT / "docs/guides/tutorial.md"
    deal_photos(shared, tmp_path, 8)
    captures = (tmp_path / "sessions").rename(tmp_path / "captures")
    min(captures.iterdir()).rename(captures / "day_1")
    shutil.copytree(shared / "data/voc_100/images", captures / "footage")
    (tmp_path / "models").mkdir()
    for name, file in {"float.onnx": "yolox_nano.onnx", "classes.txt": "coco_labels.txt"}.items():
        (tmp_path / "models" / name).symlink_to(shared / "models" / file)
    score, start, look, freeze = blocks(tutorial, "sh")

    def follow(block):
        return run_command(["sh", "-ec", block], tmp_path, HOME=str(tmp_path))

    assert "decoder" in (refused := follow(score)).stdout and refused.returncode == 2
    found = follow(start).stdout
    assert all(line in found for line in blocks(tutorial, "toml")[0].splitlines()[1:]), found
    config = "".join(blocks(tutorial, "toml")).replace("max_drop = 0.02", "max_drop = 0.01")
    (tmp_path / "edgefirst-assets.toml").write_text(f'{config}scope = "recorded"')
    finished = follow(f"edgefirst-assets run\n{look.replace('edgefirst-assets explore', '')}{freeze}")
    assert (finished.returncode, blocks(tutorial, "text")[-1] in finished.stdout) == (0, True), (
        finished.stdout
    )
    exact, rounded = (read_results(tmp_path)["models"][name] for name in ("float", "int8"))
    assert rounded["frames"] == 129 and rounded["metrics"]["box.ap"] >= exact["metrics"]["box.ap"] - 0.01
    released = tmp_path / "v1/models/int8/int8.onnx"
    assert released.stat().st_size < (tmp_path / "models/float.onnx").stat().st_size / 2

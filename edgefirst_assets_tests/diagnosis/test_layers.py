"""On the demo's small detector, and then on YOLOX-nano."""

import json
import shutil

import onnx
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import QuantFormat, QuantType

from edgefirst_assets.commands.diagnose import diagnose
from edgefirst_assets.commands.export import export_calibration
from edgefirst_assets.demo.project import create_demo
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets_tests.diagnosis.quantising import (
    SPREAD,
    coarsen_output,
    convolutions,
    quantise,
    round_weights,
)
from edgefirst_assets_tests.photos import YOLOX, model_block
from edgefirst_assets_tests.toy import run_command


class Workshop:
    """A project with the model `float`, and `twin` from twin.onnx."""

    def __init__(self, folder, source, settings, calibration_frames):
        self.folder, self.source, self.twin = folder, source, folder / "twin.onnx"
        self.config, self.tensors = folder / "edgefirst-assets.toml", folder / "calibration"
        shutil.copyfile(source, self.twin)
        tables = (
            f'[models.{name}]\npath = "{path}"\n{settings}\n'
            for name, path in (("float", source), ("twin", self.twin))
        )
        self.config.write_text("".join(tables))
        done = export_calibration(
            Project(self.config), self.tensors, "float", calibration_frames, None, as_images=False
        )
        assert not done.warnings

    def quantise(self, **options):
        quantise(self.source, self.twin, self.tensors, **options)

    def diagnose(self):
        return diagnose(Project(self.config), "twin", "float")


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    folder = create_demo(tmp_path_factory.mktemp("street") / "demo").parent
    return Workshop(folder, folder / "models/street_float.onnx", "", 8)


@pytest.fixture(scope="module")
def yolox(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("yolox")
    shutil.copytree(shared / "data/voc_100/images", folder / "sessions/voc")
    (folder / "sessions/coco").symlink_to(shared / "data/coco_val2017_129")
    settings = YOLOX.replace('labels = "', f'labels = "{shared}/models/')
    return Workshop(folder, shared / "models/yolox_nano.onnx", settings, 64)


@pytest.mark.slow
def test_rounded_weights_are_found(street):
    layer = convolutions(street.source)[2]
    round_weights(street.source, street.twin, {layer: 1})
    loss, ranking = street.diagnose()
    assert [each.name for each in ranking.layers] == [layer] and ranking.note is None
    assert ranking.leave_in_float[0] == layer
    assert [each.value for each in ranking.mends] == pytest.approx(
        [loss.candidate_value, loss.baseline_value], abs=0.03
    )


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"op_types_to_quantize": ["Conv"]}])
def test_one_coarse_output_stands_out_among_quantised_layers(street, options):
    layer = convolutions(street.source)[3]
    street.quantise(per_channel=True, **options)
    coarsen_output(street.twin, street.twin, layer, 60)
    _, ranking = street.diagnose()
    assert ranking.layers[0].name == layer and len(ranking.layers) > 4 and ranking.note is None
    assert layer in ranking.leave_in_float


@pytest.mark.slow
def test_integer_operators_are_followed_too(street):
    types = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
    street.quantise(quant_format=QuantFormat.QOperator, **types)
    _, ranking = street.diagnose()
    assert set(convolutions(street.source)) <= {each.name for each in ranking.layers} and ranking.note is None


@pytest.mark.slow
def test_a_model_that_was_trained_further_is_no_twin(street):
    model = onnx.load(street.source)
    for tensor in (each for each in model.graph.initializer if len(each.dims) == 4):
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * 1.01, tensor.name))
    onnx.save(model, street.twin)
    _, ranking = street.diagnose()
    assert ranking.layers == [] and "went into the quantiser" in ranking.note


@pytest.mark.slow
@pytest.mark.parametrize("index", SPREAD)
def test_a_coarse_layer_of_yolox_is_named_before_finely_rounded_ones(yolox, index):
    names = convolutions(yolox.source)
    round_weights(yolox.source, yolox.twin, {names[each]: 2 if each == index else 1000 for each in SPREAD})
    layers = yolox.diagnose()[1].layers
    assert (layers[0].name, len(layers)) == (names[index], len(SPREAD))


@pytest.mark.slow
def test_the_advice_mends_yolox_within_half_of_the_gates_limit(yolox):
    rules = 'rules = [{ metric = "box.ap", max_drop = 0.02 }]'
    yolox.config.write_text(
        f'{yolox.config.read_text()}[gate]\ncandidate = "twin"\nbaseline = "float"\n{rules}'
    )
    yolox.quantise(per_channel=True)
    finished = run_command(["edgefirst-assets", "diagnose", "twin", "float", "--json"], yolox.folder)
    found = json.loads(finished.stdout[finished.stdout.index("{") :])
    assert (found["candidate_value"], found["baseline_value"]) == pytest.approx((0.1, 0.304), abs=0.03)
    assert 0 < len(set(found["leave_in_float"]) & set(convolutions(yolox.source))) <= 12
    yolox.quantise(per_channel=True, nodes_to_exclude=found["leave_in_float"])
    finished = run_command(
        ["edgefirst-assets", "val", "twin", "sessions/coco", "--config", ".", "--json"], yolox.folder
    )
    mended = json.loads(finished.stdout[finished.stdout.index("{") :])["metrics"]["twin"]["box.ap"]
    assert mended >= found["baseline_value"] - 0.015
    foretold = next(each["value"] for each in found["mends"] if each["nodes"] == found["leave_in_float"])
    assert mended == pytest.approx(foretold, abs=0.01) and foretold >= found["baseline_value"] - 0.01


@pytest.mark.slow
def test_one_scale_for_boxes_and_scores_is_blamed_on_the_boxes_step(shared, tmp_path):
    (tmp_path / "sessions").mkdir()
    (tmp_path / "sessions/coco").symlink_to(shared / "data/coco_val2017_129")
    files = {"combined": "yolov8n-seg-combined-int8.tflite", "split": "yolov8n-seg-int8.tflite"}
    (tmp_path / "edgefirst-assets.toml").write_text(
        "".join(model_block(shared, *item) for item in files.items())
    )
    loss, _ = diagnose(Project(tmp_path / "edgefirst-assets.toml"), *files)
    assert loss.cause == "boxes" and "Boxes move in steps of 16.2 pixels" in loss.summary

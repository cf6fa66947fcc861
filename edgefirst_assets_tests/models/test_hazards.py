"""Models that crash, hang, keep their weights elsewhere, or meet a processor that multiplies inexactly."""

import json
import platform
import shutil
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from edgefirst_assets.errors import ModelCrashError
from edgefirst_assets.models import isolation
from edgefirst_assets_tests.conftest import unavailable
from edgefirst_assets_tests.toy import MODEL, run_command, write_detector


def test_external_weights_with_a_long_path_are_part_of_the_key(toy, no_report):
    def write(channels):
        write_detector(toy.folder / "inline.onnx", channels=channels)
        model = onnx.load(toy.folder / "inline.onnx")
        (channel_list,) = (tensor for tensor in model.graph.initializer if tensor.name == "channels")
        (toy.folder / location).write_bytes(channel_list.raw_data)
        onnx.external_data_helper.set_external_data(channel_list, location)
        channel_list.ClearField("raw_data")
        (toy.folder / "toy.onnx").write_bytes(model.SerializeToString())

    location = "w" * 150 + ".data"
    toy.add_session("a")
    write((0, 1))
    graph = (toy.folder / "toy.onnx").read_bytes()
    assert toy.run_steps()["models"]["toy"]["metrics"]["box.recall"] == 1
    write((0, 2))
    assert (toy.folder / "toy.onnx").read_bytes() == graph
    assert toy.run_steps()["models"]["toy"]["metrics"]["box.recall"] == 0.5


def test_the_audit_names_the_processor(toy, no_report):
    toy.add_session("a")
    audit = toy.run_steps()["audit"]
    assert platform.machine() in audit["models"]["toy"]["cpu"]
    assert audit["models"]["toy"]["cpu"] == audit["sessions"]["a"]["predictions"]["toy"]["cpu"]


def test_planning_imports_no_runtime(toy):
    script = (
        "import sys, pathlib; from edgefirst_assets.pipeline.project import Project;"
        "print(Project(pathlib.Path('edgefirst-assets.toml')).models['toy'].decoding.decoder,"
        " {'onnxruntime', 'onnx', 'ai_edge_litert'} & sys.modules.keys())"
    )
    assert run_command([sys.executable, "-c", script], toy.folder).stdout.strip() == "yolo set()"


def test_a_crash_or_a_hang_ends_only_the_helper(monkeypatch):
    with pytest.raises(ModelCrashError, match=r"crashed while loading it \(aborted\)"):
        isolation.call_isolated("os:abort", seconds=60)
    with monkeypatch.context() as patch, pytest.raises(ModelCrashError, match="`timeout_seconds`"):
        patch.setattr(isolation, "_STARTING_SECONDS", 0)
        isolation.call_isolated("time:sleep", 600, seconds=0.2)
    assert isolation.call_isolated("math:sqrt", 4, seconds=60) == 2


@pytest.mark.slow
def test_a_model_that_aborts_its_runtime_is_named_by_status_and_run(toy, shared):
    content = bytearray((shared / "models/yolov8n_full_integer_quant_224.tflite").read_bytes())
    content[3196386 : 3196386 + 512] = bytes(512)
    (toy.folder / "spoilt.tflite").write_bytes(content)
    toy.configure(models=f'{MODEL}[models.spoilt]\npath = "spoilt.tflite"')
    toy.add_session("a")
    for command, code in (("status", 0), ("run", 3)):
        finished = toy.cli(command)
        assert (finished.returncode, "spoilt.tflite): its runtime crashed" in finished.stdout) == (code, True)
    assert toy.metric("box.ap") == 1


def write_endless_detector(path):
    """The toy detector, behind a loop that does not end."""
    model = onnx.load(path)
    scalar = helper.make_tensor_value_info
    body = helper.make_graph(
        [helper.make_node("Identity", ["go"], ["again"]), helper.make_node("Abs", ["x"], ["y"])],
        "body",
        [
            scalar("turn", TensorProto.INT64, []),
            scalar("go", TensorProto.BOOL, []),
            scalar("x", TensorProto.FLOAT, [1, 3, 64, 64]),
        ],
        [scalar("again", TensorProto.BOOL, []), scalar("y", TensorProto.FLOAT, [1, 3, 64, 64])],
    )
    model.graph.initializer.append(numpy_helper.from_array(np.array(True), "always"))
    model.graph.node[0].input[0] = "looped"
    model.graph.node.insert(0, helper.make_node("Loop", ["", "always", "images"], ["looped"], body=body))
    onnx.save(model, path.with_name("endless.onnx"))


@pytest.mark.slow
def test_a_model_that_never_returns_is_given_up_with_its_frame(toy):
    write_endless_detector(toy.folder / "toy.onnx")
    endless = MODEL.replace("models.toy", "models.endless").replace("toy.onnx", "endless.onnx")
    toy.configure(models=f"{endless}timeout_seconds = 2\n{MODEL}")
    toy.add_session("a", frames=20)
    finished = toy.cli("run")
    assert finished.returncode == 3
    assert "endless.onnx): on a/f000.png, it gave no answer within 2 seconds" in finished.stdout
    assert toy.metric("box.ap") == 1


SATURATING = """
import sys, numpy as np, onnxruntime as ort
from pathlib import Path
from edgefirst_assets.config import ModelConfig
from edgefirst_assets.models.model_info import TensorInfo
from edgefirst_assets.models.runtimes.onnx import OnnxModel

path, pixels = Path("product.onnx"), np.full((1, 1, 4, 64), 255, np.uint8)
ours = OnnxModel(path, ModelConfig(path=path), TensorInfo(name="x", shape=pixels.shape, dtype="uint8"))
plain = ort.InferenceSession(path)
sums = ours.run(pixels)[0], plain.run(None, {"x": pixels})[0]
Path("sums.json").write_text(str([int(each.max()) for each in sums]))
"""


@pytest.mark.slow
def test_int8_products_are_exact_on_a_processor_without_vnni(tmp_path):
    if platform.machine() != "x86_64":
        pytest.skip("only x86 processors saturate")
    if not shutil.which("qemu-x86_64"):
        unavailable("qemu-user is not installed")
    constants = {"w": np.full((64, 32), 127, np.int8), "w_zero": np.int8(0), "x_zero": np.uint8(0)}
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "w", "x_zero", "w_zero"], ["y"])],
        "product",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, [1, 1, 4, 64])],
        [helper.make_tensor_value_info("y", TensorProto.INT32, [1, 1, 4, 32])],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9),
        tmp_path / "product.onnx",
    )
    finished = run_command(["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", SATURATING], tmp_path)
    assert finished.returncode == 0, finished.stdout
    ours, plain = json.loads((tmp_path / "sums.json").read_text())
    assert plain < ours == 64 * 255 * 127

import hashlib
import json
import subprocess
import sys
import tomllib

import numpy as np
import pytest
from onnx import TensorProto, helper

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.models.inspection import describe_model
from edgefirst_assets.models.resolving import resolve_model
from edgefirst_assets.storage.memo import Memo
from edgefirst_assets_tests.models.graphs import CLASSES, constant_model, resolve, run, save_graph

YOLO = [np.zeros((7, 50))]
EDGEFIRST = {
    "nms": "class_agnostic",
    "input": {"cameraadaptor": "bgr"},
    "validation": {"iou": 0.6, "score": 0.01, "preprocessing": "resize", "normalization": "signed"},
}
ULTRALYTICS = {"names": "{0: 'cat', 1: 'dog', 2: 'bird'}", "task": "detect", "imgsz": "[32, 64]"}


def test_the_config_overrides_the_metadata_which_overrides_the_default(tmp_path):
    path = constant_model(
        tmp_path, YOLO, properties={"edgefirst": json.dumps(EDGEFIRST), "labels": '["a","no","1"]'}
    )
    spec = resolve(path, nms_iou=0.5, fit="pad")
    expected = {"nms_iou": 0.5, "fit": "pad", "nms": "agnostic", "channels": "bgr", "max_detections": 300}
    assert expected.items() <= spec.audit["settings"].items()
    assert (spec.classes, spec.recipe, spec.settings.normalize) == (
        ("a", "no", "1"),
        Recipe(96, 64, "pad"),
        "signed",
    )
    assert spec.audit["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_dynamic_input_takes_its_size_from_the_config_then_the_metadata(tmp_path):
    nodes = [helper.make_node("Identity", ["images"], ["logits"])]
    outputs = [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["n", 3, "h", "w"])]
    options = {"shape": ["n", 3, "h", "w"]}
    bare = resolve(save_graph(tmp_path / "bare.onnx", nodes, outputs, **options), labels=CLASSES)
    assert bare.recipe == Recipe(640, 640)
    assert "Set `size`" in bare.warnings[0]
    path = save_graph(tmp_path / "model.onnx", nodes, outputs, properties=ULTRALYTICS, **options)
    assert (resolve(path).recipe, resolve(path).classes) == (Recipe(64, 32), CLASSES)
    spec = resolve(path, size=(48, 16))
    assert spec.decoding.outputs[0].shape == (1, 3, 16, 48)
    assert run(spec, np.zeros((10, 20, 3), np.uint8)).class_map


@pytest.mark.parametrize(
    ("options", "config", "message"),
    [
        ({}, {"labels": None}, "holds no class names. Set `labels`"),
        ({}, {"labels": "missing.txt"}, "Point `labels`"),
        ({}, {"labels": tuple("abcdefgh")}, "with 8 class names fit no decoder"),
        ({}, {"decoder": "ssd"}, 'set `decoder = "yolo"`'),
        ({}, {"size": 320}, "Remove `size`"),
        ({}, {"channels": "grey"}, 'Set `channels` to "rgb" or "bgr"'),
        ({}, {"delegate": "libnpu.so"}, "takes no `delegate`"),
        ({"shape": (4, 3, 64, 96)}, {}, "a batch of one image"),
        ({"properties": {"edgefirst": '{"nms": '}}, {}, "metadata is malformed"),
        ({"properties": {"edgefirst": "schema_version: 3"}}, {}, "has schema 3"),
        ({"properties": {"edgefirst": "input: {cameraadaptor: nv12}"}}, {}, "'nv12', which is not supported"),
        ({"properties": {**ULTRALYTICS, "task": "pose"}}, {}, "`keypoint_shape` for a pose model"),
    ],
)
def test_an_unusable_model_has_an_error_with_the_remedy(tmp_path, options, config, message):
    spec = resolve(constant_model(tmp_path, YOLO, **options), **{"labels": CLASSES, **config})
    assert message in spec.error
    assert "model.onnx" in spec.error


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.onnx", None, "No such file"),
        ("broken.onnx", b"not a model", "valid ONNX model"),
        ("broken.tflite", b"not a model", "valid TFLite model"),
        ("empty.tflite", b"", "valid TFLite model"),
        ("weights.pt", b"", "only .onnx and .tflite"),
    ],
)
def test_an_unreadable_file_has_an_error(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    assert message in resolve(tmp_path / name).error


@pytest.mark.parametrize(
    ("config", "changed"),
    [
        ({"threshold": 0.5, "label_offset": 1, "nms": "per_class", "decoder": "yolo"}, set()),
        ({"labels": ("a", "b", "c")}, {"model classes"}),
        ({"nms_iou": 0.5}, {"model settings"}),
        ({"normalize": {"mean": [0.5], "std": [0.5]}}, {"model settings"}),
        ({"providers": ["CUDAExecutionProvider"]}, {"runtime"}),
    ],
)
def test_inputs_change_only_with_what_predictions_depend_on(tmp_path, config, changed):
    (tmp_path / "moved").mkdir()
    before = resolve(constant_model(tmp_path, YOLO), labels=CLASSES).inputs
    after = resolve(constant_model(tmp_path / "moved", YOLO), **{"labels": CLASSES, **config}).inputs
    assert {key for key in before if before[key] != after[key]} == changed


def test_weights_in_a_file_of_their_own_are_part_of_the_model(tmp_path):
    path = constant_model(
        tmp_path, YOLO, save_as_external_data=True, location="weights.data", size_threshold=0
    )
    before = resolve(path, labels=CLASSES).inputs
    (tmp_path / "weights.data").write_bytes(np.ones(350, np.float32).tobytes())
    assert resolve(path, labels=CLASSES).inputs["model file"] != before["model file"]


def test_a_remembered_model_resolves_the_same_without_heavy_imports(tmp_path):
    path = constant_model(tmp_path, YOLO, properties=ULTRALYTICS)
    first = resolve(path)
    assert resolve(path) == first
    program = f"""
import sys, pathlib
from edgefirst_assets.config import ModelConfig
from edgefirst_assets.storage.memo import Memo
from edgefirst_assets.models.imported import files
from edgefirst_assets.models.resolving import resolve_model
spec = resolve_model("m", ModelConfig(path={str(path)!r}), Memo(pathlib.Path({str(tmp_path / "memo")!r})))
print(spec.error, sorted({{"numpy", "cv2", "polars", "onnxruntime", "yaml"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "None []\n"


def test_inspect_gives_origins_and_a_block_that_changes_nothing(tmp_path):
    path = constant_model(tmp_path, YOLO, properties={"edgefirst": json.dumps(EDGEFIRST)})
    config = ModelConfig(path=path, labels=CLASSES, nms_iou=0.5, normalize={"mean": [0.5], "std": [0.5]})
    text = describe_model(resolve_model("model", config, Memo(tmp_path / "memo")))
    lines = {" ".join(line.split()) for line in text.splitlines()}
    assert {"nms_iou 0.5 config", "nms agnostic EdgeFirst metadata", "decoder yolo output shapes"} <= lines
    assert {
        "max_detections 300 default",
        "output0 (1, 7, 50) float32",
        "3 from `labels`: cat; dog; bird",
    } <= lines
    block = text[text.index("[models.model]") :]
    inputs = resolve(**config.given()).inputs
    for pasted in (block, block.replace("# ", "")):
        assert resolve(folder=tmp_path, **tomllib.loads(pasted)["models"]["model"]).inputs == inputs


def test_inspect_shows_the_tensors_of_a_model_that_cannot_run(tmp_path):
    text = describe_model(
        resolve_model("model", ModelConfig(path=constant_model(tmp_path, YOLO)), Memo(tmp_path / "memo"))
    )
    assert "(1, 7, 50)" in text
    assert "Cannot be used yet" in text
    assert 'labels = "labels.txt"' in text

"""Heads that are told by their parts, and the exports that look like another."""

import io
import json
import re
import tomllib

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.masks import decode_rle
from edgefirst_assets.models.probing import find_decoding, read_model_info
from edgefirst_assets_tests.models.graphs import (
    CLASSES,
    INPUT,
    constant_model,
    predict,
    resolve,
    run,
    save_graph,
    table,
)
from edgefirst_assets_tests.toy import MODEL

SIZE = np.array([INPUT[3], INPUT[2]] * 2)
LAYOUTS = [
    *(
        "box scores",
        "scores box",
        "box objectness scores",
        "box|scores",
        "scores|box",
        "box|objectness|scores",
    ),
    *(
        "box score class",
        "class score box",
        "box class score",
        "skip box class score",
        "skip class score box",
    ),
    *("class|box|score", "box|score|class", "box score|class"),
]


@pytest.fixture(autouse=True)
def _in_this_process(monkeypatch):
    """A helper process for each of so many models would take most of the time."""
    functions = {each.__name__: each for each in (find_decoding, read_model_info)}
    monkeypatch.setattr(
        "edgefirst_assets.models.resolving.call_isolated",
        lambda name, *arguments, seconds: functions[name.split(":")[1]](*arguments),
    )


def random_head(seed):
    """Return a model's outputs and classes, and the boxes, scores and classes that they stand for."""
    random = np.random.default_rng(seed)
    count, classes = random.choice([40, 100, 126]), random.choice([1, 2, 3, 5, 7])
    layout, encoding = random.choice(LAYOUTS), random.choice(["xyxy", "cxcywh", "xywh"])
    sides = random.uniform(0.05, 0.5, (count, 2))
    starts = random.uniform(0, 1 - sides)
    xyxy = np.hstack([starts, starts + sides])
    box = {"xyxy": xyxy, "cxcywh": np.hstack([starts + sides / 2, sides]), "xywh": np.hstack([starts, sides])}
    ids, best = random.integers(classes, size=count), random.permutation(np.linspace(0.1, 0.8, count))
    objectness = random.uniform(0.9, 0.99, count) if "objectness" in layout else np.ones(count)
    scores = np.full((count, classes), 1e-4)
    scores[np.arange(count), ids] = best / objectness
    stored = (lambda values: np.log(values / (1 - values + 1e-12))) if random.random() < 0.4 else np.asarray
    parts = {"box": box[encoding] * (SIZE if random.random() < 0.5 else 1), "scores": stored(scores)}
    parts |= {"score": stored(best), "objectness": stored(objectness), "class": ids * 1.0, "skip": 0 * best}
    outputs = [np.column_stack([parts[name] for name in text.split()]) for text in layout.split("|")]
    outputs = [each.T for each in outputs] if random.random() < 0.3 else outputs
    order = np.argsort(-best)
    return outputs, [f"c{at}" for at in range(classes)], (xyxy[order] * SIZE, best[order], ids[order])


def is_right(path, truth, **config):
    spec = resolve(path, nms="none", **config)
    if spec.error:
        raise ModelError(spec.error)
    found = run(spec, np.zeros((*INPUT[2:], 3), np.uint8))
    xyxy = np.hstack([found.xywh[:, :2], found.xywh[:, :2] + found.xywh[:, 2:]])
    pairs = zip((xyxy, found.scores, found.class_ids), truth, strict=True)
    return all(ours.shape == true.shape and np.allclose(ours, true, atol=0.01) for ours, true in pairs)


def test_a_random_head_is_read_rightly_or_refused_with_its_setting(tmp_path):
    refused = 0
    for seed in range(150):
        outputs, labels, truth = random_head(seed)
        path = constant_model(tmp_path, outputs)
        try:
            assert is_right(path, truth, labels=labels), seed
        except ModelError as error:
            refused += 1
            remedies = [
                tomllib.loads(each) for each in re.findall(r"`((?:head|decoder) = [^`]+)`", str(error))
            ]
            assert any(is_right(path, truth, labels=labels, **each) for each in remedies), (seed, str(error))
    assert refused < 15


def found_in(prediction):
    return (
        prediction.xywh.round(2).tolist(),
        prediction.scores.round(2).tolist(),
        prediction.class_ids.tolist(),
    )


def test_an_end_to_end_head_of_two_classes_is_no_transposed_yolo(tmp_path):
    properties = {"task": "detect", "names": "{0: 'cat', 1: 'dog'}"}
    path = constant_model(tmp_path, [table(300, 6, {0: [10, 20, 30, 50, 0.9, 1]})], properties=properties)
    assert found_in(predict(path, labels=None)) == ([[20, 40, 40, 60]], [pytest.approx(0.9)], [1])


def test_separate_boxes_that_could_be_either_are_refused_until_a_real_frame_tells(tmp_path):
    """The box is the frame's mean colour, times 255. A generated frame is grey."""
    constants = {
        "scale": np.float32([96, 64, 96, 64]),
        "which": np.array([0, 0, 1, 1]),
        "shape": np.array([1, 1, 4]),
    }
    constants |= {"more": np.float32([0, 0, 10, 10]), "scores": np.float32([[[0.9, 0, 0]]])}
    nodes = [
        helper.make_node("ReduceMean", ["images"], ["means"], axes=[0, 2, 3], keepdims=0),
        helper.make_node("Gather", ["means", "which"], ["picked"]),
        helper.make_node("Mul", ["picked", "scale"], ["scaled"]),
        helper.make_node("Add", ["scaled", "more"], ["moved"]),
        helper.make_node("Reshape", ["moved", "shape"], ["boxes"]),
    ]
    outputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 1, width])
        for name, width in (("boxes", 4), ("scores", 3))
    ]
    weights = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    path = save_graph(tmp_path / "m.onnx", nodes, outputs, weights=weights)
    assert (
        '`head = { boxes = "xyxy" }` or `head = { boxes = "cxcywh" }`' in resolve(path, labels=CLASSES).error
    )
    Image.new("RGB", (96, 64), (10, 200, 0)).save(tmp_path / "frame.png")
    assert resolve(path, labels=CLASSES, trial_frames=tmp_path).settings.head.boxes == "xyxy"


def test_a_head_that_values_cannot_tell_is_described_in_the_config(tmp_path):
    rows = table(5, 7, {0: [7, 0.25, 0.125, 0.75, 0.5, 2, 0.0], 1: [7, 0.1, 0.1, 0.2, 0.2, 1, 3.0]})
    path = constant_model(tmp_path, [rows, np.zeros((3, 3)), np.array([1])])
    head = {"outputs": ["skip box class score", "skip", "count"], "boxes": "yxyx", "activation": "sigmoid"}
    assert found_in(predict(path, head=head)) == ([[24, 32, 72, 64]], [0.5], [2])
    assert "say in `head.outputs`" in resolve(path, labels=CLASSES, head={"outputs": ["box scores"]}).error
    with pytest.raises(ValueError, match="its columns in order"):
        ModelConfig(path=path, head={"outputs": ["bbox"]})


def with_inputs(folder, name, dtype):
    """D-FINE's export: lists of labels, boxes and scores, with the boxes scaled by a further input."""
    constants = {"labels": np.array([[2, 0]]), "scores": np.float32([[0.9, 0]])}
    constants["unit"] = np.float32([[[0.25, 0.25, 0.5, 0.75], [0, 0, 0, 0]]])
    nodes = [
        helper.make_node("Cast", [name], ["size"], to=TensorProto.FLOAT),
        helper.make_node("Concat", ["size", "size"], ["sizes"], axis=1),
        helper.make_node("Mul", ["unit", "sizes"], ["boxes"]),
    ]
    kinds = {
        "labels": (TensorProto.INT64, [1, 2]),
        "boxes": (TensorProto.FLOAT, [1, 2, 4]),
        "scores": (TensorProto.FLOAT, [1, 2]),
    }
    outputs = [helper.make_tensor_value_info(key, *kind) for key, kind in kinds.items()]
    path = save_graph(
        folder / f"{name}.onnx",
        nodes,
        outputs,
        weights=[numpy_helper.from_array(*each[::-1]) for each in constants.items()],
    )
    model = onnx.load(path)
    model.graph.input.insert(0, helper.make_tensor_value_info(name, dtype, ["N", 2]))
    onnx.save(model, path)
    return path


def test_a_further_input_gets_the_image_s_size_or_a_constant(tmp_path):
    expected = ([[48, 32, 48, 64]], [pytest.approx(0.9)], [2])
    assert found_in(predict(with_inputs(tmp_path, "orig_target_sizes", TensorProto.INT64))) == expected
    path = with_inputs(tmp_path, "extent", TensorProto.FLOAT)
    assert "`inputs = { extent = " in resolve(path, labels=CLASSES).error
    assert found_in(predict(path, inputs={"extent": [96, 64]})) == expected


def test_rockchip_s_sums_of_scores_are_skipped(tmp_path):
    outputs = []
    for rows, columns in ((8, 12), (4, 6)):
        bins, scores = np.zeros((4, 16, rows, columns)), np.zeros((3, rows, columns))
        bins[:, 1], scores[1, 2, 3] = 30, 0.9 * (rows == 8)
        outputs += [bins.reshape(64, rows, columns), scores, scores.sum(axis=0, keepdims=True)]
    assert found_in(predict(constant_model(tmp_path, outputs))) == (
        [[40, 24, 32, 32]],
        [pytest.approx(0.9)],
        [1],
    )


@pytest.mark.parametrize(("value", "second"), [(0.8, 0.8), (0.3, 0.3), (-2.0, 0.12), (3.0, 0.95)])
def test_one_value_tells_two_classes_apart(tmp_path, value, second):
    found = predict(constant_model(tmp_path, [np.array([value])]), labels=["no", "yes"])
    assert found.scores[found.class_ids.tolist().index(1)] == pytest.approx(second, abs=0.01)
    plane = np.full((1, 32, 48), value)
    plane[0, :16] = 0.0 if 0 < value < 1 else -9
    found = predict(constant_model(tmp_path, [plane]), labels=["background", "road"])
    class_map = np.asarray(Image.open(io.BytesIO(found.class_map)))
    assert (class_map[10, 10], class_map[120, 10]) == (0, second > 0.5)
    assert "both classes of a binary model" in resolve(tmp_path / "model.onnx", labels=["road"]).error


def test_a_logit_that_was_taken_for_a_probability_fails_with_its_setting(tmp_path):
    path = constant_model(tmp_path, [np.array([3.0])])
    with pytest.raises(ModelError, match='activation = "sigmoid"'):
        predict(path, labels=["no", "yes"], head={"activation": "none"})


def test_rf_detr_s_metadata_and_masks(tmp_path):
    document = {
        "class_names": ["cat", "dog"],
        "class_id_to_name": {"1": "cat", "3": "dog"},
        "num_select": 100,
    }
    document |= {"means": [0.5] * 3, "stds": [0.25] * 3}
    masks = np.full((10, 16, 24), -9.0)
    masks[4, 4:12, 6:12] = 9
    outputs = {
        "dets": table(10, 4, {4: [0.5] * 4}),
        "labels": table(10, 4, {4: [-9, -9, -9, 2]}, -9.0),
        "masks": masks,
    }
    path = constant_model(tmp_path, outputs, properties={"rfdetr_inference": json.dumps(document)})
    spec, found = resolve(path), predict(path, labels=None)
    assert (spec.classes[found.class_ids[0]], spec.settings.normalize.std) == ("dog", (0.25,) * 3)
    assert decode_rle(found.rles[0], (192, 128)).sum() == pytest.approx(48 * 64, rel=0.02)


def test_a_training_path_does_not_choose_the_decoder(tmp_path):
    description = "Ultralytics YOLO26n model trained on /runs/rtdetr_comparison/data.yaml"
    properties = {"task": "detect", "names": "{0: 'cat'}", "end2end": "True", "description": description}
    assert (
        resolve(constant_model(tmp_path, [table(300, 6, {})], properties=properties)).decoding.decoder
        == "end2end"
    )


def test_config_files_beside_a_hugging_face_export_are_read(tmp_path):
    path = constant_model(tmp_path, [np.array([0.1, 0.9])])
    (tmp_path / "config.json").write_text(json.dumps({"id2label": {"0": "cat", "1": "dog"}}))
    processor = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "size": {"height": 64, "width": 96}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    spec = resolve(path)
    assert (spec.classes, spec.recipe.fit, spec.settings.normalize.mean) == (
        ("cat", "dog"),
        "resize",
        (0.5,) * 3,
    )
    assert "no class names" in resolve(path.rename(tmp_path / "other.onnx")).error


def test_find_settings_tries_every_reading(toy, command):
    """The toy's boxes become top, left, bottom and right, which only the labels can show."""
    model = onnx.load(toy.folder / "toy.onnx")
    boxes = next(each for each in model.graph.initializer if each.name == "boxes")
    x, y = numpy_helper.to_array(boxes)[0, :2]
    boxes.CopyFrom(numpy_helper.from_array(np.stack([y - 8, x - 8, y + 8, x + 8])[None], "boxes"))
    onnx.save(model, toy.folder / "toy.onnx")
    toy.add_session("a", frames=8)
    toy.configure(models=MODEL.replace('decoder = "yolo"\n', ""))
    assert (
        'boxes = "yxyx"'
        in command("inspect", "toy", "--find-settings", "--config", toy.config)[1].split("[models.toy]")[1]
    )


def test_provider_options_reach_the_runtime_the_key_and_the_audit_record(tmp_path):
    path = constant_model(tmp_path, [np.array([0.1, 0.2, 0.7])])
    plain, chosen = (
        resolve(path, labels=CLASSES, providers=[each])
        for each in ("CPUExecutionProvider", {"name": "CPUExecutionProvider", "use_arena": False})
    )
    assert chosen.audit["runtime"].endswith("CPUExecutionProvider(use_arena=False)")
    assert plain.inputs["runtime"] != chosen.inputs["runtime"]
    assert run(chosen, np.zeros((64, 96, 3), np.uint8)).class_ids[0] == 2
    assert (
        'device_type = "GPU"' in resolve(path, labels=CLASSES, providers=["OpenVINOExecutionProvider"]).error
    )

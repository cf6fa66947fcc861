"""Small ONNX models whose outputs are constants, so that the right answer is known."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.imaging.geometry import fit_image
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.models.predictor import Predictor
from edgefirst_assets.models.resolving import resolve_model
from edgefirst_assets.storage.memo import Memo

CLASSES = ("cat", "dog", "bird")
INPUT = (1, 3, 64, 96)


def save_graph(path, nodes, outputs, *, shape=INPUT, weights=(), properties=None, **options):
    image = helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, shape)
    graph = helper.make_graph(nodes, "test", [image], outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, properties or {})
    onnx.save(model, path, **options)
    return path


def constant_model(folder, outputs, **options):
    """`outputs` is a list of arrays without their batch axis, or a dict of them by name."""
    named = outputs if isinstance(outputs, dict) else {f"output{i}": each for i, each in enumerate(outputs)}
    arrays = {name: np.asarray(each)[None] for name, each in named.items()}
    arrays = {name: a.astype(np.float32) if a.dtype == np.float64 else a for name, a in arrays.items()}
    weights = [numpy_helper.from_array(array, f"{name}_value") for name, array in arrays.items()]
    nodes = [helper.make_node("Identity", [f"{name}_value"], [name]) for name in arrays]
    infos = [
        helper.make_tensor_value_info(name, weight.data_type, list(weight.dims))
        for name, weight in zip(arrays, weights, strict=True)
    ]
    return save_graph(folder / "model.onnx", nodes, infos, weights=weights, **options)


def resolve(path, folder=None, **config):
    return resolve_model("m", ModelConfig(path=path, **config), Memo((folder or path.parent) / "memo"))


def run(spec, image):
    return Predictor(spec).predict(*fit_image(image, spec.frame_recipe or Recipe(*image.shape[1::-1])))


def predict(path, source_size=(192, 128), **config):
    """By default on a frame of twice the input's size."""
    spec = resolve(path, **{"labels": CLASSES, **config})
    assert spec.error is None
    return run(spec, np.zeros((*source_size[::-1], 3), np.uint8))


def table(count, width, rows, fill=0.0):
    array = np.full((count, width), fill)
    for index, row in rows.items():
        array[index] = row
    return array

"""Run in NNCF's environment, in a project: quantise `float` to nncf.onnx, and print what that took.

Usage: python nncf_peer.py SECONDS. NNCF gets our float32 graph, our frames, our measure of agreement and our
aim. If the time runs out, its latest model is kept.
"""

import contextlib
import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import nncf
import onnx

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.imaging.geometry import fit_image
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.imaging.tensors import to_tensor
from edgefirst_assets.insight.diagnosis.layers import error_of, estimated_drop, predict_with
from edgefirst_assets.insight.diagnosis.quantized_pair import WEIGHTED
from edgefirst_assets.models.probing import tensor_settings
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.steps.calibration_builder import read_calibration
from edgefirst_assets.quantization.graph import load_float_graph


def main(seconds):
    project = Project(Path("edgefirst-assets.toml"))
    source, images = project.model("float"), read_calibration(Path("store/calibration/int8.arrow"))[1]
    settings = replace(source.settings, input=source.settings.input.model_copy(update={"dtype": "float32"}))
    like, model = replace(source, settings=settings), load_float_graph(source.file, 13).model
    for node in model.graph.node:  # NNCF cannot remove a needless Cast that gives an output
        if node.op_type == "Cast" and node.output[0] == model.graph.output[0].name:
            node.op_type = "Identity"
            del node.attribute[:]
    frames = [fit_image(rgb, Recipe(*rgb.shape[1::-1])) for rgb in images]
    started, latest = time.perf_counter(), {}
    exact = predict_with(model.SerializeToString(), like, frames)

    def validate(candidate, rows):
        if time.perf_counter() - started > seconds and latest:
            raise TimeoutError
        rows, content = list(rows), candidate.SerializeToString()
        found = predict_with(content, like, [frames[row] for row in rows], parallel_map)
        drop = estimated_drop(error_of(found, [exact[row] for row in rows]))
        if len(rows) == len(frames) and drop:
            latest.update(model=content, estimated_drop=drop)
        return 1 - drop, [1 - error_of([each], [exact[row]]) for each, row in zip(found, rows, strict=True)]

    name = model.graph.input[0].name
    data = nncf.Dataset(
        range(len(frames)), lambda row: {name: to_tensor(images[row], tensor_settings(settings))}
    )
    result, has_finished = None, False
    with contextlib.suppress(TimeoutError):
        result = nncf.quantize_with_accuracy_control(
            model, data, data, validate, max_drop=project.config.aimed_drop
        )
        has_finished = True
    result = result or onnx.load_from_string(latest["model"])
    onnx.save(result, "nncf.onnx")
    rounded = {node.output[0] for node in result.graph.node if node.op_type == "DequantizeLinear"}
    return {
        "seconds": round(time.perf_counter() - started),
        "has_finished": has_finished,
        "float_layers": sum(
            node.op_type in WEIGHTED and node.input[1] not in rounded for node in result.graph.node
        ),
        "estimated_drop": round(latest["estimated_drop"], 4),
    }


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        found = main(float(sys.argv[1]))
    print(json.dumps(found))

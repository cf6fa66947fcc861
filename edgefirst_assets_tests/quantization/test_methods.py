"""Equalisation, ranges and bias correction, on small graphs."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from edgefirst_assets.config import QuantizeConfig
from edgefirst_assets.quantization.bias import bias_shifts
from edgefirst_assets.quantization.equalization import equalized
from edgefirst_assets.quantization.graph import load_float_graph
from edgefirst_assets.quantization.qdq import Scheme
from edgefirst_assets.quantization.ranges import choose_ranges, histograms_of
from edgefirst_assets_tests.models.graphs import save_graph

SHAPE = (1, 3, 8, 8)
IMAGES = list(np.random.default_rng(30).random((16, *SHAPE), np.float32))


def network(folder, activation, after="Concat"):
    """One of the first layer's channels is 50 times the others. A grouped and a dense layer read them."""
    rng, node = np.random.default_rng(30), helper.make_node
    gains = np.array([50, 1, 1, 1])
    weights = {
        "w1": rng.normal(size=(4, 3, 3, 3)) * gains[:, None, None, None],
        "b1": rng.normal(size=4),
        "w2": rng.normal(size=(4, 2, 1, 1)) / gains.reshape(2, 2).repeat(2, axis=0)[..., None, None],
        "w3": rng.normal(size=(2, 8, 1, 1)) / np.r_[np.ones(4), gains][None, :, None, None],
    }
    gated = [node(activation, ["x"], ["gate"]), node("Mul", ["x", "gate"], ["y"])]
    joined = {
        "Concat": node("Concat", ["z", "y"], ["both"], axis=1),
        "Tile": node("Concat", ["y", "y"], ["both"], axis=1),
    }
    nodes = [
        node("Conv", ["images", "w1", "b1"], ["x"]),
        *(gated if "Sigmoid" in activation else [node(activation, ["x"], ["y"])]),
        node("Conv", ["y", "w2"], ["z"], group=2),
        joined[after],
        node("Conv", ["both", "w3"], ["out"]),
    ]
    output = helper.make_tensor_value_info("out", TensorProto.FLOAT, [1, 2, 6, 6])
    tensors = [numpy_helper.from_array(each.astype(np.float32), name) for name, each in weights.items()]
    return load_float_graph(save_graph(folder / "m.onnx", nodes, [output], shape=SHAPE, weights=tensors), 13)


def outputs(model):
    content = model if isinstance(model, bytes) else model.SerializeToString()
    onnx.checker.check_model(content, full_check=True)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(content, options)
    return np.concatenate([session.run(None, {"images": image})[0] for image in IMAGES])


def scheme_for(graph, power=None):
    return Scheme("", graph, choose_ranges(graph, histograms_of(graph, IMAGES), 256, power))


@pytest.mark.parametrize("activation", ["Relu", "LeakyRelu", "Sigmoid", "HardSigmoid"])
def test_equalisation_keeps_the_float_results_and_lowers_the_int8_error(tmp_path, activation):
    graph = network(tmp_path, activation)
    even, exact = equalized(graph, IMAGES), outputs(graph.model)
    np.testing.assert_allclose(outputs(even.model), exact, atol=1e-3)
    before, after = (
        np.std(outputs(scheme_for(each).quantized(QuantizeConfig())) - exact) for each in (graph, even)
    )
    assert after < before / 2


@pytest.mark.parametrize(
    ("activation", "after"), [("Tanh", "Concat"), ("HardSwish", "Tile"), ("Relu", "Tile")]
)
def test_channels_that_cannot_be_rescaled_keep_their_results(tmp_path, activation, after):
    graph = network(tmp_path, activation, after)
    even = equalized(graph, IMAGES)
    assert np.array_equal(even.array("w1"), graph.array("w1"))
    np.testing.assert_allclose(outputs(even.model), outputs(graph.model), atol=1e-3)


def test_no_steps_are_spent_where_the_activation_is_flat_and_results_are_not_clipped(tmp_path):
    graph = network(tmp_path, "Sigmoid")
    observed, chosen = scheme_for(graph).ranges, scheme_for(graph, 2).ranges
    assert observed["x"][0] < -50 and -10 < chosen["x"][0] < -2
    exact = outputs(graph.model)
    assert chosen["out"] == pytest.approx((exact.min(), exact.max()), abs=1e-3)


def test_bias_correction_removes_the_mean_error_of_coarse_weights(tmp_path):
    graph, config = network(tmp_path, "Relu"), QuantizeConfig(per_channel=False)
    plain, exact = scheme_for(graph), outputs(graph.model)
    shifts = bias_shifts(graph, plain.ranges, IMAGES, 256, per_channel=False)
    before, after = (
        np.abs((outputs(each.quantized(config)) - exact).mean(axis=(0, 2, 3))).sum()
        for each in (plain, Scheme("", graph, plain.ranges, shifts))
    )
    assert after < before / 2

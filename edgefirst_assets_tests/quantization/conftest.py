"""The toy detector with two convolutions in front, whose channels are very uneven."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from edgefirst_assets_tests.toy import MODEL

INT8 = '[models.int8]\nfrom = "toy"\nquantize = true\n'


def add_convolutions(path, gains=(40, 1, 1), activation="Relu"):
    """The second convolution undoes the first one's `gains`, so the float model predicts as before."""
    model, gains = onnx.load(path), np.array(gains, np.float32)
    for name, values in {"up": gains, "down": 1 / gains}.items():
        model.graph.initializer.append(numpy_helper.from_array(np.diag(values)[..., None, None], name))
    model.graph.node[0].input[0] = "restored"
    for node in (
        helper.make_node("Conv", ["active", "down"], ["restored"], "second"),
        helper.make_node(activation, ["scaled"], ["active"]),
        helper.make_node("Conv", ["images", "up"], ["scaled"], "first"),
    ):
        model.graph.node.insert(0, node)
    helper.set_model_props(model, {"author": "the tests"})
    onnx.save(model, path)


def add_footage(toy, session, frames, brightness=230):
    for index in range(frames):
        toy.write_frame(
            session, f"u{index:03}", {index % 8: "cat", 8 + index % 7: "dog"}, brightness=brightness
        )


@pytest.fixture
def workshop(toy):
    """One labelled session, and enough footage without labels."""
    add_convolutions(toy.folder / "toy.onnx")
    toy.add_session("a", 8)
    add_footage(toy, "footage", 32)
    toy.configure(models=MODEL + INT8)
    return toy


def made_file(toy, name="int8.onnx"):
    return toy.store / "made_models" / name


def rebuilt(toy, before):
    """The folders of the store in which something has been written since `before`."""
    return {path.rpartition("/")[0] for path, identity in toy.files().items() if before.get(path) != identity}

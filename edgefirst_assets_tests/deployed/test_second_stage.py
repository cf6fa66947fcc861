"""A classifier that names the crop of each detection."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from edgefirst_assets.errors import ConfigError
from edgefirst_assets.models.second_stage import crop_windows
from edgefirst_assets_tests.deployed.walks import predictions_of
from edgefirst_assets_tests.models.graphs import save_graph
from edgefirst_assets_tests.toy import MODEL

pytestmark = pytest.mark.usefixtures("no_report")

# The detector knows where the animals are, and has the wrong names for them.
DETECTOR = MODEL.replace('["cat", "dog"]', '["dog", "cat"]')
NAMED = '[models.named]\nfrom = "toy"\npath = "colour.onnx"\nlabels = ["cat", "dog", "bird"]\n'


@pytest.fixture
def toy(toy):
    """With a classifier whose scores are the means of the three channels."""
    nodes = [
        helper.make_node("GlobalAveragePool", ["images"], ["means"]),
        helper.make_node("Reshape", ["means", "shape"], ["scores"]),
    ]
    scores = helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, [1, 3])
    weights = [numpy_helper.from_array(np.array([1, 3]), "shape")]
    save_graph(toy.folder / "colour.onnx", nodes, [scores], shape=(1, 3, 8, 8), weights=weights)
    return toy


def test_each_detection_gets_the_class_of_its_crop_and_keeps_its_score(toy):
    scenes = toy.add_session("a", frames=3)
    toy.write_frame("a", "empty", {})
    toy.write_labels("a", scenes | {"empty": {}})
    toy.configure(models=DETECTOR + "threshold = 0.5\n" + NAMED)
    results = toy.run_steps()
    assert (toy.metric("box.f1"), toy.metric("box.f1", "named")) == (0, 1)
    assert results["models"]["named"]["threshold"] == 0.5
    first, second = (predictions_of(toy, name, "a") for name in ("toy", "named"))
    assert first.select("name", "score", "box_pixels").equals(second.select("name", "score", "box_pixels"))
    slower = second["timing"].struct["inference"] > first["timing"].struct["inference"]
    assert slower.to_list() == first["score"].is_not_null().to_list()
    assert [path.name for path in (toy.store / "lmdb_cache").iterdir()] == ["letterbox_64x64"]


def test_a_score_floor_leaves_detections_out_and_runs_no_detector_again(toy):
    toy.write_frame("a", "f", {0: "cat", 5: "dog"}, brightness=100)
    toy.write_labels("a", {"f": {0: "cat", 5: "dog"}})
    toy.configure(models=DETECTOR + NAMED)
    toy.run_steps()
    before = toy.files()
    toy.configure(models=DETECTOR + NAMED + "score_floor = 0.5")
    toy.run_steps()
    assert toy.metric("box.recall", "named") == 0
    assert toy.files()["predictions/toy/a.arrow"] == before["predictions/toy/a.arrow"]


def test_a_crop_is_inside_the_frame_and_never_empty():
    xywh = np.array([[-5, -5, 20.4, 10.6], [3.1, 3.1, 0.2, 0.2], [500, 500, 9, 9]])
    sizes = np.full((3, 2), (100, 50), np.uint32)
    assert crop_windows(xywh, sizes) == [(0, 0, 15, 6), (3, 3, 1, 1), (99, 49, 1, 1)]


@pytest.mark.parametrize(
    ("models", "said"),
    [
        (
            MODEL + MODEL.replace(".toy", ".named") + 'from = "toy"',
            "`models.named`: toy.onnx is not a classifier",
        ),
        (
            NAMED.replace(".named", ".toy").replace('from = "toy"', "") + NAMED,
            "predicts `class` and no boxes",
        ),
        (MODEL + NAMED + "tiles = true", "sees only crops"),
    ],
)
def test_mistakes_in_the_config(toy, models, said):
    toy.configure(models=models)
    with pytest.raises(ConfigError, match=said):
        toy.project().model("named")


def test_val_and_inspect_take_a_model_that_follows_another(toy, command):
    toy.add_session("a")
    toy.configure(models=DETECTOR + NAMED)
    code, printed = command("val", "named", toy.sessions / "a", "--config", toy.config)
    assert code == 0 and "named" in printed
    code, printed = command("inspect", "named", "--config", toy.config)
    assert code == 0 and 'from = "toy"' in printed

import numpy as np
import pytest

from edgefirst_assets.models.prediction import FramePrediction
from edgefirst_assets.models.table import predictions_table
from edgefirst_assets.schema.columns import PREDICTIONS
from edgefirst_assets_tests.models.frames import frames
from edgefirst_assets_tests.models.graphs import CLASSES

IDS, SCORES = np.array([2, 0]), np.array([0.75, 0.5], np.float32)
BOXES = np.array([[50.0, 25, 100, 50], [0, 0, 200, 100]])
NOTHING = FramePrediction(IDS[:0], SCORES[:0], BOXES[:0], timing=(4, 5, 6))


def test_objects_a_class_map_and_an_empty_frame():
    found = FramePrediction(IDS, SCORES, BOXES, ["r1", "r2"], b"png", (1, 2, 3))
    table = predictions_table("s", frames("a.jpg", "b.jpg"), [NOTHING, found], CLASSES)
    assert table.schema == PREDICTIONS
    columns = (
        "name",
        "kind",
        "label",
        "score",
        "box2d",
        "box2d_score",
        "rle",
        "mask_score",
        "mask",
        "pixels",
    )
    assert table.select(columns).rows() == [
        ("a", None, None, None, None, None, None, None, None, "c0-1"),
        ("b", "object", "bird", 0.75, [0.5, 0.5, 0.5, 0.5], 0.75, "r1", 0.75, None, "c1-1"),
        ("b", "object", "cat", 0.5, [0.5, 0.5, 1, 1], 0.5, "r2", 0.5, None, "c1-1"),
        ("b", "semantic", None, None, None, None, None, None, b"png", "c1-1"),
    ]
    assert table["timing"].struct.field("inference").to_list() == [5, 2, 2, 2]


@pytest.mark.parametrize(
    ("found", "kinds"),
    [
        ([], []),
        ([NOTHING], [None]),
        ([FramePrediction(IDS, SCORES)], ["class", "class"]),
        ([FramePrediction(class_map=b"png")], ["semantic"]),
    ],
)
def test_every_kind_of_batch_has_the_schema(found, kinds):
    table = predictions_table("s", frames("a.jpg").head(len(found)), found, CLASSES)
    assert (table.schema, table["kind"].to_list()) == (PREDICTIONS, kinds)

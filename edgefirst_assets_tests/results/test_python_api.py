"""`ea.run`, `Results[...]` and `Evaluator`."""

import contextlib
import io
import json
import tempfile

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import edgefirst_assets as ea
from edgefirst_assets_tests.toy import run_command

STATISTICS = [
    "ap",
    "ap50",
    "ap75",
    "ap_small",
    "ap_medium",
    "ap_large",
    "ar1",
    "ar10",
    "ar100",
    "ar_small",
    "ar_medium",
    "ar_large",
]
WITHOUT_DAGSTER = """
import sys
sys.modules["dagster"] = None
import edgefirst_assets as ea
results = ea.run(".")
print(results.verdict, results["box.recall"], results["toy", "box.ap"], results.report.name)
"""


def random_images(seed, count=40):
    """Predictions and targets with crowds, empty images, tied scores, and boxes that leave the frame."""
    random, predictions, targets = np.random.default_rng(seed), [], []
    for _ in range(count):
        objects, strays = random.integers(0, 8, 2)
        starts = random.uniform(-10, 400, (objects + strays, 2))
        boxes = np.hstack([starts, starts + random.uniform(2, 14, starts.shape) ** 2]).astype(np.float32)
        labels = random.integers(1, 13, objects + strays)
        targets.append(
            {"boxes": boxes[:objects], "labels": labels[:objects], "iscrowd": random.random(objects) < 0.1}
        )
        found = np.repeat(boxes, 2, axis=0)
        found += random.normal(0, 0.05, found.shape) * np.tile(found[:, 2:] - found[:, :2], 2)
        predictions.append(
            {"boxes": found, "labels": labels.repeat(2), "scores": random.random(len(found)).round(1)}
        )
    return predictions, targets


def by_pycocotools(predictions, targets):
    def entries(images, key, field):
        return [
            {
                "image_id": number,
                "category_id": int(label),
                "bbox": [x, y, right - x, bottom - y],
                field: value,
            }
            | {"area": (right - x) * (bottom - y)}
            for number, each in enumerate(images)
            for (x, y, right, bottom), label, value in zip(
                each["boxes"].tolist(), each["labels"], each[key].tolist(), strict=True
            )
        ]

    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": number} for number in range(len(targets))],
        "categories": [{"id": number} for number in range(1, 13)],
        "annotations": [each | {"id": n} for n, each in enumerate(entries(targets, "iscrowd", "iscrowd"), 1)],
    }
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(entries(predictions, "scores", "score")), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats.tolist()


@pytest.fixture
def no_temporary_files(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/no/such/folder")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.usefixtures("no_temporary_files")
def test_the_evaluator_matches_pycocotools(seed):
    (predictions, targets), evaluator = random_images(seed), ea.Evaluator()
    for start in range(0, len(targets), 16):
        evaluator.update(predictions[start : start + 16], targets[start : start + 16])
    results = evaluator.compute()
    expected = by_pycocotools(predictions, targets)
    assert [results[f"box.{name}"] for name in STATISTICS] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("box_format", "box"),
    [("xyxy", [10, 20, 40, 60]), ("xywh", [10, 20, 30, 40]), ("cxcywh", [25, 40, 30, 40])],
)
def test_the_evaluator_names_classes_and_starts_afresh(box_format, box):
    evaluator = ea.Evaluator(classes=["cat", "dog"], box_format=box_format)
    target = {"boxes": [box], "labels": [1]}
    evaluator.update([{"boxes": [], "labels": [], "scores": []}], [target])
    assert evaluator.compute()["box.ap"] == 0
    evaluator.reset()
    evaluator.update([target | {"scores": [0.9]}], [target])
    assert evaluator.compute().objects().select("label", "outcome", "box").rows() == [
        ("dog", "found", [10, 20, 30, 40])
    ]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"boxes": [[5, 5, 1, 1]]}, "ends before it starts"),
        ({"boxes": [[0, 0, 1]]}, "Give N x 4"),
        ({"boxes": [[0, 0, 1, np.nan]]}, "NaN"),
        ({"labels": [0, 0]}, "one per box"),
        ({"labels": [2]}, "index `classes`"),
    ],
)
def test_the_evaluator_refuses_a_bad_batch_whole(change, said):
    evaluator, good = ea.Evaluator(classes=["cat"]), {"boxes": [[0, 0, 9, 9]], "labels": [0], "scores": [1]}
    with pytest.raises(ea.ConfigError, match=rf"(?=.*targets\[1\]).*{said}"):
        evaluator.update([good, good], [good, good | change])
    with pytest.raises(ea.ConfigError, match="nothing to score"):
        evaluator.compute()


@pytest.mark.usefixtures("no_temporary_files")
def test_evaluate_works_in_memory(toy):
    toy.add_session("a", frames=1)
    truth = json.loads(toy.labels("a").read_text())
    results = ea.evaluate(truth, [truth["annotations"][0] | {"score": 0.9}])
    assert results["box.recall"] == 0.5
    with pytest.raises(KeyError, match=r"Did you mean `box\.recall`"):
        results["box.recal"]


@pytest.mark.slow
def test_run_does_the_whole_job_without_dagster(rivals):
    finished = run_command(["python", "-c", WITHOUT_DAGSTER], rivals.folder)
    assert finished.stdout.split() == ["ship", "1.0", "1.0", "report.html"]


def test_every_public_name_is_listed_and_resolves():
    assert all(getattr(ea, name) is not None for name in ea.__all__)
    assert {"run", "Evaluator", "Results", "build_definitions", "ConfigError", "__version__"} <= set(
        ea.__all__
    )

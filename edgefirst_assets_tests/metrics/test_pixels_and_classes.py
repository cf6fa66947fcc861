import numpy as np
import pytest

from edgefirst_assets.imaging.masks import encode_class_map, encode_rle
from edgefirst_assets.metrics.results import ConfusionCell
from edgefirst_assets.schema.columns import UNSEEN_PIXEL
from edgefirst_assets_tests.metrics.builders import (
    SIZE,
    A,
    B,
    C,
    confusion_of,
    found,
    result,
    session,
    slice_metrics,
    truth,
)

SEMANTIC = {"tasks": frozenset({"semantic"}), "model_classes": ("road", "__background__", "car")}


def class_map(pixels):
    return {"kind": "semantic", "mask": encode_class_map(np.asarray(pixels))}


def mask_record(*layers, base=0):
    pixels = np.full(SIZE[::-1], base)
    for (x, y, width, height), value in layers:
        pixels[y : y + height, x : x + width] = value
    return pixels


@pytest.mark.parametrize("bare_numbers", [False, True])
def test_pixels_are_summed_over_sessions_before_dividing(tmp_path, bare_numbers):
    random = np.random.default_rng(0)
    true = [random.choice([0, 1, 2, 255], (50, 100), p=random.dirichlet([1] * 4)) for _ in range(3)]
    predicted = [random.choice([0, 1, 2, UNSEEN_PIXEL], (100, 200)) for _ in range(3)]
    labels = () if bare_numbers else ("background", "car", "road")
    sessions = [
        session(
            tmp_path,
            [[class_map(true[index])]],
            [[class_map(predicted[index])]],
            str(index),
            **SEMANTIC,
            semantic_labels=labels,
            bare_numbers=bare_numbers,
            ignore_index=255,
            window=(10, 20, 150, 60),
        )
        for index in range(3)
    ]
    true = np.array(true).repeat(2, axis=1).repeat(2, axis=2)[:, 20:80, 10:160]
    predicted = np.array(predicted)[:, 20:80, 10:160]
    seen = (true != 255) & (predicted != UNSEEN_PIXEL)
    true, predicted = true[seen] if bare_numbers else (true[seen] + 1) % 3, predicted[seen]
    ious = [((true == n) & (predicted == n)).sum() / ((true == n) | (predicted == n)).sum() for n in range(3)]

    model = result(*sessions, classes=SEMANTIC["model_classes"])
    assert model.metrics == pytest.approx(
        {"semantic.miou": np.mean(ious), "semantic.pixel_accuracy": (true == predicted).mean()}
    )
    assert slice_metrics(model)["label=car"]["semantic.miou"] == pytest.approx(ious[2])
    assert sum(cell.count for cell in confusion_of(model, sessions, "semantic")) == seen.sum()


def test_a_multitask_model_is_scored_on_a_map_drawn_from_instances(tmp_path):
    truths = [
        truth("car", A, rle=encode_rle(mask_record((A, 1)))),
        truth("car", B),
        truth(None, C, ignore=True),
    ]
    predictions = [
        found("car", A),
        class_map(mask_record((A, 2), (B, 2), (C, 0), ([0, 80, 10, 10], 0), base=1)),
    ]
    options = SEMANTIC | {"tasks": frozenset({"box", "semantic"})}
    scored = session(tmp_path, [truths], [predictions], **options)
    model = result(scored, declared=["car", "road"])
    background = 200 * 100 - 20 * 20 - 40 * 40 - 100 * 100
    assert model.metrics["box.recall"] == 0.5
    assert model.metrics["semantic.miou"] == pytest.approx((1 + 0 + (background - 100) / background) / 3)
    assert result(scored, vocabulary=["car"]).metrics["semantic.miou"] == 1


def test_a_model_without_ground_truth_for_its_task_says_so(tmp_path):
    predictions = [[class_map(mask_record())]]
    boxes = session(tmp_path, [[truth("car", A)]], predictions, **SEMANTIC)
    model = result(boxes, session(tmp_path, [[]], predictions, "empty", **SEMANTIC))
    assert "No session has ground truth for `semantic.*`" in model.errors[0]
    detector = result(session(tmp_path, [[{"kind": "class", "label": "car"}]], [[found("car", A)]]))
    assert "No session has ground truth for `box.*`" in detector.errors[0]


def test_classification(tmp_path):
    def answers(labels):
        return [
            {"kind": "class", "label": label, "score": 1 / (rank + 1)} for rank, label in enumerate(labels)
        ]

    truths = [[{"kind": "class", "label": label}] for label in "aabb"] + [[]]
    predictions = [answers(labels) for labels in ("Abcde", "bcdea", "acdefb", "bacde", "abcde")]
    scored = session(tmp_path, truths, predictions, tasks=frozenset({"class"}))
    model = result(scored)
    assert model.metrics == {"class.top1": 0.5, "class.top5": 0.75}
    assert slice_metrics(model)["label=b"] == {"class.top1": 0.5, "class.top5": 0.5}
    assert {ConfusionCell(t, p, 1) for t in "ab" for p in "ab"} == set(confusion_of(model, [scored], "class"))
    assert [frame.name for frame in model.worst_frames] == ["000001", "000002"]
    unanswered = session(tmp_path, truths, [[]] * 5, "t", tasks=frozenset())
    assert "`t` have no class results" in result(scored, unanswered).errors[0]

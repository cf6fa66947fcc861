import numpy as np
import polars as pl
import pytest

from edgefirst_assets_tests.metrics.builders import A, B, found, result, session, truth


def test_the_mix_case(tmp_path, shared):
    folder = shared / "data/edgefirst/validator"
    truths = [
        truth(label, [(x - width / 2) * 100, (y - height / 2) * 100, width * 100, height * 100])
        for label, (x, y, width, height) in pl.read_ipc(folder / "mix/dataset.arrow")["label", "box2d"].rows()
    ]
    predictions = [
        found(("cat", "dog")[int(label)], np.array([left, top, right - left, bottom - top]) * 100, score)
        for label, score, left, top, right, bottom in np.loadtxt(folder / "mix_preds/s_1.txt")
    ]
    metrics = result(session(tmp_path, [truths], [predictions])).metrics
    names = ("tp", "classification_fp", "localization_fp", "fn", "accuracy", "map50")
    assert [metrics[f"validator.{name}"] for name in names] == pytest.approx(
        [2, 1, 1, 1, 0.4, 0.4988], abs=5e-5
    )


@pytest.mark.parametrize(("hits", "expected"), [(100, 0.995), (1, 0.505), (0, 0)])
def test_its_known_oddities(tmp_path, hits, expected):
    predictions = [[found("car", A)]] * hits + [[]] * (100 - hits)
    metrics = result(session(tmp_path, [[truth("car", A)]] * 100, predictions)).metrics
    assert metrics["validator.map"] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(8))
def test_ap_is_the_area_under_the_interpolated_curve(tmp_path, seed):
    random = np.random.default_rng(seed)
    right = random.random(40) < random.random()
    missed = random.choice([0, 7])
    truths = [[truth("car", A)] * int(hit) for hit in right] + [[truth("car", A)]] * missed
    predictions = [[found("car", A, 1 - rank / 50)] for rank in range(40)] + [[]] * missed
    recall = [0, *np.cumsum(right) / (right.sum() + missed), 1]
    precision = [1, *np.cumsum(right) / np.arange(1, 41), 0]
    steps = np.linspace(0, 1, 101)
    area = np.trapezoid(np.interp(steps, recall, np.maximum.accumulate(precision[::-1])[::-1]), steps)
    assert result(session(tmp_path, truths, predictions)).metrics["validator.map50"] == pytest.approx(area)


def test_a_crowd_is_an_object_and_counts_are_taken_where_f1_peaks(tmp_path):
    truths = [[truth("car", A), truth("car", B, iscrowd=True)], []]
    predictions = [[found("bus", A, 0.95), found("car", A, 0.9)], [found("car", A, 0.1)] * 5]
    metrics = result(session(tmp_path, truths, predictions), declared=["car", "bus"]).metrics
    names = ("tp", "fn", "classification_fp", "localization_fp")
    assert [metrics[f"validator.{name}"] for name in names] == [1, 1, 0, 1]

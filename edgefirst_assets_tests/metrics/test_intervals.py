import math

import numpy as np
import pytest
from scipy import integrate, stats

from edgefirst_assets.config import Rule
from edgefirst_assets.metrics.gate.limits import judge_change
from edgefirst_assets.metrics.gate.measurements import Resampled
from edgefirst_assets.metrics.pooling.pool import ScoredModel
from edgefirst_assets.metrics.statistics.intervals import (
    Estimate,
    change_interval,
    effective_freedom,
    value_interval,
)
from edgefirst_assets.metrics.statistics.units import Folds
from edgefirst_assets_tests.metrics.builders import A, found, run, session, truth


def estimate(value, error=0.0, units=3, cases=math.inf, *, unit_share=0.0, is_share=True, sequential=False):
    return Estimate(value, error, min(units, 20) - 1, units, unit_share, cases, is_share, sequential)


def finding_all(folder, name, objects, box=A, score=0.9):
    frames = [[truth("car", A)]] * objects, [[found("car", box, score)]] * objects
    return ScoredModel(name, 0.25, ("car",), [session(folder, *frames, each) for each in "abc"])


@pytest.mark.parametrize(
    ("objects", "with_interval", "verdict"),
    [(1, False, "ship"), (1, True, "inconclusive"), (20, True, "ship")],
)
def test_three_found_of_three_do_not_prove_a_floor(tmp_path, objects, with_interval, verdict):
    rule = {"metric": "box.recall", "min": 0.9, "with_interval": with_interval}
    gate = run([finding_all(tmp_path, "new", objects)], {"candidate": "new", "rules": [rule]}).gate
    exact = stats.binomtest(3 * objects, 3 * objects).proportion_ci()
    assert (gate.verdict, gate.rules[0].objects) == (verdict, 3 * objects)
    assert (gate.rules[0].low, gate.rules[0].high) == pytest.approx(tuple(exact))


@pytest.mark.parametrize("metric", ["box.recall", "box.ap"])
@pytest.mark.parametrize(
    ("differs", "verdict"),
    [({}, "ship"), ({"score": 0.8}, "inconclusive"), ({"box": [0, 0, 20, 20.1]}, "inconclusive")],
)
def test_nor_that_nothing_was_lost_unless_the_results_are_identical(tmp_path, metric, differs, verdict):
    models = [finding_all(tmp_path, "new", 1, **differs), finding_all(tmp_path, "old", 1)]
    gate = {"candidate": "new", "baseline": "old", "rules": [{"metric": metric, "max_drop": 0.01}]}
    assert run(models, gate).gate.verdict == verdict


def test_no_false_alarm_on_a_few_frames_proves_no_ceiling(tmp_path):
    rule = {"metric": "box.false_alarms_per_frame", "max": 0.1, "with_interval": True}
    gate = run([finding_all(tmp_path, "new", 4)], {"candidate": "new", "rules": [rule]}).gate
    assert (gate.verdict, gate.rules[0].high) == ("inconclusive", pytest.approx(-math.log(0.025) / 12))


def test_a_value_that_all_units_agree_on_has_the_exact_binomial_interval():
    assert value_interval(estimate(0.8, cases=50)) == pytest.approx(
        tuple(stats.binomtest(40, 50).proportion_ci())
    )


def test_one_further_hard_unit_lowers_only_the_low_end():
    plain, widened = (value_interval(estimate(0.9, cases=10**6, unit_share=share)) for share in (0, 1 / 9))
    assert widened == pytest.approx((plain[0] - 0.1 * 0.3, plain[1]))


def test_degrees_of_freedom_match_the_spread_of_the_jackknife_variance():
    assert effective_freedom(np.array([7, 7, 0, 7, 7])) == pytest.approx(3)
    weights = np.array([100, 20, 10, 10, 5])
    means = np.random.default_rng(0).normal(size=(200_000, 5))
    variances = (((means @ weights)[:, None] - means * weights) / (weights.sum() - weights)).var(axis=1)
    assert effective_freedom(weights) == pytest.approx(2 * variances.mean() ** 2 / variances.var(), rel=0.03)


@pytest.mark.parametrize("units", [3, 6, 20])
def test_the_sequential_interval_ends_where_the_mixture_likelihood_ratio_is_twenty(units):
    boundary = change_interval(estimate(0, 1, units, is_share=False, sequential=True))[1]

    def ratio(effect):
        density = stats.nct.pdf(boundary, units - 1, effect * units**0.5) / stats.t.pdf(boundary, units - 1)
        return density * stats.norm.pdf(effect, scale=0.05**-0.5)

    assert integrate.quad(ratio, -3, 30, points=[0, 1, 5])[0] == pytest.approx(20, rel=0.01)


def test_asking_after_every_session_is_safe_only_with_sequential():
    sessions = np.random.default_rng(1).normal(size=(4000, 40))
    wrong = {False: np.zeros(4000, bool), True: np.zeros(4000, bool)}
    for count in range(3, 41):
        seen = sessions[:, :count]
        t = seen.mean(axis=1) / stats.sem(seen, axis=1)
        for sequential in wrong:
            wrong[sequential] |= (
                t > change_interval(estimate(0, 1, count, is_share=False, sequential=sequential))[1]
            )
    assert wrong[True].mean() < 0.025 < 0.1 < wrong[False].mean()


def test_the_advice_allows_for_the_width_of_the_interval():
    folds = Folds(np.arange(3), np.array([400, 400, 400]), "session", 3, 3)
    ours = Resampled(0.3894, folds, [0.3894 + step for step in (-0.00886, 0, 0.00886)], 1200)
    theirs = Resampled(0.4, folds, [0.4] * 3, 1200)
    judged = judge_change(
        Rule(metric="box.ap", max_drop=0.01), ours, theirs, 1200, sequential=False, are_alike=False
    )
    assert (judged.comparison.high - judged.comparison.low) / 2 == pytest.approx(0.044, abs=1e-4)
    assert "too wide to tell" in judged.reason
    assert "About 2 more sessions would halve the interval" in judged.reason

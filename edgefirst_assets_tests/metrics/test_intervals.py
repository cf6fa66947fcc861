import math

import numpy as np
import pytest
from scipy import stats

from benchmarks import interval_coverage, rare_conditions
from benchmarks.populations import simulated, twins
from edgefirst_assets.config import Rule
from edgefirst_assets.metrics.pooling.pool import ScoredModel
from edgefirst_assets.metrics.statistics.intervals import (
    Confidence,
    Estimate,
    effective_freedom,
    value_interval,
)
from edgefirst_assets_tests.metrics.builders import A, found, run, session, truth

ONE_LOOK, SEQUENTIAL = Confidence(sequential=False), Confidence(sequential=True)


def estimate(value, cases, unit_share=0.0):
    return Estimate(value, 0.0, 2, 3, 3, unit_share, cases, True, ONE_LOOK)


def finding_all(folder, name, objects, box=A, score=0.9):
    frames = [[truth("car", A)]] * objects, [[found("car", box, score)]] * objects
    return ScoredModel(name, 0.25, ("car",), [session(folder, *frames, each) for each in "abc"])


@pytest.mark.parametrize(
    ("objects", "settings", "verdict"),
    [(1, {"with_interval": False}, "ship"), (1, {}, "inconclusive"), (22, {}, "ship")],
)
def test_three_found_of_three_do_not_prove_a_floor(tmp_path, objects, settings, verdict):
    rule = {"metric": "box.recall", "min": 0.9, **settings}
    gate = run([finding_all(tmp_path, "new", objects)], {"candidate": "new", "rules": [rule]}).gate
    exact = stats.binomtest(3 * objects, 3 * objects).proportion_ci(1 - 2 * SEQUENTIAL.tail(3))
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
    rule = {"metric": "box.false_alarms_per_frame", "max": 0.1}
    gate = run([finding_all(tmp_path, "new", 4)], {"candidate": "new", "rules": [rule]}).gate
    expected = -math.log(SEQUENTIAL.tail(3)) / 12
    assert (gate.verdict, gate.rules[0].high) == ("inconclusive", pytest.approx(expected))


def test_a_value_that_all_units_agree_on_has_the_exact_binomial_interval():
    exact = stats.binomtest(40, 50).proportion_ci(1 - 2 * ONE_LOOK.tail(3))
    assert value_interval(estimate(0.8, cases=50)) == pytest.approx(tuple(exact))


def test_one_further_hard_unit_lowers_only_the_low_end():
    plain, widened = (value_interval(estimate(0.9, cases=10**6, unit_share=share)) for share in (0, 1 / 9))
    assert widened == pytest.approx((plain[0] - 0.1 * 0.3, plain[1]))


def test_degrees_of_freedom_match_the_spread_of_the_jackknife_variance():
    assert effective_freedom(np.array([7, 7, 0, 7, 7])) == pytest.approx(3)
    weights = np.array([100, 20, 10, 10, 5])
    means = np.random.default_rng(0).normal(size=(200_000, 5))
    variances = (((means @ weights)[:, None] - means * weights) / (weights.sum() - weights)).var(axis=1)
    assert effective_freedom(weights) == pytest.approx(2 * variances.mean() ** 2 / variances.var(), rel=0.03)


def passes_by_luck(confidence, trials, last):
    """For normal sessions on the limit: whether Student's interval ever passes, from 3 sessions to `last`."""
    values, counts = (
        np.random.default_rng(1).standard_normal((trials, last), np.float32),
        np.arange(3, last + 1),
    )
    means, squares = (each.cumsum(axis=1)[:, 2:] / counts for each in (values, values**2))
    t = means * np.sqrt((counts - 1) / np.maximum(squares - means**2, 1e-9))
    return (t > stats.t.isf([confidence.tail(count) for count in counts], counts - 1)).any(axis=1)


def test_asking_after_every_session_spends_the_error_budget_and_no_more():
    assert 0.015 < passes_by_luck(SEQUENTIAL, 20_000, 100).mean() < 0.025
    assert passes_by_luck(SEQUENTIAL, 10_000, 1000).mean() < 0.025 + 2 * math.sqrt(0.025 / 10_000)
    assert passes_by_luck(ONE_LOOK, 4000, 40).mean() > 0.1


def test_four_candidates_share_the_budget():
    def any_of_four(confidence):
        return passes_by_luck(confidence, 40_000, 100).reshape(-1, 4).any(axis=1).mean()

    assert any_of_four(Confidence(sequential=True, candidates=4)) < 0.028 < 0.06 < any_of_four(SEQUENTIAL)


@pytest.fixture(scope="module")
def population():
    return interval_coverage.Population(simulated(200))


@pytest.mark.slow
def test_a_model_on_its_limit_seldom_ships_however_often_the_gate_is_asked(population):
    trials = 60
    for _, shares, _ in interval_coverage.wrong_ships(population, trials, last_look=25):
        assert not any(interval_coverage.is_too_often(share, trials) for share in shares[:-1])


@pytest.mark.slow
def test_a_good_model_ships_soon_and_forecasts_come_true(population):
    trials = [interval_coverage.Trial(population, seed, interval_coverage.LONGEST_WAIT) for seed in range(30)]
    gate = interval_coverage.gate_of(population.rules(interval_coverage.CLEAR_MARGIN)[2])
    assert interval_coverage.sessions_to_ship(trials, gate) <= 30
    came_true = interval_coverage.forecasts(trials, gate)
    assert len(came_true) >= 10 and np.mean(came_true) >= 0.8


@pytest.mark.slow
def test_unlabelled_sessions_catch_a_rare_loss_and_spare_sound_models(population):
    rule = Rule(metric="box.recall", max_drop=rare_conditions.MAX_DROP)
    lossy = rare_conditions.Footages(twins(200, rare_conditions.AFFECTED, rare_conditions.LOSS))
    alone, together = lossy.ships(rule, 60)
    assert alone >= 10 and together <= 2
    for detectors, each in ((twins(200), rule), (population.detectors, population.rules(0.2)[2])):
        alone, together = rare_conditions.Footages(detectors).ships(each, 40)
        assert alone >= 15 and together >= 0.95 * alone

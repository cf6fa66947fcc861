"""How often the gate ships a model that sits exactly on its limit, and how soon a clearly good one.

A population of sessions fixes the true values, and each trial draws sessions from it. The limit of
`max_drop` is the true difference between two detectors, and that of `min` the better one's true value.
It fails if any rule ships wrongly in more than 2.5% of the trials, beyond simulation error.

    python -m benchmarks.interval_coverage [--trials 2000] [--sources MOT15] [--parts errors]
"""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
from scipy import stats

from benchmarks.measuring import SHARED
from benchmarks.populations import CLASSES, pedestrian_clips, simulated
from edgefirst_assets.config import Gate, Rule
from edgefirst_assets.metrics.gate.limits import judge_change, judge_value
from edgefirst_assets.metrics.gate.measurements import Resampled, units_of
from edgefirst_assets.metrics.pooling.pool import ScoredModel, ScoredSession, pool_model
from edgefirst_assets.metrics.state.vocabulary import ClassSettings
from edgefirst_assets.metrics.statistics.units import MAX_FOLDS, MIN_UNITS
from edgefirst_assets.metrics.tasks.registry import task_of
from edgefirst_assets.metrics.validation import validate

POPULATION = 4000
METRICS = ("box.ap", "box.recall")
BOX = task_of(METRICS[0])
SINGLE_LOOKS, LAST_LOOK, LONGEST_WAIT = (3, 5, 10, 20, 50), 100, 160
ALLOWED = 0.025
RIVALS = ("second", "third", "fourth")  # further candidates, which only widen the interval
CLEAR_MARGIN, MAX_TRIALS = 0.1, 100
FORECAST_LOOKS = (6, 10, 15, 20)
# The gate is asked at every look up to this one. Later looks are skipped where a linear approximation puts
# the value fewer than this many standard errors inside the limit. A pass takes over 2.1 at one look, and
# over 3.3 in a sequence.
ALWAYS_ASKED, MIN_SCORE_AT_ONE_LOOK, MIN_SCORE = 8, 1, 2
BATCH = 100  # sessions whose influences are measured together
VOCABULARY = ClassSettings(None, CLASSES, {})
SOURCES = {"simulated": simulated, "MOT15": lambda count: pedestrian_clips(SHARED / "data/mot/MOT15", count)}


class Population:
    def __init__(self, detectors):
        self.size, self.detectors = len(detectors[0].spans), detectors
        self._pseudo_values = cache(self._pseudo_values)

    def models(self, members):
        """The worse and the better detector on these sessions, which are named in the order of arrival."""
        return [
            ScoredModel(
                name,
                detector.threshold,
                CLASSES,
                [ScoredSession(f"{n:05}", detector.session(index), {}) for n, index in enumerate(members)],
            )
            for name, detector in zip(("worse", "better"), self.detectors, strict=True)
        ]

    def rules(self, margin=0.0):
        """Rules that the candidate truly meets by `margin`."""
        pools = [pool_model(model, VOCABULARY) for model in self.models(range(self.size))]
        rules = []
        for metric in METRICS:
            worse, better = (measure(pool, pool.states[BOX], metric) for pool in pools)
            rules.append(Rule(metric=metric, max_drop=better - worse + margin))
            rules.append(Rule(metric=metric, min=better - margin))
        return rules

    def influences(self, rule):
        """How far each session moves the rule's value from the population's, and its number of objects."""
        sums, weights = self._pseudo_values(rule.metric)
        own = sums[1] if rule.max_drop is None else sums[0] - sums[1]
        return own - weights * own.sum() / weights.sum(), weights

    def _pseudo_values(self, metric):
        """The jackknife's, times each session's objects. For recall they are the objects found."""
        sums, weights = np.zeros((2, self.size)), np.zeros(self.size)
        for members in np.array_split(np.arange(self.size), -(-self.size // BATCH)):
            for row, model in enumerate(self.models(members)):
                pool = pool_model(model, VOCABULARY)
                session, state = pool.frames["session"].to_numpy(), pool.states[BOX]
                weights[members] = own = np.bincount(session[state.truth_frames()], minlength=len(members))
                left_out = np.array(BOX.left_out(state, pool.threshold, metric, session, len(members)))
                sums[row, members] = own.sum() * measure(pool, state, metric) - (own.sum() - own) * left_out
        return sums, weights


def scores(influences, weights):
    """After each session, about how many standard errors the value lies inside the limit."""
    is_in_fold = np.arange(len(weights))[:, None] % MAX_FOLDS == np.arange(MAX_FOLDS)
    sums, sizes = ((each[:, None] * is_in_fold).cumsum(axis=0) for each in (influences, weights))
    residuals = sums - sizes * (sums.sum(axis=1) / np.maximum(sizes.sum(axis=1), 1))[:, None]
    return sums.sum(axis=1) / np.maximum(np.linalg.norm(residuals, axis=1), 1e-9)


def measure(pool, state, metric):
    return BOX.evaluate(state, pool.threshold, [metric])[metric]


def gate_of(rule, rivals=(), **settings):
    """Everything but `settings` is left at its default."""
    if rule.max_drop is None:
        return Gate(candidate=("better", *rivals), rules=(rule,), **settings)
    return Gate(candidate=("worse", *rivals), baseline="better", rules=(rule,), **settings)


class Trial:
    """Sessions that arrive one by one."""

    def __init__(self, population, seed, sessions=LAST_LOOK):
        self.members = np.random.default_rng(seed).choice(population.size, sessions, replace=False)
        self._models = population.models(self.members)
        self._pools = [pool_model(model, VOCABULARY) for model in self._models]
        self._units = units_of(self._pools[0], gate_of(Rule(metric=METRICS[0], min=0.0)))
        self._session = self._pools[0].frames["session"].to_numpy()
        self._state, self._folds = cache(self._state), cache(self._folds)
        self._resampled = cache(self._resampled)

    def ships(self, gate, sessions):
        return self.judged(gate, sessions).outcome == "pass"

    def judged(self, gate, sessions):
        """Judge the gate's one rule."""
        (rule,), objects = gate.rules, int(self._folds(sessions).weights.sum())
        better = self._resampled(1, rule.metric, sessions)
        if rule.max_drop is None:
            return judge_value(gate, rule, better, objects)
        worse = self._resampled(0, rule.metric, sessions)
        return judge_change(gate, rule, worse, better, objects, are_alike=False)

    def verdict(self, gate, sessions):
        """The same through all of `validate`."""
        models = [replace(model, sessions=model.sessions[:sessions]) for model in self._models]
        return validate(
            models, vocabulary=None, declared=CLASSES, aliases={}, gate=gate, incomplete=()
        ).gate.verdict

    def forget(self):
        for remembered in (self._state, self._folds):
            remembered.cache_clear()

    def _state(self, model, sessions):
        return self._pools[model].states[BOX].of_frames(self._session < sessions)

    def _folds(self, sessions):
        state = self._state(0, sessions)
        return self._units.assign_folds(state.frames, state.truth_frames())

    def _resampled(self, model, metric, sessions):
        pool, state, folds = self._pools[model], self._state(model, sessions), self._folds(sessions)
        left_out = BOX.left_out(state, pool.threshold, metric, folds.of_frame, folds.count)
        return Resampled(measure(pool, state, metric), folds, left_out, int(folds.weights.sum()))


def wrong_ships(population, trials, last_look=LAST_LOOK):
    """By rule: the shares of trials that ship, and the lowest approximate score of a sequence's late ship.

    The shares are for each single look, for any look of a sequence, and for any of four such candidates.
    """
    rules, wrong, every_look = population.rules(), Counter(), range(MIN_UNITS, last_look + 1)
    single = [[count] for count in SINGLE_LOOKS if count <= last_look]
    plans = [*((looks, {"sequential": False}) for looks in single), (every_look, {})]
    lowest, influences = [np.inf] * len(rules), [population.influences(rule) for rule in rules]
    for seed in range(trials):
        trial = Trial(population, seed, last_look)
        for (row, rule), (column, (looks, settings)) in product(enumerate(rules), enumerate(plans)):
            gate, score = (
                gate_of(rule, **settings),
                scores(*(each[trial.members] for each in influences[row])),
            )
            least = MIN_SCORE if gate.sequential else MIN_SCORE_AT_ONE_LOOK
            asked = [count for count in looks if count <= ALWAYS_ASKED or score[count - 1] >= least]
            if first := next((count for count in asked if trial.ships(gate, count)), None):
                wrong[row, column] += trial.verdict(gate, first) == "ship"
                if gate.sequential:
                    passes = (trial.ships(gate_of(rule, RIVALS), count) for count in asked if count >= first)
                    wrong[row, len(plans)] += (1 + len(RIVALS)) * any(passes)
                    lowest[row] = min(lowest[row], score[first - 1] if first > ALWAYS_ASKED else np.inf)
        trial.forget()
    return [
        (rule, [wrong[row, column] / trials for column in range(len(plans) + 1)], lowest[row])
        for row, rule in enumerate(rules)
    ]


def is_too_often(share, trials):
    """Whether a true share of ALLOWED would give this one in under 1% of simulations."""
    return stats.binom.sf(round(share * trials) - 1, trials, ALLOWED) < 0.01


def sessions_to_ship(trials, gate):
    """The fewest sessions with which half of the trials ship, or None."""
    waiting = trials
    for count in [*range(MIN_UNITS, 20), *range(20, LONGEST_WAIT + 1, 5)]:
        waiting = [each for each in (waiting if gate.sequential else trials) if not each.ships(gate, count)]
        for each in trials:
            each.forget()
        if 2 * len(waiting) <= len(trials):
            return count
    return None


def forecasts(trials, gate):
    """For each forecast of the sessions that a pass takes, whether the rule had passed by then."""
    outcomes = []
    for trial in trials:
        for count in FORECAST_LOOKS:
            more = trial.judged(gate, count).more_needed
            if more and count + more <= LONGEST_WAIT:
                outcomes.append(any(trial.ships(gate, later) for later in range(count + more, count, -1)))
        trial.forget()
    return outcomes


def sessions(source, population, count):
    print(f"{source}: the sessions that a model {CLEAR_MARGIN} inside its limit needs at one look and")
    print("in a sequence, and how many forecasts of further sessions came true.")
    trials = [Trial(population, seed, LONGEST_WAIT) for seed in range(min(count, MAX_TRIALS))]
    for rule in population.rules(CLEAR_MARGIN):
        needed = [sessions_to_ship(trials, gate_of(rule, sequential=each)) for each in (False, True)]
        came_true = forecasts(trials, gate_of(rule))
        _print_row(rule, *needed, f"{sum(came_true)} of {len(came_true)}")


def errors(source, population, trials):
    """Returns whether any rule ships wrongly too often."""
    print(f"{source}: wrong ships at one look at {SINGLE_LOOKS} sessions, at any look from {MIN_UNITS}")
    print(f"to {LAST_LOOK}, and for any of {1 + len(RIVALS)} candidates. Last, the lowest score of a ship,")
    print(f"which must lie above {MIN_SCORE} for no ship to have been skipped.")
    is_unsafe = False
    for rule, shares, lowest in wrong_ships(population, trials):
        _print_row(rule, *(f"{share:.2%}" for share in shares), f"{lowest:.1f}")
        *of_one, of_four = shares
        is_unsafe |= any(is_too_often(share, trials) for share in of_one)
        is_unsafe |= is_too_often(of_four, trials // (1 + len(RIVALS)))
    return is_unsafe


PARTS = {"sessions": sessions, "errors": errors}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=list(SOURCES))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    populations = ((source, Population(SOURCES[source](POPULATION))) for source in options.sources)
    return sum(bool(PARTS[part](*each, options.trials)) for each in populations for part in options.parts)


def _print_row(rule, *cells):
    print(rule.metric, "min" if rule.max_drop is None else "max_drop", *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    sys.exit(main())

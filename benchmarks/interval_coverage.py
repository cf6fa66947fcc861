"""How often the gate ships a model that sits exactly on its limit, and how soon a clearly good one.

A population of sessions fixes the true values, and each trial draws sessions from it. The limit of
`max_drop` is the true difference between two detectors, and that of `min` the better one's true value.
Exits with 1 if a rule ships wrongly in more than 3.5% of the trials in any row.

    python -m benchmarks.interval_coverage [--trials 2000] [--sources simulated MOT15]
"""

import argparse
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.measuring import SHARED
from benchmarks.populations import CLASSES, pedestrian_clips, simulated
from edgefirst_assets.config import Gate, Rule
from edgefirst_assets.metrics.evidence.vocabulary import ClassSettings
from edgefirst_assets.metrics.gate.limits import judge_change, judge_value
from edgefirst_assets.metrics.gate.measurements import Resampled
from edgefirst_assets.metrics.pooling.pool import ScoredModel, ScoredSession, pool_model
from edgefirst_assets.metrics.statistics.units import MIN_UNITS, Units
from edgefirst_assets.metrics.tasks.registry import task_of
from edgefirst_assets.metrics.validation import validate
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.storage.tables import write_table

POPULATION = 4000
METRICS = ("box.ap", "box.recall")
BOX = task_of(METRICS[0])
SINGLE_LOOKS, LAST_LOOK, LONGEST_WAIT = (3, 5, 10, 20), 40, 160
MOST_WRONG = 0.035
CLEAR_MARGIN, MOST_TRIALS = 0.1, 100
VOCABULARY = ClassSettings(None, CLASSES, {})
SOURCES = {"simulated": simulated, "MOT15": lambda count: pedestrian_clips(SHARED / "data/mot/MOT15", count)}


class Population:
    def __init__(self, detectors, folder):
        self.size, self._detectors, self._folder = len(detectors[0].sessions), detectors, folder
        for model, detector in enumerate(detectors):
            for index, records in enumerate(detector.sessions):
                write_table(self._path(model, index), [records], Stamp({}))

    def models(self, members):
        """The worse and the better detector on these sessions, which are named in the order of arrival."""
        return [
            ScoredModel(
                ("worse", "better")[model],
                detector.threshold,
                CLASSES,
                [ScoredSession(f"{n:05}", self._path(model, index), {}) for n, index in enumerate(members)],
            )
            for model, detector in enumerate(self._detectors)
        ]

    def rules(self, margin=0.0):
        """Rules that the candidate truly meets by `margin`."""
        pools = [pool_model(model, VOCABULARY) for model in self.models(range(self.size))]
        rules = []
        for metric in METRICS:
            worse, better = (measure(pool, pool.evidence[BOX], metric) for pool in pools)
            rules.append(Rule(metric=metric, max_drop=better - worse + margin))
            rules.append(Rule(metric=metric, min=better - margin, with_interval=True))
        return rules

    def _path(self, model, index):
        return self._folder / f"{model}-{index}.arrow"


def measure(pool, evidence, metric):
    return BOX.evaluate(evidence, pool.threshold, [metric])[metric]


class Trial:
    """Sessions that arrive one by one."""

    def __init__(self, population, seed, sessions=LAST_LOOK):
        members = np.random.default_rng(seed).choice(population.size, sessions, replace=False)
        self._models = population.models(members)
        self._pools = [pool_model(model, VOCABULARY) for model in self._models]
        self._units = Units(self._pools[0].frames, independent_frames=False)
        self._session = self._pools[0].frames["session"].to_numpy()
        self._evidence, self._folds, self._value = map(cache, (self._evidence, self._folds, self._value))

    def ships(self, rule, sessions, *, sequential):
        """The gate's judgement, without the folds that cannot change it, which are most of the work.

        Folds not yet measured are given the mean of the others. That understates the spread, so a rule
        that does not pass with it would not pass with them.
        """
        folds, objects = self._folds(sessions), self._evidence(0, sessions).object_count()
        if folds.units < MIN_UNITS:
            return False
        largest_first = np.argsort(-folds.weights).tolist()

        def resampled(model, known):
            values = [self._value(model, rule.metric, sessions, fold) for fold in largest_first[:known]]
            left_out = values + [np.mean(values or [0])] * (folds.count - known)
            return Resampled(self._value(model, rule.metric, sessions, None), folds, left_out, objects)

        for known in sorted({min(known, folds.count) for known in (0, 2, 3, 5, 8, 12, folds.count)}):
            if rule.max_drop is None:
                judged = judge_value(rule, resampled(1, known), objects, sequential=sequential)
            else:
                pair = resampled(0, known), resampled(1, known)
                judged = judge_change(rule, *pair, objects, sequential=sequential, are_alike=False)
            if judged.outcome != "pass":
                return False
        return True

    def verdict(self, rule, sessions, *, sequential):
        """The same through all of `validate`."""
        roles = (
            {"candidate": "better"} if rule.max_drop is None else {"candidate": "worse", "baseline": "better"}
        )
        gate = Gate(**roles, rules=(rule,), sequential=sequential)
        models = [replace(model, sessions=model.sessions[:sessions]) for model in self._models]
        return validate(
            models, vocabulary=None, declared=CLASSES, aliases={}, gate=gate, incomplete=()
        ).gate.verdict

    def forget(self):
        self._evidence.cache_clear()
        self._folds.cache_clear()

    def _evidence(self, model, sessions):
        return self._pools[model].evidence[BOX].of_frames(self._session < sessions)

    def _folds(self, sessions):
        evidence = self._evidence(0, sessions)
        return self._units.deal(evidence.frames, evidence.truth_frames())

    def _value(self, model, metric, sessions, without):
        evidence = self._evidence(model, sessions)
        if without is not None:
            evidence = evidence.of_frames(self._folds(sessions).of_frame != without)
        return measure(self._pools[model], evidence, metric)


def wrong_ships(population, trials):
    """By rule: the share of trials that ship at each single look, and at any look of a sequence."""
    rules, wrong = population.rules(), Counter()
    plans = [*(([count], False) for count in SINGLE_LOOKS), (range(MIN_UNITS, LAST_LOOK + 1), True)]
    for seed in range(trials):
        trial = Trial(population, seed)
        for (row, rule), (column, (looks, sequential)) in product(enumerate(rules), enumerate(plans)):
            shipped = (count for count in looks if trial.ships(rule, count, sequential=sequential))
            if count := next(shipped, None):
                wrong[row, column] += trial.verdict(rule, count, sequential=sequential) == "ship"
    return [
        (rule, [wrong[row, column] / trials for column in range(len(plans))])
        for row, rule in enumerate(rules)
    ]


def sessions_to_ship(population, trials):
    """By rule: the fewest sessions with which half of the trials ship, at one look and in a sequence."""
    looks = [*range(MIN_UNITS, 20), *range(20, LONGEST_WAIT + 1, 5)]
    drawn, rows = [Trial(population, seed, LONGEST_WAIT) for seed in range(trials)], []
    for rule in population.rules(CLEAR_MARGIN):
        needed = []
        for sequential in (False, True):
            waiting = drawn
            for count in looks:
                asked = waiting if sequential else drawn
                waiting = [each for each in asked if not each.ships(rule, count, sequential=sequential)]
                for each in drawn:
                    each.forget()
                if 2 * len(waiting) <= trials:
                    break
            needed.append(count if 2 * len(waiting) <= trials else f"over {LONGEST_WAIT}")
        rows.append(needed)
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=list(SOURCES))
    options = parser.parse_args()
    print(f"Wrong ships at {SINGLE_LOOKS} sessions, and with `sequential` from {MIN_UNITS} to {LAST_LOOK}.")
    print(f"Then the sessions that a model {CLEAR_MARGIN} inside its limit needs, without and with it.")
    worst = 0.0
    for source in options.sources:
        with tempfile.TemporaryDirectory() as folder:
            population = Population(SOURCES[source](POPULATION), Path(folder))
            needed = sessions_to_ship(population, min(options.trials, MOST_TRIALS))
            for (rule, shares), sessions in zip(wrong_ships(population, options.trials), needed, strict=True):
                limit = "min" if rule.max_drop is None else "max_drop"
                cells = (source, rule.metric, limit, *(f"{share:.2%}" for share in shares), *sessions)
                print(" | ".join(map(str, cells)), flush=True)
                worst = max(worst, *shares)
    return int(worst > MOST_WRONG)


if __name__ == "__main__":
    sys.exit(main())

"""How often unlabelled sessions catch a loss in a rare condition, and how often they hold back a sound model.

Each trial draws 10 labelled and 50 unlabelled sessions, and asks the gate with and without the unlabelled.
Exits with 1 if the loss ships in over 3.5% of the trials, or if over 5% of one source's sound ships
are held back.

    python -m benchmarks.rare_conditions [--trials 2000]
"""

import argparse
import sys
from collections import Counter
from functools import partial

import numpy as np
import polars as pl

from benchmarks.interval_coverage import POPULATION, SOURCES, VOCABULARY, Population, gate_of
from benchmarks.populations import CLASSES, twins
from edgefirst_assets.config import Rule
from edgefirst_assets.insight.detections import DetectionFilter, detected
from edgefirst_assets.insight.pixels import empty_pixel_stats
from edgefirst_assets.insight.profile import profile_of
from edgefirst_assets.metrics.coverage import Coverage
from edgefirst_assets.metrics.gate.model_summary import summarize_model
from edgefirst_assets.metrics.gate.unlabelled import UnlabelledCheck
from edgefirst_assets.metrics.gate.verdict import judge_gate
from edgefirst_assets.metrics.pooling.footage import Footage, detections_column
from edgefirst_assets.metrics.pooling.pool import ScoredSession, pool_model
from edgefirst_assets.schema.columns import FRAME_KEY
from edgefirst_assets.schema.thresholds import Thresholds

LABELLED, UNLABELLED = 10, 50
AFFECTED, LOSS, MAX_DROP = 0.1, 0.3, 0.01
MAX_WRONG_SHIPS, MAX_HELD_BACK = 0.035, 0.05
MARGINS = (0.1, 0.2)  # by which a sound candidate meets the limit, where the detectors are unrelated


class Footages:
    """A population, with the profile that a run makes of each session."""

    def __init__(self, detectors):
        self.population, self._spans = Population(detectors), detectors[0].spans
        frames = pl.DataFrame(detectors[0].records.select([*FRAME_KEY, "group", "degradation", "scene"]))
        results = {
            name: detected([each.predictions], frames, DetectionFilter(Thresholds(each.threshold), {}, None))
            for name, each in zip(("worse", "better"), detectors, strict=True)
        }
        profile, _ = profile_of(frames, empty_pixel_stats(frames["frame"].cast(pl.String)), results, "better")
        self._frames = frames.hstack(profile.select("moment", *map(detections_column, results)))

    def ships(self, rule, trials):
        """Return how many trials ship on the labelled sessions alone, and how many with the others too."""
        counts = Counter()
        for seed in range(trials):
            members = np.random.default_rng(seed).choice(
                self.population.size, LABELLED + UNLABELLED, replace=False
            )
            models = self.population.models(members[:LABELLED])
            footage, gate = self._footage(members), gate_of(rule)
            labelled = [each.name for each in footage.sessions[:LABELLED]]
            summaries = [_summary(model, gate, labelled) for model in models]
            check = partial(UnlabelledCheck, footage, gate, "worse", CLASSES, VOCABULARY)
            gate, _ = judge_gate(gate, *summaries, Coverage(), (), check)
            # Only a rule whose interval passes is checked against the unlabelled sessions.
            counts["alone"] += gate.rules[0].unlabelled_units > 0
            counts["together"] += gate.verdict == "ship"
        return counts["alone"], counts["together"]

    def _footage(self, members):
        sessions = [ScoredSession(f"{n:05}", None, {}) for n in range(len(members))]
        frames = pl.concat(
            self._frames.slice(*self._spans[index]).with_columns(session=pl.lit(n, pl.Int32))
            for n, index in enumerate(members)
        )
        return Footage(sessions, frames.with_columns(labelled=pl.col("session") < LABELLED))


def _summary(model, gate, sessions):
    """What `validate` keeps of a model for the verdict, without its slices and curves, which take longer."""
    return summarize_model(model, pool_model(model, VOCABULARY), {}, gate, sessions, VOCABULARY)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    tight = [Rule(metric=metric, max_drop=MAX_DROP) for metric in ("box.recall", "box.ap")]
    lossy, is_missed = Footages(twins(POPULATION, AFFECTED, LOSS)), False
    for rule in tight:
        alone, together = lossy.ships(rule, trials)
        print(
            f"Rare loss | {rule.metric} | ships {alone / trials:.1%} alone, {together / trials:.1%} together",
            flush=True,
        )
        is_missed |= together > MAX_WRONG_SHIPS * trials
    for name, source in {"twins": twins, **SOURCES}.items():
        sound = Footages(source(POPULATION))
        loose = (rule for margin in MARGINS for rule in sound.population.rules(margin) if rule.max_drop)
        rules = tight if source is twins else list(loose)
        counts = np.array([sound.ships(rule, trials // 4) for rule in rules])
        for rule, (alone, together) in zip(rules, counts, strict=True):
            print(f"{name} | {rule.metric} | {rule.max_drop:.3f} | held back {alone - together} of {alone}")
        is_missed |= counts[:, 1].sum() < (1 - MAX_HELD_BACK) * counts[:, 0].sum()
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main())

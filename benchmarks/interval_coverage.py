"""How often the gate's 95% interval excludes zero for two equally good detectors.

Every trial draws new sessions, scores both models and takes the gate's interval of `box.ap`.
A session is easy or hard for both models, and also suits each of them by chance, which is what misleads
an interval over frames. Exits with 1 if an interval over sessions is wrong in more than 7% of the trials.

    python benchmarks/interval_coverage.py [--trials 1000] [--sessions 5 20] [--independent-frames]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from edgefirst_assets.classes import SessionClasses
from edgefirst_assets.config import Gate, Rule
from edgefirst_assets.metrics.gate import judge_gate
from edgefirst_assets.metrics.measurements import measure_rules
from edgefirst_assets.metrics.pooling import ScoredModel, ScoredSession, pool_model
from edgefirst_assets.metrics.scoring import score_session
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.metrics.vocabulary import ClassSettings
from edgefirst_assets.schema import ANNOTATIONS, PREDICTIONS, Kind
from edgefirst_assets.store import Stamp
from edgefirst_assets.tables import write_table

CLASSES = ("car", "person", "bicycle")
FRAMES_PER_SESSION = (15, 45)
OBJECTS_PER_FRAME = 3
SHARED_EFFECT, OWN_EFFECT = 0.7, 0.4  # standard deviations, in log-odds of finding an object
MOST_WRONG = 0.07
VOCABULARY = ClassSettings(None, CLASSES, {})
SETTINGS = ScoringSettings(frozenset({"box"}), CLASSES, 0, {}, None, SessionClasses(CLASSES))


def random_boxes(random, count):
    return np.hstack([random.uniform(0, 500, (count, 2)), random.uniform(20, 140, (count, 2))])


def as_table(schema, frames, **columns):
    rows = pl.DataFrame({"frame": frames, **columns}).with_columns(
        name=pl.lit("camera"), kind=pl.lit(Kind.OBJECT)
    )
    rows = rows.cast({name: schema[name] for name in rows.columns})
    return pl.concat([schema.to_frame(), rows], how="diagonal").sort("frame", maintain_order=True)


def detect(random, frames, labels, boxes, skill):
    """Detections of the truths, better with each frame's `skill`, and two false alarms a frame."""
    seen = random.logistic(size=len(frames)) < 1 + skill[frames]
    hit_skill, hit_boxes = skill[frames[seen]], boxes[seen]
    jitter = random.normal(size=hit_boxes.shape) * 0.05 * np.exp(-hit_skill / 3)[:, None]
    strays = np.repeat(np.arange(len(skill)), 2)
    logits = np.concatenate([random.normal(1 + hit_skill), random.normal(-1, 1, len(strays))])
    return as_table(
        PREDICTIONS,
        np.concatenate([frames[seen], strays]),
        label=np.concatenate([labels[seen], random.choice(CLASSES, len(strays))]),
        box_pixels=np.vstack(
            [hit_boxes + jitter * np.tile(hit_boxes[:, 2:], 2), random_boxes(random, len(strays))]
        ),
        score=1 / (1 + np.exp(-logits)),
    )


def excludes_zero(random, session_count, gate, folder):
    lengths = random.integers(*FRAMES_PER_SESSION, session_count, endpoint=True)
    frames = np.repeat(np.arange(lengths.sum()), 1 + random.poisson(OBJECTS_PER_FRAME - 1, lengths.sum()))
    labels, boxes = random.choice(CLASSES, len(frames)), random_boxes(random, len(frames))
    annotations = as_table(
        ANNOTATIONS, frames, label=labels, box_pixels=boxes, area=boxes[:, 2:].prod(axis=1)
    )
    ease = random.normal(0, SHARED_EFFECT, session_count)
    measurements = []
    for name in (gate.candidate, gate.baseline):
        skill = np.repeat(ease + random.normal(0, OWN_EFFECT, session_count), lengths)
        # A frame's record depends on no other frame, so all sessions are scored in one call and then cut.
        (records,) = score_session(annotations, [detect(random, frames, labels, boxes, skill)], SETTINGS)
        sessions = [ScoredSession(f"{n:03}", folder / f"{name}{n}.arrow", {}) for n in range(session_count)]
        for session, end, length in zip(sessions, np.cumsum(lengths), lengths, strict=True):
            write_table(session.path, [records.slice(end - length, length)], Stamp({}))
        pool = pool_model(ScoredModel(name, 0.25, CLASSES, sessions), VOCABULARY)
        measurements.append(
            measure_rules(name, pool, gate, {session.name for session in sessions}, VOCABULARY)
        )
    comparison = judge_gate(gate, *measurements, incomplete=()).rules[0].comparison
    return not comparison.low <= 0 <= comparison.high


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--sessions", type=int, nargs="+", default=[5, 20])
    parser.add_argument("--independent-frames", action="store_true", help="wrongly take frames as the unit")
    options = parser.parse_args()
    rules = (Rule(metric="box.ap", max_drop=0.0),)
    gate = Gate(candidate="new", baseline="old", rules=rules, independent_frames=options.independent_frames)
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for count in options.sessions:
            seeds = (np.random.default_rng([count, trial]) for trial in range(options.trials))
            wrong = sum(excludes_zero(random, count, gate, Path(folder)) for random in seeds)
            print(f"{count} sessions: zero excluded in {wrong} of {options.trials} trials", flush=True)
            worst = max(worst, wrong / options.trials)
    return int(worst > MOST_WRONG and not options.independent_frames)


if __name__ == "__main__":
    sys.exit(main())

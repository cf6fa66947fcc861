"""Many sessions with two detectors' match records, from which trials draw a few."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from edgefirst_assets.classes import SessionClasses
from edgefirst_assets.metrics.scoring.session import score_session
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.schema import ANNOTATIONS, PREDICTIONS, Kind

CLASSES = ("car", "person", "bicycle")
SETTINGS = ScoringSettings(frozenset({"box"}), CLASSES, 0, {}, None, SessionClasses(CLASSES))
FRAMES_PER_SESSION = (15, 120)
OBJECTS_PER_FRAME = 3
SHARED_EFFECT, OWN_EFFECT = 0.7, 0.4  # standard deviations, in log-odds of finding an object
HANDICAP = 0.15  # the worse detector's, in the same unit


@dataclass(frozen=True)
class Detector:
    threshold: float
    sessions: list[pl.DataFrame]  # match records


def simulated(count):
    """A worse and a better detector. A session is easy or hard for both, and suits each by chance."""
    random = np.random.default_rng(1)
    lengths = random.integers(*FRAMES_PER_SESSION, count, endpoint=True)
    frames = np.repeat(np.arange(lengths.sum()), 1 + random.poisson(OBJECTS_PER_FRAME - 1, lengths.sum()))
    labels, boxes = random.choice(CLASSES, len(frames)), _random_boxes(random, len(frames))
    annotations = _table(ANNOTATIONS, frames, label=labels, box_pixels=boxes, area=boxes[:, 2:].prod(axis=1))
    ease = random.normal(0, SHARED_EFFECT, count)
    detectors = []
    for offset in (HANDICAP, 0):
        skill = np.repeat(ease - offset + random.normal(0, OWN_EFFECT, count), lengths)
        # A frame's record depends on no other frame, so all sessions are scored together and then cut.
        records = _score(annotations, _detect(random, frames, labels, boxes, skill))
        starts = np.cumsum(lengths) - lengths
        detectors.append(Detector(0.25, list(map(records.slice, starts, lengths))))
    return detectors


def pedestrian_clips(folder, count):
    """MOT15's public detector, which is the worse, and Faster R-CNN, on clips cut at random."""
    random = np.random.default_rng(2)
    sequences = sorted(path.parent for path in folder.glob("*/det_public.txt.gz"))
    names = ("det_public", "det_frcnn")
    records = {name: [_score_sequence(sequence, name) for sequence in sequences] for name in names}
    clips = []
    for index in random.integers(len(sequences), size=count):
        frames = len(records[names[0]][index])
        length = min(frames, random.integers(*FRAMES_PER_SESSION, endpoint=True))
        clips.append((index, random.integers(frames - length, endpoint=True), length))
    return [
        Detector(threshold, [records[name][index].slice(start, length) for index, start, length in clips])
        for name, threshold in zip(names, (10, 0.5), strict=True)
    ]


def _score_sequence(folder, detector):
    truths, results = (np.loadtxt(folder / f"{name}.txt.gz", delimiter=",") for name in ("gt", detector))
    frames = np.arange(1, int(max(truths[:, 0].max(), results[:, 0].max())) + 1)
    boxes = truths[:, 2:6]
    annotations = _table(
        ANNOTATIONS,
        truths[:, 0],
        label="person",
        box_pixels=boxes,
        area=boxes[:, 2:].prod(axis=1),
        ignore=truths[:, 6] == 0,
    )
    predictions = _table(
        PREDICTIONS, results[:, 0], label="person", box_pixels=results[:, 2:6], score=results[:, 6]
    )
    return _score(_on_every_frame(annotations, frames), _on_every_frame(predictions, frames))


def _on_every_frame(rows, frames):
    empty = pl.DataFrame({"frame": np.setdiff1d(frames, rows["frame"]).astype(np.uint32)})
    empty = empty.with_columns(name=pl.lit("camera"))
    return pl.concat([rows, empty], how="diagonal").sort("frame", maintain_order=True)


def _score(annotations, predictions):
    batches = predictions.with_columns(batch=pl.col("frame") // 5000).partition_by("batch", include_key=False)
    return pl.concat(score_session(annotations, batches, SETTINGS), rechunk=True)


def _random_boxes(random, count):
    return np.hstack([random.uniform(0, 500, (count, 2)), random.uniform(20, 140, (count, 2))])


def _table(schema, frames, **columns):
    rows = pl.DataFrame({"frame": frames, **columns}).with_columns(
        name=pl.lit("camera"), kind=pl.lit(Kind.OBJECT)
    )
    rows = rows.cast({name: schema[name] for name in rows.columns})
    return pl.concat([schema.to_frame(), rows], how="diagonal").sort("frame", maintain_order=True)


def _detect(random, frames, labels, boxes, skill):
    """Detections of the truths, better with each frame's `skill`, and a false alarm on each frame."""
    seen = random.logistic(size=len(frames)) < 1 + skill[frames]
    hit_skill, hit_boxes = skill[frames[seen]], boxes[seen]
    jitter = random.normal(size=hit_boxes.shape) * 0.05 * np.exp(-hit_skill / 3)[:, None]
    strays = np.arange(len(skill))
    logits = np.concatenate([random.normal(1 + hit_skill), random.normal(-1, 1, len(strays))])
    return _table(
        PREDICTIONS,
        np.concatenate([frames[seen], strays]),
        label=np.concatenate([labels[seen], random.choice(CLASSES, len(strays))]),
        box_pixels=np.vstack(
            [hit_boxes + jitter * np.tile(hit_boxes[:, 2:], 2), _random_boxes(random, len(strays))]
        ),
        score=1 / (1 + np.exp(-logits)),
    )

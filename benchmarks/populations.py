"""Many sessions with two detectors' match records, from which trials draw a few."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.metrics.scoring.session import score_in_memory
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.schema.classes import SessionClasses
from edgefirst_assets.schema.columns import ANNOTATIONS, PREDICTIONS, Kind

CLASSES = ("car", "person", "bicycle")
SETTINGS = ScoringSettings(frozenset({"box"}), CLASSES, 0, {}, None, SessionClasses(CLASSES))
FRAMES_PER_SESSION = (15, 120)
OBJECTS_PER_FRAME = 3
SHARED_EFFECT, OWN_EFFECT = 0.7, 0.4  # standard deviations, in log-odds of finding an object
HANDICAP = 0.15  # the worse detector's, in the same unit
THRESHOLD, SCORE_NOISE = 0.25, 0.005


@dataclass(frozen=True)
class Detector:
    threshold: float
    predictions: pl.DataFrame  # on all the frames that sessions are cut from
    records: pa.Table  # likewise. A frame's record depends on no other frame
    spans: list[tuple[int, int]]  # each session's first frame and length

    @classmethod
    def scored(cls, threshold, annotations, predictions, spans):
        batches = predictions.with_columns(batch=pl.col("frame") // 5000).partition_by(
            "batch", include_key=False
        )
        return cls(
            threshold, predictions, score_in_memory(annotations, batches, SETTINGS).combine_chunks(), spans
        )

    def session(self, index):
        return self.records.slice(*self.spans[index])


class _Scenes:
    """Simulated sessions with their ground truth."""

    def __init__(self, random, count):
        self.lengths = lengths = random.integers(*FRAMES_PER_SESSION, count, endpoint=True)
        self.spans = list(zip(np.cumsum(lengths) - lengths, lengths, strict=True))
        self.frames = np.repeat(
            np.arange(lengths.sum()), 1 + random.poisson(OBJECTS_PER_FRAME - 1, lengths.sum())
        )
        self.labels, self.boxes = (
            random.choice(CLASSES, len(self.frames)),
            _random_boxes(random, len(self.frames)),
        )
        self.annotations = _table(
            ANNOTATIONS,
            self.frames,
            label=self.labels,
            box_pixels=self.boxes,
            area=self.boxes[:, 2:].prod(axis=1),
        )
        self.ease = random.normal(0, SHARED_EFFECT, count)

    def detections(self, random, handicap=0):
        skill = np.repeat(self.ease - handicap + random.normal(0, OWN_EFFECT, len(self.ease)), self.lengths)
        return _detect(random, self.frames, self.labels, self.boxes, skill)

    def detector(self, predictions):
        return Detector.scored(THRESHOLD, self.annotations, predictions, self.spans)


def simulated(count):
    """A worse and a better detector. A session is easy or hard for both, and suits each by chance."""
    random = np.random.default_rng(1)
    scenes = _Scenes(random, count)
    return [scenes.detector(scenes.detections(random, handicap)) for handicap in (HANDICAP, 0)]


def twins(count, affected=0.0, loss=0.0):
    """A detector's quantised twin, and the detector. In a share of the sessions the twin loses recall."""
    random = np.random.default_rng(3)
    scenes = _Scenes(random, count)
    original = scenes.detector(scenes.detections(random))
    objects, found = np.zeros((2, count))
    for index in range(count):
        truths = pl.Series(original.session(index)["box_truths"]).explode().struct["found"]
        objects[index], found[index] = len(truths), (truths >= THRESHOLD).sum()
    dropped = (np.arange(count) < affected * count) * loss * objects / np.maximum(found, 1)
    is_kept = (
        random.random(len(original.predictions))
        >= np.repeat(dropped, scenes.lengths)[original.predictions["frame"]]
    )
    scores = original.predictions["score"].to_numpy() + random.normal(0, SCORE_NOISE, len(is_kept))
    twin = original.predictions.with_columns(score=np.where(is_kept, scores.clip(0, 1), 0))
    return [scenes.detector(twin), original]


def pedestrian_clips(folder, count):
    """MOT15's public detector, which is the worse, and Faster R-CNN, on clips cut at random."""
    random = np.random.default_rng(2)
    sequences = sorted(path.parent for path in folder.glob("*/det_public.txt.gz"))
    files = {
        name: [np.loadtxt(sequence / f"{name}.txt.gz", delimiter=",") for sequence in sequences]
        for name in ("gt", "det_public", "det_frcnn")
    }
    lengths = [int(max(rows[:, 0].max() for rows in each)) for each in zip(*files.values(), strict=True)]
    starts, spans = np.cumsum(lengths) - lengths, []
    for index in random.integers(len(sequences), size=count):
        length = min(lengths[index], random.integers(*FRAMES_PER_SESSION, endpoint=True))
        spans.append((starts[index] + random.integers(lengths[index] - length, endpoint=True), length))

    def table(schema, name, columns):
        rows = np.concatenate(files[name])
        frames = rows[:, 0] - 1 + np.repeat(starts, list(map(len, files[name])))
        objects = _table(schema, frames, label="person", box_pixels=rows[:, 2:6], **columns(rows))
        return _on_every_frame(objects, np.arange(sum(lengths)))

    annotations = table(
        ANNOTATIONS, "gt", lambda rows: {"area": rows[:, 4] * rows[:, 5], "ignore": rows[:, 6] == 0}
    )
    return [
        Detector.scored(
            threshold, annotations, table(PREDICTIONS, name, lambda rows: {"score": rows[:, 6]}), spans
        )
        for name, threshold in (("det_public", 10), ("det_frcnn", 0.5))
    ]


def _on_every_frame(rows, frames):
    empty = pl.DataFrame({"frame": np.setdiff1d(frames, rows["frame"]).astype(np.uint32)})
    empty = empty.with_columns(name=pl.lit("camera"))
    return pl.concat([rows, empty], how="diagonal").sort("frame", maintain_order=True)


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

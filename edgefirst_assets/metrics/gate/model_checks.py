"""Signs that a model's pooled results are not those that were meant."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from edgefirst_assets.config import Gate
from edgefirst_assets.metrics.coverage import Coverage, Gap, gap
from edgefirst_assets.metrics.matching.records import Array
from edgefirst_assets.metrics.pooling.pool import Pool, ScoredModel
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.text.wording import counted, nearest, some_of

# A stretch counts if it is long, and if chance would give one like it to fewer projects than this.
_CHANCE = 0.01
_SHARE_AT_AN_END, _FRAMES_AT_AN_END = 0.1, 25
_SHARE_INSIDE = 0.25
_NEARLY_ALL = 0.9

_HOPELESS = 0.005
_SCORE_ROUNDING = 0.001
_POOR_THRESHOLD = 0.5  # of the best F1
_FEWEST_SCORES, _SAMPLED_SCORES = 2, 100_000
_FAR_ABOVE = 0.04
_CUT_PERCENT = 10  # of the rival's detections that such a floor would drop


@dataclass(frozen=True)
class PredictionGap:
    session: str
    frames: int  # without a result, among those where one was to be expected
    first: str  # the name of the first


def silent_frames(pool: Pool) -> int:
    """The frames that hold a truth and have no result."""
    return int((_has_truth(pool) & pool.frames["shapes_hash"].is_null().to_numpy()).sum())


def find_silences(pool: Pool) -> list[PredictionGap]:
    """At most one for each session."""
    answered = pl.col("shapes_hash").is_not_null()
    frames = pool.frames.select(
        "session", "name", "frame", "image_id", silent=~answered, truth=_has_truth(pool)
    )
    # With a low score floor there is a result on every frame, so a silent background frame is missing too.
    heard = frames.filter(~pl.col("truth"), ~pl.col("silent").all().over("session"))["silent"]
    if len(heard) < _FRAMES_AT_AN_END or heard.sum() > (1 - _NEARLY_ALL) * len(heard):
        frames = frames.filter("truth")
    sessions = frames.filter(pl.col("silent").any().over("session")).partition_by("session")
    # The order in which results were written is not known, so the likely ones are tried in turn.
    orders = [[pl.col("name")], *([pl.col(key).str.len_bytes(), pl.col(key)] for key in ("name", "image_id"))]
    found: dict[str, PredictionGap] = {}
    for order in orders:
        ordered = [rows.sort(*order, maintain_order=True) for rows in sessions]
        flags = [rows["silent"].to_numpy() for rows in ordered]
        answers, misses = len(frames) - int(frames["silent"].sum()), sum(map(_ordinary_misses, flags))
        for rows, silent in zip(ordered, flags, strict=True):
            stretches = _unlikely(silent, misses, answers, len(pool.sessions))
            if stretch := max(stretches, key=len, default=None):
                session = pool.sessions[rows["session"][0]].name
                name, number = rows.select("name", "frame").row(stretch.start)
                first = name if number is None else f"{name}_{number}"
                if session not in found or len(stretch) > found[session].frames:
                    found[session] = PredictionGap(session, len(stretch), first)
    return [found[name] for name in sorted(found)]


def _unlikely(silent: Array, all_misses: int, all_answers: int, sessions: int) -> Iterator[range]:
    """Over all sessions, `all_answers` frames have a result, and `all_misses` are ordinary misses."""
    count, misses, answers = len(silent), _ordinary_misses(silent), int((~silent).sum())
    # Misses count twice, since they cluster, and since the stretches in doubt may hold some too.
    overall, own = (
        (2 * all_misses + 0.5) / (2 * all_misses + all_answers + 1),
        2 * misses / max(2 * misses + answers, 1),
    )
    rate = max(overall, own)
    for stretch in _stretches(silent):
        places = sessions if _is_at_an_end(stretch, count) else all_answers
        if len(stretch) == count or (_is_long(stretch, count) and rate ** len(stretch) * places < _CHANCE):
            yield stretch


def _ordinary_misses(silent: Array) -> int:
    """The silent frames in stretches that are too short to be in doubt."""
    return sum(len(stretch) for stretch in _stretches(silent) if not _is_long(stretch, len(silent)))


def _stretches(silent: Array) -> Iterator[range]:
    edges = np.flatnonzero(np.diff(silent, prepend=False, append=False)).tolist()
    return map(range, edges[::2], edges[1::2])


def _is_at_an_end(stretch: range, count: int) -> bool:
    return stretch.start == 0 or stretch.stop == count


def _is_long(stretch: range, count: int) -> bool:
    at_an_end = min(_SHARE_AT_AN_END * count, _FRAMES_AT_AN_END)
    return len(stretch) >= max(2, at_an_end if _is_at_an_end(stretch, count) else _SHARE_INSIDE * count)


def _has_truth(pool: Pool) -> Array:
    has_truth = np.zeros(len(pool.frames), bool)
    for state in pool.states.values():
        has_truth[state.truth_frames()] = True
    return has_truth


def model_warnings(model: ScoredModel, pool: Pool, metrics: Metrics) -> Iterator[str]:
    for name in (task.soundness for task in pool.states if not (task.is_secondary or task.is_extra)):
        if (value := metrics.get(name)) is not None and value < _HOPELESS:
            figure = f"`{name}` is {value:.4f}"
            search = (
                ""
                if model.imported
                else f" `edgefirst-assets inspect {model.name} --find-settings` tries others."
            )
            yield f"It gets next to nothing right ({figure}). Check its `labels` and preprocessing.{search}"
    if pool.main_instances is None:
        return
    if problem := odd_scores(model, pool) or _poor_threshold(pool, metrics):
        yield problem
    if frames := _frames_at_the_cap(model, pool):
        yield (
            f"It reaches `max_detections` ({model.max_detections:,}) on {counted(frames, 'frame')}, so it "
            "cannot find all that is there. Raise that, unless the device has the same limit."
        )


def threshold_gap(model: ScoredModel, pool: Pool, metrics: Metrics, gate: Gate) -> Coverage:
    """AP ignores the threshold, so a candidate that is useless at its own needs a rule that sees that."""
    if pool.main_instances is None or not (problem := _poor_threshold(pool, metrics)):
        return Coverage()
    task = pool.main_instances[0].name
    finds_too_little = (metrics[f"{task}.recall"] or 0) <= (metrics[f"{task}.precision"] or 0)
    telling = ("recall", "f1") if finds_too_little else ("precision", "f1", "false_alarms_per_frame")
    if any(rule.metric.partition(".")[2] in telling and not rule.where for rule in gate.rules):
        return Coverage()
    return gap("results", f"`{model.name}`: {problem} If it is meant, add a rule on `{task}.{telling[0]}`.")


def _poor_threshold(pool: Pool, metrics: Metrics) -> str | None:
    assert pool.main_instances is not None
    task = pool.main_instances[0].name
    f1, best, recall = (metrics.get(f"{task}.{name}") for name in ("f1", "best_f1", "recall"))
    if f1 is None or best is None or best <= _HOPELESS or f1 >= _POOR_THRESHOLD * best:
        return None
    return (
        f"At its threshold of {pool.thresholds}, `{task}.recall` is {recall:.4f} and `{task}.f1` "
        f"{f1:.4f}, where `{task}.best_f1` is {best:.4f}. AP does not show that. "
        "Check `threshold`, and the scores."
    )


def _frames_at_the_cap(model: ScoredModel, pool: Pool) -> int:
    """With a low score floor most frames fill up with noise, so only those that lose objects count."""
    if model.max_detections is None or pool.main_instances is None:
        return 0
    instances = pool.main_instances[1]
    shipped, objects = (
        np.bincount(frames, minlength=len(pool.frames))
        for frames in (
            instances.detections.frame[instances.are_shipped(pool.threshold)],
            instances.truth_frames(),
        )
    )
    return int(((shipped >= model.max_detections) | (objects > model.max_detections)).sum())


def odd_scores(model: ScoredModel, pool: Pool) -> str | None:
    """The default threshold means nothing for scores that are logits or percentages."""
    if model.has_threshold or pool.main_instances is None:
        return None
    scores = pool.main_instances[1].detections.score
    low, high = (scores.min(), scores.max()) if len(scores) else (0, 0)
    if low >= -_SCORE_ROUNDING and high <= 1 + _SCORE_ROUNDING:
        return None
    return (
        f"Its scores run from {low:g} to {high:g}, so the default threshold of {model.threshold:g} means "
        "nothing for them. Set `threshold` to the score that it ships with."
    )


def results_coverage(model: ScoredModel, pool: Pool) -> Coverage:
    """Where the model's results, or its classes, fall short of the frames and classes that are scored."""
    gaps = [
        Gap(
            "classes",
            f"`{model.name}` never finds the labelled class `{name}`, and `{twin}` looks like another "
            "spelling of it. Correct `labels` or `aliases`, or list the classes that are meant in `classes`.",
        )
        for name, twin in pool.misspelt.items()
    ]
    known = [*pool.classes, *model.classes]
    for name in (name for name in pool.thresholds.by_class if class_key(name) not in map(class_key, known)):
        remedy = f"Did you mean `{guess}`?" if (guess := nearest(name, known)) else "Correct or remove it."
        gaps.append(
            Gap("classes", f"The `threshold` of `{model.name}` names `{name}`, which is no class. {remedy}")
        )
    if not model.imported or not pool.states:
        return Coverage(tuple(gaps))
    if not model.sparse and (silences := find_silences(pool)):
        first, others = silences[0], [silence.session for silence in silences[1:]]
        more = f" The same holds for {some_of(others)}." if others else ""
        reason = (
            f"`{model.name}` has no result on {counted(first.frames, 'frame')} in a row in session "
            f"{first.session}, from {first.first} on.{more} If its results were cut short, import them "
            f"again. If it found nothing there, set sparse = true under [models.{model.name}]."
        )
        gaps.append(Gap("results", reason))
    return Coverage(tuple(gaps), {"frames_without_results": silent_frames(pool)})


def score_profile(pool: Pool) -> Array | None:
    """The percentiles 0 to 100 of a detector's scores, if it has enough and they are probabilities."""
    scores = pool.main_instances[1].detections.score if pool.main_instances else np.zeros(0)
    if len(scores) < _FEWEST_SCORES or scores.min() < 0 or scores.max() > 1 + _SCORE_ROUNDING:
        return None
    return np.append(
        scores.min(), np.percentile(scores[:: 1 + len(scores) // _SAMPLED_SCORES], range(1, 101))
    )


def floor_warnings(profiles: Mapping[str, Array]) -> Iterator[str]:
    """AP counts every detection, so a model whose low scores were cut off loses for that alone."""
    for name, own in profiles.items():
        for rival, other in profiles.items():
            is_far_above = own[0] > max(2 * other[0], other[0] + _FAR_ABOVE)
            if is_far_above and other[_CUT_PERCENT] < own[0]:
                yield (
                    f"`{name}` has no score under {own[0]:.3g}, and `{rival}` goes down to {other[0]:.3g}. "
                    "A score floor lowers AP, so export or record both with the same low one."
                )
                break

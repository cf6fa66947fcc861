"""Checks for signs that a model's pooled predictions are incomplete or misconfigured."""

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

# A run of frames without predictions is a gap if it is long, and if chance would produce such a run in less
# than this share of projects.
_CHANCE = 0.01
_SHARE_AT_AN_END, _FRAMES_AT_AN_END = 0.1, 25
_SHARE_INSIDE = 0.25
_NEARLY_ALL = 0.9

_HOPELESS = 0.005
_SCORE_ROUNDING = 0.001
_POOR_THRESHOLD = 0.5  # as a share of the best F1
_FEWEST_SCORES, _SAMPLED_SCORES = 2, 100_000
_FAR_ABOVE = 0.04
_CUT_PERCENT = 10  # warn if the floor would drop at least this percentage of the other model's detections


@dataclass(frozen=True)
class PredictionGap:
    session: str
    frames: int  # consecutive frames without a prediction, among those where one was expected
    first: str  # the name of the first such frame


def count_frames_without_predictions(pool: Pool) -> int:
    """Count the frames that have ground truth but no prediction."""
    return int((_has_truth(pool) & pool.frames["shapes_hash"].is_null().to_numpy()).sum())


def find_prediction_gaps(pool: Pool) -> list[PredictionGap]:
    """Find the longest suspicious run of frames without predictions in each session."""
    has_predictions = pl.col("shapes_hash").is_not_null()
    frames = pool.frames.select(
        "session", "name", "frame", "image_id", silent=~has_predictions, truth=_has_truth(pool)
    )
    # A low score floor gives predictions on every frame, so an empty background frame is then missing too.
    background = frames.filter(~pl.col("truth"), ~pl.col("silent").all().over("session"))["silent"]
    if len(background) < _FRAMES_AT_AN_END or background.sum() > (1 - _NEARLY_ALL) * len(background):
        frames = frames.filter("truth")
    sessions = frames.filter(pl.col("silent").any().over("session")).partition_by("session")
    # The order in which predictions were written is unknown, so the likely orders are tried in turn.
    orders = [[pl.col("name")], *([pl.col(key).str.len_bytes(), pl.col(key)] for key in ("name", "image_id"))]
    found: dict[str, PredictionGap] = {}
    for order in orders:
        ordered = [rows.sort(*order, maintain_order=True) for rows in sessions]
        flags = [rows["silent"].to_numpy() for rows in ordered]
        answers, misses = len(frames) - int(frames["silent"].sum()), sum(map(_ordinary_misses, flags))
        for rows, silent in zip(ordered, flags, strict=True):
            runs = _unlikely_runs(silent, misses, answers, len(pool.sessions))
            if run := max(runs, key=len, default=None):
                session = pool.sessions[rows["session"][0]].name
                name, number = rows.select("name", "frame").row(run.start)
                first = name if number is None else f"{name}_{number}"
                if session not in found or len(run) > found[session].frames:
                    found[session] = PredictionGap(session, len(run), first)
    return [found[name] for name in sorted(found)]


def _unlikely_runs(silent: Array, all_misses: int, all_answers: int, sessions: int) -> Iterator[range]:
    """Yield the runs of empty frames that chance does not explain.

    Over all sessions, `all_answers` frames have a prediction, and `all_misses` are ordinary misses.
    """
    count, misses, answers = len(silent), _ordinary_misses(silent), int((~silent).sum())
    # Misses count twice, since they cluster, and since the suspicious runs may contain some too.
    overall, own = (
        (2 * all_misses + 0.5) / (2 * all_misses + all_answers + 1),
        2 * misses / max(2 * misses + answers, 1),
    )
    rate = max(overall, own)
    for run in _empty_runs(silent):
        places = sessions if _is_at_an_end(run, count) else all_answers
        if len(run) == count or (_is_long(run, count) and rate ** len(run) * places < _CHANCE):
            yield run


def _ordinary_misses(silent: Array) -> int:
    """Count the empty frames in runs that are too short to be suspicious."""
    return sum(len(run) for run in _empty_runs(silent) if not _is_long(run, len(silent)))


def _empty_runs(silent: Array) -> Iterator[range]:
    edges = np.flatnonzero(np.diff(silent, prepend=False, append=False)).tolist()
    return map(range, edges[::2], edges[1::2])


def _is_at_an_end(run: range, count: int) -> bool:
    return run.start == 0 or run.stop == count


def _is_long(run: range, count: int) -> bool:
    at_an_end = min(_SHARE_AT_AN_END * count, _FRAMES_AT_AN_END)
    return len(run) >= max(2, at_an_end if _is_at_an_end(run, count) else _SHARE_INSIDE * count)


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
                else f" `edgefirst-assets inspect {model.name} --find-settings` tries other settings."
            )
            yield f"It gets next to nothing right ({figure}). Check its `labels` and preprocessing.{search}"
    if pool.main_instances is None:
        return
    if problem := odd_scores(model, pool) or _poor_threshold(pool, metrics):
        yield problem
    if frames := _frames_at_the_cap(model, pool):
        yield (
            f"It reaches `max_detections` ({model.max_detections:,}) on {counted(frames, 'frame')}, so it "
            "cannot find every object. Raise the limit, unless the device has the same one."
        )


def threshold_gap(model: ScoredModel, pool: Pool, metrics: Metrics, gate: Gate) -> Coverage:
    """Report a gap if a candidate is useless at its threshold and no rule would notice. AP would not."""
    if pool.main_instances is None or not (problem := _poor_threshold(pool, metrics)):
        return Coverage()
    task = pool.main_instances[0].name
    finds_too_little = (metrics[f"{task}.recall"] or 0) <= (metrics[f"{task}.precision"] or 0)
    telling = ("recall", "f1") if finds_too_little else ("precision", "f1", "false_alarms_per_frame")
    if any(rule.metric.partition(".")[2] in telling and not rule.where for rule in gate.rules):
        return Coverage()
    return gap(
        "results", f"`{model.name}`: {problem} If this is intended, add a rule on `{task}.{telling[0]}`."
    )


def _poor_threshold(pool: Pool, metrics: Metrics) -> str | None:
    assert pool.main_instances is not None
    task = pool.main_instances[0].name
    f1, best, recall = (metrics.get(f"{task}.{name}") for name in ("f1", "best_f1", "recall"))
    if f1 is None or best is None or best <= _HOPELESS or f1 >= _POOR_THRESHOLD * best:
        return None
    return (
        f"At its threshold of {pool.thresholds}, `{task}.recall` is {recall:.4f} and `{task}.f1` "
        f"{f1:.4f}, but `{task}.best_f1` is {best:.4f}. AP does not show that. "
        "Check `threshold`, and the scores."
    )


def _frames_at_the_cap(model: ScoredModel, pool: Pool) -> int:
    """Count the frames where `max_detections` loses objects, not those that only fill up with noise."""
    if model.max_detections is None or pool.main_instances is None:
        return 0
    instances = pool.main_instances[1]
    shipped, objects = (
        np.bincount(frames, minlength=len(pool.frames))
        for frames in (
            instances.detections.frame[instances.above_threshold(pool.threshold)],
            instances.truth_frames(),
        )
    )
    return int(((shipped >= model.max_detections) | (objects > model.max_detections)).sum())


def odd_scores(model: ScoredModel, pool: Pool) -> str | None:
    """Return a warning if the default threshold is used with scores outside 0 to 1, such as logits."""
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
    """Return the gaps where the model's predictions or classes do not cover the scored frames and classes."""
    gaps = [
        Gap(
            "classes",
            f"`{model.name}` never finds the labelled class `{name}`, and `{twin}` looks like another "
            "spelling of it. Correct `labels` or `aliases`, or list the intended classes in `classes`.",
        )
        for name, twin in pool.misspelt.items()
    ]
    known = [*pool.classes, *model.classes]
    for name in (name for name in pool.thresholds.by_class if class_key(name) not in map(class_key, known)):
        remedy = f"Did you mean `{guess}`?" if (guess := nearest(name, known)) else "Correct or remove it."
        gaps.append(
            Gap("classes", f"The `threshold` of `{model.name}` names the unknown class `{name}`. {remedy}")
        )
    if not model.imported or not pool.states:
        return Coverage(tuple(gaps))
    if not model.sparse and (missing := find_prediction_gaps(pool)):
        first, others = missing[0], [each.session for each in missing[1:]]
        more = f" The same holds for {some_of(others)}." if others else ""
        reason = (
            f"`{model.name}` has no result on {counted(first.frames, 'frame')} in a row in session "
            f"{first.session}, from {first.first} on.{more} If its results were cut short, import them "
            f"again. If it found nothing there, set sparse = true under [models.{model.name}]."
        )
        gaps.append(Gap("results", reason))
    return Coverage(tuple(gaps), {"frames_without_results": count_frames_without_predictions(pool)})


def score_profile(pool: Pool) -> Array | None:
    """Return percentiles 0 to 100 of a detector's scores, or None if they are too few or not in 0 to 1."""
    scores = pool.main_instances[1].detections.score if pool.main_instances else np.zeros(0)
    if len(scores) < _FEWEST_SCORES or scores.min() < 0 or scores.max() > 1 + _SCORE_ROUNDING:
        return None
    return np.append(
        scores.min(), np.percentile(scores[:: 1 + len(scores) // _SAMPLED_SCORES], range(1, 101))
    )


def floor_warnings(profiles: Mapping[str, Array]) -> Iterator[str]:
    """Yield a warning for each model whose score floor is far above another's, which lowers its AP."""
    for name, own in profiles.items():
        for rival, other in profiles.items():
            is_far_above = own[0] > max(2 * other[0], other[0] + _FAR_ABOVE)
            if is_far_above and other[_CUT_PERCENT] < own[0]:
                yield (
                    f"`{name}` has no score under {own[0]:.3g}, and `{rival}` goes down to {other[0]:.3g}. "
                    "A score floor lowers AP, so export or record both with the same low floor."
                )
                break

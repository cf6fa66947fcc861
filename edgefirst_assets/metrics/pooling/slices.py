"""Cutting a pool into slices: every value of every key, or the one part that a rule names."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple
from typing import NamedTuple

import numpy as np
import polars as pl

from edgefirst_assets.captures.files.zones import ZONE
from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.metrics.matching.records import Array, size_range
from edgefirst_assets.metrics.pooling.pool import Pool, Pooled, zone_names
from edgefirst_assets.metrics.results import Metrics, SliceResult
from edgefirst_assets.metrics.settings import SIZES, pooling_release
from edgefirst_assets.metrics.state.kinds import Instances, MetricState, Sums
from edgefirst_assets.metrics.state.vocabulary import ClassSettings
from edgefirst_assets.metrics.tasks.family import MetricFamily
from edgefirst_assets.metrics.tasks.registry import all_metrics, all_tasks
from edgefirst_assets.metrics.tasks.task import Task
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.memo import Memo

_TOPIC = "slices"

OBJECT_KEYS = ("label", "size", "keypoint")
BUILT_IN_KEYS = ("session", "group", "degradation", *OBJECT_KEYS)

Where = Mapping[str, Sequence[str]]


class SliceMemo:
    """A cache of slice results. A slice of whole frames depends only on the sessions that hold them."""

    def __init__(self, memo: Memo, model: str, pool: Pool) -> None:
        self._memo, self._model, self._pool = memo, model, pool
        self._known = memo.get(_TOPIC, model) or {}
        self._keys: dict[tuple[str, str], str] = {}
        self._settings = hash_value(
            [pooling_release(), pool.classes, pool.threshold.tolist(), [task.name for task in pool.states]]
        )

    def recall(self, values: pl.Series) -> dict[str, SliceResult]:
        """Return the cached results that are still valid, by value. `values` has a key's value per frame."""
        frames = pl.DataFrame({"value": values, "session": self._pool.frames["session"]}).drop_nulls()
        results = {}
        for value, indices in frames.group_by("value").agg(pl.col("session").unique().sort()).iter_rows():
            records = [self._pool.sessions[index].key for index in indices]
            if None in records:
                continue
            key = self._keys[values.name, value] = hash_value([self._settings, values.name, value, records])
            if key in self._known:
                results[value] = SliceResult(*self._known[key])
        return results

    def keep(self, results: Iterable[SliceResult]) -> None:
        """Replace the cache with those of `results` that `recall` was asked about."""
        keyed = ((self._keys.get((part.key, part.value)), part) for part in results)
        self._memo.put(_TOPIC, self._model, {key: astuple(part) for key, part in keyed if key})


class _Part(NamedTuple):
    key: str
    value: str
    state: Mapping[Task, MetricState]


def frame_values(pool: Pooled) -> pl.DataFrame:
    """Return one row per frame, with a column for each key that slices whole frames."""
    spelling = _first_spellings(key for session in pool.sessions for key in session.attributes)
    attributes = [{spelling[key]: value for key, value in each.attributes.items()} for each in pool.sessions]
    keys = sorted(set(spelling.values()).difference(_built_in_keys(pool)))
    sessions = pool.frames["session"]
    columns = [
        pool.frames["group"],
        pool.frames["degradation"],
        *(pl.Series(key, [each.get(key) for each in attributes], pl.String).gather(sessions) for key in keys),
    ]
    joined = (
        each.replace(_first_spellings(each.drop_nulls().unique(maintain_order=True))) for each in columns
    )
    return pl.DataFrame(
        [pl.Series("session", [each.name for each in pool.sessions]).gather(sessions), *joined]
    )


def _built_in_keys(pool: Pooled) -> tuple[str, ...]:
    """Return the keys that no attribute can have. Without named zones, `zone` is an attribute."""
    return (*BUILT_IN_KEYS, ZONE) if any(each.zones for each in pool.sessions) else BUILT_IN_KEYS


def _first_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each name to its first spelling. Names match as class names do, so `Night` is `night`."""
    first: dict[str, str] = {}
    return {name: first.setdefault(class_key(name), name) for name in names}


def hidden_attributes(pool: Pool) -> list[str]:
    """Return a warning for each key of session.toml that a built-in slice hides."""
    return [
        f"`{key}` in session.toml is not sliced, because a built-in slice has that name. Rename it."
        for key in _built_in_keys(pool)
        if any(key in session.attributes for session in pool.sessions)
    ]


def all_slices(pool: Pool, overall: Metrics, memo: SliceMemo | None) -> list[SliceResult]:
    """Compute every slice. `overall` has the metrics of all frames, and is reused for a slice of them all."""

    def measure(part: _Part) -> SliceResult:
        key, value, state = part
        metrics: Metrics = {}
        for task, rows in state.items():
            names = [name for name, metric in task.metrics.items() if metric.is_sliced]
            if rows is pool.states[task]:
                metrics |= {name: overall[name] for name in names}
            else:
                metrics |= task.evaluate(rows, pool.threshold, names)
        counted = [rows for task, rows in state.items() if not task.is_extra] or state.values()
        truth_frames = max((rows.truth_frames() for rows in counted), key=len)
        frames = max(len(rows.frames) for rows in state.values())
        if key in OBJECT_KEYS:
            frames = int(np.count_nonzero(np.bincount(truth_frames)))
        return SliceResult(key, value, frames, len(truth_frames), metrics)

    results: list[SliceResult] = []
    for column in frame_values(pool):
        values, known = _distinct(column), memo.recall(column) if memo else {}
        parts = _frame_parts(pool, column, [value for value in values if value not in known])
        known |= {part.value: part for part in parallel_map(measure, parts)}
        results += [known[value] for value in values]
    if memo:
        memo.keep(results)
    results += parallel_map(measure, _object_parts(pool))
    # A class that is neither labelled nor predicted has nothing to report.
    return [part for part in results if part.key != "label" or part.truths or _was_predicted(part.metrics)]


class Slicer:
    """Selects the part of a pool that a rule's `where` names."""

    def __init__(self, pool: Pooled, settings: ClassSettings) -> None:
        self._pool, self._settings, self._frames = pool, settings, frame_values(pool)
        self._values = {column.name: _distinct(column) for column in self._frames}
        self._values |= {"label": pool.classes, "size": list(SIZES)}
        named = (
            rows.keypoints for rows in map(pool.state_for, all_tasks().values()) if isinstance(rows, Sums)
        )
        self._values["keypoint"] = [name for names in named for name in names]
        self.zones = zone_names(pool.sessions)
        self._values |= {ZONE: self.zones} if self.zones else {}
        self.sessions, self.keys = pool.sessions, list(self._values)

    def values(self, key: str) -> list[str] | None:
        """Return the key's values, or None if the data has no such key."""
        return self._values.get(self._column(key))

    def matching(self, key: str, names: Iterable[str]) -> list[str]:
        """Return the key's values that `names` refer to."""
        known = self.values(key) or []
        matches = []
        for name in map(self._settings.resolve, names) if key == "label" else names:
            # Prefer an exact match, since two session names may differ only in case.
            matches += (
                [name] if name in known else [each for each in known if class_key(each) == class_key(name)]
            )
        return matches

    def spelt(self, where: Where) -> Where:
        return {self._column(key): self.matching(key, names) for key, names in where.items()}

    def zones_in(self, where: Where) -> list[str]:
        """Return the named zones that `where` refers to."""
        return list(dict.fromkeys(self.matching(ZONE, where.get(ZONE, ())))) if self.zones else []

    def select(self, family: MetricFamily, where: Where) -> MetricState | None:
        """Return the state where every key has one of its values, or None if that has no frame or class."""
        zones = self.zones_in(where)
        state = None if zones[1:] else self._pool.state_for(family, *zones)
        if state is None:
            return None
        for key, names in where.items():
            if not (values := self.matching(key, names)):
                return None
            if key == "label":
                state = state.of_classes(np.flatnonzero([name in values for name in self._pool.classes]))
            elif key == "size" and isinstance(state, Instances):
                state = state.of_size(size_range(values))
            elif key == "keypoint" and isinstance(state, Sums) and state.keypoints:
                state = state.of_keypoints(values)
        keep = self.frames_in(where)
        state = state if keep.all() else state.of_frames(keep)
        return state if len(state.frames) else None

    def frames_in(self, where: Where) -> Array:
        """Return a flag for each frame: whether it has one of the values of every key that slices frames."""
        keep = np.ones(len(self._frames), bool)
        for key in where.keys() - OBJECT_KEYS:
            values = self.matching(key, where[key])
            if key == ZONE and self.zones:
                has_one = np.array([any(map(each.has_zone, values)) for each in self.sessions])
                keep &= has_one[self._pool.frames["session"].to_numpy()]
            elif values:
                keep &= self._frames[self._column(key)].is_in(values).fill_null(False).to_numpy()
            else:
                keep[:] = False
        return keep

    def _column(self, key: str) -> str:
        alike = (name for name in self._frames.columns if class_key(name) == class_key(key))
        return key if key in self._values else next(alike, key)


def _distinct(column: pl.Series) -> list[str]:
    return sorted(column.drop_nulls().unique())


def _was_predicted(metrics: Metrics) -> bool:
    """Return whether any metric is defined, ignoring per-frame rates, which are defined for any class."""
    return any(value is not None and all_metrics()[name].per != "frame" for name, value in metrics.items())


def _frame_parts(pool: Pool, column: pl.Series, values: list[str]) -> Iterator[_Part]:
    if len(values) == 1 and column.eq_missing(values[0]).all():
        yield _Part(column.name, values[0], pool.states)
    elif values:
        codes = _codes(column, values)
        parts = (state.split(codes, len(values)) for state in pool.states.values())
        for value, *state in zip(values, *parts, strict=True):
            yield _Part(column.name, value, dict(zip(pool.states, state, strict=True)))


def _object_parts(pool: Pool) -> Iterator[_Part]:
    parts = (state.split_by_class(len(pool.classes)) for state in pool.states.values())
    for name, *state in zip(pool.classes, *parts, strict=True):
        yield _Part("label", name, dict(zip(pool.states, state, strict=True)))
    yield from (_Part(ZONE, name, states) for name, states in pool.zones.items() if states)
    sized = {task: rows for task, rows in pool.states.items() if isinstance(rows, Instances)}
    for name in SIZES if sized else ():
        yield _Part("size", name, {task: rows.of_size(size_range([name])) for task, rows in sized.items()})
    for task, rows in pool.states.items():
        if isinstance(rows, Sums):
            yield from (_Part("keypoint", name, {task: rows.of_keypoints([name])}) for name in rows.keypoints)


def _codes(column: pl.Series, values: list[str]) -> Array:
    """Return each frame's index in `values`, or `len(values)` if its value is not there."""
    places = column.replace_strict(values, range(len(values)), default=len(values), return_dtype=pl.UInt32)
    return places.to_numpy().astype(np.min_scalar_type(len(values)))

"""The slices of the last roll-up, so that a new session costs only the slices that it is part of."""

from collections.abc import Iterable
from dataclasses import astuple

import polars as pl

from edgefirst_assets.metrics.pooling.pool import Pool
from edgefirst_assets.metrics.results import SliceResult
from edgefirst_assets.metrics.settings import pooling_release
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.memo import Memo

_TOPIC = "slices"


class SliceMemo:
    """A slice of whole frames depends on the sessions that hold them, and on no other session."""

    def __init__(self, memo: Memo, model: str, pool: Pool) -> None:
        self._memo, self._model, self._pool = memo, model, pool
        self._known = memo.get(_TOPIC, model) or {}
        self._keys: dict[tuple[str, str], str] = {}
        self._settings = hash_value(
            [pooling_release(), pool.classes, pool.threshold.tolist(), [task.name for task in pool.evidence]]
        )

    def recall(self, values: pl.Series) -> dict[str, SliceResult]:
        """The results that still hold, by value. `values` is a key's column, with a row per frame."""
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
        """Replace what is remembered with those of `results` that `recall` was asked about."""
        keyed = ((self._keys.get((part.key, part.value)), part) for part in results)
        self._memo.put(_TOPIC, self._model, {key: astuple(part) for key, part in keyed if key})

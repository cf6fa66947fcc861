"""Shards: runs of consecutive sessions whose records are summarised together, and cached as one file."""

import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow as pa

from edgefirst_assets.metrics.matching.records import Array, Records
from edgefirst_assets.metrics.settings import pooling_release
from edgefirst_assets.metrics.state.loading import records_table
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.memo import Memo
from edgefirst_assets.storage.store import Stamp, publishing
from edgefirst_assets.storage.tables import verified_stamp, write_table

FRAMES_PER_SHARD = 10_000  # on average

Summary = dict[str, Array]  # one-dimensional arrays of numbers or text, of any lengths


@dataclass(frozen=True)
class Shard:
    name: str  # that of its first session
    first_frame: int  # a row of the pool's frames
    records: Sequence[Records]
    keys: Sequence[str | None]  # of the records


def split_into_shards(
    names: Sequence[str], frames: Sequence[int], records: Sequence[Records], keys: Sequence[str | None]
) -> Iterator[Shard]:
    """Split sessions, which are in canonical order. Each argument has an entry for each session.

    Whether a session ends its shard depends only on its own name and size. So adding, changing or removing
    one leaves the other shards as they are, apart from a neighbour that it may join.
    """
    start = first_frame = 0
    for end, (name, count) in enumerate(zip(names, frames, strict=True), start=1):
        if int(hash_value(name), 16) % FRAMES_PER_SHARD < count or end == len(names):
            yield Shard(names[start], first_frame, records[start:end], keys[start:end])
            start, first_frame = end, first_frame + sum(frames[start:end])


@dataclass(frozen=True)
class ShardCache:
    """One model's summaries, in the memo. Use it only under the project's lock."""

    memo: Memo
    frozen_set: str | None  # each set has shards of its own, or runs of two sets would evict each other's
    model: str

    @property
    def folder(self) -> Path:
        return self.memo.folder / "shards" / hash_value(self.frozen_set) / hash_value(self.model)

    def table(
        self, name: str, shard: Shard, compute: Callable[[Sequence[Records]], pl.DataFrame]
    ) -> pa.Table:
        """Return `compute(shard.records)`, memory-mapped from the cache."""
        path = self.folder / hash_value(shard.name) / f"{name}.arrow"
        stamp = Stamp({"records": hash_value([pooling_release(), shard.keys])})
        if not path.exists() or self.memo.of_file("shard-keys", path, _verified_key) != stamp.key:
            with publishing(path) as partial:
                write_table(partial, [compute(shard.records)], stamp)
            self.memo.put_for_file("shard-keys", path, stamp.key)
        return records_table(path)

    def summary(self, task: str, shard: Shard, summarise: Callable[[Sequence[Records]], Summary]) -> Summary:
        """Do the same for a task's summary, which is stored as one row of lists."""

        def as_row(records: Sequence[Records]) -> pl.DataFrame:
            return pl.DataFrame([pl.Series(*item).implode() for item in summarise(records).items()])

        table = self.table(f"task-{task}", shard, as_row)
        return {
            name: table[name].chunk(0).flatten().to_numpy(zero_copy_only=False) for name in table.column_names
        }

    def keep_only(self, shards: Sequence[Shard]) -> None:
        _remove_others(self.folder, [shard.name for shard in shards])


def forget_other_models(memo: Memo, frozen_set: str | None, models: Collection[str]) -> None:
    """Remove the summaries of models that have left the config."""
    _remove_others(ShardCache(memo, frozen_set, "").folder.parent, models)


def _remove_others(folder: Path, names: Collection[str]) -> None:
    kept = set(map(hash_value, names))
    for path in folder.glob("*"):
        if path.name not in kept:
            shutil.rmtree(path, ignore_errors=True)


def _verified_key(path: Path) -> str | None:
    stamp = verified_stamp(path)
    return stamp.key if stamp else None

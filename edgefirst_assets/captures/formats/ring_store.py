"""Polygons that wait in temporary files while their labels are joined and checked.

They are most of a large session's bytes, and every join would copy them.
"""

import tempfile

import numpy as np
import polars as pl
import pyarrow as pa

HELD_ROWS = 1 << 12  # fewer polygons than this stay in memory


class RingStore:
    def __init__(self) -> None:
        self._parts: list[pa.Array] = []
        self._starts = [0]

    def set_aside(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return label rows with `stored_rings`, which takes the place of `rings` if there are many."""
        if "stored_rings" not in rows:
            rows = rows.with_columns(stored_rings=pl.lit(None, pl.UInt32))
        if len(rows) < HELD_ROWS or not rows["rings"].count():
            return rows
        rings, start = rows.select("rings").rechunk().to_arrow(), self._starts[-1]
        with tempfile.NamedTemporaryFile() as file:  # the mapping outlives the file's name
            with pa.ipc.new_stream(file, rings.schema) as writer:
                writer.write_table(rings)
            file.flush()
            with pa.memory_map(file.name) as content:
                self._parts.append(pa.ipc.open_stream(content).read_next_batch()["rings"])
        self._starts.append(start + len(rows))
        place = pl.when(pl.col("rings").is_not_null()).then(
            pl.int_range(start, start + len(rows), dtype=pl.UInt32)
        )
        return rows.with_columns(
            stored_rings=pl.coalesce(place, "stored_rings"), rings=pl.lit(None, rows.schema["rings"])
        )

    def restore(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return some label rows with their `rings`."""
        if not rows["stored_rings"].count():
            return rows
        places = rows["stored_rings"].drop_nulls().sort().to_numpy()
        by_part = np.split(places, places.searchsorted(self._starts[1:-1]))
        rings = pa.concat_arrays(
            part.take(own - start)
            for part, own, start in zip(self._parts, by_part, self._starts, strict=False)
        )
        stored = pl.Series(rings).gather(rows["stored_rings"].rank("ordinal") - 1)
        return rows.with_columns(rings=pl.coalesce("rings", stored))

"""Predictions that are saved on the way through a long session, so that a kill does not lose them."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import polars as pl

from edgefirst_assets.storage.store import Stamp, publishing
from edgefirst_assets.storage.tables import verified_stamp, write_table

T = TypeVar("T")

_SECONDS = 10


class Checkpoints:
    def __init__(self, folder: Path, inputs: dict[str, str]) -> None:
        self._folder = folder
        self._stamp = Stamp(inputs | {"frames": ""})  # rows are found by their pixels, whatever else changes
        self._unsaved: list[pl.DataFrame] = []
        self._due = time.monotonic() + _SECONDS
        self.earlier = [
            path for path in sorted(folder.glob("*.arrow")) if verified_stamp(path) == self._stamp
        ]

    def until_due(self, results: Iterator[T]) -> Iterator[T]:
        """At least one. A slow model takes minutes over a whole batch."""
        for result in results:
            yield result
            if time.monotonic() >= self._due:
                return

    def add(self, table: pl.DataFrame) -> None:
        self._unsaved.append(table)
        if time.monotonic() >= self._due:
            with publishing(self._folder / f"{time.time_ns()}.arrow") as partial:
                write_table(partial, self._unsaved, self._stamp)
            self._unsaved, self._due = [], time.monotonic() + _SECONDS

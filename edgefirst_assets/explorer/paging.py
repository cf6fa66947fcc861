"""One page of a long table."""

import math
from dataclasses import dataclass
from typing import Any

import polars as pl


@dataclass(frozen=True)
class Page:
    number: int  # from 1
    size: int
    total: int  # rows

    @classmethod
    def of(cls, asked: str | None, size: int, total: int) -> "Page":
        """A page past the end is the last, since a view may have shrunk since its address was sent."""
        number = int(asked) if asked and asked.isdecimal() and len(asked) < 10 else 1
        return cls(max(1, min(number, math.ceil(total / size))), size, total)

    @property
    def last(self) -> int:
        return max(1, math.ceil(self.total / self.size))

    def cut(self, rows: pl.DataFrame) -> list[dict[str, Any]]:
        return rows.slice((self.number - 1) * self.size, self.size).to_dicts()

"""Writing tables as CSV that a spreadsheet displays without altering the values."""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl
import polars.selectors as cs

_BOX = ("left", "top", "width", "height")
_FORMULA = r"^(\s*[=+\-@\uFF1D\uFF0B\uFF0D\uFF20]|[\t\r\n])"
_ROWS_AT_ONCE = 50_000
_TEXTS = cs.string(include_categorical=True) | cs.enum()
_HEADING = re.compile(rb'"session"(,"[\w.]+")*,"(outcome|kind|drifted)"(,"[\w.]+")+\n')


def as_csv(table: pl.DataFrame) -> bytes:
    return b"".join(csv_parts([table]))


def is_our_csv(path: Path) -> bool:
    """Return whether this program wrote the file, so that it is safe to replace.

    This program quotes every heading. A spreadsheet does not, so a file edited in one is not replaced.
    """
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_HEADING.fullmatch(file.readline(4096).removeprefix(codecs.BOM_UTF8)))


def csv_parts(parts: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """Return a table, which comes in one or more parts, as chunks of CSV. `parts` is iterated twice.

    Text that would start a formula is prefixed with an apostrophe. A box becomes four columns, and a list
    becomes one.
    """
    # Without a byte order mark, Excel reads the file in the system's own encoding.
    is_ascii = all(
        str(text).isascii() for table in parts for column in table.select(_TEXTS) for text in column.unique()
    )
    slices = (rows for table in parts for rows in [*table.iter_slices(_ROWS_AT_ONCE)] or [table])
    chunks = (_as_csv(rows, has_heading=not number) for number, rows in enumerate(slices))
    return itertools.chain([] if is_ascii else [codecs.BOM_UTF8], chunks)


def _as_csv(table: pl.DataFrame, *, has_heading: bool) -> bytes:
    rows = table.select(part for name, dtype in table.schema.items() for part in _columns(name, dtype))
    safe = rows.with_columns(_TEXTS.cast(pl.String).str.replace(_FORMULA, "'${1}"))
    return safe.write_csv(quote_style="non_numeric", include_header=has_heading).encode()


def _columns(name: str, dtype: pl.DataType) -> list[pl.Expr]:
    if dtype == pl.List:
        return [pl.col(name).cast(pl.List(pl.String)).list.join(" ")]
    if not name.endswith("box"):
        return [pl.col(name)]
    return [pl.col(name).arr.get(at).alias(name.removesuffix("box") + side) for at, side in enumerate(_BOX)]

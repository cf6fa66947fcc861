"""Writing tables as CSV that a spreadsheet displays without altering the values."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl
import polars.selectors as cs

_BOX = ("left", "top", "width", "height")
_FORMULA = r"^(\s*[=+\-@\uFF1D\uFF0B\uFF0D\uFF20]|[\t\r\n])"
_ROWS_AT_ONCE = 50_000
_HEADING = re.compile(rb'"session"(,"[\w.]+")*,"(outcome|kind|drifted)"(,"[\w.]+")+\n')


def as_csv(table: pl.DataFrame) -> bytes:
    return b"".join(csv_parts(table))


def is_our_csv(path: Path) -> bool:
    """Return whether this program wrote the file, so that it is safe to replace.

    This program quotes every heading. A spreadsheet does not, so a file edited in one is not replaced.
    """
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_HEADING.fullmatch(file.readline(4096).removeprefix(codecs.BOM_UTF8)))


def csv_parts(table: pl.DataFrame) -> Iterator[bytes]:
    """Yield the table as chunks of CSV.

    Text that would start a formula is prefixed with an apostrophe. A box becomes four columns, and a list
    becomes one.
    """
    texts = cs.string(include_categorical=True) | cs.enum()
    # Without a byte order mark, Excel reads the file in the system's own encoding.
    if not all(str(text).isascii() for column in table.select(texts) for text in column.unique()):
        yield codecs.BOM_UTF8
    columns = [part for name in table.columns for part in _columns(name, table.schema[name])]
    for start in range(0, table.height or 1, _ROWS_AT_ONCE):
        rows = table.slice(start, _ROWS_AT_ONCE).select(columns)
        safe = rows.with_columns(texts.cast(pl.String).str.replace(_FORMULA, "'${1}"))
        yield safe.write_csv(quote_style="non_numeric", include_header=not start).encode()


def _columns(name: str, dtype: pl.DataType) -> list[pl.Expr]:
    if dtype == pl.List:
        return [pl.col(name).cast(pl.List(pl.String)).list.join(" ")]
    if not name.endswith("box"):
        return [pl.col(name)]
    return [pl.col(name).arr.get(at).alias(name.removesuffix("box") + side) for at, side in enumerate(_BOX)]

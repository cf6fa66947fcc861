"""Tables as CSV that a spreadsheet shows as it is."""

import codecs

import polars as pl

_BOX = ("left", "top", "width", "height")


def as_csv(table: pl.DataFrame) -> bytes:
    """Text that would start a formula gets an apostrophe before it. A box becomes four columns."""
    columns = [
        part
        for name in table.columns
        for part in (
            [pl.col(name).arr.get(at).alias(side) for at, side in enumerate(_BOX)]
            if name == "box"
            else [pl.col(name)]
        )
    ]
    safe = table.select(columns).with_columns(
        pl.col(pl.String).str.replace(r"^(\s*[=+\-@\uFF1D\uFF0B\uFF0D\uFF20]|[\t\r\n])", "'${1}")
    )
    text = safe.write_csv(quote_style="non_numeric")
    # Excel takes a file without the mark for the system's own encoding.
    return text.encode() if text.isascii() else codecs.BOM_UTF8 + text.encode()

"""Text files with numbers on each line, as any editor or spreadsheet saves them."""

import re

import polars as pl

_BLANKS = " \t\u00a0\ufeff\x1a"
_FIELD, _SEPARATED_NUMBERS, _DECIMAL_COMMA = r'[^\s,;"]+', r"[0-9][\s;]+[-0-9]", r"([0-9]),([0-9])"
_DECIMAL_POINT = r"\.0*[1-9]"  # a whole number may be written as 1.0 among decimal commas


def fields_of(line: str) -> list[str]:
    """Split one line as `numbers_by_line` does, but keep the fields as text."""
    line = line.partition("#")[0].strip(_BLANKS)
    if not re.search(_DECIMAL_POINT, line) and re.search(_SEPARATED_NUMBERS, line):
        line = re.sub(_DECIMAL_COMMA, r"\1.\2", line)
    return re.findall(_FIELD, line)


def numbers_by_line(files: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each `line` of each `text`, with its `fields` as floats (null if not a number).

    Blank lines are dropped, except a file's first line.
    """
    text = pl.col("text")
    lines = files.with_columns(text.str.replace_all("\r\n?", "\n").str.split("\n"))
    lines = lines.with_columns(line=pl.int_ranges(1, text.list.len() + 1)).explode("text", "line")
    lines = lines.with_columns(
        text.str.replace(r"#.*", "").str.strip_chars(_BLANKS).str.strip_chars_end(f"{_BLANKS},;")
    )
    lines = lines.filter((text != "") | (pl.col("line") == 1))
    # Commas are decimal marks only if something else separates the fields and no number has a decimal point.
    has_decimal_commas = ~text.str.contains(_DECIMAL_POINT) & text.str.contains(_SEPARATED_NUMBERS)
    spelt = pl.when(has_decimal_commas).then(text.str.replace_all(_DECIMAL_COMMA, "$1.$2")).otherwise(text)
    spelt = spelt.str.replace(r"[,;] *[,;]", ",?,")  # or an empty cell would shift the others
    return lines.with_columns(fields=spelt.str.extract_all(_FIELD).cast(pl.List(pl.Float64), strict=False))

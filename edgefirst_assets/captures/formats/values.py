"""Values of JSON, XML and CSV files, which arrive in any type and any locale."""

import math
from typing import Any

import polars as pl

_TRUE = ("1", "1.0", "true", "yes", "y", "t")
_FALSE = ("", "0", "0.0", "false", "no", "n", "f", "none", "unspecified")
_LARGEST_ID = 2**62

# What a wrong type or a missing key in a parsed document raises.
MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError)


def explain(error: Exception) -> str:
    return f"lacks {error}" if isinstance(error, KeyError) else f"is malformed ({error})"


def number(value: Any) -> float:
    """Parse a number. A decimal comma is accepted unless it could also be a thousands separator."""
    if isinstance(value, str) and "," in value:
        whole, _, decimals = value.strip().partition(",")
        if len(decimals) == 3 and whole != "0":
            raise ValueError(f"the comma in `{value}` could mark decimals or thousands")
        value = f"{whole}.{decimals}"
    return float(value)


def optional_number(value: Any) -> float | None:
    return None if value is None or value == "" else number(value)


def whole_number(value: Any) -> int:
    if type(value) is int and abs(value) <= _LARGEST_ID:
        return value
    if not isinstance(value, int):
        value = number(value)
    if abs(value) > _LARGEST_ID or math.isnan(value) or value != int(value):
        raise ValueError(f"`{value}` is not a usable whole number")
    return int(value)


def whole_numbers(values: Any) -> list[int]:
    """Parse a list of integers, with a fast path for RLE counts, which rarely need converting."""
    if isinstance(values, list) and set(map(type, values)) == {int} and max(map(abs, values)) <= _LARGEST_ID:
        return values
    return [*map(whole_number, values)]


def text(value: Any) -> str | None:
    """Convert a name or id to text, so that 7, 7.0 and "7" are the same id."""
    if value is None:
        return None
    if isinstance(value, list | dict):
        raise TypeError("expected a name or id, not a list or object")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).encode(errors="replace").decode()


def flag(value: Any) -> bool:
    if not isinstance(value, str):
        return bool(value)
    if value.strip().lower() not in _TRUE + _FALSE:
        raise ValueError(f"`{value}` is neither true nor false")
    return value.strip().lower() in _TRUE


def flag_column(cells: pl.Expr) -> pl.Expr:
    """Parse text cells as booleans. A cell that is neither true nor false becomes null."""
    word = cells.fill_null("").str.to_lowercase()
    return pl.when(word.is_in(_TRUE)).then(True).when(word.is_in(_FALSE)).then(False)

"""Helpers for wording messages, splitting and quoting names, and guessing what a misspelt name meant."""

import difflib
import json
import re
from collections.abc import Callable, Iterable, Sequence

_ONE_TYPO_IN_THREE_LETTERS = 0.66


def near_miss(word: str, candidates: Iterable[str]) -> str | None:
    """Return the candidate that `word` is a typo of, or None. Names with different numbers never match."""
    alike = {each.casefold(): each for each in candidates if _digits(each) == _digits(word)}
    matches = difflib.get_close_matches(word.casefold(), alike, n=1, cutoff=_ONE_TYPO_IN_THREE_LETTERS)
    return alike[matches[0]] if matches else None


def _digits(text: str) -> list[str]:
    return re.findall(r"\d+", text)


def nearest(word: str, candidates: Iterable[str]) -> str | None:
    """Return the candidate that is most like `word`, or None. This is more lenient than `near_miss`."""
    matches = difflib.get_close_matches(word, list(candidates), n=1, cutoff=0.5)
    return matches[0] if matches else None


def some_of(names: Sequence[str], most: int = 3, show: Callable[[str], str] = str) -> str:
    """List the first few names, as in `a, b, c and 2 more`."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(show, names[:most])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def words_of(name: str) -> list[str]:
    """Split a name into lower-case words, without numbers: `trainLabels_2017` gives `train` and `labels`."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def toml_key(name: str) -> str:
    """Quote a key if TOML requires it. A JSON string is valid TOML, except for the DEL character."""
    return (
        name
        if re.fullmatch(r"[A-Za-z0-9_-]+", name)
        else json.dumps(name, ensure_ascii=False).replace("\x7f", "\\u007f")
    )

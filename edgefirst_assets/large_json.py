"""JSON whose long lists are parsed an item at a time. As objects they would take ten times their text."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from edgefirst_assets.text import decode_text

_REFUSALS = (msgspec.MsgspecError, RecursionError, UnicodeError)


class LazyList:
    """A list that keeps its items as text."""

    def __init__(self, items: Sequence[msgspec.Raw]) -> None:
        self._items = items

    def __iter__(self) -> Iterator[Any]:
        return map(_parse_item, self._items)


JSON_LISTS = (list, LazyList)


def load_json(content: bytes, *, lazy_key: str | None = None) -> Any:
    """What `json.loads` gives or raises, but the list under `lazy_key`, or at the top, may be a LazyList."""
    # msgspec takes only strict JSON in plain UTF-8. Python also writes NaN, and explains its errors better.
    with contextlib.suppress(*_REFUSALS):
        if not content.isascii():
            content.decode()
        if lazy_key is None:
            return _lazy_list(content)
        fields = msgspec.json.decode(content, type=dict[str, msgspec.Raw])
        return {
            key: _lazy_list(raw) if key == lazy_key else msgspec.json.decode(raw)
            for key, raw in fields.items()
        }
    return json.loads(decode_text(content))


def _lazy_list(text: bytes | msgspec.Raw) -> LazyList:
    return LazyList(msgspec.json.decode(text, type=list[msgspec.Raw]))


def _parse_item(text: msgspec.Raw) -> Any:
    """None for an item too long or too deep to read, which its reader reports as malformed."""
    try:
        return msgspec.json.decode(text)
    except _REFUSALS:  # such as 1e999
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(bytes(text))
    return None

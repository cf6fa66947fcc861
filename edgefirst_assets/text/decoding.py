"""Decode users' files as text or JSON."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec
import webencodings


def decode_text(content: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, or UTF-16 with a byte order mark, as a browser does."""
    return str(webencodings.decode(content, "utf-8", errors)[0])


class LazyList:
    """A JSON list that parses one item at a time. Parsed whole, COCO labels take 2.5 times the memory."""

    def __init__(self, text: str | msgspec.Raw) -> None:
        self._items = msgspec.json.decode(text, type=list[msgspec.Raw])

    def __iter__(self) -> Iterator[Any]:
        """Yield each item.

        One with a number too large for a float is None, which readers report as malformed.
        """
        for item in self._items:
            try:
                yield msgspec.json.decode(item)
            except msgspec.ValidationError:
                yield None


JSON_LISTS = (list, LazyList)


def load_json(content: bytes, *, lazy_key: str | None = None) -> Any:
    """Parse JSON like `json.loads`, but the list under `lazy_key`, or at the top, may be a LazyList."""
    text = decode_text(content)
    try:
        if lazy_key is None:
            return LazyList(text)
        fields = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        return {
            key: LazyList(raw) if key == lazy_key else msgspec.json.decode(raw) for key, raw in fields.items()
        }
    except (msgspec.MsgspecError, RecursionError):
        return json.loads(text)  # for other shapes, for the NaN that Python writes, and for its line numbers

"""Decode users' files as text or JSON."""

import json
import mmap
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO, Any

import msgspec
import webencodings

CHUNK_BYTES = 1 << 20

Utf8 = bytes | mmap.mmap


def decode_text(content: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, or UTF-16 with a byte order mark, as a browser does."""
    return str(webencodings.decode(content, "utf-8", errors)[0])


def chunks_of(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, CHUNK_BYTES), b"")


def as_utf8(chunks: Iterable[bytes]) -> Utf8:
    """Decode as `decode_text` does, to UTF-8. A long text is mapped from a temporary file, to save memory."""
    with tempfile.SpooledTemporaryFile(CHUNK_BYTES) as file:
        for text in webencodings.iter_decode(chunks, "utf-8", "strict")[0]:
            file.write(text.encode())
        if file.tell() <= CHUNK_BYTES:
            file.seek(0)
            return file.read()
        file.flush()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


class LazyList:
    """A JSON list that parses one item at a time. Parsed whole, COCO labels take 2.5 times the memory."""

    def __init__(self, text: Utf8 | msgspec.Raw) -> None:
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


def load_json(text: Utf8, *, lazy_key: str | None = None) -> Any:
    """Parse JSON like `json.loads`, but the list under `lazy_key`, or at the top, may be a LazyList."""
    try:
        if lazy_key is None:
            return LazyList(text)
        fields = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        return {
            key: LazyList(raw) if key == lazy_key else msgspec.json.decode(raw) for key, raw in fields.items()
        }
    except (msgspec.MsgspecError, RecursionError):
        # This is for other shapes, for the NaN that Python writes, and for its line numbers.
        return json.loads(str(text, "utf-8"))

"""A session's files as the readers see them. Archives act as folders, and only listed files can be opened."""

import contextlib
import gzip
import io
import json
import os
import zlib
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from posixpath import basename
from typing import Any

from edgefirst_assets.buckets.copies import prefetch
from edgefirst_assets.buckets.paths import BucketPath
from edgefirst_assets.captures.containers.archive import Archive
from edgefirst_assets.captures.filenames import (
    SETTINGS_NAME,
    TABLE_SUFFIXES,
    holds_frames,
    holds_labels,
    is_archive,
    is_gzipped,
    is_image,
    is_unknown,
    printable,
    suffix_of,
    without_suffix,
)
from edgefirst_assets.captures.files.listing import Listing, check_as_listed
from edgefirst_assets.captures.files.settings import ReaderSettings
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.captures.findings import Code, Findings, UnreadableFileError
from edgefirst_assets.errors import SessionChangedError
from edgefirst_assets.schema.limits import (
    FREE_EXPANSION_BYTES,
    MAX_EXPANSION,
    MAX_IMAGE_BYTES,
    MAX_LABEL_BYTES,
    MAX_LABEL_ENTRIES,
    MAX_TABLE_BYTES,
    over,
)
from edgefirst_assets.text.decoding import CHUNK_BYTES, Utf8, as_utf8, chunks_of, decode_text, load_json
from edgefirst_assets.text.wording import counted

_LONG_LIST = "annotations"
_TOO_LARGE = "Split it into several sessions, or list it under `ignore_files` if it is not needed."


class SessionFiles:
    def __init__(
        self, source: SessionSource, listing: Listing, settings: ReaderSettings, findings: Findings
    ) -> None:
        self.source = source
        self._root = str(source.root)
        self._stats = listing.files
        self._members: dict[str, tuple[str, Archive, str]] = {}
        self._documents: dict[str, Any] = {}
        self._last_text: dict[str, Utf8] = {}
        names = []
        for file in listing.files:
            if not (holds_frames(file) or holds_labels(file)) or settings.ignores(file):
                continue
            if printable(file) != file:
                raise UnreadableFileError(file, "Its name is not UTF-8", "Rename it.")
            if not is_archive(file):
                names.append(file)
            elif any(other.startswith(f"{without_suffix(file)}/") for other in listing.files):
                findings.add(Code.LEFT_OUT, file, "The folder of the same name is read instead")
            else:
                names += self._open_archive(file, findings)
        self.names = sorted(file for file in names if not settings.ignores(file))
        if ignored := sorted(filter(settings.ignores, [*listing.files, *self._members])):
            findings.add(
                Code.LEFT_OUT, ignored[0], f"`ignore_files` leaves out {counted(len(ignored), 'file')}"
            )
        # Download label files from a bucket concurrently, instead of waiting for each request in turn.
        labels = [] if source.share else filter(holds_labels, self.names)
        deque(prefetch(source.root, labels), maxlen=0)

        unknown = [*listing.unknown(), *filter(is_unknown, self._members)]
        self.unknown = [file for file in unknown if not settings.ignores(file)]  # no reader opens these

    def with_suffix(self, suffixes: Collection[str]) -> list[str]:
        return [file for file in self.names if suffix_of(file) in suffixes]

    def archive_of(self, file: str) -> str | None:
        return self._members[file][0] if file in self._members else None

    def read(self, file: str) -> bytes:
        member = self._members.get(file)
        _check_size(file, member[1].members[member[2]].file_size if member else self._stats[file].st_size)
        content = unpacked(file, self._stored(file))
        _check_size(file, len(content))
        _check_entries(file, content.count(_entry_mark(file)) if len(content) > MAX_LABEL_ENTRIES else 0)
        return content

    def _chunks(self, file: str) -> Iterator[bytes]:
        """Yield what `read` returns, without holding a large file whole."""
        if file not in self._stats or is_gzipped(file) or self._stats[file].st_size <= CHUNK_BYTES:
            yield self.read(file)
            return
        _check_size(file, self._stats[file].st_size)
        entries = 0
        with self._reading(file), (self.source.root / file).open("rb") as stream:
            for chunk in chunks_of(stream):
                entries += chunk.count(_entry_mark(file))
                yield chunk
        self.check_unchanged(file)
        _check_entries(file, entries)

    def _stored(self, file: str) -> bytes:
        with self._reading(file):
            if member := self._members.get(file):
                return member[1].read(member[2])
            if isinstance(self.source.path, BucketPath):
                self.check_unchanged(file)
                return (self.source.root / file).read_bytes()
            with open(f"{self._root}/{file}", "rb", buffering=0) as stream:  # noqa: PTH123
                content = stream.readall()
                self._check(file, os.fstat(stream.fileno()))
                return content

    @contextlib.contextmanager
    def _reading(self, file: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.check_unchanged(self.archive_of(file) or file)
            raise UnreadableFileError(file, f"It cannot be read: {error.strerror or error}") from error

    def text(self, file: str) -> str:
        return as_text(file, self.read(file))

    def lenient_text(self, file: str) -> str:
        """Decode leniently, for format detection, so that a file in another encoding still gets a finding."""
        return decode_text(self.read(file), errors="replace")

    def mentions(self, file: str, words: Iterable[str]) -> bool:
        """Return whether the file's text holds one of the words, even if it is in another encoding."""
        try:
            text = self._utf8(file)
        except UnicodeDecodeError:
            text = self.lenient_text(file).encode()
        return any(text.find(word.encode(), 0) >= 0 for word in words)

    def json(self, file: str) -> Any:
        """Return the parsed file. It is cached, because both format detection and the reader need it."""
        if file not in self._documents:
            with _explaining_json(file, partial(self.read, file)):
                self._documents[file] = load_json(self._utf8(file), lazy_key=_LONG_LIST)
        return self._documents[file]

    def _utf8(self, file: str) -> Utf8:
        if file not in self._last_text:  # each format searches it in turn
            self._last_text = {file: as_utf8(self._chunks(file))}
        return self._last_text[file]

    def forget_documents(self) -> None:
        self._documents.clear()
        self._last_text.clear()

    def check_unchanged(self, file: str) -> None:
        path = self.source.root / file
        # Path.exists raises where permission is lacking.
        is_there = path.is_file() if isinstance(path, BucketPath) else os.path.exists(path)  # noqa: PTH110
        if is_there:
            self._check(file, path.stat())
        elif isinstance(path, BucketPath) or not os.path.lexists(path):
            raise SessionChangedError(f"{path} was removed while the session was being read. Run again.")

    def _check(self, file: str, status: os.stat_result) -> None:
        check_as_listed(f"{self._root}/{file}", status, self._stats[file])

    def _open_archive(self, file: str, findings: Findings) -> list[str]:
        archive, share = Archive(self.source.root / file), self.source.share
        self.check_unchanged(file)
        names = []
        for member in archive.members:
            name = f"{file}/{member}"
            if holds_frames(member) and not is_image(member):
                findings.add(
                    Code.UNREAD_FILE, name, "It cannot be read inside an archive", remedy="Unpack it."
                )
            elif basename(member).lower() == SETTINGS_NAME:
                place = self.source.settings_files[-1]
                cause = "Settings are not read inside an archive"
                findings.add(
                    Code.UNREAD_FILE, name, cause, remedy=f"Copy it to {place.name} beside the archive."
                )
            elif share is None or (
                is_image(member) and share.dataset.sequence_holding(member) == share.sequence
            ):
                self._members[name] = (file, archive, member)
                names.append(name)
        return names


def _check_size(file: str, size: int) -> None:
    limit = MAX_TABLE_BYTES if suffix_of(file) in TABLE_SUFFIXES else MAX_LABEL_BYTES
    limit = MAX_IMAGE_BYTES if holds_frames(file) else limit
    if size > limit:
        raise UnreadableFileError(file, f"It has {over(size, 'bytes', limit)}", _TOO_LARGE)


def _entry_mark(file: str) -> bytes:
    return b"{" if suffix_of(file) == ".json" else b"\n"


def _check_entries(file: str, count: int) -> None:
    """Reject a file with too many entries. Counting is fast, while parsing it would run out of memory."""
    if count > MAX_LABEL_ENTRIES and not (holds_frames(file) or suffix_of(file) in TABLE_SUFFIXES):
        things = "JSON objects" if suffix_of(file) == ".json" else "lines"
        raise UnreadableFileError(file, f"It has {over(count, things, MAX_LABEL_ENTRIES)}", _TOO_LARGE)


def unpacked(file: str, content: bytes) -> bytes:
    """Return the content, decompressed if the file is gzipped."""
    if not is_gzipped(file):
        return content
    limit = min(MAX_TABLE_BYTES, max(FREE_EXPANSION_BYTES, MAX_EXPANSION * len(content)))
    try:
        with gzip.open(io.BytesIO(content)) as stream:
            content = stream.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UnreadableFileError(file, f"It is not a valid gzip file ({error})") from error
    if len(content) > limit:
        raise UnreadableFileError(file, f"It unpacks to over {limit:,} bytes", "If you trust it, unpack it.")
    return content


def as_text(file: str, content: bytes) -> str:
    try:
        return decode_text(content)
    except UnicodeDecodeError as error:
        raise _not_utf8(file, content, error) from error


def _not_utf8(file: str, content: bytes, error: UnicodeDecodeError) -> UnreadableFileError:
    line = content.count(b"\n", 0, error.start) + 1
    cause = "It is not UTF-8 text. It may be in a Windows encoding such as Windows-1252"
    kind = 'the file type "CSV UTF-8"' if suffix_of(file) == ".csv" else "UTF-8"
    return UnreadableFileError(file, cause, f"Save it as {kind}.", line)


def parse_json(file: str, content: bytes) -> Any:
    """Parse a JSON label file. A list under `annotations` may be returned as a LazyList."""
    with _explaining_json(file, lambda: content):
        return load_json(as_utf8([content]), lazy_key=_LONG_LIST)


@contextlib.contextmanager
def _explaining_json(file: str, read: Callable[[], bytes]) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        as_text(file, read())  # raises the error that names the line
        raise
    except json.JSONDecodeError as error:
        raise UnreadableFileError(file, f"It is not valid JSON: {error.msg}", line=error.lineno) from error
    except (RecursionError, ValueError) as error:
        raise UnreadableFileError(file, "It holds values too long or too deeply nested to read") from error

"""The content hashes of a session's files."""

import time
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from edgefirst_assets.buckets.copies import prefetch
from edgefirst_assets.buckets.paths import BucketPath
from edgefirst_assets.captures.filenames import holds_frames, holds_labels
from edgefirst_assets.captures.files.listing import Listing, check_as_listed
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.storage.hashing import hash_file, is_rememberable, signature, version_of
from edgefirst_assets.storage.memo import Memo

UNREADABLE = "unreadable"  # in place of a hash

_BATCH_FILES = 64
_BATCH_BYTES = 16 << 20


def file_hashes(
    source: SessionSource, listing: Listing, memo: Memo, *, deadline: float | None = None
) -> dict[str, str]:
    """Return the content hash of each file that a reader may use. Only changed files are read."""
    known = memo.get("session-hashes", source.name) or {}
    wanted = _read_files(source, listing)
    kept = {
        file: known[file]
        for file in wanted
        if file in known and known[file][0] == signature(listing.files[file])
    }
    hashes = {file: content for file, (_, content) in kept.items()}
    shared_archives = source.share.archives if source.share else ()
    root = source.root

    def hash_one(file: str) -> tuple[str, str, bool]:
        rememberable = is_rememberable(listing.files[file])
        try:
            if isinstance(root, BucketPath):
                check_as_listed(root / file, (root / file).stat(), listing.files[file])
            if file in shared_archives:
                return file, memo.file_hash(root / file), rememberable
            return file, hash_file(f"{root}/{file}" if isinstance(root, Path) else root / file), rememberable
        except OSError:
            return file, UNREADABLE, False

    due = [file for file in wanted if file not in hashes]
    # Another sequence has most likely hashed a shared archive, which then needs no download.
    own = prefetch(root, [file for file in due if file not in shared_archives])
    batches = _batches(chain((file for file in due if file in shared_archives), own), listing)
    try:
        for batch in parallel_map(lambda files: [hash_one(file) for file in files], batches):
            for file, content, rememberable in batch:
                hashes[file] = content
                if rememberable:
                    kept[file] = [signature(listing.files[file]), content]
            if deadline is not None and time.monotonic() > deadline:
                raise TimeoutError(f"{source.name}: hashed {len(hashes):,} of {len(wanted):,} files so far")
    finally:
        if kept != known:
            memo.put("session-hashes", source.name, kept)
    return hashes


def file_versions(source: SessionSource, listing: Listing) -> dict[str, str]:
    """Return object versions in place of `file_hashes`, so that a session in a bucket needs no download."""
    return {file: version_of(listing.files[file]) for file in _read_files(source, listing)}


def _read_files(source: SessionSource, listing: Listing) -> list[str]:
    return [file for file in listing.files if holds_frames(file) or (holds_labels(file) and not source.share)]


def _batches(files: Iterable[str], listing: Listing) -> Iterator[list[str]]:
    """Group files into batches, because handing a thread one small file costs more than hashing it."""
    batch: list[str] = []
    size = 0
    for file in files:
        batch.append(file)
        size += listing.files[file].st_size
        if len(batch) == _BATCH_FILES or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch

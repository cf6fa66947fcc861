"""The content hashes of a session's files."""

import time
from collections.abc import Iterator

from edgefirst_assets.captures.filenames import holds_frames, holds_labels
from edgefirst_assets.captures.files.listing import Listing
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.parallel import parallel_map
from edgefirst_assets.storage.hashing import hash_file, is_rememberable, signature
from edgefirst_assets.storage.memo import Memo

UNREADABLE = "unreadable"  # in place of a hash

_BATCH_FILES = 64
_BATCH_BYTES = 16 << 20


def file_hashes(
    source: SessionSource, listing: Listing, memo: Memo, *, deadline: float | None = None
) -> dict[str, str]:
    """The content hash of each file that a reader may use. Only those that changed are read."""
    known = memo.get("session-hashes", source.name) or {}
    wanted = [
        file for file in listing.files if holds_frames(file) or (holds_labels(file) and not source.share)
    ]
    kept = {
        file: known[file]
        for file in wanted
        if file in known and known[file][0] == signature(listing.files[file])
    }
    hashes = {file: content for file, (_, content) in kept.items()}
    shared_archives = source.share.archives if source.share else ()
    root = str(source.root)

    def hash_one(file: str) -> tuple[str, str, bool]:
        rememberable = is_rememberable(listing.files[file])
        try:
            if file in shared_archives:
                return file, memo.file_hash(source.root / file), rememberable
            return file, hash_file(f"{root}/{file}"), rememberable
        except OSError:
            return file, UNREADABLE, False

    batches = _batches([file for file in wanted if file not in hashes], listing)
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


def _batches(files: list[str], listing: Listing) -> Iterator[list[str]]:
    """Handing a thread one small file costs more than hashing it."""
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

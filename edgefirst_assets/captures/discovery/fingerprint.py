"""What a session holds right now, as hashes of its content."""

import time
from collections.abc import Iterator

from edgefirst_assets.captures.discovery.datasets import table_summary
from edgefirst_assets.captures.filenames import holds_frames, holds_labels
from edgefirst_assets.captures.files.listing import Listing
from edgefirst_assets.captures.files.settings import read_settings
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.captures.version import READER_VERSION
from edgefirst_assets.config import Config
from edgefirst_assets.parallel import parallel_map
from edgefirst_assets.storage.hashing import hash_file, hash_value, is_rememberable, signature
from edgefirst_assets.storage.memo import Memo

UNREADABLE = "unreadable"  # in place of a hash

_BATCH_FILES = 64
_BATCH_BYTES = 16 << 20


def fingerprint(
    source: SessionSource, listing: Listing, config: Config, memo: Memo, *, deadline: float | None = None
) -> dict[str, str]:
    """A hash of each thing that `read_session`'s result depends on.

    Past `deadline`, on the clock of time.monotonic, it remembers its progress and raises TimeoutError.
    """
    shared = [READER_VERSION, config.aliases, config.max_excluded]
    key = hash_value([listing.digest, shared, config.columns, config.frame_stride, config.ready_marker])
    known = memo.get("fingerprints", source.name)
    if known is not None and known["key"] == key:
        return dict(known["hashes"])
    settings = read_settings(source, config)
    hashes = file_hashes(source, listing, memo, deadline=deadline)
    label_files = {file: content for file, content in hashes.items() if not holds_frames(file)}
    labels: object = dict.fromkeys(listing.strays()) | label_files
    if source.share:
        summary = table_summary(source.path, source.share.dataset.table, config, memo)
        labels = summary["rows"].get(source.share.sequence)
    result = {
        "frames": hash_value({file: content for file, content in hashes.items() if holds_frames(file)}),
        "labels": hash_value(labels),
        "reader settings": hash_value([shared, settings.model_dump()]),
    }
    if listing.rememberable and UNREADABLE not in hashes.values():
        memo.put("fingerprints", source.name, {"key": key, "hashes": result})
    return result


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

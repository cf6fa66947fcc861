"""The fingerprint of a session: hashes of its current content."""

from edgefirst_assets.buckets.paths import BucketPath
from edgefirst_assets.captures.discovery.datasets import table_summary
from edgefirst_assets.captures.filenames import holds_frames
from edgefirst_assets.captures.files.hashes import UNREADABLE, file_hashes, file_versions
from edgefirst_assets.captures.files.listing import Listing, ListingSummary, list_session
from edgefirst_assets.captures.files.settings import read_settings
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.captures.version import READER_VERSION
from edgefirst_assets.config import Config
from edgefirst_assets.plugins import plugin_inputs
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.memo import Memo


def fingerprint(
    source: SessionSource,
    listing: ListingSummary,
    config: Config,
    memo: Memo,
    *,
    deadline: float | None = None,
) -> dict[str, str]:
    """Return a hash of each input that the result of `read_session` depends on.

    After `deadline`, a `time.monotonic` value, it saves its progress and raises TimeoutError.
    """
    keypoint_names = {label: each.names for label, each in config.keypoints.items() if each.names}
    shared = [READER_VERSION, config.aliases, config.max_excluded, keypoint_names, source.is_named_train]
    plugins = plugin_inputs("formats")
    key = hash_value(
        [
            listing.digest,
            shared,
            config.columns,
            config.frame_stride,
            config.ready_marker,
            plugins,
            repr(source.preset),
        ]
    )
    known = memo.get("fingerprints", source.name)
    if known is not None and known["key"] == key:
        return dict(known["hashes"])
    if not isinstance(listing, Listing):
        return fingerprint(source, list_session(source, config), config, memo, deadline=deadline)
    settings = read_settings(source, config)
    if isinstance(source.path, BucketPath):
        hashes = file_versions(source, listing)
    else:
        hashes = file_hashes(source, listing, memo, deadline=deadline)
    label_files = {file: content for file, content in hashes.items() if not holds_frames(file)}
    labels: object = dict.fromkeys(listing.unknown()) | label_files
    if source.share:
        summary = table_summary(source.path, source.share.dataset.table, config, memo)
        labels = summary["rows"].get(source.share.sequence)
    result = {
        "frames": hash_value({file: content for file, content in hashes.items() if holds_frames(file)}),
        "labels": hash_value(labels),
        "reader settings": hash_value([shared, settings.model_dump()]),
        **plugins,
    }
    if listing.rememberable and UNREADABLE not in hashes.values():
        memo.put("fingerprints", source.name, {"key": key, "hashes": result})
    return result

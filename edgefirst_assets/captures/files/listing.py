"""A session's files and their signatures, from stat alone."""

import contextlib
import functools
import marshal
import operator
import os
import stat
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from edgefirst_assets.buckets.paths import BucketPath, Place
from edgefirst_assets.captures.filenames import (
    SETTINGS_NAME,
    SIDECAR_SUFFIXES,
    holds_frames,
    is_hidden,
    is_image,
    is_recording,
    is_unknown,
)
from edgefirst_assets.captures.files.source import Dataset, SessionSource, Share
from edgefirst_assets.config import Config
from edgefirst_assets.errors import SessionChangedError, SessionError
from edgefirst_assets.schema.limits import MAX_FOLDER_DEPTH
from edgefirst_assets.storage.hashing import hash_bytes, is_rememberable, signature

Stats = dict[str, os.stat_result]

# The fields of `hashing.signature`. Formatting them as text would cost as much as the stat itself.
_SIGNATURE = operator.attrgetter("st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
_MARSHAL_VERSION = 2  # the last version whose output depends only on the values


@dataclass(frozen=True)
class ListingSummary:
    """Enough of a listing to tell that a session has not changed."""

    digest: str  # changes when any file's signature or the set of files does
    last_change: float  # the newest ctime of the files and folders
    ready: bool
    is_absent: bool  # some object stores go on listing a folder whose last object was deleted


@dataclass(frozen=True)
class Listing(ListingSummary):
    # Keyed by path relative to the session's root. The ready marker is left out.
    files: Stats = field(repr=False, compare=False)
    rememberable: bool = field(compare=False)  # whether any later change is certain to alter the digest

    def unknown(self) -> list[str]:
        """Return the broken symlinks, and the files that no reader opens but that may hold labels."""
        return sorted(
            file
            for file, status in self.files.items()
            if is_unknown(file) or (stat.S_ISLNK(status.st_mode) and not holds_frames(file))
        )


def check_as_listed(path: Place | str, status: os.stat_result, listed: os.stat_result) -> None:
    if signature(status) != signature(listed):
        raise SessionChangedError(f"{path} changed while it was being read. Run again.")


def list_session(source: SessionSource, config: Config) -> Listing:
    files: Stats = {}
    folders: list[os.stat_result] = []
    try:
        if source.share:
            _list_share(source.path, source.share, files, folders)
        elif source.is_file:
            files[source.path.name] = source.path.stat()
            for suffix in SIDECAR_SUFFIXES:
                _add_if_present(source.root, source.path.stem + suffix, files)
        else:
            _list_folder(source.path, "", files, folders)
    except OSError as error:
        raise SessionError(
            f"{error.filename or source.path} cannot be read: {error.strerror}. "
            "Make it readable, or remove it from the sessions folder."
        ) from error
    names = sorted(files)
    signatures = list(map(_SIGNATURE, map(files.__getitem__, names)))
    newest = max([*files.values(), *folders], key=operator.attrgetter("st_ctime_ns"))
    marker, is_absent = config.ready_marker, not files and isinstance(source.path, BucketPath)
    if marker and source.is_file:
        marker = f"{source.path.stem}.{marker.lstrip('.')}"
    files.pop(marker or "", None)
    return Listing(
        digest=hash_bytes(marshal.dumps((names, signatures), _MARSHAL_VERSION)),
        last_change=newest.st_ctime,
        ready=marker is None or (source.root / marker).exists(),
        files=files,
        rememberable=is_rememberable(newest),
        is_absent=is_absent,
    )


def _list_folder(path: Place, prefix: str, files: Stats, folders: list[os.stat_result]) -> None:
    if isinstance(path, Path):
        _walk(str(path), prefix, files, folders, ())
        return
    for file, status in path.list_tree().items():
        if not any(map(is_hidden, file.split("/"))):
            files[prefix + file] = status
    folders.append(path.folder_status())


def _walk(
    path: str, prefix: str, files: Stats, folders: list[os.stat_result], above: tuple[object, ...]
) -> None:
    status = os.stat(path)  # noqa: PTH116 - plain strings keep the walk fast
    identity = (status.st_dev, status.st_ino)
    if identity in above:  # a symlink back to a folder that is being listed
        return
    if len(above) > MAX_FOLDER_DEPTH:
        raise SessionError(f"{path} is nested more than {MAX_FOLDER_DEPTH} folders deep. Move it up.")
    folders.append(status)
    with os.scandir(path) as entries:
        for entry in entries:
            if is_hidden(entry.name):
                continue
            try:
                status = entry.stat()
                status = status if status.st_ino else os.stat(entry.path)  # noqa: PTH116 - Windows lists no inode
            except OSError:
                # A broken symlink stays listed, so that it is reported. A file just removed does not.
                with contextlib.suppress(FileNotFoundError):
                    files[prefix + entry.name] = entry.stat(follow_symlinks=False)
                continue
            if stat.S_ISREG(status.st_mode):
                files[prefix + entry.name] = status
            elif stat.S_ISDIR(status.st_mode):
                _walk(entry.path, f"{prefix}{entry.name}/", files, folders, (*above, identity))


def _add_if_present(root: Place, name: str, files: Stats) -> None:
    with contextlib.suppress(FileNotFoundError):
        path = root / name
        status = path.stat() if path.exists() else path.lstat()  # keep a broken symlink, to report it
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            files[name] = status


def _list_share(root: Place, share: Share, files: Stats, folders: list[os.stat_result]) -> None:
    files[share.dataset.table] = (root / share.dataset.table).stat()
    for name in (SETTINGS_NAME, *share.archives):
        _add_if_present(root, name, files)
    for folder in share.own_folders:
        _list_folder(root / folder, f"{folder}/", files, folders)
    for folder in share.mixed_folders:
        path = root / folder
        status = path.stat() if isinstance(path, Path) else path.folder_status()
        folders.append(status)
        sort = _by_sequence if is_rememberable(status) else _by_sequence.__wrapped__
        for name in sort(root, folder, signature(status), share.dataset).get(share.sequence, ()):
            _add_if_present(root, name, files)


@functools.lru_cache(maxsize=64)
def _by_sequence(root: Place, folder: str, _signature: str, dataset: Dataset) -> dict[str, list[str]]:
    """Group a folder's frames by sequence. Cached, or each session of a flat dataset would repeat this."""
    frames = defaultdict(list)
    for name in (path.name for path in (root / folder).iterdir()):
        if not is_hidden(name) and (is_image(name) or is_recording(name)):
            file = f"{folder}/{name}" if folder else name
            frames[dataset.sequence_holding(file)].append(file)
    return frames

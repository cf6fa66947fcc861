"""Discover the sessions in the sessions folder."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from edgefirst_assets.buckets.paths import BucketPath, Place
from edgefirst_assets.captures.discovery.datasets import find_table, split_dataset
from edgefirst_assets.captures.filenames import (
    SIDECAR_SUFFIXES,
    TRAIN,
    TRAIN_AND_VAL,
    holds_frames,
    holds_labels,
    is_archive,
    is_harmless,
    is_hidden,
    is_recording,
    is_unknown,
    printable,
    split_in,
    to_nfc,
    without_suffix,
)
from edgefirst_assets.captures.files.settings import matches
from edgefirst_assets.captures.files.source import STANDALONE, SessionSource
from edgefirst_assets.config import Config
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.storage.hashing import hash_bytes
from edgefirst_assets.storage.memo import Memo

_STANDALONE_NAME = "standalone"
_MAX_NAME_BYTES = 200  # leaves room for the store's suffixes in a file name of 255
# A `%` is escaped only where it could be read as an escape, which keeps the mapping one to one.
_UNSAFE = re.compile(r"[|/\\\x00-\x1f\x7f-\x9f\udc80-\udcff]|%(?=[0-9A-F]{2})|^\.|(?<=\.)\.|^ | $")


def discover_sessions(config: Config, memo: Memo, *, like: str | None = None) -> dict[str, SessionSource]:
    """Return the sessions by name, sorted. Entries whose names do not start with `like` may be skipped."""
    folder = config.sessions
    try:
        entries = {name: is_folder for name, is_folder in _scan(folder) if not is_hidden(name)}
    except OSError as error:
        raise ConfigError(
            f"The sessions folder {folder} cannot be read: {error.strerror}. "
            "Create or mount it, or correct `sessions` in the config file."
        ) from error
    table = find_table(folder, entries)
    # As within a session, the name `train` marks training data only if something else is held out.
    splits = {
        name: split_in(without_suffix(name)) for name in entries if table is None and not is_harmless(name)
    }
    training = {name for name, split in splits.items() if split in (TRAIN, TRAIN_AND_VAL)}
    training = training if len(training) < len(splits) else set()
    if like is not None:
        entries = {name: is_folder for name, is_folder in entries.items() if to_nfc(name).startswith(like)}
    found = _sequences(folder, table, config, memo) if table else _entries(folder, entries)
    sessions: dict[str, SessionSource] = {}
    for source in found:
        if source.name in sessions:
            raise ConfigError(
                f"{sessions[source.name].path} and {source.path} would both be the session "
                f"`{source.name}`. Rename one of them."
            )
        tables = [
            table for pattern, table in config.session.items() if matches(source.name, [to_nfc(pattern)])
        ]
        preset = {key: each[key] for each in tables for key in each}
        sessions[source.name] = replace(source, preset=preset, is_named_train=source.path.name in training)
    return dict(sorted(sessions.items()))


def session_at(path: Path) -> SessionSource:
    """Return the session for a single folder, recording or archive."""
    for source in _entries(path.parent, {path.name: path.is_dir()}) if path.exists() else ():
        return source
    raise ConfigError(f"{path} is not a folder, a recording or an archive. Name the folder of the frames.")


def loose_files(config: Config, sessions: Collection[SessionSource]) -> list[str]:
    """Return the files in the sessions folder that may hold frames or labels but belong to no session."""
    if any(source.share for source in sessions):
        return []
    recordings = {source.path.stem for source in sessions if source.is_file}
    taken = {source.path.name for source in sessions}
    taken |= {stem + suffix for stem in recordings for suffix in SIDECAR_SUFFIXES}
    return sorted(
        printable(path.name)
        for path in config.sessions.iterdir()
        if not (path.name in taken or is_hidden(path.name) or is_harmless(path.name))
        if not (is_archive(path.name) and path.stem in taken)
        if holds_frames(path.name) or holds_labels(path.name) or is_unknown(path.name)
    )


def session_name(text: str) -> str:
    """Escape and shorten the text so that it is safe as a partition key and as a file stem."""
    name = _UNSAFE.sub(_escaped, to_nfc(text))
    encoded = name.encode()
    if len(encoded) <= _MAX_NAME_BYTES:
        return name
    return f"{encoded[: _MAX_NAME_BYTES - 17].decode(errors='ignore')}~{hash_bytes(encoded)[:16]}"


def _escaped(match: re.Match[str]) -> str:
    return "%2E" if match[0] == "." else quote(match[0], safe="", errors="surrogateescape")


def _scan(folder: Place) -> list[tuple[str, bool]]:
    if isinstance(folder, BucketPath):
        return [(path.name, path.is_dir()) for path in folder.iterdir()]
    with os.scandir(folder) as scan:
        return [(entry.name, _is_folder(entry)) for entry in scan]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """Count a broken symlink as a folder, so that an unmounted session fails instead of vanishing."""
    try:
        return entry.is_dir() or (entry.is_symlink() and not entry.is_file())
    except OSError:
        return True


def _entries(folder: Place, entries: dict[str, bool]) -> Iterator[SessionSource]:
    for name, is_folder in sorted(entries.items()):
        stem = without_suffix(name)
        is_packed = is_recording(name) or (is_archive(name) and not entries.get(stem))
        if is_packed and not (folder / name).is_dir():
            yield SessionSource(session_name(stem), folder / name, is_file=True)
        elif is_folder:
            yield SessionSource(session_name(name), folder / name)


def _sequences(folder: Place, table: str, config: Config, memo: Memo) -> Iterator[SessionSource]:
    shares = split_dataset(folder, table, config, memo)
    spare_name = _STANDALONE_NAME
    while spare_name in shares:
        spare_name += "_"
    for sequence, share in shares.items():
        name = spare_name if sequence == STANDALONE else session_name(sequence)
        yield SessionSource(name, folder, share=share)

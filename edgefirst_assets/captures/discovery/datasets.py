"""A sessions folder that is itself one EdgeFirst dataset, split by sequence."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edgefirst_assets.buckets.paths import Place, real_place
from edgefirst_assets.captures.filenames import (
    TABLE_SUFFIXES,
    is_archive,
    is_hidden,
    is_image,
    is_recording,
    suffix_of,
    to_nfc,
    without_suffix,
)
from edgefirst_assets.captures.files.settings import read_settings
from edgefirst_assets.captures.files.source import Dataset, SessionSource, Share
from edgefirst_assets.captures.version import READER_VERSION
from edgefirst_assets.config import Config
from edgefirst_assets.errors import ConfigError, SessionError
from edgefirst_assets.schema.limits import MAX_FOLDER_DEPTH
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.memo import Memo


def find_table(folder: Place, entries: dict[str, bool]) -> str | None:
    """Return the table that makes `folder` a dataset, or None. `entries` maps names to "is a folder"."""
    files = sorted(name for name, is_folder in entries.items() if not is_folder)
    folders = {name for name, is_folder in entries.items() if is_folder}
    tables = [name for name in files if suffix_of(name) in TABLE_SUFFIXES]
    for name in tables + [name for name in files if suffix_of(name) == ".json"]:
        stem = without_suffix(name)
        has_frames = stem in folders or f"{stem}.zip" in files
        if stem in ("dataset", folder.name) and (name in tables or has_frames):
            return name
    if len(tables) != 1:
        return None
    stem = without_suffix(tables[0])
    labels_one_recording = any(is_recording(name) and without_suffix(name) == stem for name in files)
    return tables[0] if folders <= {stem, "images"} and not labels_one_recording else None


def split_dataset(folder: Place, table: str, config: Config, memo: Memo) -> dict[str, Share]:
    """Return each sequence's part of the dataset, including sequences that have frames but no rows yet."""
    try:
        summary = table_summary(folder, table, config, memo)
    except SessionError as error:
        raise ConfigError(f"The dataset in {folder} cannot be split into sessions. {error}") from error
    dataset = Dataset(table, frozenset(summary["rows"]), frozenset(summary["standalone"]))
    own: dict[str, list[str]] = defaultdict(list)
    mixed: dict[str, set[str]] = defaultdict(set)
    archives: dict[str, set[str]] = defaultdict(set)
    seen = {real_place(folder)}
    for place, folders, files in _walk(folder):
        prefix = f"{place}/" if place else ""
        for name in (name for name in files if not is_hidden(name)):
            if is_image(name) or is_recording(name):
                mixed[dataset.sequence_holding(prefix + name)].add(place)
            elif is_archive(name) and without_suffix(name) not in folders:
                members = _archived_images(folder / (prefix + name), memo)
                for sequence in map(dataset.sequence_holding, members) if members else dataset.sequences:
                    archives[sequence].add(prefix + name)
        to_walk = []
        for name in sorted(name for name in folders if not is_hidden(name)):
            # The folder that holds all frames may share its name with one sequence.
            if to_nfc(name) in dataset.sequences and prefix + name != without_suffix(table):
                own[to_nfc(name)].append(prefix + name)
            elif (real := real_place(folder / (prefix + name))) not in seen:
                seen.add(real)
                to_walk.append(name)
        folders[:] = to_walk if place.count("/") < MAX_FOLDER_DEPTH else []
    return {
        name: Share(
            dataset, name, tuple(own[name]), tuple(sorted(mixed[name])), tuple(sorted(archives[name]))
        )
        for name in sorted({*dataset.sequences, *mixed, *archives})
    }


def _walk(folder: Place) -> Iterator[tuple[str, list[str], list[str]]]:
    """Walk like `os.walk`, but yield each folder's path relative to `folder`."""
    if isinstance(folder, Path):
        for parent, folders, files in os.walk(folder, followlinks=True):
            yield Path(parent).relative_to(folder).as_posix().removeprefix("."), folders, files
        return
    places = [""]
    while places:
        paths = list((folder / (place := places.pop())).iterdir())
        folders = [path.name for path in paths if path.is_dir()]
        yield place, folders, [path.name for path in paths if path.is_file()]
        places += [f"{place}/{name}".removeprefix("/") for name in reversed(folders)]


def table_summary(folder: Place, table: str, config: Config, memo: Memo) -> dict[str, Any]:
    """Return the hash of each sequence's rows under `rows`, and `Dataset.standalone` under `standalone`."""
    columns = read_settings(SessionSource(folder.name, folder), config).columns

    def summarise(path: Place) -> dict[str, Any]:
        from edgefirst_assets.captures.formats.edgefirst_sequences import summarise_table  # loads polars

        return summarise_table(path, columns)

    try:
        return memo.of_file(f"dataset-{hash_value([READER_VERSION, columns])}", folder / table, summarise)
    except OSError as error:
        raise SessionError(f"{folder / table}: {error.strerror}. Make it a readable file.") from error


def _archived_images(path: Place, memo: Memo) -> list[str]:
    def list_images(path: Place) -> list[str]:
        from edgefirst_assets.captures.containers.archive import Archive

        return [member for member in Archive(path).members if is_image(member)]

    try:
        return memo.of_file("archived-images", path, list_images)
    except (SessionError, OSError):
        return []  # Every session then gets the archive, and reports what is wrong with it.

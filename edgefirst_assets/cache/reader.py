"""Open caches, as a dataset for user code or as plain pixels for the pipeline."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from edgefirst_assets.cache.class_ids import NO_CLASS, ClassIds, joined_classes
from edgefirst_assets.cache.dataset import Cache, Part
from edgefirst_assets.cache.opening import Opener
from edgefirst_assets.cache.session_file import read_pixels
from edgefirst_assets.cache.validator_file import ValidatorFile
from edgefirst_assets.errors import ConfigError, StoreError
from edgefirst_assets.imaging.geometry import Fitted
from edgefirst_assets.imaging.tensors import TensorSettings
from edgefirst_assets.storage.lmdb_reading import LmdbFile
from edgefirst_assets.storage.store import DROPPED_SUFFIX, is_dropped
from edgefirst_assets.text.wording import nearest, some_of

# Each held file takes a file descriptor, and macOS limits a process to 256 by default.
_MAX_HELD_FILES = 128

_Path = str | os.PathLike[str]
_Names = str | Iterable[str]


def open_cache(
    path: _Path | Iterable[_Path],
    *,
    sessions: _Names | None = None,
    groups: _Names | Callable[[str | None], bool] | None = None,
    unlabelled: bool = False,
    classes: Sequence[str] | None = None,
    label_offset: int = 0,
    add_unlisted: bool = False,
    verify: bool = True,
    stored_as: TensorSettings | None = None,
) -> Cache:
    """Open a `.db` file, a recipe's folder of them, or several of either. Nothing is ever written.

    Unlabelled frames are left out, unless `unlabelled` is true or no selected frame has labels.

    `sessions` and `groups` select frames, and do not change class ids. Ids follow `classes` if it is given,
    and a numeric label n then means `classes[n + label_offset]`. Otherwise ids follow the sorted class names.
    Objects of classes that are not in `classes` are marked `ignore`, unless `add_unlisted` gives those
    classes the next ids.

    `verify` reads each selected file once to check its checksum. `stored_as` describes the tensors of an
    edgefirst-validator cache that holds no images.
    """
    if isinstance(classes, str | os.PathLike):
        raise ConfigError(f"`classes` is {classes!r}. Pass a list of names, like ['car', 'person'].")
    opener = Opener(verify, stored_as)
    wanted = None if sessions is None else {unicodedata.normalize("NFC", name) for name in _listed(sessions)}
    named_groups = None if groups is None or callable(groups) else set(_listed(groups))
    is_chosen = groups if callable(groups) else lambda group: named_groups is None or group in named_groups
    parts: list[Part] = []
    labels: dict[tuple[str, bool], None] = {}
    found: list[str] = []
    found_groups: set[str | None] = set()
    paths = _files_at(path, wanted)
    for file_path in paths:
        # A store's files are named after their sessions, so unwanted ones need no checksum.
        is_likely = wanted is None or file_path.stem in wanted
        file = Opener(verify and is_likely, stored_as).open(file_path)
        found.append(file.session)
        labels.update(dict.fromkeys((label, file.bare_numbers) for label in file.labels))
        if wanted is None or file.session in wanted:
            file = file if is_likely else opener.open(file_path)
            frames = file.frames()
            found_groups.update(frame.group for frame in frames)
            frames = [frame for frame in frames if is_chosen(frame.group)]
            holds = len(parts) < _MAX_HELD_FILES
            held = file if holds else None
            parts.append(Part(file_path, opener, file.version, file.session, frames, holds, held))
    _check_sessions(wanted or set(), found)
    _check_groups(named_groups or set(), found_groups)
    if not unlabelled and any(frame.labelled for part in parts for frame in part.frames):
        labelled = (replace(part, frames=[each for each in part.frames if each.labelled]) for part in parts)
        parts = [part for part, whole in zip(labelled, parts, strict=True) if part.frames or not whole.frames]

    if classes is not None:
        class_ids = ClassIds(tuple(classes), label_offset)
    elif len(paths) == 1 and isinstance(file, ValidatorFile):
        class_ids = ClassIds(tuple(file.labels))
    else:
        class_ids = joined_classes([name for name, _ in labels], bare_numbers=all(bare for _, bare in labels))
    others = [name for name, bare in labels if class_ids.of([name], bare_numbers=bare)[0] == NO_CLASS]
    unlisted = joined_classes(others, bare_numbers=False).names
    parts.sort(key=lambda part: part.session)
    return Cache(parts, class_ids.followed_by(unlisted) if add_unlisted else class_ids, unlisted)


def cached_pixels(path: Path, pixel_ids: Iterable[str]) -> Iterator[Fitted]:
    """Yield the read-only H x W x 3 RGB image and the transform for each id, from a verified cache."""
    file = LmdbFile(path)
    for pixels_id in pixel_ids:
        yield read_pixels(file, pixels_id)


def _check_sessions(wanted: set[str], found: Sequence[str]) -> None:
    for name in sorted(wanted.difference(found)):
        guess = nearest(name, found)
        raise ConfigError(
            f"There is no cached session `{name}`." + (f" Did you mean `{guess}`?" if guess else "")
        )


def _check_groups(wanted: set[str], found: set[str | None]) -> None:
    """Raise if none of the wanted groups exists. Some may be absent, but an empty dataset is a mistake."""
    if wanted and wanted.isdisjoint(found):
        asked, present = (", ".join(sorted(name or "(none)" for name in names)) for names in (wanted, found))
        raise ConfigError(f"No frame is in any of these groups: {asked}. The frames' groups are: {present}.")


def _check_none_dropped(path: Path, sessions: set[str] | None) -> None:
    """Raise if `cache_limit` has dropped a wanted session, which the dataset would silently lack."""
    caches = (
        [note.with_suffix(".db") for note in path.glob(f"*{DROPPED_SUFFIX}")] if path.is_dir() else [path]
    )
    dropped = {cache.stem for cache in caches if is_dropped(cache)}
    if lacking := sorted(dropped if sessions is None else dropped & sessions):
        raise StoreError(
            f"{path}: `cache_limit` has dropped the cache of {some_of(lacking)}. List its recipe under "
            "[[caches]] in the config and run again, or choose other `sessions`."
        )


def _listed(names: _Names) -> Iterable[str]:
    return [names] if isinstance(names, str) else names


def _files_at(given: _Path | Iterable[_Path], sessions: set[str] | None) -> list[Path]:
    files: list[Path] = []
    for path in map(Path, [given] if isinstance(given, str | os.PathLike) else given):
        _check_none_dropped(path, sessions)
        inside = sorted(path.glob("[!.]*.db")) if path.is_dir() else [path]
        if not inside:
            raise StoreError(
                f"{path} holds no .db file. Give a recipe's folder, like store/lmdb_cache/letterbox_640x640."
            )
        files += inside
    if not files:
        raise ConfigError("open_cache needs at least one path.")
    return list(dict.fromkeys(file.absolute() for file in files))

"""Find and fingerprint the files of a session's imported predictions."""

import os
import unicodedata
from itertools import product
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import unquote

from edgefirst_assets.buckets.paths import BucketPath, Place
from edgefirst_assets.captures.filenames import suffix_of
from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.storage.hashing import hash_file, hash_value, is_rememberable, signature, version_of
from edgefirst_assets.storage.memo import Memo

FOLDER = ""  # in place of a suffix: a folder of files, one for each frame
_SUFFIXES = (".json", ".arrow", ".parquet", ".xml", ".txt", ".json.gz", ".xml.gz", ".txt.gz", FOLDER)
# What edgefirst-profiler, Ultralytics and MOTChallenge call the one file in a run's folder.
_WHOLE_RUNS = ("predictions.parquet", "predictions.json", "det/det.txt", "det.txt")
_NOT_RESULTS = ("classes.txt", "labels.txt", "class_names.txt")

P = TypeVar("P", Path, BucketPath, Place)


class NoResultsError(ModelError):
    pass


class HeldFile(NamedTuple):
    """A file's content in memory, which a reader takes in place of a path."""

    name: str
    content: bytes

    def read_bytes(self) -> bytes:
        return self.content


def find_results(spec: ModelSpec, session: str) -> tuple[Place, str]:
    """Return the session's one file or folder of predictions, and its suffix."""
    folder = spec.config.predictions
    if folder is None or not folder.is_dir():
        raise ModelError(spec.explain("this is not a folder. Point `predictions` at a folder of results."))
    # File systems differ on whether they keep accented names composed.
    names = {
        unicodedata.normalize(form, name) for name in (session, unquote(session)) for form in ("NFC", "NFD")
    }
    found: dict[str, Place] = {}
    for suffix in _SUFFIXES:
        for name, ending in product(
            sorted(name for name in names if "/" not in name), (suffix, suffix.upper())
        ):
            path = folder / f"{name}{ending}"
            if path.is_dir() if suffix == FOLDER else path.is_file():
                found.setdefault(suffix, path)
    if not found:
        expected = (
            f"{session}.json, {session}.arrow or {session}/<frame>.txt, or the same as .parquet, .xml or .txt"
        )
        raise NoResultsError(
            spec.explain(f"there are no results for the session `{session}`. Add {expected}.")
        )
    if len(found) > 1:
        duplicates = " and ".join(path.name for path in found.values())
        raise ModelError(spec.explain(f"{duplicates} both hold results for one session. Keep one."))
    return results_at(*found.values())


def results_at(path: P) -> tuple[P, str]:
    """Return the file or folder that holds the results at `path`, and its suffix."""
    if path.is_dir() and not (path / "labels").is_dir():
        path = next((path / name for name in _WHOLE_RUNS if (path / name).is_file()), path)
    return path, FOLDER if path.is_dir() else suffix_of(path.name)


def frame_files(folder: Path) -> list[Path]:
    """Return the prediction files in a folder, or in the `labels` folder that Ultralytics makes in it."""
    folder = folder / "labels" if (folder / "labels").is_dir() else folder
    with os.scandir(folder) as entries:
        names = sorted(entry.name for entry in entries if not entry.name.startswith("."))
    results = [name for name in names if name.lower().endswith(".txt") and name not in _NOT_RESULTS]
    results = results or [name for name in names if name.lower().endswith(".json")]  # labelme's
    if names and not results:
        # An empty folder means no detections, but one with only other files is probably the wrong folder.
        raise ModelError(
            f"{folder} holds files such as {names[0]}, but no results. Put <frame>.txt files there."
        )
    return [folder / name for name in results]


def imported_fingerprint(spec: ModelSpec, session: str, memo: Memo) -> str:
    """Return a content hash of the session's imported predictions."""
    try:
        path, suffix = find_results(spec, session)
        if isinstance(path, BucketPath):
            return hash_value([suffix, {name: version_of(each) for name, each in _statuses(path).items()}])
        return hash_value([suffix, _folder_hash(path, memo) if suffix == FOLDER else memo.file_hash(path)])
    except OSError as error:
        raise unreadable(spec, error) from error


def results_listed(spec: ModelSpec, session: str) -> dict[str, os.stat_result]:
    """Return the `stat` of everything at or below the session's predictions, by name."""
    return _statuses(find_results(spec, session)[0])


def _statuses(path: Place) -> dict[str, os.stat_result]:
    if isinstance(path, Path):
        return {str(each): each.stat() for each in (path, *path.rglob("*"))}
    return {path.name: path.stat()} if path.is_file() else path.list_tree()


def unreadable(spec: ModelSpec, error: OSError) -> ModelError:
    return ModelError(spec.explain(f"cannot read {error.filename}: {error.strerror}. Make it readable."))


def _folder_hash(folder: Path, memo: Memo) -> str:
    """Hash a folder with one memo entry, since an entry per file would cost as much as reading it."""
    stats = {path: path.stat() for path in frame_files(folder)}
    listing = hash_value([(path.name, signature(stat)) for path, stat in stats.items()])
    known = memo.get("imported", str(folder))
    if known and known["listing"] == listing:
        return str(known["content"])
    rememberable = all(map(is_rememberable, stats.values()))
    content = hash_value({unicodedata.normalize("NFC", path.name): hash_file(path) for path in stats})
    if rememberable:
        memo.put("imported", str(folder), {"listing": listing, "content": content})
    return content

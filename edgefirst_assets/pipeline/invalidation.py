"""Keep outdated results from looking current: stash them when a run starts, and remove them if it fails."""

import contextlib
import json
import os
import re
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from filelock import Timeout

from edgefirst_assets.config import Config, load_config, store_of
from edgefirst_assets.errors import ConfigError, NewerFormatError, describe_error
from edgefirst_assets.pipeline.stored import StoredFile
from edgefirst_assets.storage.store import Store, check_format

# The files that scripts read come first, so they are removed first.
RESULT_FILES = ("metrics.json", "junit.xml", "report.html", "summary.md", "metrics.arrow")

_AS_CODE = "    "  # Markdown shows indented text literally
_NO_VERDICT = "## No verdict: the last run "
_FAILED = "failed"


@contextlib.contextmanager
def stashing_results(config_path: Path) -> Iterator[None]:
    """Stash the results before work that leads to a verdict, and remove them if it fails.

    They are stashed first because a killed process cannot clean up.
    """
    store = Store(store_of(config_path))
    if store.validation.is_dir():
        with store.lock(None):
            _stash(store)
    with removing_results_on_failure(config_path):
        yield


@contextlib.contextmanager
def removing_results_on_failure(config_path: Path) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        store = Store(store_of(config_path))
        with contextlib.suppress(OSError, NewerFormatError):  # the first error is the one to show
            # A config with a mistake may name any folder, so only a store that has been used is touched.
            if store.validation.is_dir() or store.is_marked():
                with store.lock(None):
                    remove_results(store)
                    cause = describe_error(error) if isinstance(error, Exception) else "It was stopped."
                    _leave_notice(store, _FAILED, path_shortener(config_path)(cause))
        raise


def invalidate_results(config_path: Path, error: Exception) -> None:
    """Stash the results because the config cannot be loaded.

    They are restored once it is fixed, if they are still current.
    """
    store = Store(store_of(config_path))
    with contextlib.suppress(OSError, NewerFormatError):
        if store.validation.is_dir():
            with store.lock(None):
                _stash(store)
                _leave_notice(store, _FAILED, path_shortener(config_path)(describe_error(error)))


def published_key(store: Store) -> str | None:
    stamp = StoredFile(store, store.metrics).stamp()
    return stamp.key if stamp else None


def invalidate_if_outdated(config_path: Path, store: Store, key: str | None, reason: str) -> bool:
    """Stash the results that have this key, unless a run is replacing them. Return whether it did."""
    with contextlib.suppress(Timeout), store.lock(None).acquire(blocking=False):
        if key is not None and published_key(store) == key:
            _stash(store)
            _leave_notice(store, "is out of date", path_shortener(config_path)(reason))
            return True
    return False


def remove_results(store: Store) -> None:
    """Delete the published and the stashed results. The caller must hold `store.lock(None)`."""
    check_results_format(store)
    for folder in (store.validation, store.stash):
        for name in RESULT_FILES:
            (folder / name).unlink(missing_ok=True)


def restore_results(store: Store, inputs: dict[str, str]) -> None:
    """Restore the stashed results if they were made from `inputs`.

    The caller must hold `store.lock(None)`.
    """
    stamp = StoredFile(store, store.stash / store.metrics.name).stamp()
    if stamp is not None and stamp.inputs == inputs and not store.metrics.exists():
        store.validation.mkdir(exist_ok=True)
        _move(store, store.stash, store.validation, reversed(RESULT_FILES))


def has_notice(store: Store) -> bool:
    """Return whether the results were invalidated and none have been published since."""
    summary = store.validation / "summary.md"
    return summary.is_file() and summary.read_bytes().startswith(_NO_VERDICT.encode())


def check_results_format(store: Store) -> None:
    published = store.validation / "metrics.json"
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        check_format(store.memo.of_file("formats", published, _format_of), published)


def _stash(store: Store) -> None:
    check_results_format(store)
    if not has_notice(store):
        try:
            store.stash.mkdir(parents=True, exist_ok=True)
            _move(store, store.validation, store.stash, RESULT_FILES)
        except OSError:  # a full disk may refuse even a folder
            remove_results(store)
    with contextlib.suppress(OSError):
        _leave_notice(store, "has not finished")


def _move(store: Store, source: Path, target: Path, names: Iterable[str]) -> None:
    stamp = StoredFile(store, source / store.metrics.name).stamp()
    for name in names:
        with contextlib.suppress(FileNotFoundError):
            (source / name).replace(target / name)
    if stamp is not None:  # or a run with nothing to do would import Arrow, to verify the file again
        StoredFile(store, target / store.metrics.name).remember(stamp)


def _leave_notice(store: Store, state: str, cause: str = "") -> None:
    """Write a "No verdict" summary.md, for CI jobs that show the summary whatever happened."""
    store.validation.mkdir(exist_ok=True)
    text = "\n\n".join(filter(None, [f"{_NO_VERDICT}{state}", textwrap.indent(cause, _AS_CODE)]))
    (store.validation / "summary.md").write_text(f"{text}\n", encoding="utf-8", errors="backslashreplace")


def _format_of(path: Path) -> Any:
    return json.loads(path.read_bytes())["format"]


def path_shortener(config_path: Path, config: Config | None = None) -> Callable[[str], str]:
    """Return a function that makes the paths in a message relative to the config's folder.

    For an input outside that folder, only its own name is kept.
    """
    with contextlib.suppress(ConfigError):  # the message may be about that very mistake
        config = config or load_config(config_path)
    home = config_path.absolute().parent
    named = [config.sessions, config.store, config.classes] if config else []
    for model in config.models.values() if config else ():
        named += [model.path, model.predictions, model.labels]
    outside = [each.parent for each in named if isinstance(each, Path) and not each.is_relative_to(home)]
    folders = [home, *outside, Path.cwd(), Path.home(), Path(tempfile.gettempdir()), Path(sys.prefix)]
    known = {spelling(each).rstrip(os.sep) for each in folders for spelling in (str, os.path.realpath)}
    longest_first = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    # A folder that is the root matches any path's first slash, so a path must start a word.
    pattern = re.compile(rf"(?<![^\s`'\"(=])(?:{longest_first}){re.escape(os.sep)}(?=\S)")
    return lambda text: pattern.sub("", text)

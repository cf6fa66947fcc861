"""Keep the published results true to the last run: set aside when it starts, and gone if it fails."""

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

# Those that scripts read come first, so they are the first to go.
RESULT_FILES = ("metrics.json", "junit.xml", "report.html", "summary.md", "metrics.arrow")

_AS_CODE = "    "  # in Markdown, which then shows the text as it is
_NO_VERDICT = "## No verdict: the last run "
_FAILED = "failed"


@contextlib.contextmanager
def stashing_results(config_path: Path) -> Iterator[None]:
    """Around work that leads to a verdict. A kill leaves no time to tidy up, so this acts beforehand."""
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
    """For a config that cannot be loaded. The results come back once it is fixed, if they still hold."""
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
    """Set the results with this key aside, unless a run is replacing them. Returns whether it did."""
    with contextlib.suppress(Timeout), store.lock(None).acquire(blocking=False):
        if key is not None and published_key(store) == key:
            _stash(store)
            _leave_notice(store, "is out of date", path_shortener(config_path)(reason))
            return True
    return False


def remove_results(store: Store) -> None:
    """The caller holds the pooled lock."""
    check_results_format(store)
    for folder in (store.validation, store.stash):
        for name in RESULT_FILES:
            (folder / name).unlink(missing_ok=True)


def restore_results(store: Store, inputs: dict[str, str]) -> None:
    """Put back what was set aside, if it was made from `inputs`. The caller holds the pooled lock."""
    stamp = StoredFile(store, store.stash / store.metrics.name).stamp()
    if stamp is not None and stamp.inputs == inputs and not store.metrics.exists():
        store.validation.mkdir(exist_ok=True)
        _move(store, store.stash, store.validation, reversed(RESULT_FILES))


def has_notice(store: Store) -> bool:
    """Whether a run withdrew the results and has published none since."""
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
    """For a CI job that shows the summary whatever happened."""
    store.validation.mkdir(exist_ok=True)
    text = "\n\n".join(filter(None, [f"{_NO_VERDICT}{state}", textwrap.indent(cause, _AS_CODE)]))
    (store.validation / "summary.md").write_text(f"{text}\n", encoding="utf-8", errors="backslashreplace")


def _format_of(path: Path) -> Any:
    return json.loads(path.read_bytes())["format"]


def path_shortener(config_path: Path, config: Config | None = None) -> Callable[[str], str]:
    """Return a function that makes the paths in a message relative to the config's folder.

    An input outside that folder goes by its own name.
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

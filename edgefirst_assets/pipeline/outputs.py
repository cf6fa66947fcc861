"""Check every path that a command writes, so that it cannot overwrite an input. Symlinks are resolved."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from edgefirst_assets.buckets.paths import Place
from edgefirst_assets.config import Config, find_config, load_config
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.storage.store import Store

Input = tuple[Place | None, str]  # a file or a folder, and its description for messages
_SESSIONS = "the sessions"


def check_output(
    out: Path,
    config_path: Path | None = None,
    *,
    is_replaceable: Callable[[Path], bool] | None = None,
    kind: str = "",
    inputs: Iterable[Input] = (),
    among_sets: bool = False,
) -> None:
    """Raise if writing `out` could change an input of the project, or replace a file that we did not write.

    `inputs` and the inputs of the project in the working directory are protected too. An existing `out` must
    be empty or pass `is_replaceable`. `kind` describes what may be replaced, for the error message.
    """
    protected = list(inputs)
    with contextlib.suppress(ConfigError):  # the command may not need that project, or it reports the mistake
        for path in dict.fromkeys(filter(None, [config_path, find_config()])):
            if path == config_path or path.exists():
                protected += _inputs_of(path, among_sets=among_sets)
    _refuse_inside(out, protected, "Name another place.")
    is_empty = not any(out.iterdir()) if out.is_dir() else not out.exists() or out.stat().st_size == 0
    if not (is_empty or (is_replaceable and is_replaceable(out))):
        problem = f"is not {kind}" if is_replaceable else "is not empty"
        raise ConfigError(f"{out} exists and {problem}. Remove it, or name a new place.")


def check_store(config: Config) -> None:
    """Raise if a store that is about to be made lies among the sessions or the imported results."""
    # Results may well be imported from the project's own folder, which then holds the store too.
    results = [each for each in _results_of(config) if not _holds(each[0], config.store.parent)]
    _refuse_inside(config.store, [(config.sessions, _SESSIONS), *results], "Set `store` to another folder.")


def check_corrections(config: Config) -> None:
    """Raise if the corrections would be written among the sessions, or into the store."""
    inputs = [(config.sessions, _SESSIONS), (config.store, "the store")]
    _refuse_inside(config.corrections, inputs, "Set `corrections` to another folder.")


def _inputs_of(config_path: Path, *, among_sets: bool) -> list[Input]:
    config = load_config(config_path)
    store, models = Store(config.store), config.models.items()
    names = [config.classes, *(model.labels for _, model in models)]
    return [
        (config_path, "the config"),
        (None if among_sets else config_path.parent / "sets", "the frozen sets"),
        (config.corrections, "the corrections"),
        *((folder, "the kept results") for folder in (store.history, store.validation, store.tuning)),
        *((model.path, f"the model `{name}`") for name, model in models),
        *((each, "a list of classes") for each in names if isinstance(each, Path)),
        *(each for each in _results_of(config) if not _holds(each[0], config_path)),
        (config.sessions, _SESSIONS),
    ]


def _results_of(config: Config) -> list[Input]:
    models = config.models.items()
    return [(model.predictions, f"the results of `{name}`") for name, model in models if model.predictions]


def _holds(folder: Place | None, path: Path) -> bool:
    """Return whether `path` is inside `folder` by name alone, so a link into the folder does not count."""
    return isinstance(folder, Path) and path.is_relative_to(folder)


def _refuse_inside(out: Path, inputs: Iterable[Input], remedy: str) -> None:
    # Writing either follows a link or replaces it, so check both its target and the link itself.
    places = {Path(os.path.realpath(out)), Path(os.path.realpath(out.parent), out.name)}
    enclosing = {str(each) for place in places for each in (place, *place.parents)}
    for path, what in inputs:
        if isinstance(path, Path) and not enclosing.isdisjoint(_real_places(path, set())):
            raise ConfigError(f"{out} would be written into {what}, which no command changes. {remedy}")


def _real_places(path: Path | str, seen: set[str]) -> Iterator[str]:
    """Yield where `path` really is, and where every link below it leads."""
    real = os.path.realpath(path)
    if real not in seen:
        seen.add(real)
        yield real
        yield from _links_below(real, seen)


def _links_below(folder: str, seen: set[str]) -> Iterator[str]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                yield from _real_places(entry.path, seen)
            elif entry.is_dir():
                yield from _links_below(entry.path, seen)

"""Entry points for formats, decoders, runtimes, sources, steps and tasks, including the built-in ones."""

import functools
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from edgefirst_assets.errors import PluginError

PluginKind = Literal["formats", "decoders", "runtimes", "sources", "steps", "tasks"]
_OURS = "edgefirst-assets"


@functools.cache
def registered(kind: PluginKind) -> dict[str, EntryPoint]:
    """Return the entry points of one kind, sorted by name. Nothing is imported."""
    found: dict[str, EntryPoint] = {}
    for entry in sorted(_installed().select(group=f"edgefirst_assets.{kind}"), key=lambda each: each.name):
        if (other := found.setdefault(entry.name, entry)) is not entry:
            raise PluginError(
                f"{_release(other) or _OURS} and {_release(entry) or _OURS} both register `{entry.name}` "
                f"among the {kind}. Uninstall the plugin, or give its entry another name."
            )
    if all(map(_release, found.values())):
        raise PluginError(f"The {kind} of {_OURS} are not registered. Install it again with pip.")
    return found


def load_plugin(kind: PluginKind, name: str) -> Any:
    entry = registered(kind)[name]
    try:
        return entry.load()
    except Exception as error:
        if (release := _release(entry)) is None:
            raise
        raise PluginError(
            f"{entry.value}, which {release} registers among the {kind}, cannot be loaded "
            f"({type(error).__name__}: {error}). Upgrade or uninstall that package."
        ) from error


def load_plugins(kind: PluginKind) -> dict[str, Any]:
    return {name: load_plugin(kind, name) for name in registered(kind)}


def plugin_inputs(kind: PluginKind, name: str | None = None) -> dict[str, str]:
    """Return the key inputs for one plugin, or all of a kind: their packages and versions.

    Built-in plugins add nothing, because they have version constants of their own.
    """
    entries = registered(kind).values() if name is None else [registered(kind)[name]]
    releases = sorted({release for entry in entries if (release := _release(entry))})
    return {f"plugin for {kind}": ", ".join(releases)} if releases else {}


@functools.cache
def _installed() -> Any:
    """Return the entry points of all groups at once, because each search reads every installed package."""
    return entry_points()


@functools.cache
def _release(entry: EntryPoint) -> str | None:
    """Return the package and version, such as `edgefirst-nanodet 0.1.0`, or None for this package."""
    assert entry.dist is not None
    return None if entry.module.startswith("edgefirst_assets.") else f"{entry.dist.name} {entry.dist.version}"

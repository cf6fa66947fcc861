"""Record a project's sessions as a frozen set."""

from collections.abc import Sequence
from pathlib import Path

from edgefirst_assets.captures.discovery.frozen import freeze, set_path
from edgefirst_assets.config import name_of_a_set
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.pipeline.outputs import check_output
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.storage.store import publish_bytes


def freeze_set(
    project: Project, name: str, sessions: Sequence[str] | None, *, force: bool
) -> tuple[Path, int]:
    """Write the set's file. Return its path and its number of sessions."""
    try:
        path = set_path(project.config_path, name_of_a_set(name))
    except ValueError as error:
        raise ConfigError(f"Cannot freeze: {error}.") from None
    check_output(path, project.config_path, is_replaceable=_is_a_set, kind="a frozen set", among_sets=True)
    names = sorted({project.source(each).name for each in sessions or project.sessions})
    content = freeze(map(project.source, names), project.config, project.store.memo).to_bytes()
    if path.exists() and path.read_bytes().split() != content.split() and not force:
        raise ConfigError(f"{path} exists, and differs. Choose another name, or replace it with --force.")
    publish_bytes(path, content)
    return path, len(names)


def _is_a_set(path: Path) -> bool:
    """Return whether the file is a frozen set, even one that a merge or an edit has damaged."""
    return path.is_file() and b'"sessions"' in path.read_bytes() and not path.is_symlink()

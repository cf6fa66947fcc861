"""Write a project's sessions down as a frozen set."""

from collections.abc import Sequence
from pathlib import Path

from edgefirst_assets.buckets.paths import is_inside
from edgefirst_assets.captures.discovery.frozen import freeze, set_path
from edgefirst_assets.config import name_of_a_set
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.storage.store import publish_bytes


def freeze_set(
    project: Project, name: str, sessions: Sequence[str] | None, *, force: bool
) -> tuple[Path, int]:
    """Returns the file, and its number of sessions."""
    try:
        path = set_path(project.config_path, name_of_a_set(name))
    except ValueError as error:
        raise ConfigError(f"Cannot freeze: {error}.") from None
    if is_inside(path, project.config.sessions):
        raise ConfigError(f"{path} would be among the sessions, which are only read. Move the config out.")
    names = sorted({project.source(each).name for each in sessions or project.sessions})
    content = freeze(map(project.source, names), project.config, project.store.memo).to_bytes()
    if path.exists() and path.read_bytes().split() != content.split() and not force:
        raise ConfigError(f"{path} exists, and differs. Choose another name, or replace it with --force.")
    publish_bytes(path, content)
    return path, len(names)

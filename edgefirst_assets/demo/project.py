"""Write the demo's folder: sessions, models and config."""

import os
from pathlib import Path

from edgefirst_assets.demo.sessions import SESSIONS, Files
from edgefirst_assets.errors import ConfigError

_PACKAGE = Path(__file__).parent
_CONFIG = "edgefirst-assets.toml"
_MARKER = ".edgefirst-demo"  # a heading, and the files that the demo wrote


def create_demo(folder: Path) -> Path:
    """Write the demo and return its config's path. Missing files are restored; none is overwritten."""
    try:
        _fill(folder)
    except OSError as error:
        raise ConfigError(
            f"{error.filename or folder}: {error.strerror}. Choose another folder for the demo."
        ) from error
    return folder / _CONFIG


def is_a_demo(folder: Path) -> bool:
    return (folder / _MARKER).is_file()


def _fill(folder: Path) -> None:
    marker = folder / _MARKER
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()
    _, *names = marker.read_text(errors="replace").split("\n")
    if names and all((folder / name).exists() for name in names):
        return
    names = []
    for name, content in _files():
        names.append(name)
        # A folder that has been replaced by a link holds the user's own files.
        is_linked = any((folder / parent).is_symlink() for parent in Path(name).parents[:-1])
        if not (os.path.lexists(folder / name) or is_linked):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    marker.write_text("\n".join(["The demo wrote these files:", *names]))


def _files() -> Files:
    for path in [_PACKAGE / _CONFIG, *sorted(_PACKAGE.glob("models/*.onnx"))]:
        yield path.relative_to(_PACKAGE).as_posix(), path.read_bytes()
    for session in SESSIONS:
        for name, content in session.files():
            yield f"sessions/{session.name}/{name}", content

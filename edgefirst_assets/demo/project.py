"""Write the demo's folder: sessions, models and config."""

import hashlib
from pathlib import Path

from edgefirst_assets.demo.sessions import SESSIONS, Files
from edgefirst_assets.errors import ConfigError

_PACKAGE = Path(__file__).parent
_CONFIG = "edgefirst-assets.toml"
_MARKER = ".edgefirst-demo"  # the release of the demo that the folder holds, and the files it wrote


def create_demo(folder: Path) -> Path:
    """Return the config's path. Missing files are restored, and edits stay until the demo itself changes."""
    try:
        _fill(folder)
    except OSError as error:
        raise ConfigError(
            f"{error.filename or folder}: {error.strerror}. Choose another folder for the demo."
        ) from error
    return folder / _CONFIG


def _fill(folder: Path) -> None:
    marker = folder / _MARKER
    if not marker.exists():
        if folder.exists() and any(folder.iterdir()):
            raise ConfigError(
                f"{folder} holds other files, which the demo could overwrite. Name a new folder."
            )
        folder.mkdir(parents=True, exist_ok=True)
        marker.touch()
    release = _release()
    known, *names = marker.read_text(errors="replace").split("\n")
    if known == release and all((folder / name).exists() for name in names):
        return
    names = []
    for name, content in _files():
        names.append(name)
        path = folder / name
        if not path.exists() or (known != release and path.read_bytes() != content):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    marker.write_text("\n".join([release, *names]))


def _release() -> str:
    sources = sorted(path for pattern in ("*.py", _CONFIG, "models/*") for path in _PACKAGE.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _files() -> Files:
    for path in [_PACKAGE / _CONFIG, *sorted(_PACKAGE.glob("models/*.onnx"))]:
        yield path.relative_to(_PACKAGE).as_posix(), path.read_bytes()
    for session in SESSIONS:
        for name, content in session.files():
            yield f"sessions/{session.name}/{name}", content

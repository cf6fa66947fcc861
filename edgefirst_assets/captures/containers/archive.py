"""ZIP archives, read in place. Nothing is extracted, so a member's path cannot be used to write a file."""

import lzma
import zipfile
import zlib
from pathlib import Path

from edgefirst_assets.buckets.paths import Place
from edgefirst_assets.captures.filenames import is_hidden
from edgefirst_assets.errors import SessionError
from edgefirst_assets.schema.limits import FREE_EXPANSION_BYTES, MAX_EXPANSION, MAX_FOLDER_DEPTH

_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError, OverflowError)


class Archive:
    """A thread-safe ZIP reader. The file closes when this object is garbage-collected."""

    def __init__(self, path: Place) -> None:
        try:
            self._zip = _open(path)
        except (OSError, *_DAMAGE) as error:
            raise SessionError(f"{path} is not a valid ZIP archive ({error}). Copy it again.") from error
        self.members: dict[str, zipfile.ZipInfo] = {}
        for info in self._zip.infolist():
            name = info.filename.replace("\\", "/")
            parts = [part for part in name.split("/") if part != "."]
            if name.startswith("/") or ".." in parts:
                raise SessionError(f"{path}: {name} leads outside the archive. Pack it with relative paths.")
            if len(parts) > MAX_FOLDER_DEPTH:
                raise SessionError(f"{path}: {name} is over {MAX_FOLDER_DEPTH} folders deep. Move it up.")
            if name.endswith("/") or any(map(is_hidden, parts)):
                continue
            if self.members.setdefault("/".join(parts), info) is not info:
                raise SessionError(f"{path} holds {name} twice. Pack it again with one of them.")
        unpacked = sum(info.file_size for info in self.members.values())
        if unpacked > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * path.stat().st_size):
            raise SessionError(
                f"{path} would unpack to {unpacked:,} bytes, over the limit of {MAX_EXPANSION} to 1. "
                "If you trust it, unpack it yourself."
            )

    def read(self, member: str) -> bytes:
        """Return a member's bytes. Failures raise OSError, as for a plain file."""
        try:
            info = self.members[member]
            with self._zip.open(info) as file:
                return file.read(info.file_size)
        except KeyError:
            raise FileNotFoundError(member) from None
        except _DAMAGE as error:
            raise OSError(str(error)) from error


def _open(place: Place) -> zipfile.ZipFile:
    path = place if isinstance(place, Path) else place.open("rb")
    try:
        return zipfile.ZipFile(path, metadata_encoding="utf-8")  # macOS writes UTF-8 without the flag
    except UnicodeDecodeError:
        return zipfile.ZipFile(path)

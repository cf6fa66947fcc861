"""Read the metadata files appended to a TFLite model, which LiteRT does not expose."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.model_info import Graph

_LARGEST_EMBEDDED_BYTES = 1 << 24


class LiteRtFile:
    def __init__(self, path: Path) -> None:
        self._path = path

    def companions(self) -> tuple[str, ...]:
        return ()

    def declared(self, described: Mapping[str, Any]) -> tuple[Graph, dict[str, bytes]]:
        return Graph.model_validate(described), self._appended_files()

    def _appended_files(self) -> dict[str, bytes]:
        if not zipfile.is_zipfile(self._path):
            return {}
        try:
            with zipfile.ZipFile(self._path) as archive:
                entries = [
                    entry for entry in archive.infolist() if entry.file_size <= _LARGEST_EMBEDDED_BYTES
                ]
                return {entry.filename: archive.read(entry) for entry in entries}
        except (zipfile.BadZipFile, zlib.error) as error:
            raise ModelError(
                f"its embedded metadata is damaged: {error}. Export or copy it again."
            ) from error

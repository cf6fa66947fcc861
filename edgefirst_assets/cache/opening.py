"""Open one `.db` file, whichever tool wrote it, while the pipeline may be replacing it."""

import os
from dataclasses import dataclass
from pathlib import Path

from edgefirst_assets.cache import layout, validator_layout
from edgefirst_assets.cache.layout import CacheFile
from edgefirst_assets.cache.seal import read_seal
from edgefirst_assets.cache.session_file import SessionFile
from edgefirst_assets.cache.validator_file import ValidatorFile
from edgefirst_assets.errors import StoreError
from edgefirst_assets.imaging.tensors import TensorSettings
from edgefirst_assets.storage.hashing import signature
from edgefirst_assets.storage.lmdb_reading import LmdbFile, identity_of
from edgefirst_assets.storage.store import Stamp


@dataclass(frozen=True)
class Opener:
    verify: bool
    stored_as: TensorSettings | None

    def open(self, path: Path, *, trusted_version: str | None = None) -> CacheFile:
        """Open a cache file. One whose version is `trusted_version` is not verified again."""
        try:
            # Try again if the file was replaced meanwhile. Holding it keeps its inode from being reused.
            while True:
                with path.open("rb") as held:
                    stat = os.fstat(held.fileno())
                    try:
                        opened = self._open(path, stat, trusted_version)
                    except StoreError:
                        if identity_of(path) == (stat.st_dev, stat.st_ino):
                            raise
                    else:
                        if identity_of(path) == (stat.st_dev, stat.st_ino):
                            return opened
        except OSError as error:
            raise StoreError(f"{path}: {error.strerror}. Build it with `edgefirst-assets run`.") from error

    def _open(self, path: Path, stat: os.stat_result, trusted_version: str | None) -> CacheFile:
        damaged = StoreError(f"{path} is damaged. Build it again with `edgefirst-assets run`.")
        if seal := read_seal(path):
            version = seal.checksum.hex()
            if self.verify and version != trusted_version and not seal.matches(path):
                raise damaged
            try:
                Stamp.from_json(seal.stamp_json, path)  # refuses a newer format
            except (ValueError, KeyError):
                raise damaged from None
            return SessionFile(LmdbFile(path), version)
        file = LmdbFile(path)
        if file.databases >= set(layout.DATABASES):
            raise damaged
        if not file.databases >= set(validator_layout.DATABASES):
            raise StoreError(f"{path} is not a cache of edgefirst-assets or of edgefirst-validator.")
        return ValidatorFile(file, signature(stat), self.stored_as)

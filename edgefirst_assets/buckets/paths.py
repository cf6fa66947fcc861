"""A path in a bucket, with the part of the `pathlib.Path` interface that reading needs."""

import errno
import io
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self, TypeAlias

import xxhash

from edgefirst_assets.buckets.downloads import open_object
from edgefirst_assets.buckets.s3 import SCHEME, list_objects, status_of
from edgefirst_assets.errors import BucketError


@dataclass
class _Folder:
    files: dict[str, os.stat_result] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)


@dataclass
class _Listed:
    """Cached listings, by folder. A request for every lookup would be far too slow."""

    folders: dict[str, _Folder] = field(default_factory=dict)
    tree: dict[str, _Folder] = field(default_factory=dict)  # only the latest tree, as each may be large


@dataclass(frozen=True)
class BucketPath:
    """An S3 path. Paths derived from it share its cached listings, which only `list_tree` refreshes."""

    url: str  # without a `/` at its end
    _listed: _Listed = field(default_factory=_Listed, compare=False, repr=False)

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> Self:
        return replace(self, url=f"{self.url}/{name}") if name else self

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return posixpath.splitext(self.name)[0]

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1]

    @property
    def parent(self) -> Self:
        return self if self._is_bucket else replace(self, url=self.url.rpartition("/")[0])

    def with_suffix(self, suffix: str) -> Self:
        return self.parent / (self.stem + suffix)

    def is_file(self) -> bool:
        return not self._is_bucket and self.name in self.parent._folder().files

    def is_dir(self) -> bool:
        """Return whether this is a folder, without listing its parent, which credentials often forbid."""
        parent = self._listed.tree.get(self.parent.url) or self._listed.folders.get(self.parent.url)
        if parent is not None and not self._is_bucket:
            return self.name in parent.folders
        return bool(self._folder().files or self._folder().folders)

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def iterdir(self) -> Iterator[Self]:
        return (self / name for name in sorted({*self._folder().files, *self._folder().folders}))

    def stat(self) -> os.stat_result:
        """Return the status of a file. For a folder, use `folder_status`."""
        if not self.is_file():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.url)
        return self.parent._folder().files[self.name]

    lstat = stat

    def folder_status(self) -> os.stat_result:
        """Return a status that changes when the names of the folder's files do."""
        names = "/".join(self._folder().files).encode()
        return status_of(0, 0, xxhash.xxh3_128_intdigest(names), is_folder=True)

    def open(self, _mode: Literal["rb"]) -> io.BufferedReader:
        return open_object(self.url, self.stat())

    def read_bytes(self) -> bytes:
        status = self.stat()
        with open_object(self.url, status) as file:
            return file.read(status.st_size)

    def list_tree(self) -> dict[str, os.stat_result]:
        """List every file below this folder afresh, keyed by its relative path."""
        found = self._list(is_deep=True)
        tree: dict[str, _Folder] = defaultdict(_Folder, {self.url: _Folder()})
        files = {key: status for key, status in found.items() if status and key and not key.endswith("/")}
        for key in found:
            *folders, name = key.split("/")
            url = self.url
            for folder in folders:
                tree[url].folders.add(folder)
                url = f"{url}/{folder}"
            tree[url].files.update({name: files[key]} if key in files else {})
        self._listed.tree = dict(tree)
        return files

    @property
    def _is_bucket(self) -> bool:
        return "/" not in self.url.removeprefix(SCHEME)

    def _folder(self) -> _Folder:
        folder = self._listed.tree.get(self.url) or self._listed.folders.get(self.url)
        if folder is None:
            found = self._list(is_deep=False)
            folder = self._listed.folders[self.url] = _Folder(
                {name: status for name, status in found.items() if status and name and name[-1] != "/"},
                {name[:-1] for name in found if name.endswith("/")},
            )
        return folder

    def _list(self, *, is_deep: bool) -> dict[str, os.stat_result | None]:
        found = list_objects(self.url, is_deep=is_deep)
        if odd := [key for key in found if "//" in f"/{key}"]:
            raise BucketError(
                f"{self.url}/{odd[0]} has `//` in its key, which no folder can have. Rename it."
            )
        return found


Place: TypeAlias = Path | BucketPath


def real_place(place: Place) -> str:
    """Return the path with symlinks resolved, or a bucket path's URL."""
    return os.path.realpath(place) if isinstance(place, Path) else place.url

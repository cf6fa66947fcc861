"""Download objects: many at once, or to a local path for a library that needs one."""

import contextlib
import shutil
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from edgefirst_assets.buckets.downloads import download_error
from edgefirst_assets.buckets.paths import BucketPath, Place
from edgefirst_assets.buckets.s3 import CONNECTIONS
from edgefirst_assets.errors import EdgeFirstError

_AHEAD_FILES = 4 * CONNECTIONS
_AHEAD_BYTES = 128 << 20


def prefetch(root: Place, files: Iterable[str]) -> Iterator[str]:
    """Yield the files in order. From a bucket, each is yielded once downloaded, while later ones download."""
    if isinstance(root, Path):
        yield from files
        return
    pending: deque[tuple[str, int, Future[None] | None]] = deque()
    threads = ThreadPoolExecutor(CONNECTIONS)

    def arrived() -> str:
        file, _, download = pending.popleft()
        if download:
            download.result()
        return file

    try:
        for file in files:
            path = root / file
            if path.is_file():
                pending.append((file, path.stat().st_size, threads.submit(_fetch, path)))
            else:  # it is inside a container or is missing, and its reader handles both
                pending.append((file, 0, None))
            while len(pending) > _AHEAD_FILES or sum(size for _, size, _ in pending) > _AHEAD_BYTES:
                yield arrived()
        while pending:
            yield arrived()
    finally:
        threads.shutdown(cancel_futures=True)


@contextlib.contextmanager
def local_copy(place: Place) -> Iterator[Path]:
    """Yield a local path to a file or folder, under the same name.

    Errors that mention the temporary copy are rewritten to name the original.
    """
    if isinstance(place, Path):
        yield place
        return
    with tempfile.TemporaryDirectory(prefix="edgefirst-assets-") as scratch:
        if place.is_file():
            folder, copy, files = place.parent, Path(scratch), [place.name]
        else:
            folder, copy, files = place, Path(scratch, place.name), _visible_files(place)
            copy.mkdir()
        for file in prefetch(folder, files):
            try:
                (copy / file).parent.mkdir(parents=True, exist_ok=True)
                with (folder / file).open("rb") as source, (copy / file).open("wb") as target:
                    shutil.copyfileobj(source, target)
            except OSError as error:
                raise download_error(str(folder / file), error) from error
        try:
            yield Path(scratch, place.name)
        except EdgeFirstError as error:
            error.args = tuple(str(each).replace(scratch, str(place.parent)) for each in error.args)
            raise


def _visible_files(folder: BucketPath) -> list[str]:
    """List the folder's files without hidden ones. This also drops keys with `..`, which would escape it."""
    return [file for file in folder.list_tree() if "/." not in f"/{file}"]


def _fetch(path: BucketPath) -> None:
    path.open("rb").close()

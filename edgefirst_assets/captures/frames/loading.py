"""Load the pixels of a session's frames from image files, archives, recordings and LMDBs."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgefirst_assets.buckets.copies import local_copy, prefetch
from edgefirst_assets.buckets.paths import Place
from edgefirst_assets.captures.containers.archive import Archive
from edgefirst_assets.captures.containers.recordings import RecordedPicture, Recording
from edgefirst_assets.captures.filenames import is_archive, is_lmdb, is_raw_dump, is_recording
from edgefirst_assets.captures.files.settings import RawFrames, read_raw_frames
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.captures.frames import raw_dumps
from edgefirst_assets.captures.frames.inventory import recorded_content
from edgefirst_assets.errors import SessionChangedError, SessionError
from edgefirst_assets.imaging.decoding import PixelRange, decode_image, encode_png
from edgefirst_assets.imaging.geometry import Fitted, plan_transform
from edgefirst_assets.imaging.headers import ImageError, opened, orientation_of
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.storage.hashing import hash_bytes, hash_file, signature

if TYPE_CHECKING:
    from edgefirst_assets.captures.containers.caffe import CaffeLmdb

FRAME_COLUMNS = ("name", "frame", "file", "content", "orientation", "size", "pixel_range")

_RECENT_PIXELS = 60_000_000  # about 90 MB of decoded video
_PLAIN_FORMATS = {"JPEG": ".jpeg", "PNG": ".png"}


@dataclass(frozen=True)
class FrameRef:
    """The columns of `schema.frames_of` that locate a frame and identify its expected content."""

    file: str
    content: str
    orientation: int
    size: tuple[int, int]
    pixel_range: PixelRange | None = None


def frame_refs(frames: pl.DataFrame) -> list[FrameRef]:
    rows = frames.select("file", "content", "orientation", "size", "pixel_range").iter_rows()
    return [
        FrameRef(file, content, orientation, tuple(size), pixel_range and tuple(pixel_range))
        for file, content, orientation, size, pixel_range in rows
    ]


@dataclass(frozen=True)
class SourceFrame(ABC):
    """A frame to decode. Its methods are thread-safe, and still work after `load_frames` has moved on."""

    ref: FrameRef
    path: str

    def rgb(self, at_least: tuple[int, int] | None = None) -> NDArray[np.uint8]:
        """Return the upright frame as H x W x 3 RGB.

        A JPEG may be decoded at 1/2, 1/4 or 1/8 scale, but no smaller than `at_least` (width, height).
        """
        with _reading(self.path):
            return self._rgb(at_least)

    def fitted(self, recipe: Recipe | None) -> Fitted:
        """Return the frame fitted to the recipe, as H x W x 3 RGB, and the transform that was applied.

        Without a recipe, the frame keeps its size.
        """
        if recipe is None:
            return self.rgb(), plan_transform(Recipe(*self.ref.size), self.ref.size)
        transform = plan_transform(recipe, self.ref.size)
        reduced = recipe.reduced_decode and recipe.window is None
        return transform.image_to_input(
            self.rgb(transform.placed[2:] if reduced else None), recipe
        ), transform

    def encoded(self) -> tuple[bytes, str]:
        """Return the bytes and suffix of an image file that is upright whether or not a viewer uses EXIF."""
        return encode_png(self.rgb()), ".png"

    @abstractmethod
    def _rgb(self, at_least: tuple[int, int] | None) -> NDArray[np.uint8]: ...


@dataclass(frozen=True)
class _ImageFrame(SourceFrame):
    read: Callable[[], bytes]

    def encoded(self) -> tuple[bytes, str]:
        with _reading(self.path), opened(content := self._verified()) as image:
            is_upright = self.ref.orientation == orientation_of(image) == 1
            is_plain = image.format in _PLAIN_FORMATS and image.mode in ("RGB", "L")
            if is_upright and is_plain and self.ref.pixel_range is None:
                return content, _PLAIN_FORMATS[str(image.format)]
        return super().encoded()

    def _rgb(self, at_least: tuple[int, int] | None) -> NDArray[np.uint8]:
        return decode_image(self._verified(), self.ref.orientation, at_least, self.ref.pixel_range)

    def _verified(self) -> bytes:
        content = self.read()
        if hash_bytes(content) != self.ref.content:
            raise _changed(self.path)
        return content


@dataclass(frozen=True)
class _RecordFrame(SourceFrame):
    database: "CaffeLmdb"
    key: str

    def _rgb(self, at_least: tuple[int, int] | None) -> NDArray[np.uint8]:
        try:
            datum = self.database[self.key]
        except KeyError:
            raise _changed(self.path) from None
        if datum.content() != self.ref.content:
            raise _changed(self.path)
        return decode_image(datum.data, self.ref.orientation, at_least) if datum.encoded else datum.rgb()


@dataclass(frozen=True)
class _RecordedFrame(SourceFrame):
    picture: RecordedPicture

    def _rgb(self, at_least: tuple[int, int] | None) -> NDArray[np.uint8]:
        return self.picture.rgb(self.ref.orientation, self.ref.pixel_range)


_Opener = Callable[[FrameRef, str], SourceFrame]


def load_frames(source: SessionSource, frames: Sequence[FrameRef]) -> Iterator[SourceFrame]:
    """Yield the frames lazily, in the order given.

    Recordings are decoded during iteration, so their frames load fastest in ascending order.
    """
    arrived = zip(frames, prefetch(source.root, (frame.file for frame in frames)), strict=True)
    return map(FrameLoader(source).load, (frame for frame, _ in arrived))


class FrameLoader:
    """Keeps the last container open, so that a recording continues from its position. Not thread-safe."""

    def __init__(self, source: SessionSource, *, browses: bool = False) -> None:
        """`browses` prepares for frames in any order, at the cost of some memory."""
        self._source, self._root, self._browses = source, source.root, browses
        self._container: str | None = None
        self._open_member: _Opener | None = None

    def load(self, ref: FrameRef) -> SourceFrame:
        if not (self._container and ref.file.startswith(f"{self._container}/")):
            container = _container_of(self._root, ref.file)
            with _reading(str(self._root / (container or ""))):
                self._open_member = (
                    _open_container(self._root / container, browses=self._browses) if container else None
                )
            self._container = container
        if self._open_member:
            return self._open_member(ref, ref.file.removeprefix(f"{self._container}/"))
        path = self._root / ref.file
        if is_raw_dump(ref.file):
            with _reading(str(path)):
                dump, layout = path.read_bytes(), self._raw_frames
                if layout is None or raw_dumps.content_of(dump, layout) != ref.content:
                    raise _changed(str(path))
                return _RecordedFrame(ref, str(path), raw_dumps.picture_of(dump, layout))
        return _ImageFrame(ref, str(path), path.read_bytes)

    @cached_property
    def _raw_frames(self) -> RawFrames | None:
        return read_raw_frames(self._source)


def _container_of(root: Place, file: str) -> str | None:
    parts = file.split("/")
    for depth, part in enumerate(parts[:-1], 1):
        if is_archive(part) or is_recording(part) or is_lmdb(part):
            container = "/".join(parts[:depth])
            if (root / container).is_file():
                return container
    return None


def _open_container(path: Place, *, browses: bool) -> _Opener:
    if is_archive(path.name):
        archive = Archive(path)
        return lambda ref, member: _ImageFrame(ref, f"{path}/{member}", lambda: archive.read(member))
    if is_lmdb(path.name):
        from edgefirst_assets.captures.containers.caffe import CaffeLmdb  # loads protobuf

        with local_copy(path) as copy:  # the memory map outlives the temporary copy
            database = CaffeLmdb(copy)
        return lambda ref, key: _RecordFrame(ref, f"{path}/{key}", database, key)
    return _Player(path, browses=browses).frame


class _Player:
    """Decodes a recording forwards. To browse, it also seeks, and keeps the last pictures."""

    def __init__(self, path: Place, *, browses: bool) -> None:
        self._path, self._browses = path, browses
        self._signature = signature(path.stat())
        self._hash = hash_file(path)
        self._recording: Recording | None = None
        self._pictures: Iterator[RecordedPicture] = iter(())
        self._last: tuple[str, int] | None = None  # the topic and the number
        self._recent: dict[tuple[str, int], RecordedPicture] = {}

    def frame(self, ref: FrameRef, member: str) -> SourceFrame:
        topic, _, number = member.rpartition("/")
        if recorded_content(self._hash, member) != ref.content:
            raise _changed(str(self._path))
        with _reading(f"{self._path}/{member}"):
            picture = self._recent.get((topic, int(number))) or self._decode(topic, int(number), ref.size)
            if signature(self._path.stat()) != self._signature:
                raise _changed(str(self._path))
            if picture is None:
                raise ImageError("cannot be decoded")
        return _RecordedFrame(ref, f"{self._path}/{member}", picture)

    def _decode(self, topic: str, number: int, size: tuple[int, int]) -> RecordedPicture | None:
        if self._recording is None or (self._recording.topic or "") != topic:
            self._recording, self._last = Recording(self._path, topic or None), None
        start = self._recording.keyframe_before(number) if self._browses else 0
        if self._last is None or not start - 1 <= self._last[1] < number:
            self._pictures = self._recording.pictures(start)
        self._last = None
        kept = _RECENT_PIXELS // (size[0] * size[1]) if self._browses else 0
        for picture in self._pictures:
            self._recent[topic, picture.number] = picture
            while len(self._recent) > kept:
                del self._recent[next(iter(self._recent))]
            if picture.number == number:
                self._last = topic, number
                return picture
        return None


def _changed(path: str) -> SessionChangedError:
    return SessionChangedError(f"{path} changed after the session's labels were read. Run again.")


@contextlib.contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise SessionChangedError(
            f"{path} is not there. If it was removed after the labels were read, run again."
        ) from None
    except OSError as error:
        raise SessionError(f"{path} cannot be read: {error.strerror or error}. Copy it again.") from error
    except ImageError as error:
        raise SessionError(f"{path} {error}. Copy or export it again, or remove it.") from error

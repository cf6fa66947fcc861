"""Every frame that a session holds, with its header checked."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from posixpath import basename, dirname
from typing import Any, NamedTuple

from edgefirst_assets.buckets.copies import local_copy
from edgefirst_assets.captures.containers.recordings import Recording
from edgefirst_assets.captures.filenames import (
    is_image,
    is_lmdb,
    is_raw_dump,
    is_recording,
    sequence_of,
    stem_of,
    to_nfc,
    without_suffix,
)
from edgefirst_assets.captures.files.hashes import UNREADABLE
from edgefirst_assets.captures.files.session_files import SessionFiles
from edgefirst_assets.captures.files.settings import RawFrames, ReaderSettings
from edgefirst_assets.captures.findings import Code, Findings, UnreadableFileError
from edgefirst_assets.captures.frames import raw_dumps
from edgefirst_assets.captures.version import READER_VERSION
from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.imaging.headers import Header, ImageError, read_header
from edgefirst_assets.imaging.traits import PixelTraits, traits_of_file
from edgefirst_assets.storage.hashing import hash_bytes, hash_value
from edgefirst_assets.storage.memo import Memo
from edgefirst_assets.text.wording import counted, some_of

_BATCH_IMAGES = 32


class Probe(NamedTuple):
    """The cached facts about one frame: its content hash, its header and its pixel traits."""

    content: str = ""
    width: int = 0  # as stored
    height: int = 0
    orientation: int = 1
    problem: str | None = None
    traits: PixelTraits = PixelTraits()

    @classmethod
    def of(cls, fields: Sequence[Any]) -> "Probe":
        """Rebuild a Probe from its JSON form, which is a list of its fields."""
        return cls(*fields[:5])._replace(traits=PixelTraits(*fields[5]))


class Frame(NamedTuple):
    file: str  # a frame inside a file is `<that file>/<member>`
    stem: str
    probe: Probe
    recorded: tuple[str, int] | None = None  # the sequence name and frame number, if it is in a recording
    skipped: bool = False  # by `frame_stride`, or because it precedes the first keyframe
    stored_label: int | None = None  # in a Caffe record


def recorded_content(recording_hash: str, member: str) -> str:
    return hash_bytes(f"{recording_hash}/{member}".encode())


class Inventory:
    """Lists a session's frames. Probes are cached by content hash, so a label fix reopens no image."""

    def __init__(self, files: SessionFiles, hashes: dict[str, str], memo: Memo, findings: Findings) -> None:
        self._files, self._hashes, self._memo, self._findings = files, hashes, memo, findings
        self._topic = f"frames-{READER_VERSION}"
        self._known: dict[str, Any] = memo.get(self._topic, files.source.name) or {}
        self._used: dict[str, Any] = {}

    def frames(self, settings: ReaderSettings, *, not_frames: Collection[str]) -> list[Frame]:
        names = self._files.names
        frames = self._images([file for file in names if is_image(file) and file not in not_frames])
        for file in names:
            if is_raw_dump(file) and settings.raw_frames:
                frames.append(self._dump(file, settings.raw_frames))
            elif is_recording(file):
                frames += self._recorded(file, settings)
            elif is_lmdb(file):
                frames += self._records(file)
        if not settings.raw_frames and (dumps := list(filter(is_raw_dump, names))):
            cause = f"Raw dumps do not say their size and encoding: {some_of(dumps)}"
            remedy = f"Give those in session.toml, as in `{raw_dumps.example_setting(dumps[0])}`."
            if not frames:
                raise UnreadableFileError(dumps[0], cause, remedy)
            self._findings.add(
                Code.UNREAD_FRAMES, dumps[0], cause, remedy=f"{remedy} Or list them under `ignore_files`."
            )
        if self._used.keys() != self._known.keys():
            self._memo.put(self._topic, self._files.source.name, self._used)
        return frames

    def _images(self, images: list[str]) -> list[Frame]:
        def probe(file: str) -> Probe:
            archive = self._files.archive_of(file)
            key = f"{self._hashes[archive]}/{file}" if archive else self._hashes[file]
            if key not in self._known:
                try:
                    content = self._files.read(file)
                except UnreadableFileError as error:
                    return Probe(problem=error.cause)
                found = _probe(
                    hash_bytes(content), lambda: read_header(content), lambda: traits_of_file(content)
                )
                if not archive:
                    key = found.content
            else:
                found = Probe.of(self._known[key])
            self._used[key] = found
            return found

        batches = (images[start : start + _BATCH_IMAGES] for start in range(0, len(images), _BATCH_IMAGES))
        probed = parallel_map(
            lambda batch: [Frame(file, stem_of(file), probe(file)) for file in batch], batches
        )
        return [frame for batch in probed for frame in batch]

    def _dump(self, file: str, layout: RawFrames) -> Frame:
        def probe() -> Probe:
            dump = self._files.read(file)
            picture = cache(partial(raw_dumps.picture_of, dump, layout))
            return _probe(
                raw_dumps.content_of(dump, layout), lambda: picture().header(), lambda: picture().traits()
            )

        return Frame(file, stem_of(file), Probe.of(self._remembered(file, layout.model_dump_json(), probe)))

    def _remembered(self, file: str, variant: str | None, compute: Callable[[], Any]) -> Any:
        if self._hashes[file] == UNREADABLE:
            raise UnreadableFileError(file, "It cannot be opened", "Make it a readable file, or remove it.")
        key = hash_value([self._hashes[file], variant])
        self._used[key] = self._known[key] if key in self._known else compute()
        self._files.check_unchanged(file)
        return self._used[key]

    def _records(self, file: str) -> Iterator[Frame]:
        def scan() -> list[tuple[str, Probe, int | None]]:
            from edgefirst_assets.captures.containers.caffe import CaffeLmdb, check_pages  # loads protobuf

            with local_copy(self._files.source.root / file) as path:
                check_pages(path)
                database = CaffeLmdb(path)
            records = []
            for key in database.keys:
                try:
                    datum = database[key]
                    records.append((key, _probe(datum.content(), datum.header), datum.label))
                except ImageError as error:
                    records.append((key, Probe(problem=f"It {error}"), None))
            return records

        for key, probe, label in self._remembered(file, None, scan):
            yield Frame(f"{file}/{key}", stem_of(key.replace("/", "_")), Probe.of(probe), stored_label=label)

    def _recorded(self, file: str, settings: ReaderSettings) -> Iterator[Frame]:
        def scan() -> tuple[str | None, bool, list[str], list[Probe | None]]:
            recording = Recording(self._files.source.root / file, settings.camera_topic)
            probes = {
                picture.number: _probe("", picture.header, picture.traits) for picture in recording.pictures()
            }
            return (
                recording.topic,
                recording.is_cut,
                recording.others,
                [probes.get(n) for n in range(recording.count)],
            )

        topic, is_cut, others, probes = self._remembered(file, settings.camera_topic, scan)
        first = next((number for number, probe in enumerate(probes) if probe), None)
        if first is None:
            raise UnreadableFileError(file, "None of its frames can be decoded")
        if is_cut:
            self._findings.add(
                Code.CUT_RECORDING, file, f"It is cut off after {counted(len(probes), 'frame')}"
            )
        if others and topic:
            cause = f"Only the topic {topic} is read, not {some_of(others)}"
            self._findings.add(Code.LEFT_OUT, file, cause, remedy="To read another, set `camera_topic`.")
        elif others:
            self._findings.add(
                Code.UNREAD_FRAMES, file, f"Only its first video stream is read, not {some_of(others)}"
            )
        if first:
            cause = f"Decoding skips {counted(first, 'frame')} before the first keyframe"
            self._findings.add(Code.LEFT_OUT, file, cause)
        if between := sum(number % settings.frame_stride > 0 for number in range(first, len(probes))):
            subject = f"{counted(between, 'frame')} {'is' if between == 1 else 'are'}"
            cause = f"{subject} skipped because `frame_stride` is {settings.frame_stride}"
            self._findings.add(Code.LEFT_OUT, file, cause)
        sequence = to_nfc(without_suffix(basename(file)))
        for number, known in enumerate(probes):
            member = f"{topic}/{number}" if topic else str(number)
            probe = Probe.of(known) if known else Probe(problem="It cannot be decoded")
            yield Frame(
                file=f"{file}/{member}",
                stem=f"{sequence}_{number}",
                probe=probe._replace(content=recorded_content(self._hashes[file], member)),
                recorded=(sequence, number),
                skipped=number < first or number % settings.frame_stride > 0,
            )


def _probe(content: str, read: Callable[[], Header], look: Callable[[], PixelTraits] = PixelTraits) -> Probe:
    try:
        header, traits = read(), look()
    except ImageError as error:
        return Probe(content, problem=f"It {error}")
    return Probe(content, *header.size, header.orientation, traits=traits)


def is_in_sequence_folder(frame: Frame) -> bool:
    """Return whether the frame follows EdgeFirst's layout, `<sequence>/<sequence>_<n>.camera.jpeg`."""
    numbered = sequence_of(frame.stem) if ".camera." in frame.file else None
    return numbered is not None and numbered[0] == to_nfc(basename(dirname(frame.file)))

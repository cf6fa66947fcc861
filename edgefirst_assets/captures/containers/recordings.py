"""The numbered frames of video files, MCAP recordings and ROS bags."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.buckets.paths import Place
from edgefirst_assets.captures.filenames import MESSAGE_SUFFIXES, suffix_of
from edgefirst_assets.errors import MissingExtraError, SessionError
from edgefirst_assets.imaging.decoding import PixelRange, decode_image, to_rgb, turn_upright
from edgefirst_assets.imaging.headers import MAX_PIXELS, Header, check_size, read_header
from edgefirst_assets.imaging.raw import RawImage
from edgefirst_assets.imaging.traits import PixelTraits, traits_of_file, traits_of_pixels

if TYPE_CHECKING:
    import av

    from edgefirst_assets.captures.containers.camera_topics import CameraTopic

# FFmpeg detects the format by content, and would follow a playlist to files and hosts outside the session.
_CONTAINER_OPTIONS = {"protocol_whitelist": "none"}
_DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}
_INDEXED_CONTAINERS = ("mp4", "matroska")  # in others, a seek may miss its keyframe
_ORIENTATION_OF_ROTATION = {90: 8, 180: 3, 270: 6}  # degrees anticlockwise


@dataclass(frozen=True)
class RecordedPicture:
    number: int
    data: "av.VideoFrame | RawImage | bytes"

    def header(self) -> Header:
        if isinstance(self.data, bytes):
            return read_header(self.data)
        check_size(self.data.width, self.data.height)
        rotation = 0 if isinstance(self.data, RawImage) else round(self.data.rotation) % 360
        return Header((self.data.width, self.data.height), _ORIENTATION_OF_ROTATION.get(rotation, 1))

    def traits(self) -> PixelTraits:
        if isinstance(self.data, bytes):
            return traits_of_file(self.data)._replace(is_like_a_mask=False)
        is_plain = not isinstance(self.data, RawImage) and not _is_deep_grey(self.data)
        return PixelTraits() if is_plain else traits_of_pixels(_pixels(self.data))

    def rgb(self, orientation: int, pixel_range: PixelRange | None = None) -> NDArray[np.uint8]:
        """Return the frame as H x W x 3 RGB, with the EXIF `orientation` applied."""
        if isinstance(self.data, bytes):
            return decode_image(self.data, orientation, pixel_range=pixel_range)
        return turn_upright(to_rgb(_pixels(self.data), pixel_range), orientation)


def _is_deep_grey(frame: "av.VideoFrame") -> bool:
    """Return whether the frame is 16-bit grey, as a thermal camera records it.

    10-bit colour video uses its whole range, so it needs no `pixel_range`.
    """
    return frame.format.name in ("gray16le", "gray16be")


def _pixels(data: "av.VideoFrame | RawImage") -> NDArray[Any]:
    if isinstance(data, RawImage):
        return data.pixels()
    from av.video.reformatter import VideoReformatter

    # The frame's own reformatter must not be shared between threads.
    return (
        VideoReformatter().reformat(data, format="gray16le" if _is_deep_grey(data) else "rgb24").to_ndarray()
    )


class Recording:
    """A video file, MCAP file or ROS bag, with frames numbered from 0.

    A frame that cannot be decoded keeps its number, so that later labels stay aligned.
    """

    def __init__(self, path: Place, topic: str | None = None) -> None:
        self.path = path
        self.topic = topic  # `pictures` chooses one if this is None
        self.count = 0  # known once `pictures` is exhausted, as are the next two
        self.is_cut = False
        self.others: list[str] = []  # the topics or streams that are not read

    def pictures(self, start: int = 0) -> Iterator[RecordedPicture]:
        """Yield the frames from `start`, which is 0 or comes from `keyframe_before`."""
        with self._explaining_errors():
            from edgefirst_assets.captures.containers.camera_topics import CameraTopic

            if suffix_of(self.path.name) in MESSAGE_SUFFIXES:
                yield from self._from_messages(CameraTopic(self.path, self.topic))
            else:
                yield from self._from_video(start)

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            import av

            try:
                yield
            except (av.FFmpegError, OSError) as error:
                raise SessionError(
                    f"{self.path} is not a readable recording ({error.strerror}). Copy it again, or remove "
                    "it."
                ) from error
        except ImportError as error:
            raise MissingExtraError(f"Reading {self.path}", "video") from error

    @contextlib.contextmanager
    def _video_stream(self) -> Iterator[Any]:
        import av

        with (
            self.path.open("rb") as file,
            av.open(file, "r", options=dict(_CONTAINER_OPTIONS), metadata_errors="replace") as container,
        ):
            cover = av.stream.Disposition.attached_pic
            videos = [stream for stream in container.streams.video if not stream.disposition & cover]
            self.others = [f"stream {stream.index}" for stream in videos[1:]]
            if not videos or videos[0].codec_context is None:
                raise SessionError(f"{self.path} holds no video that can be decoded. Convert or remove it.")
            videos[0].codec_context.options = dict(_DECODER_OPTIONS)
            yield videos[0]

    @cached_property
    def _index(self) -> tuple[dict[int, int], dict[int, int]]:
        """A video's frame numbers by time, and its keyframes' times by number. It may have no times."""
        with self._video_stream() as stream:
            packets = [
                (each.pts, each.is_discard, each.is_keyframe)
                for each in stream.container.demux(stream)
                if each.size
            ]
            # An AVI stores no presentation times, and counts the frames that the camera dropped.
            is_avi = stream.container.format.name == "avi"
            self.is_cut = len(packets) < stream.frames and not is_avi
            can_seek = any(name in stream.container.format.name for name in _INDEXED_CONTAINERS)
        times = [time for time, is_discarded, _ in packets if not is_discarded]
        self.count = len(times)
        is_timed = None not in times and len(set(times)) == len(times) and not is_avi
        numbers = {time: number for number, time in enumerate(sorted(times))} if is_timed else {}
        return numbers, {
            numbers[time]: time for time, _, is_key in packets if can_seek and is_key and time in numbers
        }

    def keyframe_before(self, number: int) -> int:
        """Return the last frame up to `number` at which decoding can start."""
        if suffix_of(self.path.name) in MESSAGE_SUFFIXES:
            return 0
        with self._explaining_errors():
            return max((each for each in self._index[1] if each <= number), default=0)

    def frame_rate(self) -> float | None:
        """Return a video's mean number of frames a second, if it says."""
        with self._explaining_errors(), self._video_stream() as stream:
            return float(stream.average_rate) if stream.average_rate else None

    def _from_video(self, start: int) -> Iterator[RecordedPicture]:
        numbers, keyframes = self._index
        is_timed = bool(numbers)
        with self._video_stream() as stream:
            if start:
                stream.container.seek(keyframes[start], stream=stream)
            frames = (
                frame for packet in stream.container.demux(stream) for frame in _decoded(stream, packet)
            )
            for position, frame in enumerate(frames):
                number = numbers.get(frame.pts) if is_timed else position
                if number is not None and not frame.is_corrupt:
                    yield RecordedPicture(number, frame)

    def _from_messages(self, messages: "CameraTopic") -> Iterator[RecordedPicture]:
        import av

        self.topic, self.others = messages.topic, messages.others
        decoder: Any = None
        for number, (data, codec) in enumerate(messages):
            self.count = number + 1
            if codec is None or not isinstance(data, bytes):
                yield RecordedPicture(number, data)
            elif data:
                if decoder is None:
                    decoder = av.CodecContext.create(codec, "r")
                    decoder.options = dict(_DECODER_OPTIONS)
                packet = av.Packet(data)
                packet.pts = number
                yield from _numbered(_decoded(decoder, packet))
        if decoder is not None:
            yield from _numbered(_decoded(decoder, None))
        self.is_cut = messages.is_cut


def _decoded(decoder: Any, packet: object) -> list[Any]:
    import av

    try:
        return list(decoder.decode(packet))
    except av.FFmpegError:  # the packet is damaged or precedes the first keyframe, so its frame is skipped
        return []


def _numbered(frames: list[Any]) -> list[RecordedPicture]:
    return [
        RecordedPicture(frame.pts, frame)
        for frame in frames
        if frame.pts is not None and not frame.is_corrupt
    ]

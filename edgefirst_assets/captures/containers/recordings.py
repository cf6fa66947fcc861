"""The numbered frames of video files and MCAP recordings."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.captures.filenames import suffix_of
from edgefirst_assets.errors import MissingExtraError, SessionError
from edgefirst_assets.imaging.decoding import decode_image, turn_upright
from edgefirst_assets.imaging.headers import MAX_PIXELS, Header, check_size, read_header

if TYPE_CHECKING:
    import av

    from edgefirst_assets.captures.containers.mcap_camera import CameraMessages

# FFmpeg would otherwise go by the content, and follow a playlist to files outside the session.
_DEMUXERS = "mov,matroska,avi,mpeg,mpegts,mpegvideo,h264,hevc"
_DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}
_ORIENTATION_OF_ROTATION = {90: 8, 180: 3, 270: 6}  # degrees anticlockwise


@dataclass(frozen=True)
class RecordedPicture:
    number: int
    data: "av.VideoFrame | bytes"

    def header(self) -> Header:
        if isinstance(self.data, bytes):
            return read_header(self.data)
        check_size(self.data.width, self.data.height)
        orientation = _ORIENTATION_OF_ROTATION.get(round(self.data.rotation) % 360, 1)
        return Header((self.data.width, self.data.height), orientation)

    def rgb(self, orientation: int) -> NDArray[np.uint8]:
        """H x W x 3 RGB."""
        if isinstance(self.data, bytes):
            return decode_image(self.data, orientation)
        from av.video.reformatter import VideoReformatter

        # The frame's own reformatter must not be shared between threads.
        return turn_upright(VideoReformatter().reformat(self.data, format="rgb24").to_ndarray(), orientation)


class Recording:
    """Frames count from 0. One that cannot be decoded keeps its number, so later labels stay in place."""

    def __init__(self, path: Path, topic: str | None = None) -> None:
        self.path = path
        self.topic = topic  # of an MCAP; `pictures` chooses one if this is None
        self.count = 0  # known once `pictures` is exhausted, as is `is_cut`
        self.is_cut = False

    def pictures(self) -> Iterator[RecordedPicture]:
        try:
            import av

            from edgefirst_assets.captures.containers.mcap_camera import CameraMessages
        except ImportError as error:
            raise MissingExtraError(f"Reading {self.path}", "video") from error
        try:
            if suffix_of(self.path.name) == ".mcap":
                yield from self._from_messages(CameraMessages(self.path, self.topic))
            else:
                yield from self._from_video()
        except (av.FFmpegError, OSError) as error:
            raise SessionError(
                f"{self.path} is not a readable recording ({error.strerror}). Copy it again, or remove it."
            ) from error

    @contextlib.contextmanager
    def _video_stream(self) -> Iterator[Any]:
        import av

        options = {"format_whitelist": _DEMUXERS}
        with av.open(str(self.path.absolute()), options=options, metadata_errors="replace") as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise SessionError(f"{self.path} holds no video that can be decoded. Convert or remove it.")
            container.streams.video[0].codec_context.options = dict(_DECODER_OPTIONS)
            yield container.streams.video[0]

    def _from_video(self) -> Iterator[RecordedPicture]:
        with self._video_stream() as stream:
            packets = [(each.pts, each.is_discard) for each in stream.container.demux(stream) if each.size]
            # An AVI stores no presentation times, and counts the frames that the camera dropped.
            is_avi = stream.container.format.name == "avi"
            self.is_cut = len(packets) < stream.frames and not is_avi
        times = [time for time, is_discarded in packets if not is_discarded]
        self.count = len(times)
        is_timed = None not in times and len(set(times)) == len(times) and not is_avi
        numbers = {time: number for number, time in enumerate(sorted(times))} if is_timed else {}
        with self._video_stream() as stream:
            frames = (
                frame for packet in stream.container.demux(stream) for frame in _decoded(stream, packet)
            )
            for position, frame in enumerate(frames):
                number = numbers.get(frame.pts) if is_timed else position
                if number is not None and not frame.is_corrupt:
                    yield RecordedPicture(number, frame)

    def _from_messages(self, messages: "CameraMessages") -> Iterator[RecordedPicture]:
        import av

        self.topic = messages.topic
        decoder: Any = None
        for number, (codec, data) in enumerate(messages):
            self.count = number + 1
            if codec is None:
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
    except av.FFmpegError:  # before the first keyframe, or damaged: its number is then missing
        return []


def _numbered(frames: list[Any]) -> list[RecordedPicture]:
    return [
        RecordedPicture(frame.pts, frame)
        for frame in frames
        if frame.pts is not None and not frame.is_corrupt
    ]

"""The camera messages of an MCAP recording, in ROS 2's CDR encoding."""

import contextlib
import struct
from collections.abc import Iterator
from pathlib import Path

from mcap.reader import SeekingReader
from mcap.records import Channel, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader

from edgefirst_assets.captures.limits import MAX_IMAGE_BYTES
from edgefirst_assets.errors import SessionError

# The fields that follow the timestamp, by schema.
_LAYOUTS = {
    "foxglove_msgs/msg/CompressedVideo": ("frame_id", "data", "format"),
    "foxglove_msgs/msg/CompressedImage": ("frame_id", "data", "format"),
    "sensor_msgs/msg/CompressedImage": ("frame_id", "format", "data"),
}
_CODECS = {b"264": "h264", b"265": "hevc", b"hevc": "hevc", b"vp9": "vp9"}
_USUAL_TOPICS = ("/camera/h264", "/camera/jpeg")
_FIRST_FIELD = 12  # past the encapsulation header and the timestamp


class CameraMessages:
    """Yields (video codec, data) in the file's order. The codec is None for a still image."""

    def __init__(self, path: Path, topic: str | None) -> None:
        self._path = path
        self.is_cut = False
        self._channels = self._camera_channels()
        topics = sorted({topic for topic, _ in self._channels.values()})
        if not topics:
            raise SessionError(f"{path} is damaged, or has no compressed camera topic. Replace or remove it.")
        usual = [name for name in _USUAL_TOPICS if name in topics][:1]
        chosen = [topic] if topic else usual or topics
        if len(chosen) > 1 or chosen[0] not in topics:
            raise SessionError(
                f"{path} has the camera topics {', '.join(topics)}. Set `camera_topic` in session.toml."
            )
        self.topic = chosen[0]

    def __iter__(self) -> Iterator[tuple[str | None, bytes]]:
        layouts = {
            number: layout for number, (topic, layout) in self._channels.items() if topic == self.topic
        }
        for record in self._records():
            if isinstance(record, Message) and record.channel_id in layouts:
                fields = _fields(record.data, layouts[record.channel_id])
                form = fields.get("format", b"").lower()
                yield next((_CODECS[mark] for mark in _CODECS if mark in form), None), fields.get("data", b"")

    def _records(self) -> Iterator[McapRecord]:
        """From the start, because a recording that lost power has no index."""
        with self._path.open("rb") as file:
            try:
                yield from StreamReader(file, validate_crcs=True, record_size_limit=MAX_IMAGE_BYTES).records
            except Exception:  # mcap lets the errors of struct and of each decompressor through
                self.is_cut = True

    def _camera_channels(self) -> dict[int, tuple[str, tuple[str, ...]]]:
        summary = None
        with self._path.open("rb") as file, contextlib.suppress(Exception):
            summary = SeekingReader(file, record_size_limit=MAX_IMAGE_BYTES).get_summary()
        if summary and summary.channels and summary.schemas:
            records: list[McapRecord] = [*summary.schemas.values(), *summary.channels.values()]
        else:
            records = [record for record in self._records() if isinstance(record, Schema | Channel)]
        layouts = {record.id: _LAYOUTS.get(record.name) for record in records if isinstance(record, Schema)}
        return {
            record.id: (record.topic, layout)
            for record in records
            if isinstance(record, Channel) and (layout := layouts.get(record.schema_id))
        }


def _fields(message: bytes, layout: tuple[str, ...]) -> dict[str, bytes]:
    """Strings and byte sequences are both a length, aligned to four bytes, and that many bytes."""
    length_format = "<I" if message[1:2] == b"\x01" else ">I"
    fields, offset = {}, _FIRST_FIELD
    for name in layout:
        if offset + 4 > len(message):
            return {}
        (length,) = struct.unpack_from(length_format, message, offset)
        fields[name] = message[offset + 4 : offset + 4 + length]
        offset += 4 + length + -length % 4
    return fields

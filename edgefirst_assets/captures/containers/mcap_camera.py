"""The camera messages of an MCAP recording, in ROS 2's CDR encoding."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcap.reader import SeekingReader
from mcap.records import Channel, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from edgefirst_assets.captures.limits import MAX_IMAGE_BYTES
from edgefirst_assets.errors import SessionError

_FOXGLOVE_SCHEMAS = ("foxglove_msgs/msg/CompressedVideo", "foxglove_msgs/msg/CompressedImage")
_FOXGLOVE_FIELDS = "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
_SCHEMAS = (*_FOXGLOVE_SCHEMAS, "sensor_msgs/msg/CompressedImage")
_CODECS = {"264": "h264", "265": "hevc", "hevc": "hevc", "vp9": "vp9"}
_USUAL_TOPICS = ("/camera/h264", "/camera/jpeg")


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
        schemas = {
            number: schema for number, (topic, schema) in self._channels.items() if topic == self.topic
        }
        for record in self._records():
            if isinstance(record, Message) and record.channel_id in schemas:
                yield _picture(record.data, schemas[record.channel_id])

    def _records(self) -> Iterator[McapRecord]:
        """From the start, because a recording that lost power has no index."""
        with self._path.open("rb") as file:
            try:
                yield from StreamReader(file, validate_crcs=True, record_size_limit=MAX_IMAGE_BYTES).records
            except Exception:  # mcap lets the errors of struct and of each decompressor through
                self.is_cut = True

    def _camera_channels(self) -> dict[int, tuple[str, str]]:
        """The topic and the schema of each, by its id."""
        summary = None
        with self._path.open("rb") as file, contextlib.suppress(Exception):
            summary = SeekingReader(file, record_size_limit=MAX_IMAGE_BYTES).get_summary()
        if summary and summary.channels and summary.schemas:
            records: list[McapRecord] = [*summary.schemas.values(), *summary.channels.values()]
        else:
            records = [record for record in self._records() if isinstance(record, Schema | Channel)]
        names = {record.id: record.name for record in records if isinstance(record, Schema)}
        return {
            record.id: (record.topic, names[record.schema_id])
            for record in records
            if isinstance(record, Channel) and names.get(record.schema_id) in _SCHEMAS
        }


def _picture(message: bytes, schema: str) -> tuple[str | None, bytes]:
    """A damaged message has no data, and keeps its number."""
    try:
        fields: Any = _typestore().deserialize_cdr(message, schema)
    except Exception:  # rosbags lets the errors of struct, NumPy and its own assertions through
        return None, b""
    codec = next((_CODECS[mark] for mark in _CODECS if mark in fields.format.lower()), None)
    return codec, fields.data.tobytes()


@functools.cache
def _typestore() -> Typestore:
    """With definitions of our own, since recorders do not all embed theirs."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    for schema in _FOXGLOVE_SCHEMAS:
        store.register(get_types_from_msg(_FOXGLOVE_FIELDS, schema))
    return store

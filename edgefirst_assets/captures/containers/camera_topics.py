"""The camera topics of MCAP files and ROS bags."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from mcap.reader import SeekingReader
from mcap.records import Channel, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader
from rosbags import rosbag1, rosbag2

from edgefirst_assets.buckets.copies import local_copy
from edgefirst_assets.buckets.paths import Place
from edgefirst_assets.captures.containers.camera_messages import ENCODINGS, MessageType, Picture, picture_in
from edgefirst_assets.captures.filenames import suffix_of
from edgefirst_assets.errors import SessionError
from edgefirst_assets.limits import MAX_IMAGE_BYTES
from edgefirst_assets.text import some_of

_USUAL_TOPICS = ("/camera/h264", "/camera/jpeg")

_Channels = dict[int, tuple[str, MessageType]]  # the topic and the type of each, by its id


class _Log(Protocol):
    is_cut: bool

    def channels(self) -> _Channels: ...

    def messages(self, channels: _Channels) -> Iterator[tuple[int, bytes]]:
        """Each with its channel's id."""


class CameraTopic:
    """Yields the picture of each message, in the file's order."""

    def __init__(self, path: Place, topic: str | None) -> None:
        self._log: _Log = _Mcap(path) if suffix_of(path.name) == ".mcap" else _Bag(path)
        every = self._log.channels()
        cameras = {number: channel for number, channel in every.items() if channel[1].is_camera}
        topics = sorted({name for name, _ in cameras.values()})
        if not every:
            raise SessionError(f"{path} is damaged or empty: it has no topic. Copy it again, or remove it.")
        if not topics:
            found = some_of(sorted({f"{name} ({kind.name})" for name, kind in every.values()}))
            raise SessionError(
                f"{path} has no camera topic, only {found}. Record Image, CompressedImage or CompressedVideo "
                "messages, or list the file under `ignore_files` in session.toml."
            )
        # A raw topic beside a compressed one is usually its twin, or a depth map.
        compressed = sorted({name for name, kind in cameras.values() if not kind.is_raw})
        chosen = (
            [topic]
            if topic
            else [name for name in _USUAL_TOPICS if name in topics][:1] or compressed or topics
        )
        if len(chosen) > 1 or chosen[0] not in topics:
            raise SessionError(
                f"{path} has the camera topics {', '.join(topics)}. Set `camera_topic` in session.toml."
            )
        self.topic, self.others = chosen[0], [name for name in topics if name != chosen[0]]
        self._channels = {number: channel for number, channel in cameras.items() if channel[0] == self.topic}
        if unread := {kind.encoding for _, kind in self._channels.values()} - ENCODINGS:
            raise SessionError(
                f"{path}: {self.topic} is encoded as {min(unread)}. Convert it to ROS 1, ROS 2 or protobuf."
            )

    @property
    def is_cut(self) -> bool:
        return self._log.is_cut

    def __iter__(self) -> Iterator[Picture]:
        for number, message in self._log.messages(self._channels):
            yield picture_in(message, self._channels[number][1])


class _Mcap:
    def __init__(self, path: Place) -> None:
        self._path, self.is_cut = path, False

    def channels(self) -> _Channels:
        summary = None
        with self._path.open("rb") as file, contextlib.suppress(Exception):
            summary = SeekingReader(file, record_size_limit=MAX_IMAGE_BYTES).get_summary()
        if summary and summary.channels and summary.schemas:
            records: list[McapRecord] = [*summary.schemas.values(), *summary.channels.values()]
        else:
            records = [record for record in self._records() if isinstance(record, Schema | Channel)]
        schemas = {record.id: record for record in records if isinstance(record, Schema)}
        return {
            record.id: (record.topic, MessageType(schema.name, record.message_encoding, schema.data))
            for record in records
            if isinstance(record, Channel) and (schema := schemas.get(record.schema_id))
        }

    def messages(self, channels: _Channels) -> Iterator[tuple[int, bytes]]:
        for record in self._records():
            if isinstance(record, Message) and record.channel_id in channels:
                yield record.channel_id, record.data

    def _records(self) -> Iterator[McapRecord]:
        """From the start, because a recording that lost power has no index."""
        with self._path.open("rb") as file:
            try:
                yield from StreamReader(file, validate_crcs=True, record_size_limit=MAX_IMAGE_BYTES).records
            except Exception:  # mcap lets the errors of struct and of each decompressor through
                self.is_cut = True


class _Bag:
    """A ROS 1 bag, or the SQLite file of a ROS 2 bag. Messages come in the order of their times."""

    def __init__(self, path: Place) -> None:
        self._path, self.is_cut = path, False
        self._is_ros1 = suffix_of(path.name) == ".bag"

    def channels(self) -> _Channels:
        encoding = "ros1" if self._is_ros1 else "cdr"
        with local_copy(self._path) as path:
            try:
                with self._reader(path) as reader:
                    return {
                        each.id: (each.topic, MessageType(each.msgtype, encoding))
                        for each in reader.connections
                    }
            except Exception as error:  # rosbags lets the errors of struct and SQLite through
                raise SessionError(
                    f"{self._path} is not a whole ROS bag ({error}). If its recording broke off, reindex "
                    "a copy with ROS's own tools. Otherwise copy it again, or remove it."
                ) from error

    def messages(self, channels: _Channels) -> Iterator[tuple[int, bytes]]:
        with local_copy(self._path) as path:
            try:
                with self._reader(path) as reader:
                    wanted = [each for each in reader.connections if each.id in channels]
                    for connection, _, message in reader.messages(wanted):
                        yield connection.id, message
            except Exception:
                self.is_cut = True

    def _reader(self, path: Path) -> rosbag1.Reader | rosbag2.Reader:
        return rosbag1.Reader(path) if self._is_ros1 else rosbag2.Reader(path)

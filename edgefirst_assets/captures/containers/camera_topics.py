"""The camera topics of MCAP files and ROS bags."""

import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from google.protobuf import descriptor_pb2, message_factory
from mcap.reader import SeekingReader
from mcap.records import Channel, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from edgefirst_assets.buckets.copies import local_copy
from edgefirst_assets.buckets.paths import Place
from edgefirst_assets.captures.filenames import suffix_of
from edgefirst_assets.errors import SessionError
from edgefirst_assets.imaging.headers import opened
from edgefirst_assets.imaging.raw import RawImage
from edgefirst_assets.schema.limits import MAX_IMAGE_BYTES
from edgefirst_assets.text.wording import some_of

ENCODINGS = frozenset({"ros1", "cdr", "protobuf"})

_CAMERA_TYPE = re.compile(
    r"(sensor_msgs|foxglove(_msgs)?)[./](msg/)?(Image|RawImage|Compressed(Image|Video))"
)
_CODECS = {"264": "h264", "265": "hevc", "hevc": "hevc", "vp9": "vp9", "av1": "libdav1d"}
# Foxglove's types are defined here, because not every recorder embeds the definitions.
_COMPRESSED = "string frame_id\nuint8[] data\nstring format"
_ROS_FIELDS = {
    "CompressedImage": _COMPRESSED,
    "CompressedVideo": _COMPRESSED,
    "RawImage": "string frame_id\nuint32 width\nuint32 height\nstring encoding\nuint32 step\nuint8[] data",
}
_PROTOBUF_NUMBERS = {
    "CompressedImage": {"data": 2, "format": 3},
    "CompressedVideo": {"data": 3, "format": 4},
    "RawImage": {"width": 2, "height": 3, "encoding": 4, "step": 5, "data": 6},
}
_Field = descriptor_pb2.FieldDescriptorProto
_PROTOBUF_TYPES = {"data": _Field.TYPE_BYTES, "format": _Field.TYPE_STRING, "encoding": _Field.TYPE_STRING}

_USUAL_TOPICS = ("/camera/h264", "/camera/jpeg")


class MessageType(NamedTuple):
    name: str
    encoding: str
    definition: bytes = b""

    @property
    def is_camera(self) -> bool:
        return bool(_CAMERA_TYPE.fullmatch(self.name))

    @property
    def is_raw(self) -> bool:
        return "Compressed" not in self.name

    @property
    def short_name(self) -> str:
        return re.split(r"[./]", self.name)[-1]


class Picture(NamedTuple):
    data: bytes | RawImage  # empty for a damaged message, which keeps its frame number
    codec: str | None = None  # set if the data is a video packet


def picture_in(message: bytes, kind: MessageType) -> Picture:
    try:
        fields = _fields(message, kind)
        data = bytes(fields.data)
        if kind.is_raw:
            is_big_endian = bool(getattr(fields, "is_bigendian", False))
            return Picture(
                RawImage(fields.width, fields.height, fields.encoding, fields.step, data, is_big_endian)
            )
        if (encoding := fields.format.partition(";")[0].strip()).startswith("bayer_"):
            with opened(data) as image:  # the mosaic, compressed as a grey image
                mosaic = np.asarray(image)
            return Picture(RawImage(mosaic.shape[1], mosaic.shape[0], encoding, 0, mosaic.tobytes()))
        return Picture(data, next((_CODECS[mark] for mark in _CODECS if mark in fields.format.lower()), None))
    except Exception:  # the libraries leak errors from struct, NumPy and their own assertions
        return Picture(b"")


def _fields(message: bytes, kind: MessageType) -> Any:
    if kind.encoding == "protobuf":
        return _protobuf_class(kind).FromString(message)
    store = _typestore(is_ros1=kind.encoding == "ros1")
    name = f"{'sensor_msgs' if kind.name.startswith('sensor') else 'foxglove_msgs'}/msg/{kind.short_name}"
    return (
        store.deserialize_ros1(message, name)
        if kind.encoding == "ros1"
        else store.deserialize_cdr(message, name)
    )


@functools.cache
def _typestore(*, is_ros1: bool) -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    for name, fields in _ROS_FIELDS.items():
        definition = f"builtin_interfaces/Time timestamp\n{fields}"
        store.register(get_types_from_msg(definition, f"foxglove_msgs/msg/{name}"))
    return store


@functools.cache
def _protobuf_class(kind: MessageType) -> Any:
    files = descriptor_pb2.FileDescriptorSet.FromString(kind.definition).file
    if not files:
        message = files.add(name="foxglove.proto", package="foxglove").message_type.add(name=kind.short_name)
        for name, number in _PROTOBUF_NUMBERS[kind.short_name].items():
            field_type = _PROTOBUF_TYPES.get(name, _Field.TYPE_FIXED32)
            message.field.add(name=name, number=number, type=field_type, label=_Field.LABEL_OPTIONAL)
    return message_factory.GetMessages(files)[kind.name]


_Channels = dict[int, tuple[str, MessageType]]  # the topic and the type of each, by its id


class _Log(Protocol):
    is_cut: bool

    def channels(self) -> _Channels: ...

    def messages(self, channels: _Channels) -> Iterator[tuple[int, bytes]]:
        """Yield the channel id and the data of each message on these channels."""


class CameraTopic:
    """One camera topic of a recording. Iterating yields the image of each message, in file order."""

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
        # A raw topic beside a compressed one is usually the same camera.
        colour = [name for name in topics if "depth" not in name.lower()] or topics
        compressed = sorted({name for name, kind in cameras.values() if not kind.is_raw and name in colour})
        chosen = (
            [topic]
            if topic
            else [name for name in _USUAL_TOPICS if name in topics][:1] or compressed or colour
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
        """Yield the records by scanning from the start, because an interrupted recording has no index."""
        with self._path.open("rb") as file:
            try:
                yield from StreamReader(file, validate_crcs=True, record_size_limit=MAX_IMAGE_BYTES).records
            except Exception:  # mcap leaks errors from struct and from each decompressor
                self.is_cut = True


class _Bag:
    """A ROS 1 bag, or the SQLite file of a ROS 2 bag. Messages are read in timestamp order."""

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
            except Exception as error:  # rosbags leaks errors from struct and SQLite
                raise SessionError(
                    f"{self._path} is not a valid ROS bag ({error}). If recording was interrupted, reindex "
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

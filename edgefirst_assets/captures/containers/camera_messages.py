"""The picture in a camera message of ROS 1, ROS 2 or Foxglove's protobuf schemas."""

import functools
import re
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, message_factory
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from edgefirst_assets.imaging.raw import RawImage

ENCODINGS = frozenset({"ros1", "cdr", "protobuf"})

_CAMERA_TYPE = re.compile(
    r"(sensor_msgs|foxglove(_msgs)?)[./](msg/)?(Image|RawImage|Compressed(Image|Video))"
)
_CODECS = {"264": "h264", "265": "hevc", "hevc": "hevc", "vp9": "vp9", "av1": "libdav1d"}
# Foxglove's types, since recorders do not all embed their definitions.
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
    data: bytes | RawImage  # a damaged message has none, and keeps its number
    codec: str | None = None  # if the data are a packet of video


def picture_in(message: bytes, kind: MessageType) -> Picture:
    try:
        fields = _fields(message, kind)
        data = bytes(fields.data)
        if kind.is_raw:
            is_big_endian = bool(getattr(fields, "is_bigendian", False))
            return Picture(
                RawImage(fields.width, fields.height, fields.encoding, fields.step, data, is_big_endian)
            )
        return Picture(data, next((_CODECS[mark] for mark in _CODECS if mark in fields.format.lower()), None))
    except Exception:  # the libraries let the errors of struct, NumPy and their own assertions through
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

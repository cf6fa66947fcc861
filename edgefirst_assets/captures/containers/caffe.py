"""Read a Caffe LMDB of `Datum` records without depending on Caffe."""

import functools
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lmdb
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory
from numpy.typing import NDArray

from edgefirst_assets.captures.filenames import LMDB_NAME
from edgefirst_assets.errors import SessionError
from edgefirst_assets.imaging.decoding import decode_image
from edgefirst_assets.imaging.headers import Header, ImageError, check_size, read_header
from edgefirst_assets.storage.hashing import hash_bytes, hash_value
from edgefirst_assets.storage.lmdb_reading import open_shared

_Field = descriptor_pb2.FieldDescriptorProto
_FIELDS = {
    "channels": _Field.TYPE_INT32,
    "height": _Field.TYPE_INT32,
    "width": _Field.TYPE_INT32,
    "data": _Field.TYPE_BYTES,
    "label": _Field.TYPE_INT32,
    "float_data": _Field.TYPE_FLOAT,
    "encoded": _Field.TYPE_BOOL,
}

_READ_ALL = """
import lmdb, sys
environment = lmdb.open(sys.argv[1], subdir=False, readonly=True, lock=False)
transaction = environment.begin()
found = sum(transaction.get(key) is not None for key in transaction.cursor().iternext(values=False))
sys.exit(found != environment.stat()["entries"])
"""


@functools.cache
def datum_message() -> Any:
    """Return the protobuf class of a record. Field numbers follow the order of _FIELDS."""
    schema = descriptor_pb2.FileDescriptorProto(name="datum.proto")
    datum = schema.message_type.add(name="Datum")
    for number, (name, kind) in enumerate(_FIELDS.items(), 1):
        label = _Field.LABEL_REPEATED if name == "float_data" else _Field.LABEL_OPTIONAL
        datum.field.add(name=name, number=number, type=kind, label=label)
    descriptors = descriptor_pool.DescriptorPool()
    descriptors.Add(schema)
    return message_factory.GetMessageClass(descriptors.FindMessageTypeByName("Datum"))


@dataclass(frozen=True)
class Datum:
    """One record. Its methods raise ImageError, a ValueError, where the data do not fit the shape."""

    key: str
    label: int | None
    shape: tuple[int, int, int]  # channels, height, width
    data: bytes
    is_float: bool
    encoded: bool

    def values(self) -> NDArray[Any]:
        """Return the stored values as C x H x W uint8 or float32. An encoded image is BGR, as in Caffe."""
        if self.encoded:
            return np.ascontiguousarray(decode_image(self.data)[..., ::-1].transpose(2, 0, 1))
        dtype = np.dtype(np.float32 if self.is_float else np.uint8)
        channels, height, width = self.shape
        if min(self.shape) < 1 or channels * height * width * dtype.itemsize != len(self.data):
            raise ImageError(f"does not hold the {channels} x {height} x {width} values that it declares")
        return np.frombuffer(self.data, dtype).reshape(self.shape)

    def header(self) -> Header:
        if self.encoded:
            return read_header(self.data)
        channels, height, width = self.values().shape
        check_size(width, height)
        if channels not in (1, 3, 4):
            raise ImageError(f"has {channels} channels, so it is not a picture")
        if self.is_float and not (self.values().min() >= 0 and self.values().max() <= 255):
            raise ImageError("has values outside 0 to 255, so its pixels cannot be recovered")
        return Header((width, height), 1)

    def rgb(self) -> NDArray[np.uint8]:
        """Return H x W x 3 RGB. Floats are read as 0 to 255, or as 0 to 1 if no value is above 1."""
        self.header()
        values = self.values()
        if self.is_float:
            values = np.rint(values * (255 if values.max() <= 1 else 1)).astype(np.uint8)
        return np.ascontiguousarray(values[[0, 0, 0] if len(values) == 1 else [2, 1, 0]].transpose(1, 2, 0))

    def content(self) -> str:
        """Hash the image alone, so that a changed label does not make it a new frame."""
        return hash_bytes(self.data) if self.encoded else hash_value([self.shape, hash_bytes(self.data)])


def check_pages(path: Path) -> None:
    """Read every record in a subprocess, because LMDB crashes the process that reads a damaged page."""
    if subprocess.run(
        [sys.executable, "-P", "-c", _READ_ALL, path], capture_output=True, check=False
    ).returncode:
        raise SessionError(f"{path} is not a valid LMDB (it is cut off or damaged). Copy it again.")


class CaffeLmdb:
    """A read-only sequence of Datum, in key order. Index it by position or by key."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path, LMDB_NAME) if Path(path).is_dir() else Path(path)
        try:
            _, self._environment = open_shared(self.path, self, has_databases=False)
            with self._environment.lmdb.begin() as transaction:
                keys = list(transaction.cursor().iternext(values=False))
        except (lmdb.Error, OSError) as error:
            raise SessionError(f"{self.path} is not a valid LMDB ({error}). Copy it again.") from error
        self._stored_keys = {bytes(key).decode(errors="backslashreplace"): key for key in keys}
        self.keys = list(self._stored_keys)

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[Datum]:
        return (self[key] for key in self.keys)

    def __getitem__(self, which: int | str) -> Datum:
        key = which if isinstance(which, str) else self.keys[which]
        try:
            with self._environment.lmdb.begin() as transaction:
                record = datum_message().FromString(transaction.get(self._stored_keys[key]))
        except (message.DecodeError, lmdb.Error) as error:
            raise ImageError("is not a Datum record") from error
        is_float = not record.data
        return Datum(
            key=key,
            label=record.label if record.HasField("label") else None,
            shape=(record.channels, record.height, record.width),
            data=np.array(record.float_data, np.float32).tobytes() if is_float else record.data,
            is_float=is_float,
            encoded=record.encoded,
        )

    def labels(self) -> list[int | None]:
        return [datum.label for datum in self]

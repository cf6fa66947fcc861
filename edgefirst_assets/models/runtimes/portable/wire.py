"""The message format between host and board: a line of JSON, then the bytes of the arrays that it lists."""

from __future__ import annotations

import json
import math
import re
from typing import IO, Any, Sequence

import numpy as np

GREETING = b"edgefirst-assets is listening\n"

_LONGEST_LINE = 1 << 25
_MAX_BYTES = 1 << 30
_NUMBERS = re.compile(r"[<>|][biuf][1248]")  # an array of objects would be pickled


def send(stream: IO[bytes], fields: dict[str, Any], arrays: Sequence[Any] = ()) -> None:
    listed = [[array.dtype.str, array.shape] for array in arrays]
    stream.write(json.dumps({"fields": fields, "arrays": listed}).encode() + b"\n")
    for array in arrays:
        stream.write(array.tobytes())
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[dict[str, Any], list[Any]]:
    """Read one message. Raise EOFError if the stream ends, and ValueError if the data is not a message."""
    line = stream.readline(_LONGEST_LINE)
    if not line.endswith(b"\n") and len(line) < _LONGEST_LINE:
        raise EOFError
    try:
        message, arrays, room = json.loads(line), [], _MAX_BYTES
        for dtype, shape in message["arrays"]:
            if not _NUMBERS.fullmatch(dtype) or not all(type(side) is int and side >= 0 for side in shape):
                raise ValueError("an array is not of numbers")
            size = np.dtype(dtype).itemsize * math.prod(shape)
            room -= size
            if room < 0:
                raise ValueError("its arrays are too large")
            content = stream.read(size)
            if len(content) < size:
                raise EOFError
            arrays.append(np.frombuffer(content, dtype).reshape(shape).astype(dtype[1:]))
        return dict(message["fields"]), arrays
    except (KeyError, TypeError, RecursionError) as error:
        raise ValueError("it is not a message") from error

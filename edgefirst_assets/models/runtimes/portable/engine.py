"""The Engine interface to an inference library, and helpers that identify the machine and its libraries."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Sequence

from edgefirst_assets.errors import ModelError

_LIBRARIES = (f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}", "/lib64", "/usr/lib64", "/lib", "/usr/lib")


class Options(NamedTuple):
    """The model's config keys of the same names."""

    providers: Sequence[Any] | None = None  # each a name, or a table with `name` and its options
    delegate: str | None = None
    threads: int = 1
    delegate_options: dict[str, Any] | None = None
    inputs: dict[str, Any] | None = None

    @classmethod
    def of(cls, config: Any) -> Options:
        return cls(
            config.providers, config.delegate, config.threads or 1, config.delegate_options, config.inputs
        )


# The inputs that take the image's size, and whether its width comes first.
SIZE_INPUTS = {"orig_target_sizes": True, "im_shape": False, "image_shape": False}
_INPUTS_OF_ONES = ("scale_factor", "pixel_mask")


def constant_input(tensor: dict[str, Any], image_shape: Sequence[int], options: Options) -> Any:
    """Return the value of an input beside the image. Boxes then come out in the image's own pixels."""
    import numpy as np  # planning imports this module

    name, (height, width) = tensor["name"], image_shape[2:] if image_shape[1] <= 4 else image_shape[1:3]
    usual = [1, height, width] if len(tensor["shape"]) == 3 else [1, 2][2 - len(tensor["shape"]) :]
    if name in (options.inputs or {}):
        values = np.array((options.inputs or {})[name], tensor["dtype"])
        return values.reshape([1] * (len(tensor["shape"]) - values.ndim) + list(values.shape))
    if name in SIZE_INPUTS:
        sides = [width, height] if SIZE_INPUTS[name] else [height, width]
        return np.array(sides, tensor["dtype"]).reshape(usual)
    if name in _INPUTS_OF_ONES:
        return np.ones(
            [side if side > 0 else usual[at] for at, side in enumerate(tensor["shape"])], tensor["dtype"]
        )
    raise ModelError(
        f"it has the further input `{name}`. Give its value, as in `inputs = {{ {name} = [1, 1] }}`."
    )


def as_texts(options: dict[str, Any], *, true: str, false: str) -> dict[str, str]:
    """Return options as the strings that the runtimes take."""
    return {
        key: true if value is True else false if value is False else str(value)
        for key, value in options.items()
    }


class Engine(Protocol):
    """A model that is loaded in an inference library. Failures raise ModelError."""

    def __init__(self, path: str, options: Options, shape: Sequence[int]) -> None: ...

    @staticmethod
    def release() -> str:
        """Return the library's name and version, such as `onnxruntime 1.22.0`."""

    @staticmethod
    def describe(path: str, options: Options) -> dict[str, Any]:
        """Return the fields of a Graph, and any `properties`, as a JSON object."""

    def run(self, tensor: Any) -> tuple[list[Any], int]:
        """Return the outputs in the graph's order, and the inference time in nanoseconds."""


def first_line(error: Exception) -> str:
    """Return the first line of a runtime's error, to quote inside a sentence."""
    return str(error).strip().partition("\n")[0].rstrip(". ") or type(error).__name__


def find_library(name: str) -> Path:
    """Return the file that the dynamic loader would take for `name`, or `name` itself if there is none.

    A delegate is loaded by this path, so its hash is that of the file that runs.
    """
    if os.sep in name:
        return Path(name)
    folders = [
        *filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)),
        f"{sys.prefix}/lib",
    ]
    try:
        cache = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True, check=False).stdout
    except OSError:
        cache = ""
    cached = re.findall(rf"(?m)^\s*{re.escape(name)} .*=> (.+)$", cache)
    places = [
        *(Path(each, name) for each in folders),
        *map(Path, cached),
        *(Path(each, name) for each in _LIBRARIES),
    ]
    return next((each for each in places if each.is_file()), Path(name)).absolute()


def cpu_name() -> str:
    """Return a name such as `AMD EPYC 7B13 (x86_64)`.

    On Linux, `platform.processor` gives no more than the architecture.
    """
    name = platform.processor()
    with contextlib.suppress(OSError):
        found = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        name = found[1] if found else name
    with contextlib.suppress(OSError):  # an Arm kernel names the board, and seldom its cores
        name = Path("/proc/device-tree/model").read_text().rstrip("\0\n")
    return f"{name or 'unknown'} ({platform.machine()})"

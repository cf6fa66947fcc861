"""The name of this machine's processor. Boards run this too, on Python 3.8."""

import contextlib
import platform
import re
from pathlib import Path


def cpu_name() -> str:
    """Like `AMD EPYC 7B13 (x86_64)`. On Linux, `platform.processor` gives no more than the architecture."""
    name = platform.processor()
    with contextlib.suppress(OSError):
        found = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        name = found[1] if found else name
    with contextlib.suppress(OSError):  # an Arm kernel names the board, and seldom its cores
        name = Path("/proc/device-tree/model").read_text().rstrip("\0\n")
    return f"{name or 'unknown'} ({platform.machine()})"
